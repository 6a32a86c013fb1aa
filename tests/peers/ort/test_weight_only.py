"""Weights in groups: MatMulNBits and GatherBlockQuantized, as quench and as ONNX Runtime's quantizer write them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

from nets import Net, save, transformer_block
from program import QuenchError, quench, run_model
from runtime import LIBRARY, open_session, optimized_operators, run_session
from text_models import parse

RANDOM = np.random.default_rng(0)


def exported(model, folder, **flags):
    quench("prepare", save(model, folder / "float.onnx"), output=folder / "prepared.onnx", activations="float", **flags)
    quench("freeze", folder / "prepared.onnx", output=folder / "frozen.onnx")
    quench("export", folder / "frozen.onnx", output=folder / "packed.onnx")
    onnx.checker.check_model(folder / "packed.onnx", full_check=True)
    return folder / "packed.onnx"


def both(path, inputs):
    (ours,), (theirs,) = run_model(path, inputs).values(), run_session(open_session(onnx.load(path)), inputs).values()
    return ours, theirs


def assert_close(ours, theirs):
    """Rounding the input to int8, or failing to, makes several hundred times this difference."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max(), strict=True)


def rounded(weights, bits, size):
    """Each group of a row, on the grid that spans it and 0."""
    last, groups = np.float32(2**bits - 1), []
    for group in np.split(weights, range(size, weights.shape[1], size), axis=1):
        low, high = group.min(1, keepdims=True, initial=0), group.max(1, keepdims=True, initial=0)
        scale = high / last - low / last
        zero = np.rint(-low / scale)
        groups.append((np.clip(np.rint(group / scale) + zero, 0, last) - zero) * scale)
    return np.hstack(groups)


@pytest.mark.parametrize(
    ("bits", "size", "length", "outputs"),
    [(4, 32, 64, 8), (4, 16, 37, 5), (4, 256, 300, 3), (4, 64, 5, 1), (8, 32, 91, 7), (8, 128, 256, 18)],
)
def test_a_layer_computes_the_same_in_the_runtime(bits, size, length, outputs, tmp_path):
    net = Net()
    weights, bias = net.normal(length, outputs) + 0.5, net.normal(outputs)
    model = net.model(net.op("Add", net.op("MatMul", net.input(3, length), weights), bias))
    path = exported(model, tmp_path, weight_bits=bits, group_size=size)
    packed = onnx.load(path)
    assert optimized_operators(packed) == {"MatMulNBits": 1}
    inputs = net.random_inputs(2)
    inputs["x0"][0, 0], inputs["x0"][0, 1] = 0, 1  # a group without a scale; the greatest sums
    assert_close(*both(path, inputs))
    np.testing.assert_array_equal(*(run_model(each, inputs)["add1"] for each in (path, tmp_path / "prepared.onnx")))

    # Without rounded inputs, a product with the identity gives the weights themselves.
    (node,) = packed.graph.node
    node.attribute.remove(next(each for each in node.attribute if each.name == "accuracy_level"))
    del node.input[4:]
    identity = {"x0": np.eye(length, dtype=np.float32)[:, None].repeat(3, 1)}
    for product in both(save(packed, tmp_path / "exact.onnx"), identity):
        np.testing.assert_array_equal(product[:, 0], rounded(weights.T, bits, size).T)


