"""Whole models as ONNX Runtime's optimizers leave them: the layers inside fused operators must run on integers too."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from exactness import assert_exact, assert_near_float, assert_nearly_exact, quantize
from nets import CLASSES, Net, residual_net, save, transformer_block
from program import quench, run_model
from runtime import LIBRARY, float_layers, open_session, optimized_operators, run_session


def optimized(model, folder):
    """At the highest level that does not depend on the processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(folder / "optimized.onnx")


def operators_of(model):
    return {node.op_type for node in model.graph.node}


def fused_conv(net):
    return net.conv(net.relu(net.conv(net.conv(net.input(3, 8, 8), 4), 4)), 2)


def other_activations(net):
    x = net.conv(net.op("Clip", net.conv(net.input(3, 8, 8), 4), 0.0, 6.0), 4)
    x = net.op("LeakyRelu", net.conv(net.op("Mul", x, net.op("Sigmoid", x)), 4, 1), alpha=0.1)
    return net.dense(net.relu(net.dense(net.op("Flatten", x), 16)), CLASSES)


@pytest.mark.parametrize(
    ("build", "fused"),
    [
        (fused_conv, {"FusedConv"}),
        (residual_net, {"FusedConv"}),
        (other_activations, {"FusedConv", "QuickGelu", "FusedGemm"}),
    ],
)
def test_an_optimized_convolutional_net_gives_the_runtimes_bits(build, fused, tmp_path):
    net = Net()
    model = optimized(net.model(build(net)), tmp_path)
    assert fused <= operators_of(model)
    inputs = net.random_inputs(64)
    (ours,) = assert_exact(quantize(net, model, tmp_path), inputs).values()
    (expected,) = run_session(open_session(model), inputs).values()
    assert np.linalg.norm(ours - expected) < 0.05 * np.linalg.norm(expected)


def test_an_optimized_transformer_block_is_trained(tmp_path):
    net = Net()
    model = optimized(net.model(transformer_block(net)), tmp_path)
    assert {"FusedMatMul", "BiasGelu", "SkipLayerNormalization"} <= operators_of(model)
    inputs = net.random_inputs(256)
    assert_near_float(assert_nearly_exact(quantize(net, model, tmp_path, steps=2), inputs), model, inputs)


HEADER = """<ir_version: 8, opset_import: ["": 14, "com.microsoft": 1]>
    net (int32[N, L] ids, int32[N, L] mask) => (float[N, 5] scores)"""
BERT = """<int64 first = {0}> {
    x, counts = com.microsoft.EmbedLayerNormalization(ids, , words, positions, , gamma0, bias0, mask)
    mixed = com.microsoft.Attention<num_heads = 2>(x, qkv, qkv_bias, counts)
    projected = MatMul(mixed, w0)
    a = com.microsoft.SkipLayerNormalization(x, projected, gamma1, bias1, bias2)
    wide = MatMul(a, w1)
    active = com.microsoft.BiasGelu(wide, bias3)
    narrow = MatMul(active, w2)
    b = com.microsoft.SkipLayerNormalization(narrow, a, gamma2, bias4, bias5)
    token = Gather<axis = 1>(b, first)
    scores = MatMul(token, head)
}"""
LLAMA = """<int64 last = {-1}, int64 one = {1}, int32 one32 = {1}, int64[1] tokens = {1}> {
    counts = ReduceSum<keepdims = 0>(mask, tokens)
    last_positions = Sub(counts, one32)
    shape = Shape(mask)
    length = Gather(shape, one)
    total = Cast<to = 6>(length)
    x = Gather(words, ids)
    normed = SimplifiedLayerNormalization<axis = -1, epsilon = 1e-5>(x, gamma0)
    packed = MatMul(normed, qkv)
    mixed, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>(
        packed, , , , , last_positions, total, cosines, sines)
    projected = MatMul(mixed, w0)
    a, , , residual = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(x, projected, gamma1)
    wide = MatMul(a, w1)
    active = com.microsoft.QuickGelu<alpha = 1.0>(wide)
    narrow = MatMul(active, w2)
    b = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(residual, narrow, gamma2)
    token = Gather<axis = 1>(b, last)
    scores = MatMul(token, head)
}"""
WIDTH, LENGTH, SAMPLES = 16, 6, 128


def language_model(text, random):
    angles = np.outer(np.arange(LENGTH), 0.5 ** np.arange(WIDTH // 2))
    columns = {"qkv": 3 * WIDTH, "w0": WIDTH, "w1": WIDTH, "w2": WIDTH, "head": CLASSES}
    arrays = {name: random.normal(0, 0.25, (WIDTH, count)) for name, count in columns.items()}
    arrays |= {name: random.normal(0, 1, (10, WIDTH)) for name in ("words", "positions")}
    arrays |= {f"gamma{i}": random.normal(1, 0.1, WIDTH) for i in range(3)}
    arrays |= {f"bias{i}": random.normal(0, 0.2, WIDTH) for i in range(6)}
    arrays |= {"qkv_bias": random.normal(0, 0.2, 3 * WIDTH), "cosines": np.cos(angles), "sines": np.sin(angles)}
    model = parser.parse_model(HEADER + text)
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(x), k) for k, x in arrays.items() if k in read)
    return model


@pytest.mark.parametrize(
    ("text", "attention", "shortest", "biases"),
    [(BERT, "MultiHeadAttention", 2, 4), (LLAMA, "GroupQueryAttention", LENGTH, 0)],
    ids=["bert", "llama"],
)
def test_a_fused_language_model_is_trained_and_keeps_its_attention(text, attention, shortest, biases, tmp_path):
    random = np.random.default_rng(0)
    model, path = language_model(text, random), tmp_path / "int8.onnx"
    inputs = {
        "ids": random.integers(10, size=(SAMPLES, LENGTH), dtype=np.int32),
        "mask": np.int32(np.arange(LENGTH) < random.integers(shortest, LENGTH + 1, (SAMPLES, 1))),
    }
    np.savez(tmp_path / "data.npz", **inputs, labels=random.integers(CLASSES, size=SAMPLES))
    source = save(model, tmp_path / "float.onnx")
    expected = run_session(open_session(model), inputs)["scores"]
    np.testing.assert_allclose(run_model(source, inputs)["scores"], expected, 1e-5, 1e-5)
    flags = {"steps": 2, "max_drop": 1, "bias_correction": "false"}  # which would give every layer a bias
    quench("quantize", source, output=path, data=tmp_path / "data.npz", runtime_library=LIBRARY, **flags)
    onnx.checker.check_model(path, full_check=True)
    int8 = onnx.load(path)
    assert float_layers(int8) == []
    assert (optimized_operators(int8)["QGemm"], optimized_operators(int8)[attention]) == (5, 1)
    assert sum(node.op_type == "Gemm" and len(node.input) == 3 for node in int8.graph.node) == biases
    assert_near_float(assert_nearly_exact(path, inputs), model, inputs)
