"""Training from Python, fed by a DataLoader, beside the program on the same batches."""

import sys
import timeit
from functools import partial

import numpy as np
import torch
from locations import PACKAGE
from report import print_heading, print_row, ratio, spread, take_turns
from torch.utils.data import DataLoader, TensorDataset
from workloads import Bench

BATCHES_STORED = 4
STEPS = {"convnet": 300, "resnet18": 8}
USUAL_STEPS = 60


def time_training(bench: Bench, name: str) -> None:
    import quench

    batch, model = bench.batch(name), bench.calibrated(name)
    images = np.load(bench.samples(name, BATCHES_STORED * batch))
    labels = np.arange(len(images)) % 10
    stored, theirs, ours = (bench.folder / file for file in ("labelled.npz", "program.onnx", "python.onnx"))
    np.savez(stored, images=images, labels=labels)
    samples = TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))
    options = {"steps": STEPS.get(name, USUAL_STEPS), "batch": batch, "validation_samples": 0}

    def program() -> None:
        bench.quench("train", model, data=stored, output=theirs, shuffle="false", **options)

    def python(loader: DataLoader) -> None:
        trained = quench.Model(model)
        trained.train(loader, device="cpu", threads=bench.threads, quiet=True, **options)
        trained.save(ours)
        if ours.read_bytes() != theirs.read_bytes():
            raise AssertionError(f"{name}: the two trained models differ")

    of_samples = DataLoader(samples, batch)
    of_batches = DataLoader(list(of_samples), batch_size=None)
    runs = {"program": program, "batches": partial(python, of_batches), "samples": partial(python, of_samples)}
    runs["loader"] = lambda: [list(of_samples) for _ in range(options["steps"] // BATCHES_STORED)]
    program()
    figures = take_turns({key: partial(timeit.timeit, run, number=1) for key, run in runs.items()}, bench.rounds(7))
    own = figures.pop("program")
    print_row(name, options["steps"], spread(own), *(ratio(times, own) for times in figures.values()))


def compare_loaders(bench: Bench) -> None:
    sys.path.insert(0, str(PACKAGE))
    columns = "Program, seconds", "DataLoader of batches", "DataLoader of samples", "That loader alone"
    print_heading("Training from Python, in times the program's time", "Model", "Steps", *columns)
    for name in bench.models("convnet", "resnet8", "resnet18"):
        time_training(bench, name)
