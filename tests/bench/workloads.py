"""The models, their data and their quantized forms, each made when it is first needed."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import encoders
import networks
import numpy as np
import onnx
from libquench import Model
from locations import SAMPLE_MODELS, SAMPLES
from program import quench

# The blocks in each stage, and how much wider than inside they end.
RESNETS = {"resnet18": ([2, 2, 2, 2], 1), "resnet50": ([3, 4, 6, 3], 4)}
BATCHES = dict.fromkeys(SAMPLE_MODELS, 128) | {"resnet18": 16, "resnet50": 8} | dict.fromkeys(encoders.WIDTHS, 8)


def sample_shape(model: onnx.ModelProto) -> list[int]:
    return [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.threads = arguments, folder, arguments.threads

    def models(self, *usual: str) -> list[str]:
        """The convolutional ones. Without names, all of them."""
        names = self.arguments.models or [name for name in usual or BATCHES if SAMPLES or name in RESNETS]
        return [name for name in names if name not in encoders.WIDTHS]

    def transformers(self) -> list[str]:
        return [name for name in self.arguments.models or BATCHES if name in encoders.WIDTHS]

    def batch(self, name: str) -> int:
        return self.arguments.batch or BATCHES[name]

    def rounds(self, usual: int) -> int:
        return self.arguments.rounds or usual

    def quench(self, command: str, *files: Path, **flags: object) -> dict[str, Any]:
        return quench(command, *files, threads=self.threads, **flags)

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            write(path)
        return path

    def hardware(self) -> str:
        return self.quench("bench", self.chain(4), steps=1)["hardware"]

    def chain(self, nodes: int) -> Path:
        return self.file(f"chain{nodes}.onnx", lambda path: onnx.save(networks.long_chain(nodes), path))

    def folded(self, name: str) -> Path:
        """In float, without batch norm."""
        if name in RESNETS:
            return self.file(f"{name}.onnx", lambda path: onnx.save(networks.resnet(*RESNETS[name]), path))
        if name in encoders.WIDTHS:
            return self.file(f"{name}.onnx", lambda path: encoders.save(name, path))
        source = SAMPLES / "models" / f"{name}.onnx"
        return self.file(f"{name}.onnx", lambda path: Model(source).apply("fold_batch_norm").save(path))

    def samples(self, name: str, count: int) -> Path:
        """Noise from 0 to 1, which is also what `quench bench` feeds; or tokens."""
        if name in encoders.WIDTHS:
            return self.file(f"{name}.{count}.npy", lambda path: np.save(path, encoders.samples(name, count).numpy()))

        def write(path: Path) -> None:
            shape = (count, *sample_shape(onnx.load(self.folded(name))))
            np.save(path, np.random.default_rng(0).random(shape, np.float32))

        return self.file(f"{name}.{count}.npy", write)

    def prepared(self, name: str, reduce_range: bool = False) -> Path:
        def write(path: Path) -> None:
            Model(self.folded(name)).apply("prepare", reduce_range=reduce_range).save(path)

        return self.file(f"{name}.{reduce_range}.prepared.onnx", write)

    def calibrated(self, name: str, reduce_range: bool = False) -> Path:
        def write(path: Path) -> None:
            flags = {"data": self.samples(name, BATCHES[name]), "batch": BATCHES[name]}
            self.quench("calibrate", self.prepared(name, reduce_range), output=path, **flags)

        return self.file(f"{name}.{reduce_range}.calibrated.onnx", write)

    def exported(self, name: str, reduce_range: bool) -> Path:
        def write(path: Path) -> None:
            Model(self.calibrated(name, reduce_range)).apply("freeze").apply("export").save(path)

        return self.file(f"{name}.{reduce_range}.int8.onnx", write)
