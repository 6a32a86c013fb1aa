"""Float16 models: they stay so in an export for TensorRT, and in one for ONNX Runtime their constants do."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import tensorrt_rules
from nets import Net
from program import QuenchError, quench
from runtime import LIBRARY, float_layers, open_session, run_session
from text_models import operators, parse
from wide_nets import convnet, export, relative_error, transformer


def halved(net, output, in_float32=(), keep_io_types=False):
    """As ONNX Runtime's converter makes it."""
    model = convert_float_to_float16(net.model(output), keep_io_types=keep_io_types, op_block_list=list(in_float32))
    OnnxModel.graph_topological_sort(model.graph)
    return model, {k: v.astype(np.float32 if keep_io_types else np.float16) for k, v in net.random_inputs(32).items()}


def casts(model):
    return sum(node.op_type == "Cast" for node in model.graph.node)


def result_types(model):
    graph = tensorrt_rules.Graph(model)
    return Counter((node.op_type, graph.types[node.output[0]]) for node in graph.nodes)


def assert_means_what_quench_computes(file):
    """Rounding to float16 flips codes, so the two differ, but by less than quantizing has changed."""
    assert tensorrt_rules.faults(file.model) == []
    assert file.result["verify"]["freeze"]["mismatches"] == 0
    assert relative_error(file.by_reference(), file.ours()) < file.result["int8"]["output_error"]


@pytest.mark.parametrize(
    ("build", "flags"),
    [
        (convnet, {"equalize": True, "bias_correction": True}),
        (convnet, {"number_format": "fp8", "steps": 3}),
        (convnet, {"weight_bits": 4, "act_bits": 6, "steps": 3}),
        (transformer, {"steps": 3}),
        (transformer, {"number_format": "fp8", "bias_correction": True}),
    ],
)
def test_a_float16_model_has_no_float32_and_no_cast(build, flags, tmp_path):
    net = Net(opset=17)
    file = export(*halved(net, build(net)), tmp_path, **flags)
    assert TensorProto.FLOAT not in tensorrt_rules.Graph(file.model).types.values()
    assert casts(file.model) == 0
    assert_means_what_quench_computes(file)
    if "number_format" in flags:
        (theirs,) = run_session(open_session(file.model, optimize=False), file.inputs).values()
        assert relative_error(theirs.astype(np.float32), file.ours()) < file.result["int8"]["output_error"]


def test_onnx_runtime_truncates_float16_to_int8():
    """Which is why it cannot judge those files, and one reason why its own target computes in float32."""
    net = Net(opset=19)
    x = net.op("Cast", net.input(2), to=TensorProto.FLOAT16)
    model = net.model(net.op("QuantizeLinear", x, np.float16(1), np.int8(0)))
    (codes,) = run_session(open_session(model, optimize=False), {"x0": np.float32([[1.75, -2.75]])}).values()
    assert codes.tolist() == [[1, -2]]


@pytest.mark.parametrize("number_format", ["int8", "fp8"])
def test_a_mixed_model_keeps_each_type_where_it_was(number_format, tmp_path):
    net = Net(opset=17)
    source, inputs = halved(net, transformer(net), ["Softmax", "LayerNormalization"], keep_io_types=True)
    file = export(source, inputs, tmp_path, number_format=number_format)
    types = result_types(file.model)
    assert casts(file.model) == casts(source)
    assert {op for op, each in types if each == TensorProto.FLOAT} == {"Cast", "Softmax", "LayerNormalization"}
    assert types["LayerNormalization", TensorProto.FLOAT] == 2
    assert_means_what_quench_computes(file)


WITH_IF_AND_TAIL = """
net (float16[N, 32] x) => (float16[N, 3] best, int64[N, 3] places, float16[N, 16] y) <int64[1] k = {3}> {
    a = MatMul(x, w)
    mean = ReduceMean<keepdims = 0>(a)
    zero = Constant<value = float16 {0}>()
    is_low = Less(mean, zero)
    chosen = If(is_low) <then_branch = low () => (float16[N, 32] t) { t = MatMul(a, u) },
                         else_branch = high () => (float16[N, 32] e) { e = Tanh(a) }>
    wide = Cast<to = 1>(chosen)
    root = Erf(wide)
    narrow = CastLike(root, x)
    y = MatMul(narrow, v)
    scores = Sigmoid(y)
    best, places = TopK(scores, k)
}"""


