"""What TensorRT's parser demands of a QDQ model, and where its documents want the quantizers."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import numpy_helper

Q, DQ = "QuantizeLinear", "DequantizeLinear"
UNSUPPORTED = {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}
PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
POOLS = {"AveragePool", "GlobalAveragePool"}
# What a quantizer may be moved through.
TRANSPARENT = {"Relu", "Clip", "MaxPool", "Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze"}


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = model.graph.node
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input if node.op_type != "Shape" else []:
                self.readers[name].append(node)

    def maker(self, name: str) -> str:
        return self.producers[name].op_type if name in self.producers else ""

    def reached(self, name: str) -> Iterator[onnx.NodeProto]:
        """The readers of a tensor, looking through what only moves or clamps it."""
        for node in self.readers[name]:
            yield from self.reached(node.output[0]) if node.op_type in TRANSPARENT else [node]


def attribute(node: onnx.NodeProto, name: str) -> int | None:
    return next((each.i for each in node.attribute if each.name == name), None)


def quantizer_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    scale, zero = (graph.constants.get(name) for name in [*node.input, ""][1:3])
    if scale is None or not np.all(np.isfinite(scale) & (scale > 0)):
        yield "its scale is not a positive constant"
    if zero is None or zero.dtype != np.int8:
        yield "its codes are not int8"
    elif zero.any():
        yield "its zero point is not 0"
    if node.input[0] not in graph.constants and scale is not None and scale.size > 1:
        yield "an activation has several scales"
    if node.op_type == Q and any(
        r.op_type != DQ or r.input[1:] != node.input[1:] for r in graph.readers[node.output[0]]
    ):
        yield "its codes go elsewhere than to its own DequantizeLinear"


def weight_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    weights = graph.producers[node.input[1]]
    codes = graph.constants.get(weights.input[0])
    axis = 0 if node.op_type == "Conv" or attribute(node, "transB") else 1
    if codes is not None and codes.min() < -127:
        yield "a weight is below -127"
    if codes is not None and (
        attribute(weights, "axis") != axis or graph.constants[weights.input[1]].shape != (codes.shape[axis],)
    ):
        yield f"its weights' scales are not written as being on axis {axis}"


def product_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    if any(graph.maker(name) != DQ for name in node.input[:2]):
        yield "an operand is not quantized"
        return
    yield from weight_faults(graph, node)
    if len(node.input) > 2 and graph.constants.get(node.input[2], np.int8(0)).dtype != np.float32:
        yield "its bias is not a float constant"
    for quantize in (reader for reader in graph.reached(node.output[0]) if reader.op_type == Q):
        users = graph.reached(graph.readers[quantize.output[0]][0].output[0])
        if not any(user.op_type in {*PRODUCTS, *POOLS, "Add", Q} for user in users):
            yield "its output is quantized, though nothing after it takes int8"


def node_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    makers = [graph.maker(name) for name in node.input]
    if node.op_type in UNSUPPORTED or node.domain:
        yield "the operator is not supported"
    elif node.op_type in (Q, DQ):
        yield from quantizer_faults(graph, node)
    elif node.op_type in PRODUCTS:
        yield from product_faults(graph, node)
    elif node.op_type == "Add" and "Conv" in makers and makers.count(DQ) != 1:
        yield "its skip input is not quantized"
    elif node.op_type == "Add" and makers == [DQ, DQ]:
        sources = [graph.producers[graph.producers[name].input[0]].input[0] for name in node.input]
        if any(
            graph.maker(x) == "Conv" and len(graph.readers[y]) == 1 for x, y in zip(sources, node.input, strict=True)
        ):
            yield "more than its skip input is quantized"
    elif node.op_type in POOLS and (makers != [DQ] or any(r.op_type != Q for r in graph.reached(node.output[0]))):
        yield "it is not quantized on both sides"


def faults(model: onnx.ModelProto) -> list[str]:
    graph = Graph(model)
    return [f"{node.op_type} '{node.name}': {fault}" for node in graph.nodes for fault in node_faults(graph, node)]
