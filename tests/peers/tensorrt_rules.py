"""What TensorRT's parser demands of a QDQ model, and where its documents want the quantizers."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Q, DQ = "QuantizeLinear", "DequantizeLinear"
UNSUPPORTED = {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}
PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
POOLS = {"AveragePool", "GlobalAveragePool"}
# What a quantizer may be moved through.
TRANSPARENT = {"Relu", "Clip", "MaxPool", "Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze"}
FP8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
FIRST_OPSET_WITH_FP8 = 19


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = model.graph.node
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.producers = {name: node for node in self.nodes for name in node.output}
        zero_points = [self.constants.get(node.input[-1]) for node in self.nodes if node.op_type in (Q, DQ)]
        self.is_fp8 = any(zero is not None and zero.dtype == FP8 for zero in zero_points)
        inferred = onnx.shape_inference.infer_shapes(model).graph
        described = [*inferred.input, *inferred.value_info, *inferred.output]
        self.types = {value.name: value.type.tensor_type.elem_type for value in described}
        self.types |= {tensor.name: tensor.data_type for tensor in model.graph.initializer}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input if node.op_type != "Shape" else []:
                self.readers[name].append(node)

    def maker(self, name: str) -> str:
        return self.producers[name].op_type if name in self.producers else ""

    def ends_quantized_conv(self, name: str) -> bool:
        return self.maker(name) == "Conv" and self.maker(self.producers[name].input[1]) == DQ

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
    if zero is None or zero.dtype != (FP8 if graph.is_fp8 else np.int8):
        yield f"its codes are not {'fp8' if graph.is_fp8 else 'int8'}"
    elif zero.astype(np.float32).any():
        yield "its zero point is not 0"
    if attribute(node, "saturate") == 0:
        yield "it does not saturate"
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
    if codes is not None and codes.dtype == np.int8 and codes.min() < -127:
        yield "a weight is below -127"
    if codes is not None and np.isnan(codes.astype(np.float32)).any():
        yield "a weight is NaN"
    if codes is not None and (
        attribute(weights, "axis") != axis or graph.constants[weights.input[1]].shape != (codes.shape[axis],)
    ):
        yield f"its weights' scales are not written as being on axis {axis}"


def has_fp8_kernel(graph: Graph, node: onnx.NodeProto) -> bool | None:
    """By the limits of NVIDIA's Model Optimizer. None for a product of two activations."""
    name = graph.producers[node.input[1]].input[0] if graph.maker(node.input[1]) == DQ else node.input[1]
    if name not in graph.constants:
        return None
    outputs, inputs, *taps = graph.constants[name].shape
    if node.op_type == "Conv":
        return min(outputs, inputs) > 16 and np.prod(taps) <= 32
    return node.op_type != "ConvTranspose" and min(outputs, inputs) >= 16


def attention_faults(graph: Graph, softmax: onnx.NodeProto) -> Iterator[str]:
    """The fused fp8 kernel wants codes on both products' operands and on the result, or else nowhere."""
    scores = softmax.input[0]
    while graph.maker(scores) in {"Add", "Mul", "Div", "Cast"}:
        scores = graph.producers[scores].input[0]
    weights = softmax.output[0]
    while [reader.op_type for reader in graph.readers[weights]] in ([Q], [DQ], ["Cast"]):
        weights = graph.readers[weights][0].output[0]
    products = [graph.producers.get(scores), *graph.readers[weights]]
    if [node and node.op_type for node in products] != ["MatMul", "MatMul"]:
        return
    in_fp8 = [graph.maker(name) == DQ for node in products for name in node.input]
    if any(in_fp8) and not (all(in_fp8) and all(r.op_type == Q for r in graph.reached(products[1].output[0]))):
        yield "its attention is only partly in fp8"


def type_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    """A strongly typed network converts nothing by itself."""
    types = [graph.types.get(name) for name in (node.input[:1] if node.op_type == "Resize" else node.input)]
    if len({each for each in types if each in FLOATS}) > 1:
        yield "its operands differ in type"
    if node.op_type == "Cast" and types[0] in FLOATS and types[0] == attribute(node, "to"):
        yield "it casts to the type that it has"


def product_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    if graph.is_fp8 and not has_fp8_kernel(graph, node):
        if has_fp8_kernel(graph, node) is not None and DQ in map(graph.maker, node.input):
            yield "it has no fp8 kernel"
        return
    if graph.is_fp8 and any(reader.op_type == "Gather" for reader in graph.readers[node.input[1]]):
        return  # a head that is tied to a table
    if any(graph.maker(name) != DQ for name in node.input[:2]):
        yield "an operand is not quantized"
        return
    yield from weight_faults(graph, node)
    if len(node.input) > 2 and graph.constants.get(node.input[2], np.int8(0)).dtype.kind != "f":
        yield "its bias is not a float constant"
    for quantize in (reader for reader in graph.reached(node.output[0]) if reader.op_type == Q):
        users = graph.reached(graph.readers[quantize.output[0]][0].output[0])
        if not any(user.op_type in {*PRODUCTS, *POOLS, "Add", Q} for user in users):
            yield "its output is quantized, though nothing after it takes int8"


def node_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    makers = [graph.maker(name) for name in node.input]
    yield from type_faults(graph, node)
    if node.op_type in UNSUPPORTED or node.domain:
        yield "the operator is not supported"
    elif node.op_type in (Q, DQ):
        yield from quantizer_faults(graph, node)
    elif node.op_type in PRODUCTS:
        yield from product_faults(graph, node)
    elif node.op_type == "Softmax" and graph.is_fp8:
        yield from attention_faults(graph, node)
    elif node.op_type == "Add" and any(map(graph.ends_quantized_conv, node.input)) and makers.count(DQ) != 1:
        yield "its skip input is not quantized"
    elif node.op_type == "Add" and makers == [DQ, DQ]:
        sources = [graph.producers[graph.producers[name].input[0]].input[0] for name in node.input]
        if any(
            graph.maker(x) == "Conv" and len(graph.readers[y]) == 1 for x, y in zip(sources, node.input, strict=True)
        ):
            yield "more than its skip input is quantized"
    elif node.op_type in POOLS and not graph.is_fp8:
        readers = {reader.op_type for reader in graph.reached(node.output[0])}
        if makers != [DQ] or readers - {Q}:
            yield "it is not quantized on both sides"


def faults(model: onnx.ModelProto) -> list[str]:
    graph = Graph(model)
    found = [f"{node.op_type} '{node.name}': {fault}" for node in graph.nodes for fault in node_faults(graph, node)]
    opset = next(each.version for each in model.opset_import if not each.domain)
    return found + ["fp8 needs operator set 19"] * (graph.is_fp8 and opset < FIRST_OPSET_WITH_FP8)