@pytest.mark.parametrize("number_format", ["int8", "fp8"])
def test_branches_and_a_tail_stay_in_float16(number_format, tmp_path):
    net, source = Net(), parse(WITH_IF_AND_TAIL)
    for name, width in {"w": 32, "u": 32, "v": 16}.items():
        weights = net.normal(32, width, deviation=0.2).astype(np.float16)
        source.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    inputs = {"x": net.normal(32, 32).astype(np.float16)}
    file = export(source, inputs, tmp_path, number_format=number_format, batch=4)
    types = result_types(file.model)
    assert [op for op, each in types if each == TensorProto.FLOAT] == ["Cast", "Erf"]
    assert operators(file.model.graph).count("Cast") == 2
    theirs, exact = (onnx.reference.ReferenceEvaluator(each).run(["y"], inputs)[0] for each in (file.model, source))
    assert relative_error(theirs.astype(np.float32), exact.astype(np.float32)) < 0.1


def test_verification_measures_the_rounding_that_the_reference_does(tmp_path):
    """The reference rounds once in each of these operators."""
    net = Net()
    x = net.input(32)
    for _ in range(3):
        x = net.op("Tanh", net.op("MatMul", x, net.normal(32, 32, deviation=0.2)))
    file = export(*halved(net, x), tmp_path, number_format="fp8", bias_correction="false")
    measured = quench("verify", file.path, data=tmp_path / "data.npz")["float16"]["output_error"]
    assert measured == pytest.approx(relative_error(file.by_reference(), file.ours()), rel=0.02)
    assert measured > 1e-3


def test_an_overflow_that_the_reference_suffers_fails_the_job(tmp_path):
    net = Net()
    large = net.op("Mul", net.dense(net.input(32), 32), 300.0)
    norm = net.op("Sqrt", net.op("ReduceMean", square := net.op("Mul", large, large), np.int64([1])))
    with pytest.raises(QuenchError) as failure:
        export(*halved(net, net.dense(net.op("Div", large, norm), 16)), tmp_path)
    assert failure.value.result["verify"]["float16"]["layer"] == f"/{square}"
    written = onnx.load(tmp_path / "quantized.failed.onnx")
    with np.errstate(over="ignore"), np.load(tmp_path / "data.npz") as inputs:
        assert np.isinf(onnx.reference.ReferenceEvaluator(written).run([square], dict(inputs))[0]).any()


def large_types(model):
    return {tensor.data_type for tensor in model.graph.initializer if np.prod(tensor.dims) >= 128}


def test_onnx_runtime_keeps_its_integer_kernels_and_a_skipped_layer_its_size(tmp_path):
    net = Net(opset=17)
    flags = {"target": "ort", "skip": "/conv0", "equalize": "false", "runtime_library": LIBRARY}
    file = export(*halved(net, net.head(net.conv(net.conv(net.input(8, 6, 6), 8), 8))), tmp_path, **flags)
    assert large_types(file.model) == {TensorProto.INT8, TensorProto.FLOAT16}
    assert len(float_layers(file.model)) == 1


def tied_language_model():
    net = Net(opset=17)
    table = net.normal(128, 64, deviation=0.2)
    net.graph.input.append(onnx.helper.make_tensor_value_info("ids", TensorProto.INT64, ["N", 3]))
    hidden = net.op("Tanh", net.op("MatMul", net.op("Gather", table, "ids"), net.normal(64, 64, deviation=0.3)))
    source, _ = halved(net, net.op("Add", net.op("MatMul", hidden, table.T), net.normal(128)))
    return source, {"ids": net.random.integers(128, size=(32, 3))}


def copies_of_table(model):
    return sum(np.prod(tensor.dims) == 128 * 64 for tensor in model.graph.initializer)


@pytest.mark.parametrize(("flags", "copies"), [({"head_outliers": True}, 2), ({"number_format": "fp8"}, 1)])
def test_a_head_is_split_in_int8_and_stays_float16_in_fp8(flags, copies, tmp_path):
    file = export(*tied_language_model(), tmp_path, **flags)
    assert TensorProto.FLOAT not in tensorrt_rules.Graph(file.model).types.values()
    assert copies_of_table(file.model) == copies
    assert "head_outliers" in flags or tensorrt_rules.faults(file.model) == []
    assert relative_error(file.by_reference(), file.ours()) < file.result["int8"]["output_error"]


def test_grouped_weights_train_to_float16_scales_and_a_tied_table_stays_one(tmp_path):
    flags = {"target": "ort", "activations": "float", "weight_range": "learned", "runtime_library": LIBRARY}
    file = export(*tied_language_model(), tmp_path, steps=2, validation_samples=0, **flags)
    assert large_types(file.model) == {TensorProto.UINT8, TensorProto.FLOAT16}
    assert copies_of_table(file.model) == 1
    assert file.result["verify"]["freeze"]["mismatches"] == 0
    assert file.result["verify"]["runtime"]["ok"]
