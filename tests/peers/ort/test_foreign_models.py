"""Small graphs quantized by ONNX Runtime's own tool, whose placement and types are not ours."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from awkward_nets import AWKWARD, build
from nets import save
from program import quench, run_model
from runtime import assert_same_bits, open_session, run_session, with_unsigned_weights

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
