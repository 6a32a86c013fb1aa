"""Classifiers whose graphs are hard to quantize or to differentiate."""

from collections.abc import Callable

import numpy as np
import onnx

from nets import CLASSES, Net

Part = Callable[[Net, str], str]


def conv(channels: int = 6, kernel: int | list[int] = 3, **attributes: object) -> Part:
    return lambda n, x: n.conv(x, channels, kernel, **attributes)


def op(op_type: str, *operands: object, **attributes: object) -> Part:
    return lambda n, x: n.op(op_type, x, *operands, **attributes)


def chain(*parts: Part) -> Part:
    def build(n: Net, x: str) -> str:
        for part in parts:
            x = part(n, x)
        return x

    return build


def join(op_type: str, *branches: Part, **attributes: object) -> Part:
    return lambda n, x: n.op(op_type, *(branch(n, x) for branch in branches), **attributes)


def constant(*shape: int) -> Part:
    return lambda n, _: n.constant(n.normal(*shape))


def dense(outputs: int) -> Part:
    return lambda n, x: n.dense(x, outputs)


def gemm(bias_shape: list[int] | None, **attributes: object) -> Part:
    def build(n: Net, x: str) -> str:
        x = n.dense(n.op("Flatten", x), 12)
        weights = n.normal(7, 12, deviation=0.3)
        bias = [] if bias_shape is None else [n.normal(*bias_shape)]
        if attributes.get("transA"):
            x = n.op("Transpose", x)
        return n.op("Gemm", x, weights if attributes.get("transB") else weights.T, *bias, **attributes)

    return build


def shared_weights(n: Net, x: str) -> str:
    weights, bias = n.constant(n.normal(4, 4, 3, 3, deviation=0.2)), n.constant(n.normal(4))
    return n.op("Conv", n.relu(n.batch_norm(n.op("Conv", x, weights, bias))), weights, bias)


def extreme_channels(n: Net, x: str) -> str:
    weights = n.normal(4, 4, 3, 3, deviation=0.2)
    weights[0] = 0
    weights[1] *= 1e-9
    return n.op("Conv", x, weights, [0.5, -1.0, 0.0, 0.1])


def constant_nodes(n: Net, x: str) -> str:
    weights, bias = (onnx.numpy_helper.from_array(n.normal(*shape, deviation=0.2)) for shape in ([4, 4, 3, 3], [4]))
    return n.op("Conv", x, n.op("Constant", value=weights), n.op("Constant", value=bias))


def computed_reshape(n: Net, x: str) -> str:
    size = int(np.prod(n.sample_shape(x)))
    return n.op("Reshape", x, n.op("Concat", n.op("Shape", x, end=1), [size], axis=0))


