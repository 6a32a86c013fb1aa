#!/usr/bin/env python3
"""Times a training step of the sample models on the CPU, in quench and in PyTorch, in turn for several rounds.

Both get the same weights with batch norm folded, and the same batch size, threads and optimizer (Adam). PyTorch runs
at its best eager settings: fused modules, fused fake-quantization, fused Adam and channels-last. Only quench's time
includes loading the batch.

Needs QUENCH_SAMPLES, and the packages of tests/peers/requirements-torch.txt. Leave OMP_WAIT_POLICY unset: it
would slow PyTorch.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "peers"))
sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "peers" / "torch"))

import onnx
import torch
from eager_model import EagerModel
from libquench import Model
from locations import SAMPLE_MODELS, SAMPLES
from program import quench
from torch.ao import quantization

MODES = ["qat", "float"]
WARM_UP_STEPS = 3
CLASSES = 10

# Runs some steps, and returns the median of their milliseconds.
Timer = Callable[[], float]


def quench_timer(path: Path, mode: str, arguments: argparse.Namespace) -> Timer:
    flags = {"batch": arguments.batch, "steps": arguments.steps, "threads": arguments.threads}
    return lambda: quench("bench", path, mode=mode, batch_norm="fold", **flags)["ms_per_step"]


def torch_timer(folded: onnx.ModelProto, mode: str, arguments: argparse.Namespace) -> Timer:
    sample_shape = [dim.dim_value for dim in folded.graph.input[0].type.tensor_type.shape.dim[1:]]
    images = torch.rand(arguments.batch, *sample_shape).to(memory_format=torch.channels_last)
    labels = torch.arange(arguments.batch) % CLASSES
    model = EagerModel(folded)
    model.check(images[:2])
    if mode == "qat":
        model.qconfig = quantization.get_default_qat_qconfig("x86")
        quantization.prepare_qat(model.train(), inplace=True)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        return time.perf_counter()

    def measure() -> float:
        marks = [step() for _ in range(WARM_UP_STEPS + arguments.steps)][WARM_UP_STEPS - 1 :]
        return 1000 * statistics.median(end - start for start, end in pairwise(marks))

    return measure


def time_in_turn(path: Path, arguments: argparse.Namespace) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        folded = onnx.load(Model(path).apply("fold_batch_norm").save(Path(folder, "folded.onnx")))
    timers = {}
    for mode in MODES:
        timers[f"quench {mode}"] = quench_timer(path, mode, arguments)
        timers[f"PyTorch {mode}"] = torch_timer(folded, mode, arguments)
    times = {name: [] for name in timers}
    for _ in range(arguments.rounds):
        for name, timer in timers.items():
            times[name].append(timer())
    return times


def print_row(label: str, figures: list[float], unit: str) -> None:
    print(f"  {label:28}{statistics.median(figures):8.2f} {unit:2}  ({min(figures):.2f} to {max(figures):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=SAMPLE_MODELS, default=SAMPLE_MODELS)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=10, help="timed steps in each round")
    arguments = parser.parse_args()
    if SAMPLES is None:
        parser.error("set QUENCH_SAMPLES to the sample folder")
    warnings.simplefilter("ignore")  # eager quantization is deprecated
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    print(f"PyTorch {torch.__version__}, batch {arguments.batch}, {arguments.threads} thread(s)")
    print(f"Median and range of {arguments.rounds} round(s); a ratio above 1 means that quench is faster")
    for name in arguments.models:
        times = time_in_turn(SAMPLES / "models" / f"{name}.onnx", arguments)
        print(name)
        for label, figures in times.items():
            print_row(label, figures, "ms")
        for theirs, ours in (("qat", "qat"), ("float", "qat"), ("float", "float")):
            pairs = zip(times[f"PyTorch {theirs}"], times[f"quench {ours}"], strict=True)
            print_row(f"PyTorch {theirs} / quench {ours}", [above / below for above, below in pairs], "x")


if __name__ == "__main__":
    main()
