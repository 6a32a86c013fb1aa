"""Training from Python, fed by a DataLoader, beside the program on the same batches."""

import sys
import timeit

import numpy as np
import torch
from locations import PACKAGE
from report import print_heading, print_row, ratio, spread, take_turns
from workloads import Bench

BATCHES_STORED = 4
STEPS = {"resnet18": 6}
USUAL_STEPS = 60


def time_training(bench: Bench, name: str) -> None:
    import quench

    batch, model = bench.batch(name), bench.calibrated(name)
    images = np.load(bench.samples(name, BATCHES_STORED * batch))
    labels = np.arange(len(images)) % 10
    stored, theirs, ours = (bench.folder / file for file in ("labelled.npz", "program.onnx", "python.onnx"))
    np.savez(stored, images=images, labels=labels)
    samples = torch.utils.data.TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))
    options = {"steps": STEPS.get(name, USUAL_STEPS), "batch": batch, "validation_samples": 0}

    def program() -> None:
        bench.quench("train", model, data=stored, output=theirs, shuffle="false", **options)

    def python() -> None:
        trained = quench.Model(model)
        loader = torch.utils.data.DataLoader(samples, batch)
        trained.train(loader, device="cpu", threads=bench.threads, quiet=True, **options)
        trained.save(ours)

    timers = {run.__name__: lambda run=run: timeit.timeit(run, number=1) for run in (program, python)}
    figures = take_turns(timers, bench.rounds(5))
    if ours.read_bytes() != theirs.read_bytes():
        raise AssertionError(f"{name}: the two trained models differ")
    print_row(name, options["steps"], *map(spread, figures.values()), ratio(figures["python"], figures["program"]))


def compare_loaders(bench: Bench) -> None:
    sys.path.insert(0, str(PACKAGE))
    print_heading(
        "Training from Python, in seconds", "Model", "Steps", "Program", "DataLoader", "DataLoader over program"
    )
    for name in bench.models("convnet", "resnet8", "resnet18"):
        time_training(bench, name)