SAME = chain()
RELU, NORM, FLATTEN, GLOBAL = Net.relu, Net.batch_norm, op("Flatten"), op("GlobalAveragePool")
POINTWISE, PADDED = conv(4, 1), conv(4, pads=[1, 1, 1, 1])
TO_1D = op("Reshape", [0, 4, 72])
WINDOWS: dict[str, dict[str, object]] = {
    "plain": {"kernel_shape": [2, 2], "strides": [2, 2]},
    "padded": {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    "asymmetric": {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1]},
    "ceil": {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
    "ceil_padded": {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    "same_upper": {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    "same_lower": {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    "dilated": {"kernel_shape": [2, 3], "dilations": [3, 2]},
    "unit_dilations": {"kernel_shape": [2, 2], "dilations": [1, 1]},
    "whole": {"kernel_shape": [9, 8]},
    "whole_padded": {"kernel_shape": [9, 8], "pads": [1, 0, 1, 0]},
}
OPERANDS: dict[str, Part] = {
    "itself": SAME,
    "branch": PADDED,
    "channels": chain(GLOBAL, POINTWISE),
    "pixels": conv(1, 1),
    "rows": conv(4, [1, 8]),
    "columns": conv(4, [9, 1]),
    "one_per_sample": conv(1, [9, 8]),
    "scalar": constant(),
    "constant_channels": constant(4, 1, 1),
    "constant_row": constant(8),
    "constant_image": constant(1, 4, 9, 8),
}

# Each goes between a convolution with an output of [N, 4, 9, 8] and a dense layer.
MIDDLES: dict[str, Part] = {
    "conv_strided": conv(strides=[2, 3]),
    "conv_asymmetric_padding": conv(kernel=[2, 3], pads=[0, 2, 1, 0]),
    "conv_padding_wider_than_kernel": conv(kernel=1, pads=[2, 1, 1, 2]),
    "conv_same_upper": conv(kernel=[4, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
    "conv_same_lower": conv(kernel=[4, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
    "conv_same_with_stride_over_kernel": conv(kernel=1, strides=[2, 2], auto_pad="SAME_UPPER"),
    "conv_valid": conv(auto_pad="VALID"),
    "conv_dilated": conv(dilations=[2, 3], pads=[1, 2, 1, 2]),
    "conv_grouped": conv(group=2),
    "conv_depthwise": conv(4, group=4, pads=[1, 1, 1, 1]),
    "conv_depthwise_wide": chain(conv(16, 1), conv(16, 5, group=16, pads=[2, 2, 2, 2], strides=[2, 2])),
    "conv_depthwise_multiplier": conv(12, group=4),
    "conv_no_bias": conv(bias=False),
    "conv_one_channel": chain(conv(1), conv(1)),
    "conv_1d": chain(TO_1D, conv(kernel=5, strides=[2], pads=[3, 1], dilations=[2], group=2), RELU, conv()),
    "conv_shared_weights": shared_weights,
    "conv_extreme_channels": extreme_channels,
    "conv_constant_nodes": constant_nodes,
    **{f"max_pool_{name}": op("MaxPool", **window) for name, window in WINDOWS.items()},
    **{f"average_pool_{name}": op("AveragePool", **window) for name, window in WINDOWS.items()},
    **{
        f"average_pool_{name}_counting_padding": op("AveragePool", **WINDOWS[name], count_include_pad=1)
        for name in ("padded", "asymmetric", "ceil", "ceil_padded", "same_upper", "whole_padded")
    },
    "max_pool_1d": chain(TO_1D, op("MaxPool", kernel_shape=[3], strides=[2], pads=[1, 1])),
    "average_pool_1d": chain(TO_1D, op("AveragePool", kernel_shape=[4], strides=[2], pads=[1, 1])),
    "average_pool_1d_whole": chain(TO_1D, op("AveragePool", kernel_shape=[72])),
    "global_pool": GLOBAL,
    "global_pool_1d": chain(TO_1D, GLOBAL),
    "spatial_mean": op("ReduceMean", [-1, -2], keepdims=0),
    "channel_mean": op("ReduceMean", [1]),
    "row_sum": op("ReduceSum", [3]),
    **{
        f"{op_type.lower()}_{name}_{order}": chain(join(op_type, *branches), POINTWISE)
        for op_type in ("Add", "Mul")
        for name, operand in OPERANDS.items()
        for order, branches in (("second", (SAME, operand)), ("first", (operand, SAME)))
    },
    "add_both_broadcast": join("Add", OPERANDS["rows"], OPERANDS["columns"]),
    "add_pixels_to_channels": join("Add", OPERANDS["channels"], OPERANDS["pixels"]),
    "add_channels_to_pixels": join("Add", OPERANDS["pixels"], OPERANDS["channels"]),
    "add_vectors": chain(FLATTEN, join("Add", dense(6), dense(6)), RELU),
    "add_relu": chain(join("Add", SAME, PADDED), RELU),
    "sub": join("Sub", SAME, PADDED),
    "div": op("Div", 3.0),
    "relu6": chain(op("Mul", 3.0), PADDED, op("Clip", 0.0, 6.0)),
    "clip_both_sides": op("Clip", -1.0, 1.5),
    "clip_above_zero": op("Clip", 0.5, 2.0),
    "clip_below_zero": op("Clip", -2.0, -0.5),
    "clip_minimum": op("Clip", -0.5),
    "clip_maximum": op("Clip", None, 0.5),
    "clip_never_reached": op("Clip", -100.0, 100.0),
    "clip_after_relu": chain(RELU, op("Clip", None, 1.0)),
    "relu_twice": chain(RELU, RELU),
    "relu_after_max_pool": chain(op("MaxPool", **WINDOWS["plain"]), RELU, POINTWISE),
    "relu_after_average_pool": chain(op("AveragePool", **WINDOWS["plain"]), RELU, POINTWISE),
    "relu_after_flatten": chain(FLATTEN, RELU),
    "relu_on_one_branch": join("Add", SAME, chain(RELU, PADDED)),
    "sigmoid": op("Sigmoid"),
    "sigmoid_clipped": chain(op("Sigmoid"), op("Clip", 0.2, 0.7)),
    "swish": join("Mul", SAME, op("Sigmoid")),
    "hard_sigmoid": op("HardSigmoid", alpha=0.3, beta=0.4),
    "hard_swish": op("HardSwish"),
    "hard_swish_relu": chain(op("HardSwish"), RELU),
    "hard_swish_spelled_out": join("Mul", SAME, op("HardSigmoid", alpha=1 / 6)),
    "leaky_relu": op("LeakyRelu", alpha=0.2),
    "tanh": op("Tanh"),
    "gelu": op("Gelu"),
    "gelu_by_tanh": op("Gelu", approximate="tanh"),
    "gelu_spelled_out": join("Mul", op("Mul", 0.5), chain(op("Div", 2**0.5), op("Erf"), op("Add", 1.0))),
    "squeeze_excite": join("Mul", chain(GLOBAL, conv(2, 1), RELU, POINTWISE, op("HardSigmoid")), SAME),
    "softmax_inside": op("Softmax", axis=1),
    "norm_after_conv": chain(conv(bias=False), NORM, RELU),
    "norm_after_dense": chain(FLATTEN, dense(8), NORM, RELU),
    "norm_before_conv": chain(RELU, NORM, conv(group=2, bias=False)),
    "norm_before_padded_conv": chain(RELU, NORM, PADDED),
    "norm_before_dense": chain(FLATTEN, dense(8), RELU, NORM, dense(6)),
    "norm_on_both_sides": chain(RELU, NORM, conv(), NORM),
    "norm_alone": chain(RELU, NORM, RELU),
    "norm_alone_on_vectors": chain(FLATTEN, dense(8), RELU, NORM, RELU),
    "norm_1d": chain(TO_1D, NORM, conv(), NORM, RELU, NORM),
    "norm_twice": chain(NORM, NORM),
    "norm_twice_before_conv": chain(RELU, NORM, NORM, conv()),
    "norm_on_one_branch": join("Add", SAME, chain(NORM, RELU, PADDED)),
    "gemm_plain_weights": gemm([7]),
    "gemm_alpha_beta": gemm([7], alpha=0.5, beta=-2.0, transB=1),
    "gemm_transposed_input": gemm([7], transA=1),
    "gemm_no_bias": gemm(None, transB=1),
    "gemm_scalar_bias": gemm([], transB=1),
    "gemm_one_bias": gemm([1], beta=0.5),
    "gemm_row_bias": gemm([1, 7], transB=1),
    "gemm_computed_bias": chain(
        FLATTEN, dense(7), lambda n, x: n.op("Gemm", x, n.normal(7, 7, deviation=0.4), x, beta=0.5)
    ),
    "concat": chain(join("Concat", chain(PADDED, RELU), SAME, conv(2, 1), axis=1), POINTWISE),
    "concat_rows": join("Concat", SAME, op("Sigmoid"), axis=-2),
    "concat_then_pool": chain(join("Concat", SAME, PADDED, axis=1), op("MaxPool", **WINDOWS["plain"]), RELU, GLOBAL),
    "channel_shuffle": chain(
        op("Reshape", [0, 2, 2, 9, 8]), op("Transpose", perm=[0, 2, 1, 3, 4]), op("Reshape", [0, 4, 9, 8]), POINTWISE
    ),
    "channels_last": op("Transpose", perm=[0, 2, 3, 1]),
    "squeeze": chain(GLOBAL, op("Squeeze", [2, 3]), dense(6), op("Unsqueeze", [2, 3]), POINTWISE),
    "identity": chain(op("Identity"), RELU, op("Identity")),
    "computed_reshape": lambda n, x: n.op(
        "Gemm", computed_reshape(n, x), n.normal(6, 4 * 9 * 8, deviation=0.1), transB=1
    ),
}

# Each goes between an input of [N, 3, 9, 8] and the class scores.
WHOLES: dict[str, Part] = {
    "conv_last": chain(PADDED, RELU, conv(CLASSES, [9, 8]), FLATTEN),
    "conv_and_pool_last": chain(PADDED, RELU, conv(CLASSES), GLOBAL, FLATTEN),
    "relu_last": chain(PADDED, Net.head, RELU),
    "norm_last": chain(PADDED, Net.head, NORM),
    "add_last": chain(PADDED, join("Add", Net.head, Net.head)),
    "identity_last": chain(PADDED, Net.head, op("Identity")),
    "softmax_last": chain(PADDED, RELU, Net.head, op("Softmax")),
    "dense_only": chain(FLATTEN, dense(9), RELU, dense(CLASSES)),
    "norm_first": chain(NORM, conv(), Net.head),
    "norm_first_padded": chain(NORM, PADDED, Net.head),
    "scaling_first": chain(op("Sub", 0.5), op("Mul", 2.0), PADDED, Net.head),
    "pool_first": chain(op("MaxPool", **WINDOWS["plain"]), PADDED, Net.head),
    "relu_first": chain(RELU, PADDED, Net.head),
    "input_read_twice": chain(join("Add", SAME, conv(3, 1)), Net.head),
    "input_read_before_layer": chain(join("Add", op("Sigmoid"), conv(3, 1)), Net.head),
}

AWKWARD: dict[str, Part] = {name: chain(PADDED, part, Net.head) for name, part in MIDDLES.items()} | WHOLES


def build(part: Part, **settings: object) -> tuple[Net, onnx.ModelProto]:
    net = Net(**settings)
    return net, net.model(part(net, net.input(3, 9, 8)))
