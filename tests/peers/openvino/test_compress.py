"""FakeQuantize and compressed weights, against OpenVINO and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from openvino._offline_transformations import compress_quantize_weights_transformation

from locations import SAMPLE_MODELS
from nets import Net, save
from openvino_runtime import CORE, in_onnx_runtime, in_openvino, in_openvino_reference
from program import quench, run_model

DOMAIN = "org.openvinotoolkit"
SHAPE = (4, 3, 5, 6)
RANDOM = np.random.default_rng(0)
CHANNELS = RANDOM.uniform(0.5, 2, (4, 1, 1, 1))
# The values, the levels, and the input and output limits.
CASES = {
    "symmetric": (RANDOM.normal(size=SHAPE), 255, -1, 1, -1, 1),
    "per channel": (RANDOM.normal(size=SHAPE), 256, -CHANNELS, CHANNELS / 3, -CHANNELS, CHANNELS / 3),
    "last axis": (RANDOM.normal(size=SHAPE), 16, -2, np.arange(1, 7) / 3, -CHANNELS, 1),
    "three levels": (RANDOM.normal(size=(7, 3)), 3, -1, 1, -2, 2),
    "ties": ([0.5, 1.5, 2.5, 3.5], 5, 0, 4, 0, 4),
    "inverted input": ([-2, -1, -0.5, 0.5, 1, 2], 5, 1, -1, 0, 4),
    "inverted output": (RANDOM.normal(size=SHAPE), 100, -1, 1, 3, -2),
    "whole zero point": ([-3, 0, 5, 90], 100, -3, 96, -3, 96),
    "whole zero point, 4 bits": ([-3, 0, 2], 9, -3, 5, -3, 5),
    "whole zero point, no room": ([-3, 0, 12], 16, -3, 12, -3, 12),
    "positive": ([2, 3, 9], 100, 2, 101, 2, 101),
    "partly positive": ([0, 1], 5, 0, 4, [0, -1], 4),
    "threshold": ([0, 1, 2], 5, 1, 1, -4, 4),
    "constant output": (RANDOM.normal(size=SHAPE), 256, -1, 1, 0.75, 0.75),
}


def add_fake_quantize(model, position, x, y, levels, limits, dtype=np.float32):
    names = [f"{y}.limit{index}" for index in range(len(limits))]
    for name, limit in zip(names, limits, strict=True):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(limit, dtype), name))
    model.graph.node.insert(position, helper.make_node("FakeQuantize", [x, *names], [y], domain=DOMAIN, levels=levels))
    if all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))


def empty_model(shape):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    return helper.make_model_gen_version(
        helper.make_graph([], "case", [x], [y]), opset_imports=[helper.make_opsetid("", 13)]
    )


def weights_model(case, storage=np.float32):
    """y = x * FakeQuantize(the case's values)"""
    values, levels, *limits = CASES[case]
    model = empty_model(np.shape(values))
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, storage), "stored"))
    if storage != np.float32:
        model.graph.node.append(helper.make_node("Cast", ["stored"], ["w"], to=TensorProto.FLOAT))
    add_fake_quantize(model, 1, "stored" if storage == np.float32 else "w", "q", levels, limits)
    model.graph.node.append(helper.make_node("Mul", ["x", "q"], ["y"]))
    return model


def compress(source, folder, **flags):
    target = folder / "compressed.onnx"
    result = quench("compress", source, output=target, **flags)
    assert result["compressed"] == len(result["weights"]) > 0
    assert all(node.domain == "" for node in onnx.load(target).graph.node)
    return target


def describe(model):
    """The operators of an OpenVINO model, and the type and values of its codes."""
    (cast,) = (op for op in model.get_ops() if op.get_type_name() == "Convert")
    codes = cast.input_value(0).get_node()
    operators = [op.get_type_name() for op in model.get_ordered_ops() if op.get_type_name() != "Constant"]
    return operators, codes.get_element_type(), codes.get_data(dtype=np.float32, copy=True).ravel().tolist()


