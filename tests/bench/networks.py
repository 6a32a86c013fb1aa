"""Networks with random weights, and with batch norm already folded unless it is asked for."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

IMAGE_SIZE, CLASSES = 224, 1000
CHAIN_SAMPLE = [4, 2, 2]


class Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def weight(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> str:
        values = mean + deviation * self.random.standard_normal(shape, np.float32)
        self.weights.append(numpy_helper.from_array(values, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 2**0.5) -> str:
        w = self.weight((outputs, inputs, size, size), gain / (inputs * size * size) ** 0.5)
        geometry = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4, "dilations": [1, 1]}
        return self.node("Conv", x, w, self.weight((outputs,), 0.01), group=1, **geometry)

    def classifier(self, x: str, channels: int, classes: int, sample_shape: list[int]) -> onnx.ModelProto:
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        w, bias = self.weight((classes, channels), channels**-0.5), self.weight((classes,), 0.01)
        scores = helper.make_tensor_value_info(
            self.node("Gemm", features, w, bias, transB=1), TensorProto.FLOAT, ["N", classes]
        )
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", *sample_shape])
        graph = helper.make_graph(self.nodes, "network", [image], [scores], self.weights)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def residual_block(net: Builder, x: str, inputs: int, width: int, outputs: int, stride: int) -> str:
    """A bottleneck if it has more outputs than its width. The small last gain stands in for normalization."""
    if outputs == width:
        y = net.node("Relu", net.conv(x, inputs, width, 3, stride))
    else:
        y = net.node("Relu", net.conv(net.node("Relu", net.conv(x, inputs, width, 1)), width, width, 3, stride))
    y = net.conv(y, width, outputs, 3 if outputs == width else 1, gain=0.25)
    skip = x if (inputs, stride) == (outputs, 1) else net.conv(x, inputs, outputs, 1, stride, gain=1)
    return net.node("Relu", net.node("Add", y, skip))


def resnet(depths: list[int], expansion: int) -> onnx.ModelProto:
    net, channels = Builder(), 64
    x = net.node("Relu", net.conv("image", 3, channels, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            width, stride = 64 << stage, 2 if stage > 0 and index == 0 else 1
            x, channels = residual_block(net, x, channels, width, expansion * width, stride), expansion * width
    return net.classifier(x, channels, CLASSES, [3, IMAGE_SIZE, IMAGE_SIZE])


def long_chain(nodes: int) -> onnx.ModelProto:
    """About that many nodes, so small that their number is all that counts."""
    net, x, channels = Builder(), "image", CHAIN_SAMPLE[0]
    while len(net.nodes) < nodes:
        statistics = [net.weight((channels,), 0.01, mean) for mean in (1, 0, 0, 1)]
        y = net.node("BatchNormalization", net.conv(x, channels, channels, 1, gain=0.01), *statistics)
        x = net.node("Relu", net.node("Add", y, x))
    return net.classifier(x, channels, 10, CHAIN_SAMPLE)
