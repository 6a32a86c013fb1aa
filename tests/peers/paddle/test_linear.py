"""quantize_linear and dequantize_linear, and the layers LinearQuanter and LinearDequanter in eager mode."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from paddle.nn.quant.format import LinearDequanter, LinearQuanter
from samples import along, largest_code, near_ties, nudged, reaching, thresholds

import paddle
from operators import assert_same, node, start, update

STEPS = 4
SHAPE = (6, 7, 24)
FLOAT8 = {
    "paddle_e4m3": (448, (4, 3), TensorProto.FLOAT8E4M3FN),
    "paddle_e5m2": (57344, (5, 2), TensorProto.FLOAT8E5M2),
}

each_axis = pytest.mark.parametrize("axis", [None, 0, 1])
each_float8 = pytest.mark.parametrize("formula", FLOAT8)


def pair(*zero_point, **attributes):
    return [
        node("Quantize", ["x", "s", *zero_point], "q", **attributes),
        node("Dequantize", ["q", "s", *zero_point], "y", **attributes),
    ]


def run_pair(theirs, x, axis, is_test=True, **attributes):
    attributes["quant_axis"] = -1 if axis is None else axis
    inputs, outputs = {"X": "x", "Scale": "s", "ZeroPoint": "zero"}, {"Y": "q"}
    if not is_test:
        inputs |= {"InState": "state", "InAccum": "accum"}
        outputs |= {"OutScale": "s", "OutState": "state", "OutAccum": "accum"}
    theirs.set(x=x)
    theirs.op("quantize_linear", inputs, outputs, is_test=is_test, **attributes)
    theirs.op("dequantize_linear", {"X": "q", "Scale": "s", "ZeroPoint": "zero"}, {"Y": "y"}, **attributes)


def run_layers(x, *arguments):
    q = LinearQuanter(*arguments)(paddle.to_tensor(x))
    return {"q": q.numpy(), "y": LinearDequanter(*arguments)(q).numpy()}


def channels(axis):
    return 1 if axis is None else SHAPE[axis]


def float8_values(formula):
    values = np.arange(256, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(FLOAT8[formula][2])).astype(np.float32)
    return np.unique(values[np.isfinite(values)])


@each_axis
@pytest.mark.parametrize(("round_type", "formula"), [(0, "paddle_even"), (1, "paddle_away")])
@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_stored_scales_and_an_ignored_zero_point(ours, theirs, random, axis, round_type, formula, bits):
    qmax = largest_code(bits)
    for step in range(STEPS):
        scales = thresholds(random, channels(axis), qmax, step)
        x = near_ties(random, SHAPE, along(axis, scales, len(SHAPE)), qmax)
        start(ours, theirs, s=scales, zero=np.full(len(scales), step))
        run_pair(theirs, x, axis, round_type=round_type, bit_length=bits, qmin=-qmax - 1, qmax=qmax)
        assert_same(ours.run(x, *pair("zero", formula=formula, bit_length=bits, axis=axis)), theirs, "q", "y")


@each_axis
@pytest.mark.parametrize("only_observer", [False, True])
def test_training(ours, theirs, random, axis, only_observer):
    start(ours, theirs, s=np.full(channels(axis), 0.001), zero=np.zeros(channels(axis)), state=[1], accum=[1])
    state = ["state", "accum"] if axis is None else []
    for step in range(STEPS):
        x = reaching(random, SHAPE, thresholds(random, channels(axis), 127, step), 127, axis)
        run_pair(theirs, x, axis, is_test=False, only_observer=only_observer)
        results = ours.run(
            x,
            *update("average" if state else "latest", *state, axis=axis),
            *pair(formula="paddle_even", axis=axis, only_observer=int(only_observer)),
        )
        assert_same(results, theirs, "s", "q", "y", *state)


def near_float8_ties(random, formula, scales, axis):
    qmax, values = FLOAT8[formula][0], float8_values(formula)
    levels = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1.5 * qmax, -1e3 * qmax]])
    return nudged(random, np.resize(random.permutation(levels), SHAPE) * along(axis, scales, len(SHAPE)) / qmax)


@each_axis
@each_float8
def test_float8(ours, theirs, random, axis, formula):
    qmax = FLOAT8[formula][0]
    for step in range(STEPS):
        scales = thresholds(random, channels(axis), qmax, step)
        x = near_float8_ties(random, formula, scales, axis)
        start(ours, theirs, s=scales, zero=np.zeros(len(scales)))
        run_pair(theirs, x, axis, qmin=-qmax, qmax=qmax)
        assert_same(ours.run(x, *pair(formula=formula, axis=axis)), theirs, "q", "y")


def test_e4m3_saturates_where_paddle_gives_nan(ours, theirs):
    x = np.float32([464, 465, -479, 480])
    start(ours, theirs, s=[448], zero=[0])
    run_pair(theirs, x, None, qmin=-448, qmax=448)
    np.testing.assert_array_equal(theirs["q"], [448, np.nan, np.nan, 448])
    np.testing.assert_array_equal(ours.run(x, *pair(formula="paddle_e4m3"))["q"], [448, 448, -448, 448])


@each_axis
@pytest.mark.parametrize("bits", [4, 8])
def test_layers(ours, random, axis, bits):
    for step in range(STEPS):
        scales = thresholds(random, channels(axis), largest_code(bits), step)
        x = near_ties(random, SHAPE, along(axis, scales, len(SHAPE)), largest_code(bits))
        ours.set(s=scales)
        results = ours.run(x, *pair(formula="paddle_even", bit_length=bits, axis=axis))
        assert_same(results, run_layers(x, scales, 0 * scales, axis, bits), "q", "y")


@each_axis
@each_float8
def test_layers_with_float8(ours, random, axis, formula):
    qmax, bit_length, _ = FLOAT8[formula]
    for step in range(STEPS):
        scales = thresholds(random, channels(axis), qmax, step)
        x = near_float8_ties(random, formula, scales, axis)
        ours.set(s=scales)
        results = ours.run(x, *pair(formula=formula, axis=axis, eager=1))
        assert_same(results, run_layers(x, scales, 0 * scales, axis, bit_length), "q", "y")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("scale_shape", [(12, 20), (1, 20), (12, 1)], ids=str)
def test_layers_with_steps_and_zero_points(ours, random, bits, scale_shape):
    qmax = largest_code(bits)
    for step in range(STEPS):
        steps = thresholds(random, np.prod(scale_shape), 1, step).reshape(scale_shape)
        zero = random.integers(-1, 5, scale_shape).astype(np.float32)
        x = near_ties(random, (12, 20), steps * qmax, qmax)
        ours.set(s=steps, zero=zero)
        results = ours.run(x, *pair("zero", formula="paddle_step", bit_length=bits))
        assert_same(results, run_layers(x, steps, zero, None, bits), "q", "y")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("group_size", "columns"), [(1, 20), (4, 20), (4, 1), (128, 20)])
def test_layers_with_groups(ours, random, bits, group_size, columns):
    qmax = largest_code(bits)
    for step in range(STEPS):
        scales = thresholds(random, 3 * columns, qmax, step).reshape(3, columns)
        zero = np.outer([step, 0, -step], np.ones(columns)).astype(np.float32)  # Paddle asks only that they sum to 0
        x = near_ties(random, (3 * group_size, 20), scales.repeat(group_size, 0), qmax)
        ours.set(s=scales, zero=zero)
        results = ours.run(x, *pair("zero", formula="paddle_group", bit_length=bits, group_size=group_size))
        assert_same(results, run_layers(x, scales, zero, None, bits, group_size), "q", "y")
