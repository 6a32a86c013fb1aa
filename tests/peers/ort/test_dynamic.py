"""Dynamic quantization in ONNX Runtime: what it fuses, and that it computes the same bits."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16

from locations import BUILD
from nets import Net, save, transformer_block
from program import QuenchError, quench, run_model
from runtime import LIBRARY, assert_same_bits, open_session, optimized_operators, run_session, sums_are_exact
from text_models import assert_close, normal, parse, quantized

LAYERS = """
layers (float[N, T, 24] x) => (float[N, T, 5] y) {
    a = MatMul(x, $wa[24,17])
    first = Add($ba[17], a)
    second = MatMul(x, $wb[24,17])
    gate = Relu(second)
    mixed = Mul(first, gate)
    c = MatMul(mixed, $wc[17,5])
    y = Add($bc[5], c)
}
"""
CONVOLUTIONS = """
convolutions (float[N, 4, 7, 6] x) => (float[N, 3] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, $wa[6,4,3,3], $ba[6])
    r = Relu(a)
    b = Conv<group = 2, strides = [2, 2]>(r, $wb[4,3,3,3])
    f = Flatten(b)
    y = Gemm<transB = 1>(f, $wy[3,24], $by[3])
}
"""
ON_A_LINE = "line (float[N, 4, 9] x) => (float[N, 6, 7] y) { y = Conv(x, $w[6,4,3], $b[6]) }"
IN_A_VOLUME = "volume (float[N, 2, 4, 4, 4] x) => (float[N, 3, 3, 3, 3] y) { y = Conv(x, $w[3,2,2,2,2], $b[3]) }"
IN_BRANCHES = """
branches (float[N, T, 8] x) => (float[N, T, 4] y) <float zero = {0}> {
    total = ReduceSum<keepdims = 0>(x)
    is_positive = Greater(total, zero)
    y = If(is_positive) <then_branch = a () => (float[N, T, 4] p) { p = MatMul(x, $wp[8,4]) },
                         else_branch = b () => (float[N, T, 4] q) { q = MatMul(x, $wq[8,4]) }>
}
"""
MODELS = {
    "layers": (LAYERS, (3, 24)),
    "convolutions": (CONVOLUTIONS, (4, 7, 6)),
    "line": (ON_A_LINE, (4, 9)),
    "volume": (IN_A_VOLUME, (2, 4, 4, 4)),
    "branches": (IN_BRANCHES, (3, 8)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_trained_model_gives_the_same_bits_for_any_range(name, tmp_path):
    text, shape = MODELS[name]
    ours = quantized(parse(text), {"x": normal(32, *shape)}, tmp_path, activations="dynamic", steps=3, batch=4)
    session, x = open_session(ours), normal(5, *shape, seed=2)
    for given in (x, 1e4 * np.abs(x[:1]), -1e-6 * np.abs(x), 0 * x):
        assert_same_bits(run_model(tmp_path / "int8.onnx", {"x": given})["y"], run_session(session, {"x": given})["y"])


def test_each_layer_with_its_bias_becomes_one_kernel(tmp_path):
    ours = quantized(parse(LAYERS), {"x": normal(32, 3, 24)}, tmp_path, activations="dynamic")
    fused = {"DynamicQuantizeLinear": 1, "MatMulIntegerToFloat": 2, "DynamicQuantizeMatMul": 1, "Relu": 1, "Mul": 1}
    assert optimized_operators(ours) == fused


def test_the_layers_of_a_transformer_are_compared_on_the_same_floats(tmp_path):
    net = Net()
    source = save(net.model(net.op("LogSoftmax", transformer_block(net))), tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **net.random_inputs(40))
    flags = {"data": tmp_path / "data.npz", "runtime_library": LIBRARY}
    result = quench("quantize", source, output=tmp_path / "int8.onnx", activations="dynamic", **flags)["verify"]
    assert (result["freeze"]["ok"], result["runtime"]["ok"]) == (True, True)
    assert result["runtime"]["mismatches"] > 0
    assert result["runtime"]["layer_values"] > 0


def test_samples_of_several_lengths_go_through_the_runtimes_gate_once(tmp_path):
    text = "scores (float[N, T, 24] x) => (float[N, T, 17] y) { a = MatMul(x, $w[24,17])\n y = LogSoftmax(a) }"
    source, data = save(parse(text), tmp_path / "float.onnx"), tmp_path / "data"
    data.mkdir()
    for length in (3, 5, 7):
        np.savez(data / f"{length}.npz", x=normal(8, length, 24))
    flags = ["--activations=dynamic", f"--data={data}", f"--runtime-library={LIBRARY}", "--device=cpu"]
    command = [BUILD / "quench", "quantize", source, "-o", tmp_path / "int8.onnx", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.count("evaluating in the runtime on cpu: 24/24") == 1
    assert "times as fast there as float" in done.stdout


@pytest.mark.skipif(sums_are_exact(), reason="this processor's sums do not saturate")
def test_the_runtime_check_names_a_layer_that_saturates_there(tmp_path):
    ours = quantized(parse(LAYERS), {"x": normal(32, 3, 24)}, tmp_path, activations="dynamic")
    product = [node for node in ours.graph.node if node.op_type == "MatMulInteger"][1]
    weights = next(tensor for tensor in ours.graph.initializer if tensor.name == product.input[1])
    weights.CopyFrom(numpy_helper.from_array(np.full((24, 17), 127, np.int8), weights.name))
    with pytest.raises(QuenchError) as failure:
        quench("verify", save(ours, tmp_path / "bad.onnx"), data=tmp_path / "data.npz", runtime_library=LIBRARY)
    assert failure.value.result["runtime"]["layer"] == product.name
    assert "on the same input" in failure.value.result["runtime"]["cause"]


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8], ids=["int8", "uint8"])
@pytest.mark.parametrize("name", ["layers", "convolutions"])
def test_its_own_quantizers_files_run_on_integer_layers_and_train(name, weights, tmp_path):
    (text, shape), theirs = MODELS[name], tmp_path / "theirs.onnx"
    quantize_dynamic(save(parse(text), tmp_path / "float.onnx"), theirs, weight_type=weights, reduce_range=True)
    layers = [layer["op"] for layer in quench("inspect", theirs)["layers"] if layer["arithmetic"] == "int8"]
    assert sum(op in ("QGemm", "QConv") for op in layers) == 3
    inputs = {"x": normal(32, *shape)}
    expected = run_session(open_session(onnx.load(theirs)), inputs)["y"]
    assert_same_bits(run_model(theirs, inputs)["y"], expected)
    assert_same_bits(run_session(open_session(quantized(onnx.load(theirs), inputs, tmp_path)), inputs)["y"], expected)
    quantized(onnx.load(theirs), inputs, tmp_path, steps=3, batch=4)


def test_a_float16_model_keeps_its_ports(tmp_path):
    model = convert_float_to_float16(parse(LAYERS))
    inputs = {"x": normal(32, 3, 24).astype(np.float16)}
    ours = quantized(model, inputs, tmp_path, activations="dynamic", steps=2, batch=4)
    assert_close(run_session(open_session(ours), inputs), run_session(open_session(model), inputs))
