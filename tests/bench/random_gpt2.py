"""A GPT-2 of any size with random weights, which go straight to its external data."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, POSITIONS, HEAD_WIDTH = 50257, 1024, 64


def count_weights(width: int, blocks: int) -> int:
    """The head is the table of tokens, and counts once."""
    return (VOCABULARY + POSITIONS + 2) * width + blocks * (12 * width + 13) * width


class Builder:
    def __init__(self, data: BinaryIO, width: int) -> None:
        self.data, self.width = data, width
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def node(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, values: object, dtype: type = np.int64) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def stored(self, values: np.ndarray) -> str:
        tensor = TensorProto(name=f"w{len(self.initializers)}", dims=values.shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": values.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(np.ascontiguousarray(values))
        self.initializers.append(tensor)
        return tensor.name

    def noise(self, *shape: int) -> np.ndarray:
        """With the deviation that GPT-2 starts from."""
        values = self.random.random(shape, np.float32)
        values -= 0.5
        values *= 0.02 * 12**0.5
        return values

    def norm(self, x: str) -> str:
        return self.node("LayerNormalization", x, self.stored(1 + self.noise(self.width)), self.bias(self.width))

    def bias(self, width: int) -> str:
        return self.stored(self.noise(width))

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.node("Add", self.node("MatMul", x, self.stored(self.noise(inputs, outputs))), self.bias(outputs))

    def attention(self, x: str, mask: str) -> str:
        joined, heads = self.dense(x, self.width, 3 * self.width), self.constant([0, 0, -1, HEAD_WIDTH])
        parts = [f"{joined}.{part}" for part in "qkv"]
        self.nodes.append(helper.make_node("Split", [joined], parts, axis=2))
        q, k, v = (
            self.node("Transpose", self.node("Reshape", part, heads), perm=order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = self.node("Div", self.node("MatMul", q, k), self.constant(HEAD_WIDTH**0.5, np.float32))
        mixed = self.node("MatMul", self.node("Softmax", self.node("Add", scores, mask)), v)
        tokens = self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), self.constant([0, 0, -1]))
        return self.dense(tokens, self.width, self.width)

    def block(self, x: str, mask: str) -> str:
        x = self.node("Add", x, self.attention(self.norm(x), mask))
        wide = self.dense(self.norm(x), self.width, 4 * self.width)
        gate = self.node("Sigmoid", self.node("Mul", wide, self.constant(1.702, np.float32)))
        return self.node("Add", x, self.dense(self.node("Mul", wide, gate), 4 * self.width, self.width))

    def logits(self, ids: str, blocks: int) -> str:
        """The head is a transposed copy of the table, as PyTorch exports it."""
        table, length = self.noise(VOCABULARY, self.width), self.node("Shape", ids, start=1)
        lowest = numpy_helper.from_array(np.array([np.finfo(np.float32).min], np.float32))
        square = self.node("ConstantOfShape", self.node("Concat", length, length, axis=0), value=lowest)
        mask = self.node("Trilu", square, self.constant(1))
        places = self.node("Range", self.constant(0), self.node("Squeeze", length), self.constant(1))
        positions = self.node("Gather", self.stored(self.noise(POSITIONS, self.width)), places)
        x = self.node("Add", self.node("Gather", self.stored(table), ids), positions)
        for _ in range(blocks):
            x = self.block(x, mask)
        return self.node("MatMul", self.norm(x), self.stored(table.T))


def save(path: Path, width: int, blocks: int) -> None:
    with path.with_name(f"{path.name}.data").open("wb") as data:
        builder = Builder(data, width)
        builder.logits("input_ids", blocks)
    builder.nodes[-1].output[0] = "logits"
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "length"])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "length", VOCABULARY])
    graph = helper.make_graph(builder.nodes, "gpt2", [ids], [logits], builder.initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