def assert_close(actual, expected, tolerance):
    """Within that fraction of the largest value."""
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(), equal_nan=False, strict=True)


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_fake_quantize_gives_the_bits_of_the_reference(case, device, tmp_path):
    values, levels, *limits = CASES[case]
    x = np.asarray(values, np.float32)
    model = empty_model(x.shape)
    add_fake_quantize(model, 0, "x", "y", levels, limits)
    path = save(model, tmp_path / "model.onnx")
    np.testing.assert_array_equal(run_model(path, {"x": x}, device)["y"], in_openvino_reference(path, x), strict=True)


@pytest.mark.parametrize("storage", [np.float32, np.float16])
@pytest.mark.parametrize("case", CASES)
def test_compressed_weights_are_those_of_the_fake_quantize(case, storage, tmp_path):
    original = save(weights_model(case, storage), tmp_path / "original.onnx")
    compressed = compress(original, tmp_path)
    inputs = {"x": np.ones(np.shape(CASES[case][0]), np.float32)}
    expected = in_openvino(original, inputs)
    assert_close(in_openvino(compressed, inputs), expected, 1e-6)
    assert_close(in_onnx_runtime(compressed, inputs), expected, 1e-6)
    np.testing.assert_array_equal(run_model(compressed, inputs)["y"], in_onnx_runtime(compressed, inputs))


# OpenVINO's pass gives wrong values for the two that are left out.
@pytest.mark.parametrize("case", sorted(CASES.keys() - {"constant output", "last axis"}))
def test_codes_and_form_are_those_of_openvinos_own_pass(case, tmp_path):
    original = save(weights_model(case), tmp_path / "original.onnx")
    theirs = CORE.read_model(original)
    compress_quantize_weights_transformation(theirs)
    assert describe(CORE.read_model(compress(original, tmp_path))) == describe(theirs)


def test_openvino_is_wrong_where_the_documentation_says_so(tmp_path):
    for case in ("constant output", "last axis"):
        original = save(weights_model(case), tmp_path / "original.onnx")
        inputs = {"x": np.ones(SHAPE, np.float32)}
        theirs = CORE.read_model(original)
        compress_quantize_weights_transformation(theirs)
        assert np.abs(CORE.compile_model(theirs, "CPU")(inputs)[0] - in_openvino(original, inputs)).max() > 0.5
    model = empty_model([3])
    add_fake_quantize(model, 0, "x", "y", 5, [1, 1, -4, 4])
    assert np.isnan(in_openvino(save(model, tmp_path / "threshold.onnx"), {"x": np.float32([0, 1, 2])})).all()


@pytest.mark.parametrize("packed_as", ["raw_data", "int32_data"])
def test_int4_is_read_as_onnx_packs_it(packed_as, tmp_path):
    model = empty_model([5])
    model.opset_import[0].version = 21
    codes = helper.make_tensor("codes", TensorProto.INT4, [5], [1, -2, 7, -8, 3])
    if packed_as == "raw_data":
        codes = numpy_helper.from_array(numpy_helper.to_array(codes), "codes")
    assert getattr(codes, packed_as)
    model.graph.initializer.append(codes)
    model.graph.node.append(helper.make_node("Cast", ["codes"], ["w"], to=TensorProto.FLOAT))
    model.graph.node.append(helper.make_node("Mul", ["x", "w"], ["y"]))
    y = run_model(save(model, tmp_path / "model.onnx"), {"x": np.ones(5, np.float32)})["y"]
    assert y.tolist() == [1, -2, 7, -8, 3]


