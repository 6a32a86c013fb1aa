"""ONNX Runtime's optimizer moves and adds quantizers. What quench leaves in float must stay so."""

import numpy as np
import onnx
import pytest

from exactness import assert_exact, assert_near_float, quantize
from libquench import Model
from nets import Net, residual_net, transformer_block
from program import quench
from runtime import float_layers, open_session, optimized_operators, run_session

SAMPLES = 256


def assert_mostly_equal(path, inputs):
    """Float sums before a quantizer move a code of the odd sample."""
    theirs = run_session(open_session(onnx.load(path)), inputs)
    for name, ours in Model(path).run(inputs, theirs).items():
        errors = abs(ours - theirs[name]).reshape(SAMPLES, -1).max(axis=1)
        assert (errors <= 1e-5 * abs(ours).max()).mean() > 0.95, name


@pytest.mark.parametrize("op_type", ["Conv", "Gemm"])
@pytest.mark.parametrize("with_relu", [False, True])
def test_a_skipped_layer_stays_in_float(op_type, with_relu, tmp_path):
    net = Net()
    image = net.conv(net.input(3, 6, 6), 4)
    skipped = net.conv(image, 4) if op_type == "Conv" else net.dense(net.head(image), 8)
    after = net.relu(skipped) if with_relu else skipped
    model = net.model(net.head(after))
    next(node for node in model.graph.node if skipped in node.output).name = "fragile"
    path = quantize(net, model, tmp_path, skip="fragile")
    assert len(float_layers(onnx.load(path))) == 1
    assert_mostly_equal(path, net.random_inputs(SAMPLES))


@pytest.mark.parametrize("after", ["nothing", "Relu", "MaxPool", "Mul"])
def test_a_skipped_conv_between_two_others_stays_in_float(after, tmp_path):
    net = Net()
    x = middle = net.conv(net.conv(net.input(3, 8, 8), 4), 4, 1)
    if after != "nothing":
        operands, attributes = [net.normal(4, 1, 1)] * (after == "Mul"), {"kernel_shape": [2, 2]}
        x = net.op(after, x, *operands, **(attributes if after == "MaxPool" else {}))
    path = quantize(net, net.model(net.conv(x, 2, 1)), tmp_path, skip=middle)
    assert optimized_operators(onnx.load(path))["QLinearConv"] == 2
    assert_mostly_equal(path, net.random_inputs(SAMPLES))


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("dead_weights", [0, 1e-9])
def test_a_dead_channel_of_a_conv_transpose_gives_its_bias(dead_weights, group, tmp_path):
    net = Net()
    weights = net.normal(4, 4 // group, 2, 2)
    weights[:, 1] = dead_weights
    up = net.op("ConvTranspose", net.conv(net.input(3, 8, 8), 4), weights, [-1.0, 5, 0, 1], strides=[2, 2], group=group)
    model, inputs = net.model(net.conv(up, 2, 1)), net.random_inputs(SAMPLES)
    path = quantize(net, model, tmp_path)
    assert_mostly_equal(path, inputs)
    (theirs,), (exact,) = (run_session(open_session(each), inputs).values() for each in (onnx.load(path), model))
    assert np.linalg.norm(theirs - exact) < 0.05 * np.linalg.norm(exact)


def test_an_output_that_is_also_pooled_into_a_layer(tmp_path):
    net = Net()
    joined = net.op("Concat", net.conv(net.input(3, 6, 6), 4), axis=1)
    output = net.op("Sub", joined, net.constant(net.normal(4, 1, 1)))
    model = net.model(net.head(net.op("MaxPool", output, kernel_shape=[2, 2])), output)
    assert_exact(quantize(net, model, tmp_path), net.random_inputs(SAMPLES))


def test_matmul_with_constant_weights_is_a_layer(tmp_path):
    net = Net()
    hidden = net.relu(net.op("MatMul", net.input(12), net.constant(net.normal(12, 8))))
    model = net.model(net.op("MatMul", hidden, net.constant(net.normal(8, 4))))
    assert_exact(quantize(net, model, tmp_path), net.random_inputs(SAMPLES))


@pytest.mark.parametrize("weight_range", ["abs_max", "channel_wise_abs_max"])
def test_the_export_of_a_paddle_model_runs(weight_range, tmp_path):
    net = Net()
    pooled = net.op("MaxPool", net.relu(net.conv(net.input(3, 6, 6), 4)), kernel_shape=[2, 2])
    flags = {"target": "paddle", "act_range": "range_abs_max", "weight_range": weight_range}
    int8 = quantize(net, net.model(net.head(pooled)), tmp_path, op_types="conv2d,mul,pool2d", **flags)
    quench("export", int8, output=tmp_path / "qdq.onnx")
    onnx.checker.check_model(tmp_path / "qdq.onnx", full_check=True)
    assert_mostly_equal(tmp_path / "qdq.onnx", net.random_inputs(SAMPLES))


def test_attention_runs_on_integer_kernels(tmp_path):
    net = Net()
    path = quantize(net, net.model(transformer_block(net)), tmp_path)
    operators = optimized_operators(onnx.load(path))
    assert (operators["QGemm"], operators["QLinearMatMul"], operators["MatMulIntegerToFloat"]) == (7, 1, 1)
    assert float_layers(onnx.load(path)) == []
    assert_mostly_equal(path, net.random_inputs(SAMPLES))


@pytest.mark.parametrize("bits", [2, 3, 4, 6])
def test_narrow_layers_run_on_integer_kernels_with_the_same_bits(bits, tmp_path):
    net = Net()
    path = quantize(net, net.model(residual_net(net)), tmp_path, weight_bits=bits, act_bits=bits, steps=3)
    assert_exact(path, net.random_inputs(SAMPLES))


@pytest.mark.parametrize("spelling", ["HardSwish", "HardSigmoid", "Clip"])
def test_a_mobile_block_runs_wholly_on_codes(spelling, tmp_path):
    net = Net()

    def hard_swish(x):
        if spelling == "HardSwish":
            return net.op("HardSwish", x)
        if spelling == "HardSigmoid":
            return net.op("Mul", x, net.op("HardSigmoid", x, alpha=1 / 6))
        return net.op("Div", net.op("Mul", x, net.op("Clip", net.op("Add", x, 3.0), 0.0, 6.0)), 6.0)

    x = hard_swish(net.conv(net.input(3, 8, 8), 16))
    gate = net.op("HardSigmoid", net.conv(net.op("GlobalAveragePool", x), 16, 1))
    scaled = net.op("Add", net.op("Mul", hard_swish(net.conv(net.op("Mul", x, gate), 8, 1)), 0.4), 0.3)
    model, inputs = net.model(net.conv(scaled, 4, 1)), net.random_inputs(SAMPLES)
    path = quantize(net, model, tmp_path)
    operators = optimized_operators(onnx.load(path))
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"], operators["QLinearMul"]) == (1, 1, 3)
    assert_near_float(assert_exact(path, inputs), model, inputs)
