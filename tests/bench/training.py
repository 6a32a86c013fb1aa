"""The time and the memory of a training step, beside PyTorch's."""

import json
import statistics
import sys
from functools import partial

import encoders
import torch_step
from locations import BUILD, SAMPLE_MODELS
from peak import MIB, output_and_peak
from report import Timer, number, print_heading, print_row, ratio, spread, take_turns
from torch_step import TorchStep, model_and_batch
from workloads import Bench


def steps_and_rounds(bench: Bench, name: str) -> tuple[int, int]:
    return (9, bench.rounds(5)) if name in SAMPLE_MODELS else (2, bench.rounds(3))


def quench_timer(bench: Bench, name: str, mode: str, batch: int, steps: int) -> Timer:
    path = bench.calibrated(name) if mode == "qat" else bench.folded(name)
    return lambda: bench.quench("bench", path, mode=mode, batch=batch, steps=steps)["ms_per_step"]


def torch_timer(bench: Bench, name: str, mode: str, compiled: bool = False) -> Timer:
    if name in encoders.WIDTHS:
        model, batch = encoders.network(name), encoders.samples(name, bench.batch(name))
    else:
        model, batch = model_and_batch(bench.folded(name), bench.batch(name))
    step = TorchStep(model, batch, mode == "qat", compiled)
    step.run()
    return partial(step.median_ms, steps_and_rounds(bench, name)[0])


def compare_steps(bench: Bench, title: str, names: list[str], with_compiled: bool) -> None:
    if not names:
        return
    peers = {"PyTorch QAT": False} | ({"Compiled QAT": True} if with_compiled else {})
    ratios = [f"{'The faster' if with_compiled else 'PyTorch'} QAT / quench QAT", "PyTorch float / quench float"]
    print_heading(title, "Model", "Batch", "quench QAT", *peers, "quench float", "PyTorch float", *ratios)
    for name in names:
        (steps, rounds), batch = steps_and_rounds(bench, name), bench.batch(name)
        timers = {
            "quench QAT": quench_timer(bench, name, "qat", batch, steps),
            **{peer: torch_timer(bench, name, "qat", compiled) for peer, compiled in peers.items()},
            "quench float": quench_timer(bench, name, "float", batch, steps),
            "PyTorch float": torch_timer(bench, name, "float"),
        }
        ms = take_turns(timers, rounds)
        faster = min((ms[peer] for peer in peers), key=statistics.median)
        gains = ratio(faster, ms["quench QAT"]), ratio(ms["PyTorch float"], ms["quench float"])
        print_row(name, batch, *map(spread, ms.values()), *gains)


def compare_training(bench: Bench) -> None:
    compare_steps(bench, "Training step, in ms", bench.models(), bench.arguments.compile)


def compare_transformers(bench: Bench) -> None:
    compare_steps(bench, "Training step of a transformer, in ms", bench.transformers(), with_compiled=False)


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