def with_quantized_weights(model, levels):
    """A FakeQuantize on each layer's weights, with a range for each output channel."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for position, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type in ("Conv", "Gemm"):
            name, weights = node.input[1], stored[node.input[1]]
            limits = [extreme(weights, tuple(range(1, weights.ndim)), keepdims=True) for extreme in (np.min, np.max)]
            node.input[1] = f"{name}.quantized"
            add_fake_quantize(model, position, name, node.input[1], levels, limits * 2)
    return model


@pytest.mark.parametrize("levels", [256, 16])
@pytest.mark.parametrize("name", SAMPLE_MODELS)
def test_compressed_samples_give_the_outputs_of_the_original(name, levels, sample, fashion, tmp_path):
    model = with_quantized_weights(onnx.load(sample(f"models/{name}.onnx")), levels)
    original = save(model, tmp_path / "original.onnx")
    compressed = compress(original, tmp_path)
    inputs = {"image": fashion["image"][:32]}
    expected = in_openvino(original, inputs)
    assert_close(in_openvino(compressed, inputs), expected, 1e-5)
    assert_close(in_onnx_runtime(compressed, inputs), expected, 1e-5)
    for path in (original, compressed):
        assert_close(*run_model(path, inputs).values(), expected, 1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        {"weight_bits": 8},
        {"weight_bits": 4},
        {"weight_bits": 4, "group_size": 16, "target": "openvino"},
        {"weight_bits": 8, "model_type": "float16"},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", SAMPLE_MODELS)
def test_float_samples_compress_to_files_that_all_agree_on(name, flags, sample, fashion, tmp_path):
    compressed = compress(sample(f"models/{name}.onnx"), tmp_path, **flags)
    inputs = {"image": fashion["image"][:32]}
    (ours,) = run_model(compressed, inputs).values()
    # Both runtimes may do float16 arithmetic in float32, so each weight may differ by float16's rounding.
    tolerance = 2**-8 if "model_type" in flags else 1e-5
    assert_close(in_openvino(compressed, inputs), ours, tolerance)
    assert_close(in_onnx_runtime(compressed, inputs), ours, tolerance)


@pytest.mark.parametrize("bits", [4, 8])
def test_openvino_runs_packed_products_without_rounding_their_inputs(bits, tmp_path):
    net = Net()
    hidden = net.op("MatMul", net.input(3, 50), net.normal(50, 21))
    source, packed = save(net.model(net.head(hidden)), tmp_path / "float.onnx"), tmp_path / "packed.onnx"
    quench("compress", source, output=packed, weight_bits=bits, group_size=32)
    model, inputs = onnx.load(packed), net.random_inputs(4)
    levels = [each for node in model.graph.node for each in node.attribute if each.name == "accuracy_level"]
    assert [level.i for level in levels] == [4, 4]
    for level in levels:
        level.i = 0
    (unrounded,) = run_model(save(model, tmp_path / "unrounded.onnx"), inputs).values()
    assert_close(in_openvino(packed, inputs), unrounded, 1e-5)


@pytest.mark.parametrize(("bits", "width"), [(4, 32), (4, 41), (8, 41)])
def test_a_tied_table_is_packed_once_and_loads_in_both_runtimes(bits, width, tmp_path):
    table = RANDOM.normal(size=(400, width)).astype(np.float32)
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        tied (int64[N, T] ids) => (float[N, T, {width}] rows, float[N, T, 400] scores) {{
            rows = Gather(table, ids)
            head = Transpose(table)
            scores = MatMul(rows, head)
        }}""")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    packed, inputs = tmp_path / "packed.onnx", {"ids": np.arange(400).reshape(2, -1)}
    flags = {"weight_bits": bits, "group_size": 16, "wide_head": "false"}
    (listed,) = quench("compress", save(model, tmp_path / "float.onnx"), output=packed, **flags)["weights"]
    rows = run_model(packed, inputs)["rows"]
    assert packed.stat().st_size < 400 * 48 * (bits + 3) / 8 + 6000
    assert np.linalg.norm(rows.reshape(table.shape) - table) / np.linalg.norm(table) == pytest.approx(
        listed["error"], 1e-4
    )
    np.testing.assert_array_equal(in_onnx_runtime(packed, inputs), rows)
    assert_close(in_openvino(packed, inputs), rows, 1e-6)


def test_convnet_shrinks_three_and_a_half_times_and_keeps_its_answers(sample, fashion, tmp_path):
    original = sample("models/convnet.onnx")
    compressed = compress(original, tmp_path, weight_bits=8)
    assert original.stat().st_size >= 3.5 * compressed.stat().st_size
    inputs = {"image": fashion["image"][:500]}
    assert np.mean(in_openvino(compressed, inputs).argmax(1) == in_openvino(original, inputs).argmax(1)) >= 0.99
