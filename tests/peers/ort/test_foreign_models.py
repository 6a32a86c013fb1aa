"""Small graphs quantized by ONNX Runtime's own tool, whose placement and types are not ours."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from awkward_nets import AWKWARD, build
from nets import Net, residual_net, save, transformer_block
from program import quench, run_model
from runtime import assert_same_bits, float_layers, open_session, run_session, with_unsigned_weights

NAMES = ["conv_grouped", "conv_1d", "max_pool_padded", "average_pool_padded", "add_relu", "relu6", "swish"]
NAMES += ["squeeze_excite", "gemm_plain_weights", "concat", "channel_shuffle", "conv_and_pool_last"]


class OneBatch(CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [True, False], ids=["per_channel", "per_tensor"])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8], ids=["uint8", "int8"])
@pytest.mark.parametrize("name", NAMES)
def test_it_verifies_and_computes_the_same(name, activations, per_channel, tmp_path):
    net, model = build(AWKWARD[name])
    source, path, inputs = save(model, tmp_path / "float.onnx"), tmp_path / "int8.onnx", net.random_inputs(64)
    quantize_static(source, path, OneBatch(inputs), per_channel=per_channel, activation_type=activations)
    ours = run_model(path, inputs)
    for output, expected in run_session(open_session(with_unsigned_weights(onnx.load(path))), inputs).items():
        assert_same_bits(ours[output], expected)
    np.savez(tmp_path / "data.npz", **inputs)
    assert quench("verify", path, data=tmp_path / "data.npz")["kernels"]["values"] > 0


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8], ids=["uint8", "int8"])
@pytest.mark.parametrize("build_net", [residual_net, transformer_block])
def test_it_is_inspected_and_trains_further(build_net, activations, tmp_path):
    net = Net()
    source, path = save(net.model(build_net(net)), tmp_path / "float.onnx"), tmp_path / "int8.onnx"
    inputs, data = net.random_inputs(64), tmp_path / "data.npz"
    quantize_static(source, path, OneBatch(inputs), per_channel=True, activation_type=activations)
    warned = [each for each in quench("inspect", path)["warnings"] if each["op"] in ("Conv", "Gemm", "MatMul")]
    assert len(warned) == len(float_layers(onnx.load(path)))

    np.savez(data, **inputs, **net.random_labels(64))
    result = quench("quantize", path, output=tmp_path / "trained.onnx", data=data, steps=10, lr=0.003, max_drop=1)
    assert result["int8"]["loss"] < result["float"]["loss"]
    assert result["verify"]["freeze"]["loss_gap"] == 0
    open_session(onnx.load(tmp_path / "trained.onnx"))
