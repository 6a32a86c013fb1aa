"""Observing and converting, against Paddle's post-training quantization of a model made of layers."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from paddle.nn.quant.format import LinearDequanter, LinearQuanter
from paddle.quantization import PTQ, QuantConfig
from paddle.quantization.observers import AbsmaxObserver

import paddle
from libquench import Model
from nets import Net, save
from paddle import nn

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct from a tensor")


def eighths(random, *shape):
    """Sums of products of these are exact in any order."""
    return (random.integers(-12, 13, shape) / 8).astype(np.float32)


def twins(random, path):
    layers = nn.Sequential(nn.Conv2D(2, 4, 3), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(36, 5))
    layers.eval()
    values = [eighths(random, *each.shape) for each in layers.parameters()]
    for parameter, value in zip(layers.parameters(), values, strict=True):
        parameter.set_value(value)
    net = Net()
    h = net.relu(net.op("Conv", net.input(2, 8, 8), *values[:2]))
    h = net.op("Flatten", net.op("MaxPool", h, kernel_shape=[2, 2], strides=[2, 2]))
    model = net.model(net.op("Gemm", h, *values[2:]))
    for node in model.graph.node:
        onnx.helper.set_metadata_props(node, {"struct_name": node.name})
    return Model(save(model, path)), layers


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("remain_weight", [False, True])
def test_observe_and_convert(random, tmp_path, bits, remain_weight):
    model, layers = twins(random, tmp_path / "float.onnx")
    flow = PTQ(QuantConfig(activation=AbsmaxObserver(bits), weight=AbsmaxObserver(bits)))
    observed = flow.quantize(layers)
    batches = [eighths(random, 8, 2, 8, 8) * size for size in (2, 5, 1)]
    for batch in batches:
        observed(paddle.to_tensor(batch))
    converted = flow.convert(observed, remain_weight=remain_weight)
    model.apply("paddle_observe", act_bits=bits, weight_bits=bits).calibrate({"x0": np.concatenate(batches)}, batch=8)
    graph = onnx.load(
        model.apply("paddle_convert", remain_weight=remain_weight).save(tmp_path / "converted.onnx")
    ).graph

    stored = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for op_type, layer_type in ("Quantize", LinearQuanter), ("Dequantize", LinearDequanter):
        ours = [stored[node.input[1]].item() for node in graph.node if node.op_type == op_type]
        theirs = [each._scales.item() for each in converted.sublayers() if isinstance(each, layer_type)]
        assert sorted(ours) == sorted(theirs) != []
    for name, layer in ("c0", converted[0]), ("c2", converted[4]):
        np.testing.assert_array_equal(stored[name], layer.weight.numpy())

    x, name = random.normal(0, 4, (16, 2, 8, 8)).astype(np.float32), graph.output[0].name
    expected = converted(paddle.to_tensor(x)).numpy()
    errors = np.abs(model.run({"x0": x}, [name])[name] - expected).max(axis=1)
    # A float sum next to a tie may change a code, and with it that sample's result.
    assert np.sum(errors > 1e-5 * np.abs(expected).max()) <= 2
