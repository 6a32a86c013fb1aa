"""Why the search offers no 16-bit activations: ONNX Runtime's CPU provider has no integer layer for them."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from ort.runtime import float_layers

LAYERS = {"Conv": ([1, 8, 6, 6], [8, 8, 1, 1]), "Gemm": ([4, 8], [8, 8]), "MatMul": ([4, 8], [8, 8])}


def quantized_layer(operator, codes):
    shape, weights = LAYERS[operator]
    constants = {"scale": np.float32(0.1), "zero": codes(0), "w": np.ones(weights, np.int8), "w_zero": np.int8(0)}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["x_codes"]),
        helper.make_node("DequantizeLinear", ["x_codes", "scale", "zero"], ["input"]),
        helper.make_node("DequantizeLinear", ["w", "scale", "w_zero"], ["weights"]),
        helper.make_node(operator, ["input", "weights"], ["output"]),
        helper.make_node("QuantizeLinear", ["output", "scale", "zero"], ["y_codes"]),
        helper.make_node("DequantizeLinear", ["y_codes", "scale", "zero"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "layer", [x], [y], initializers)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("operator", LAYERS)
def test_a_layer_between_16_bit_quantizers_runs_in_float(operator):
    assert float_layers(quantized_layer(operator, np.uint8)) == []
    assert len(float_layers(quantized_layer(operator, np.uint16))) == 1
    assert len(float_layers(quantized_layer(operator, np.int16))) == 1
