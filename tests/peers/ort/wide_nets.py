"""Small networks whose layers are wide enough for TensorRT's fp8 kernels, and the job that exports them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from libquench import Model
from nets import Net, save
from program import Arrays, quench


def convnet(net: Net) -> str:
    """The first, the depthwise and the last layer are too narrow."""
    stem = net.relu(net.batch_norm(net.conv(net.input(3, 6, 6), 24)))
    inner = net.relu(net.batch_norm(net.conv(stem, 24, pads=[1] * 4, bias=False)))
    block = net.relu(net.op("Add", net.conv(inner, 24, 1), stem))
    mixed = net.op("Clip", net.conv(net.conv(block, 24, group=24), 32, 1), 0.0, 6.0)
    return net.head(net.relu(net.dense(net.op("Flatten", net.op("GlobalAveragePool", mixed)), 16)))


def transformer(net: Net) -> str:
    width, x = 32, net.input(4, 32)

    def norm(x: str) -> str:
        return net.op("LayerNormalization", x, 1 + net.normal(width, deviation=0.1), net.normal(width, deviation=0.1))

    def linear(x: str) -> str:
        product = net.op("MatMul", x, net.normal(width, width, deviation=0.18))
        return net.op("Add", product, net.normal(width, deviation=0.2))

    def heads(x: str, perm: list[int]) -> str:
        return net.op("Transpose", net.op("Reshape", linear(x), np.int64([0, 4, 2, 16])), perm=perm)

    scores = net.op("Div", net.op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 4.0)
    mixed = net.op("MatMul", net.op("Softmax", scores), heads(x, [0, 2, 1, 3]))
    joined = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([0, 4, width]))
    first = norm(net.op("Add", linear(joined), x))
    return net.head(norm(net.op("Add", linear(net.relu(linear(first))), first)))


class Export(NamedTuple):
    path: Path
    model: onnx.ModelProto
    inputs: Arrays
    result: dict[str, Any]

    def ours(self) -> np.ndarray:
        (name,) = (output.name for output in self.model.graph.output)
        return Model(self.path).run(self.inputs, [name])[name].astype(np.float32)

    def by_reference(self) -> np.ndarray:
        return ReferenceEvaluator(self.model).run(None, self.inputs)[0].astype(np.float32)


def export(source: onnx.ModelProto, inputs: Arrays, folder: Path, **flags: object) -> Export:
    """Random weights leave the gate little to judge by, so it is wide open."""
    path = folder / "quantized.onnx"
    np.savez(folder / "data.npz", **inputs)
    flags = {"target": "tensorrt", "max_drop": 1, "data": folder / "data.npz"} | flags
    result = quench("quantize", save(source, folder / "source.onnx"), output=path, **flags)
    onnx.checker.check_model(path, full_check=True)
    return Export(path, onnx.load(path), inputs, result)


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))
