"""Building small ONNX models with seeded random weights."""

import math
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

CLASSES = 5
# A tensor's name, the values of a new initializer, or None for an optional input that is left out.
Operand = str | ArrayLike | None


class Net:
    """Methods add nodes or tensors and return a tensor's name. The first axis of every input is the batch."""

    def __init__(self, opset: int = 22, seed: int = 0, batch: int | str = "N") -> None:
        self.opset, self.batch = opset, batch
        self.random = np.random.default_rng(seed)
        self.graph = helper.make_graph([], "net", [], [])

    def normal(self, *shape: int, deviation: float = 1) -> np.ndarray:
        return self.random.normal(0, deviation, shape).astype(np.float32)

    def input(self, *sample_shape: int) -> str:
        name = f"x{len(self.graph.input)}"
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [self.batch, *sample_shape]))
        return name

    def constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == np.float64 else array, name)
        )
        return name

    def op(self, op_type: str, *operands: Operand, **attributes: object) -> str:
        inputs = ["" if each is None else each if isinstance(each, str) else self.constant(each) for each in operands]
        name = f"{op_type.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op_type, inputs, [name], f"/{name}", **attributes))
        return name

    def conv(
        self,
        x: str,
        channels: int,
        kernel: int | list[int] = 3,
        bias: bool = True,
        group: int = 1,
        **attributes: object,
    ) -> str:
        inputs, *image = self.sample_shape(x)
        filter_shape = [inputs // group, *np.broadcast_to(kernel, len(image))]
        weights = self.normal(channels, *filter_shape, deviation=1.5 / math.sqrt(math.prod(filter_shape)))
        biases = [self.normal(channels, deviation=0.5)] if bias else []
        return self.op("Conv", x, weights, *biases, group=group, **attributes)

    def dense(self, x: str, outputs: int) -> str:
        (inputs,) = self.sample_shape(x)
        weights = self.normal(outputs, inputs, deviation=1 / math.sqrt(inputs))
        return self.op("Gemm", x, weights, self.normal(outputs, deviation=0.5), transB=1)

    def head(self, x: str) -> str:
        """Class scores that depend on every element of x."""
        return self.dense(self.op("Flatten", x), CLASSES)

    def batch_norm(self, x: str, **attributes: object) -> str:
        channels = self.sample_shape(x)[0]
        gamma, variance = self.random.uniform(0.5, 1.5, (2, channels))
        gamma[::3] *= -1
        beta, mean = self.normal(2, channels, deviation=0.5)
        return self.op("BatchNormalization", x, gamma, beta, mean, variance, **attributes)

    def relu(self, x: str) -> str:
        return self.op("Relu", x)

    def _inferred(self) -> onnx.ModelProto:
        model = helper.make_model_gen_version(self.graph, opset_imports=[helper.make_opsetid("", self.opset)])
        model.ir_version = max(model.ir_version, 4)  # the first whose initializers need not be inputs
        return onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)

    def sample_shape(self, x: str) -> list[int]:
        graph = self._inferred().graph
        return _sample_shape(next(value for value in [*graph.input, *graph.value_info] if value.name == x))

    def model(self, *outputs: str) -> onnx.ModelProto:
        model = self._inferred()
        described = {value.name: value for value in [*model.graph.input, *model.graph.value_info]}
        model.graph.output.extend(described[name] for name in outputs)
        del model.graph.value_info[:]
        return model

    def random_inputs(self, count: int) -> dict[str, np.ndarray]:
        return {value.name: self.normal(count, *_sample_shape(value)) for value in self.graph.input}

    def random_labels(self, count: int) -> dict[str, np.ndarray]:
        return {"labels": self.random.integers(CLASSES, size=count, dtype=np.int32)}


def _sample_shape(value: onnx.ValueInfoProto) -> list[int]:
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim[1:]]


def save(model: onnx.ModelProto, path: Path) -> Path:
    onnx.save(model, path)
    return path


def residual_net(net: Net) -> str:
    """One block with a plain shortcut, and one with a convolution on it."""
    stem = net.op("MaxPool", net.relu(net.conv(net.input(3, 12, 12), 8)), kernel_shape=[2, 2])
    first = net.relu(net.op("Add", net.conv(net.relu(net.conv(stem, 8, pads=[1] * 4)), 8, 1), stem))
    second = net.relu(net.op("Add", net.conv(net.relu(net.conv(first, 8, 1)), 16, 1), net.conv(first, 16, 1)))
    return net.head(net.op("GlobalAveragePool", second))


def transformer_block(net: Net) -> str:
    width, x = 16, net.input(6, 16)

    def norm(x: str) -> str:
        return net.op("LayerNormalization", x, 1 + net.normal(width, deviation=0.1), net.normal(width, deviation=0.1))

    def linear(x: str) -> str:
        return net.op(
            "Add", net.op("MatMul", x, net.normal(width, width, deviation=0.25)), net.normal(width, deviation=0.2)
        )

    def heads(x: str, perm: list[int]) -> str:
        return net.op("Transpose", net.op("Reshape", linear(x), np.int64([0, 6, 2, 8])), perm=perm)

    normed = norm(x)
    scores = net.op("MatMul", net.op("Mul", heads(normed, [0, 2, 1, 3]), 0.35), heads(normed, [0, 2, 3, 1]))
    mixed = net.op("MatMul", net.op("Softmax", scores), heads(normed, [0, 2, 1, 3]))
    joined = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([0, 6, width]))
    first = net.op("Add", linear(joined), x)
    return net.head(norm(net.op("Add", linear(net.op("Gelu", linear(norm(first)))), first)))
