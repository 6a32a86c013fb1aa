"""The `openvino` export in OpenVINO's CPU plugin."""

import numpy as np
import pytest

from nets import Net, residual_net, save, transformer_block
from openvino_runtime import in_openvino, product_precisions
from program import quench, run_model


@pytest.mark.parametrize("build", [residual_net, transformer_block])
def test_every_layer_runs_in_int8_and_close_to_quench(build, tmp_path):
    net = Net()
    source, path = save(net.model(build(net)), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    inputs = net.random_inputs(64)
    np.savez(tmp_path / "data.npz", **inputs)
    # Without VNNI, its products saturate as ONNX Runtime's do.
    result = quench("quantize", source, output=path, data=tmp_path / "data.npz", target="openvino", reduce_range=True)
    assert set(product_precisions(source)) == {"f32"}
    assert set(product_precisions(path)) <= {"u8", "i8"}
    assert len(product_precisions(path)) == 7
    (ours,) = run_model(path, inputs).values()
    assert np.linalg.norm(in_openvino(path, inputs) - ours) / np.linalg.norm(ours) < result["int8"]["output_error"]