@pytest.mark.parametrize(("bits", "width"), [(4, 32), (4, 48), (4, 41), (8, 41)])
def test_a_tied_table_is_stored_once_and_gives_the_same_bits(bits, width, tmp_path):
    model = parse(f"""
        tied (int64[N, T] ids) => (float[N, T, {width}] rows, float[N, T, 400] scores) {{
            rows = Gather($table[400,{width}], ids)
            head = Transpose(table)
            scores = MatMul(rows, head)
        }}""")
    path = exported(model, tmp_path, layer_weight_bits=f"scores={bits}", group_size=16)
    inputs = {"ids": np.arange(400).reshape(2, -1)}
    packed = onnx.load(path)
    ours, theirs = run_model(path, inputs), run_session(open_session(packed), inputs)
    assert sum(len(each.dims) == 3 for each in packed.graph.initializer) == 1
    assert path.stat().st_size < 400 * 48 * (bits + 4) / 8
    np.testing.assert_array_equal(ours["rows"], theirs["rows"])
    table = numpy_helper.to_array(model.graph.initializer[0])
    np.testing.assert_array_equal(theirs["rows"].reshape(table.shape), rounded(table, bits, 16))
    assert_close(ours["scores"], theirs["scores"])
    np.savez(tmp_path / "data.npz", **inputs)
    assert quench("verify", tmp_path / "prepared.onnx", path, data=tmp_path / "data.npz", runtime_library=LIBRARY)["ok"]


@pytest.mark.parametrize(
    ("settings", "arithmetic"),
    [
        ({"is_symmetric": True, "op_types_to_quantize": ("MatMul", "Gather")}, "float"),
        ({"accuracy_level": 4, "op_types_to_quantize": ("MatMul", "Gather")}, "int4"),
        ({"accuracy_level": 4, "is_symmetric": True, "bits": 8}, "int8"),
        ({"accuracy_level": 4, "bits": 2}, "float"),
    ],
    ids=str,
)
def test_the_runtimes_own_files_are_read(settings, arithmetic, tmp_path):
    model = parse("""
        theirs (int64[N, T] ids) => (float[N, T, 7] scores) {
            rows = Gather($table[20,80], ids)
            scores = MatMul(rows, $head[80,7])
        }""")
    quantizer = MatMulNBitsQuantizer(model, algo_config=DefaultWeightOnlyQuantConfig(block_size=32, **settings))
    quantizer.process()
    path, inputs = save(quantizer.model.model, tmp_path / "theirs.onnx"), {"ids": RANDOM.integers(20, size=(4, 5))}
    np.savez(tmp_path / "data.npz", **inputs)
    assert_close(*both(path, inputs))
    assert quench("verify", path, data=tmp_path / "data.npz", runtime_library=LIBRARY)["runtime"]["ok"]
    assert {each["op"]: each["arithmetic"] for each in quench("inspect", path)["layers"]}["MatMulNBits"] == arithmetic


def test_the_whole_job_is_compared_layer_by_layer(tmp_path):
    net = Net()
    source = save(net.model(net.op("LogSoftmax", transformer_block(net))), tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **net.random_inputs(40))
    flags = {"data": tmp_path / "data.npz", "runtime_library": LIBRARY, "activations": "float", "steps": 2}
    result = quench("quantize", source, output=tmp_path / "packed.onnx", **flags)["verify"]
    assert result["freeze"]["mismatches"] == 0
    assert result["runtime"]["mismatches"] > 0
    assert result["runtime"]["layer_values"] > 0
    assert result["runtime"]["output_error"] < 1e-3


def test_the_runtime_check_names_a_table_that_the_runtime_misreads(tmp_path):
    """ONNX Runtime 1.26 overlooks that each row of 4-bit zero points begins in a new byte."""
    arrays = {"codes": (5, 24), "zeros": (5, 2)}
    initializers = [numpy_helper.from_array(RANDOM.integers(256, size=v, dtype=np.uint8), k) for k, v in arrays.items()]
    initializers.append(numpy_helper.from_array(np.ones((5, 3), np.float32), "scales"))
    operands = ["codes", "ids", "scales", "zeros"]
    node = helper.make_node("GatherBlockQuantized", operands, ["y"], "table", domain="com.microsoft", block_size=16)
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["N"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 48])
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "odd", [ids], [y], initializers)
    path = save(helper.make_model(graph, opset_imports=imports, ir_version=8), tmp_path / "odd.onnx")
    np.savez(tmp_path / "data.npz", ids=np.arange(5))
    with pytest.raises(QuenchError) as failure:
        quench("verify", path, data=tmp_path / "data.npz", runtime_library=LIBRARY)
    assert failure.value.result["runtime"]["layer"] == "table"
