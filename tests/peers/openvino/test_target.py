"""The `openvino` export in OpenVINO's CPU plugin."""

import numpy as np
import onnx
import pytest

from layer_kinds import KINDS, hard_layer
from nets import Net, residual_net, save, transformer_block
from openvino_runtime import in_openvino, product_precisions
from program import quench, run_model


@pytest.mark.parametrize("build", [residual_net, transformer_block])
def test_every_layer_runs_in_int8_and_close_to_quench(build, tmp_path):
    net = Net()
    source, path = save(net.model(build(net)), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    inputs = net.random_inputs(64)
    np.savez(tmp_path / "data.npz", **inputs)
    result = quench("quantize", source, output=path, data=tmp_path / "data.npz", target="openvino")
    assert set(product_precisions(source)) == {"f32"}
    assert set(product_precisions(path)) <= {"u8", "i8"}
    assert len(product_precisions(path)) == 7
    (ours,) = run_model(path, inputs).values()
    assert np.linalg.norm(in_openvino(path, inputs) - ours) / np.linalg.norm(ours) < result["int8"]["output_error"]


def assert_no_saturation(model, inputs, folder):
    """Sums that saturate are off by tens of percent. That can only happen on x86 without VNNI."""
    np.savez(folder / "data.npz", **inputs)
    source, path = save(model, folder / "float.onnx"), folder / "int8.onnx"
    quench("quantize", source, output=path, data=folder / "data.npz", target="openvino", calibrator="minmax")
    ours = run_model(path, inputs)[model.graph.output[0].name]
    np.testing.assert_allclose(in_openvino(path, inputs), ours, 0, 1e-5 * abs(ours).max())


@pytest.mark.parametrize("kind", KINDS)
def test_no_kind_of_layer_saturates(kind, tmp_path):
    net, model, inputs = hard_layer(kind)
    if "transposed" in kind:  # alone, it would leave no layer on quench's integer kernels
        model = net.model(model.graph.output[0].name, net.conv("x0", 2, 1))
    assert_no_saturation(model, inputs, tmp_path)


def test_a_product_of_activations_does_not_saturate(tmp_path):
    net = Net()
    weights, values = net.input(16, 16), net.input(16, 16)
    model = net.model(net.op("MatMul", net.relu(weights), values), net.head(weights))
    inputs = {name: np.sign(each) for name, each in net.random_inputs(8).items()}
    inputs[values] = np.where(inputs[values] > 0, 127, -128).astype(np.float32)
    assert_no_saturation(model, inputs, tmp_path)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_table_is_gathered_as_codes(is_tied, tmp_path):
    net = Net()
    table = net.constant(net.normal(128, 32, deviation=0.2))
    ids = net.op("Cast", net.input(), to=onnx.TensorProto.INT64)
    hidden = net.op("Tanh", net.dense(net.op("Gather", table, ids), 32))
    model = net.model(net.op("Gemm", hidden, table if is_tied else net.normal(128, 32), transB=1))
    source, path = save(model, tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    inputs = {"x0": np.arange(128, dtype=np.float32)}
    np.savez(tmp_path / "data.npz", **inputs)
    result = quench("quantize", source, output=path, data=tmp_path / "data.npz", target="openvino")
    tables = [tensor.data_type for tensor in onnx.load(path).graph.initializer if list(tensor.dims) == [128, 32]]
    assert tables == [onnx.TensorProto.INT8] * (1 if is_tied else 2)
    assert set(product_precisions(path)) <= {"u8", "i8"}
    (ours,) = run_model(path, inputs).values()
    assert np.linalg.norm(in_openvino(path, inputs) - ours) / np.linalg.norm(ours) < result["int8"]["output_error"]
