"""What the tests of the package share."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import quench

import torch
from locations import BUILD
from package import run

ON_CPU = {"device": "cpu", "threads": 1}


def quantize(data: Any, model: Any = "model.onnx", **options: Any) -> quench.Result:
    return quench.quantize(model, data, **{"output": "int8.onnx", "quiet": True} | ON_CPU | options)


def evaluate(data: Any, model: Any = "model.onnx", **options: Any) -> quench.Result:
    return quench.evaluate(model, data, quiet=True, **ON_CPU, **options)


def calibrated() -> quench.Model:
    model = quench.Model("model.onnx").prepare()
    model.calibrate("data.npz", limit=64, quiet=True, **ON_CPU)
    return model


def program(arguments: str) -> str:
    """What the built program prints, with the runtime that the package has found."""
    flags, runtime = ("--quiet", "--device=cpu", "--threads=1"), os.environ.get("QUENCH_ONNXRUNTIME", "")
    return run(BUILD / "quench", *arguments.split(), *flags, folder=Path.cwd(), QUENCH_ONNXRUNTIME=runtime)


def same_bytes(a: str, b: str) -> bool:
    return Path(a).read_bytes() == Path(b).read_bytes()


def batches_of(arrays: dict[str, np.ndarray], size: int = 48) -> list[tuple[np.ndarray, ...]]:
    return [tuple(array[i : i + size] for array in arrays.values()) for i in range(0, len(arrays["x"]), size)]


def loader_of(arrays: dict[str, np.ndarray], size: int = 48, **settings: Any) -> torch.utils.data.DataLoader:
    samples = torch.utils.data.TensorDataset(*map(torch.from_numpy, arrays.values()))
    return torch.utils.data.DataLoader(samples, size, **settings)


class Noisy:
    """Shuffles and augments, has no length, and remembers the first sample of each pass."""

    def __init__(self, arrays: dict[str, np.ndarray], size: int = 48) -> None:
        self.loader = loader_of(arrays, size, shuffle=True)
        self.firsts: list[float] = []

    def __iter__(self) -> Any:
        for index, (x, labels) in enumerate(self.loader):
            if index == 0:
                self.firsts.append(x[0].sum().item())
            yield x + 0.01 * torch.randn_like(x), labels
