"""Operators that only move values stay on the codes, in quench and in ONNX Runtime. No other is taken for one."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from awkward_nets import Part, chain, conv, join, op
from exactness import assert_exact, assert_near_float, quantize, run_both
from nets import Net
from program import quench
from runtime import LIBRARY, open_session, optimized_operators, run_session

SAMPLES = 16
TWICE = np.float32([1, 1, 2, 2])
PADS = [0, 0, 1, 2, 0, 0, 2, 1]
NEAREST = op("Resize", None, TWICE, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
POOL = op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])


def split(n: Net, x: str, sizes: list[int], axis: int = 1) -> list[str]:
    names = [f"{x}.part{index}" for index in range(len(sizes))]
    n.graph.node.append(helper.make_node("Split", [x, n.constant(sizes)], names, f"/{x}.split", axis=axis))
    return names


def sized_by_shape(n: Net, x: str) -> str:
    """As PyTorch writes interpolate(x, size=...) for an open batch."""
    return n.op("Resize", x, None, None, n.op("Concat", n.op("Shape", x, end=2), [9, 5], axis=0))


def block(n: Net, x: str, channels: int = 8, stride: int = 1) -> str:
    return n.relu(n.conv(x, channels, pads=[1] * 4, strides=[stride] * 2))


def silu_block(n: Net, x: str, channels: int = 8, stride: int = 1) -> str:
    x = n.conv(x, channels, pads=[1] * 4, strides=[stride] * 2)
    return n.op("Mul", x, n.op("Sigmoid", x))


def u_net(upsample: Part) -> Part:
    def build(n: Net, x: str) -> str:
        return block(n, n.op("Concat", upsample(n, block(n, POOL(n, x))), x, axis=1))

    return build


def yolo_neck(n: Net, x: str) -> str:
    """A C2f block, pyramid pooling, and the way back up."""
    kept, inner = split(n, silu_block(n, x, stride=2), [4, 4])
    pooled = [silu_block(n, n.op("Concat", kept, inner, n.op("Add", inner, silu_block(n, inner, 4)), axis=1), 4)]
    for _ in range(2):
        pooled.append(n.op("MaxPool", pooled[-1], kernel_shape=[3, 3], pads=[1] * 4))
    return n.op("Concat", NEAREST(n, silu_block(n, n.op("Concat", *pooled, axis=1))), x, axis=1)


MOVERS: dict[str, Part] = {
    "nearest": NEAREST,
    "nearest_of_many_channels": chain(conv(16, 1), NEAREST, conv(16, 1), op("Resize", None, np.float32([1, 1, 1, 3]))),
    "uneven_nearest_of_many_channels": chain(conv(16, 1), op("Resize", None, TWICE, nearest_mode="ceil")),
    "nearest_by_sizes": sized_by_shape,
    "depth_to_space": op("DepthToSpace", blocksize=2, mode="CRD"),
    "space_to_depth": op("SpaceToDepth", blocksize=2),
    "pad_zeros": op("Pad", PADS),
    "pad_reflect_twice": chain(op("Pad", PADS, mode="reflect"), op("Pad", PADS, mode="edge")),
    "pad_wrap": op("Pad", PADS, mode="wrap"),
    "tile": op("Tile", [1, 2, 1, 2]),
    "expand": chain(op("Slice", [2], [3], [2]), op("Expand", [1, 1, 4, 1])),
    "gather": op("Gather", [3, 0, 0, 7], axis=1),
    "swapped_halves": lambda n, x: n.op("Concat", *reversed(split(n, x, [3, 5])), axis=1),
    "joined_and_pooled": chain(join("Concat", conv(4, 1), conv(2, 1), axis=1), POOL),
    "pyramid_sum": join("Add", conv(8, 1), chain(POOL, conv(8, 1), NEAREST)),
    "u_net": u_net(NEAREST),
    "yolo": yolo_neck,
}


def between_layers(part: Part, opset: int = 22) -> tuple[Net, onnx.ModelProto]:
    net = Net(opset)
    return net, net.model(net.conv(part(net, net.conv(net.input(3, 8, 8), 8, pads=[1] * 4)), 4))


def assert_wholly_integer(path):
    """Only the input is quantized, and only the output is dequantized."""
    operators = optimized_operators(onnx.load(path))
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"]) == (1, 1), operators
    assert [layer for layer in quench("inspect", path)["layers"] if layer["arithmetic"] != "int8"] == []


@pytest.mark.parametrize("name", MOVERS)
def test_a_mover_stays_on_the_codes(name, tmp_path):
    net = Net()
    model = net.model(net.head(net.conv(MOVERS[name](net, net.conv(net.input(3, 8, 8), 8, pads=[1] * 4)), 4)))
    path, inputs = quantize(net, model, tmp_path, steps=2, lr=1e-5), net.random_inputs(SAMPLES)
    assert_near_float(assert_exact(path, inputs), model, inputs)
    operators = optimized_operators(onnx.load(path))
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"]) == (1, 0), operators
    assert [layer for layer in quench("inspect", path)["layers"] if layer["arithmetic"] != "int8"] == []


def test_a_pixel_shuffle_net_is_integer_from_its_first_pad_to_its_last_shuffle(tmp_path):
    net = Net()
    features = block(net, net.op("Pad", net.input(3, 6, 6), PADS, mode="reflect"))
    model = net.model(net.op("DepthToSpace", net.conv(features, 12), blocksize=2, mode="CRD"))
    path = quantize(net, model, tmp_path)
    assert_exact(path, net.random_inputs(SAMPLES))
    assert_wholly_integer(path)


def test_an_export_that_pads_pools_and_measures_codes_can_be_trained_again(tmp_path):
    net = Net()
    movers = chain(op("Pad", PADS), MOVERS["pad_reflect_twice"], sized_by_shape, op("Pad", PADS), u_net(NEAREST))
    first = onnx.load(quantize(net, net.model(net.head(movers(net, net.conv(net.input(3, 6, 6), 4)))), tmp_path))
    second = quantize(net, first, tmp_path, steps=2, lr=1e-5)
    assert_exact(second, net.random_inputs(SAMPLES))
    assert optimized_operators(onnx.load(second)) == optimized_operators(first)


def test_a_nearest_resize_of_many_channels_tiles_pixels_without_a_change_of_layout(tmp_path):
    net, model = between_layers(chain(conv(16, 1), u_net(chain(conv(16, 1), NEAREST))), 17)
    operators = optimized_operators(onnx.load(quantize(net, model, tmp_path)))
    assert (operators["Tile"], operators["Resize"], operators["Transpose"]) == (1, 0, 2)


@pytest.mark.parametrize("act_bits", [8, 5])
def test_a_colour_input_gets_a_fourth_channel_and_a_gate_a_row_only_in_the_file(act_bits, tmp_path):
    net = Net()
    x = net.conv(net.input(3, 46, 46), 16, pads=[1] * 4)
    gate = net.op("HardSigmoid", net.conv(net.op("GlobalAveragePool", x), 16, 1))
    model = net.model(net.conv(net.op("Mul", x, gate), 2, 1, strides=[8, 8]))
    for flags in ({"act_bits": act_bits}, {}):  # the second time from the export
        path = quantize(net, model, tmp_path, verify_samples=4, **flags)
        assert_exact(path, net.random_inputs(2))
        model = onnx.load(path)
        assert [16, 4, 3, 3] in [list(tensor.dims) for tensor in model.graph.initializer]
        operators = optimized_operators(model)
        assert (operators["Tile"], operators["Transpose"], operators["QuantizeLinear"]) == (1, 2, 1), operators


def test_a_pad_with_another_constant_keeps_it(tmp_path):
    net, model = between_layers(op("Pad", PADS, 20.0))
    inputs = net.random_inputs(SAMPLES)
    assert_near_float(assert_exact(quantize(net, model, tmp_path), inputs), model, inputs)


def assert_within_a_code(path, inputs):
    """Interpolation rounds differently in each runtime, which moves the odd code."""
    ours, theirs = run_both(path, inputs)
    for name, expected in theirs.items():
        assert np.mean(ours[name] == expected) > 0.99
    return theirs


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolation_stays_in_float_even_between_equal_scales(mode, tmp_path):
    clipped = op("Clip", -0.5, 0.5)
    net, model = between_layers(chain(clipped, op("Resize", None, np.float32([1, 1, 1.7, 1.7]), mode=mode), clipped))
    path = quantize(net, model, tmp_path, calibrator="minmax")
    exported = onnx.load(path).graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in exported.initializer}
    scales = [float(values[node.input[1]]) for node in exported.node if node.op_type == "QuantizeLinear"]
    assert scales[1] == scales[2]
    assert_within_a_code(path, net.random_inputs(SAMPLES))


def test_a_bilinear_u_net_joins_codes(tmp_path):
    net, model = between_layers(u_net(op("Resize", None, TWICE, mode="linear")))
    path, inputs = quantize(net, model, tmp_path), net.random_inputs(SAMPLES)
    assert_near_float(assert_within_a_code(path, inputs), model, inputs)
    assert optimized_operators(onnx.load(path))["QLinearConcat"] == 1


@pytest.mark.parametrize("boxes_feed_a_layer", [False, True])
def test_boxes_and_scores_do_not_share_a_scale(boxes_feed_a_layer, tmp_path):
    net = Net()
    x = block(net, net.input(3, 6, 6))
    boxes, scores = net.op("Mul", net.op("Sigmoid", net.conv(x, 4)), 640.0), net.op("Sigmoid", net.conv(x, 3))
    found = net.op("Concat", boxes, scores, axis=1)
    if boxes_feed_a_layer:
        boxes, scores = split(net, found, [4, 3])
        found = net.op("Concat", net.conv(boxes, 4, 1), scores, axis=1)
    model, inputs = net.model(found), net.random_inputs(SAMPLES)
    (theirs,), (exact,) = (
        run_session(open_session(each), inputs).values() for each in (onnx.load(quantize(net, model, tmp_path)), model)
    )
    assert np.abs(theirs - exact)[:, 4:].mean() < 0.01


@pytest.mark.parametrize("pick", [op("Gather", [0], axis=2), op("Slice", [0], [1], [2])], ids=["Gather", "Slice"])
def test_an_output_is_not_rounded_because_a_part_of_it_feeds_a_layer(pick, tmp_path):
    net = Net()
    states = net.op("Softmax", net.conv(net.input(3, 8, 8), 4))
    path, inputs = quantize(net, net.model(states, net.head(pick(net, states))), tmp_path), net.random_inputs(SAMPLES)
    for outputs in run_both(path, inputs):
        assert len(np.unique(outputs[states])) > 256


@pytest.mark.parametrize("opset", [9, 13])
def test_a_resize_between_layers_with_default_flags(opset, tmp_path):
    net, model = between_layers(op("Upsample", TWICE) if opset == 9 else op("Resize", None, TWICE), opset)
    onnx.save(model, tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **net.random_inputs(64))
    path, inputs = tmp_path / "int8.onnx", net.random_inputs(SAMPLES)
    quench("quantize", tmp_path / "float.onnx", data=tmp_path / "data.npz", output=path, runtime_library=LIBRARY)
    onnx.checker.check_model(path, full_check=True)
    (ours,), (exact,) = assert_exact(path, inputs).values(), run_session(open_session(model), inputs).values()
    assert np.linalg.norm(ours - exact) < 0.05 * np.linalg.norm(exact)
    assert_wholly_integer(path)
