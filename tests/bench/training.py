"""The time and the memory of a training step, beside PyTorch's."""

import json
import os
import subprocess
import sys
from functools import partial

import torch_step
from locations import BUILD
from report import Timer, number, print_heading, print_row, ratio, spread, take_turns
from torch_step import TorchStep
from workloads import RESNETS, Bench

MIB = 2**20
# A child starts with its parent's peak, so a small process stands in between.
PRINT_PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def steps_and_rounds(bench: Bench, name: str) -> tuple[int, int]:
    return (2, bench.rounds(3)) if name in RESNETS else (9, bench.rounds(5))


def quench_timer(bench: Bench, name: str, mode: str, batch: int, steps: int) -> Timer:
    path = bench.calibrated(name) if mode == "qat" else bench.folded(name)
    return lambda: bench.quench("bench", path, mode=mode, batch=batch, steps=steps)["ms_per_step"]


def torch_timer(bench: Bench, name: str, mode: str, compiled: bool = False) -> Timer:
    step = TorchStep(bench.folded(name), bench.batch(name), mode == "qat", compiled)
    step.run()
    return partial(step.median_ms, steps_and_rounds(bench, name)[0])


def compare_eager(bench: Bench) -> None:
    ratios = ["PyTorch quantized / quench quantized", "PyTorch float / quench quantized"]
    times = ["quench quantized", "PyTorch quantized", "quench float", "PyTorch float"]
    print_heading("Training step, in ms", "Model", "Batch", *times, *ratios)
    for name in bench.models():
        (steps, rounds), timers = steps_and_rounds(bench, name), {}
        for mode in ("qat", "float"):
            timers[f"our {mode}"] = quench_timer(bench, name, mode, bench.batch(name), steps)
            timers[f"their {mode}"] = torch_timer(bench, name, mode)
        ms = take_turns(timers, rounds)
        gains = [ratio(ms[theirs], ms["our qat"]) for theirs in ("their qat", "their float")]
        print_row(name, bench.batch(name), *map(spread, ms.values()), *gains)


def compare_compiled(bench: Bench) -> None:
    print_heading(
        "Training step with torch.compile, in ms", "Model", "Its step", "quench quantized", "PyTorch", "Ratio"
    )
    for name in bench.models():
        steps, rounds = steps_and_rounds(bench, name)
        for mode, label in (("qat", "quantized"), ("float", "float")):
            try:
                theirs = torch_timer(bench, name, mode, compiled=True)
            except RuntimeError as error:
                print_row(name, label, "", f"fails: {str(error).splitlines()[0]}", "")
                continue
            ms = take_turns(
                {"ours": quench_timer(bench, name, "qat", bench.batch(name), steps), "theirs": theirs}, rounds
            )
            print_row(name, label, spread(ms["ours"]), spread(ms["theirs"]), ratio(ms["theirs"], ms["ours"]))


def compare_training(bench: Bench) -> None:
    compare_eager(bench)
    if bench.arguments.compile:
        compare_compiled(bench)


def output_and_peak(*command: object) -> tuple[str, int]:
    """What the command prints, and the most bytes that it had resident."""
    watched = [sys.executable, "-c", PRINT_PEAK_OF_CHILD, *map(str, command)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(watched, capture_output=True, text=True, env=environment, check=False)
    if process.returncode != 0:
        raise RuntimeError(process.stderr)
    *output, peak = process.stdout.splitlines()
    return "\n".join(output), int(peak)


def compare_memory(bench: Bench) -> None:
    print_heading(
        "Peak memory of the quantized step, in MiB", "Model", "Batch", "Counting", "quench", "PyTorch", "Ratio"
    )
    _, their_imports = output_and_peak(sys.executable, "-c", "import torch_step")
    for name in bench.models("resnet18"):
        batch = bench.batch(name)
        flags = ["--device", "cpu", "--steps", 1, "--batch", batch, "--threads", bench.threads, "--json"]
        result, our_process = output_and_peak(BUILD / "quench", "bench", bench.calibrated(name), *flags)
        tensors, their_process = output_and_peak(
            sys.executable, torch_step.__file__, bench.folded(name), batch, bench.threads
        )
        for counted, ours, theirs in (
            ("the whole process", our_process, their_process),
            ("the process, less PyTorch's imports", our_process, their_process - their_imports),
            ("tensors and workspace", json.loads(result)["peak_bytes"], int(tensors)),
        ):
            print_row(name, batch, counted, number(ours / MIB), number(theirs / MIB), ratio([theirs], [ours]))
