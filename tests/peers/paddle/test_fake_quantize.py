"""Paddle's fake_* operators and their range rules. Codes, values, scales and state must all be equal."""

import numpy as np
import pytest
from onnx import helper
from samples import along, largest_code, near_ties, reaching, thresholds

from operators import assert_same, node, start, update

STEPS = 6
SHAPE = (5, 7, 3, 11)
FORMULAS = {0: "paddle_even", 1: "paddle_away"}

each_rounding = pytest.mark.parametrize("round_type", FORMULAS)
each_width = pytest.mark.parametrize("bits", [2, 4, 8, 16])


def quantizers(round_type, bits, axis=None):
    """From x and s: the codes q, their values y, and the same from the fused operator."""
    attributes = {"formula": FORMULAS[round_type], "bit_length": bits, "axis": axis}
    return [
        node("Quantize", ["x", "s"], "q", **attributes),
        node("Dequantize", ["q", "s"], "y", **attributes),
        node("FakeQuant", ["x", "s"], "fused", **attributes),
    ]


def dequantize(theirs, bits):
    theirs.op("fake_dequantize_max_abs", {"X": "q", "Scale": "s"}, {"Out": "y"}, max_range=float(largest_code(bits)))


@each_rounding
@each_width
def test_abs_max(ours, theirs, random, round_type, bits):
    qmax, attributes = largest_code(bits), {"round_type": round_type, "bit_length": bits}
    start(ours, theirs, s=[0])
    for step in range(STEPS):
        x = reaching(random, SHAPE, thresholds(random, 1, qmax, step), qmax) * (step != 2)
        theirs.set(x=x)
        theirs.op("fake_quantize_abs_max", {"X": "x"}, {"Out": "q", "OutScale": "s"}, **attributes)
        theirs.op("fake_quantize_dequantize_abs_max", {"X": "x"}, {"Out": "fused", "OutScale": "t"}, **attributes)
        dequantize(theirs, bits)
        assert_same(ours.run(x, *update("latest"), *quantizers(round_type, bits)), theirs, "s", "q", "y", "fused")


@each_rounding
@each_width
@pytest.mark.parametrize("axis", [0, 1])
def test_channel_wise_abs_max(ours, theirs, random, round_type, bits, axis):
    qmax, attributes = largest_code(bits), {"round_type": round_type, "bit_length": bits, "quant_axis": axis}
    start(ours, theirs, s=np.zeros(SHAPE[axis]))
    for step in range(STEPS):
        is_test = step == STEPS - 1
        if is_test:
            x = near_ties(random, SHAPE, along(axis, theirs["s"], len(SHAPE)), qmax)
        else:
            scales = thresholds(random, SHAPE[axis], qmax, step)
            scales[step] = 0
            x = reaching(random, SHAPE, scales, qmax, axis)
        theirs.set(x=x)
        theirs.op(
            "fake_channel_wise_quantize_abs_max",
            {"X": "x"},
            {"Out": "q", "OutScale": "s"},
            is_test=is_test,
            **attributes,
        )
        theirs.op(
            "fake_channel_wise_dequantize_max_abs",
            {"X": "q", "Scales": ["s"]},
            {"Out": "y"},
            quant_bits=[bits],
            quant_axis=axis,
        )
        results = ours.run(x, *([] if is_test else update("latest", axis=axis)), *quantizers(round_type, bits, axis))
        assert_same(results, theirs, "s", "q", "y")
        if not is_test:
            theirs.op(
                "fake_channel_wise_quantize_dequantize_abs_max",
                {"X": "x"},
                {"Out": "fused", "OutScale": "t"},
                **attributes,
            )
            assert_same(results, theirs, "fused")


@each_rounding
@pytest.mark.parametrize(("bits", "window_size"), [(2, 1), (8, 3), (16, 5), (8, 10000)])
def test_range_abs_max(ours, theirs, random, round_type, bits, window_size):
    qmax, history = largest_code(bits), []
    start(ours, theirs, s=[0.001], window=np.zeros(window_size))
    ours.set(step=np.int32([0]))
    for step in range(1, 25):
        # Some maxima come back, or come within the rule's tolerance of an earlier one.
        peak = thresholds(random, 1, qmax, 0) if step % 4 else theirs["s"] - np.float32(5e-7 * (step % 3))
        x = np.clip(near_ties(random, SHAPE, max(peak, theirs["s"]), qmax), -peak, peak)
        theirs.set(x=x, step=np.int64([step]))
        theirs.op(
            "fake_quantize_range_abs_max",
            {"X": "x", "InScale": "s", "Iter": "step"},
            {"Out": "q", "OutScale": "s", "OutScales": "window"},
            window_size=window_size,
            round_type=round_type,
            bit_length=bits,
        )
        dequantize(theirs, bits)
        results = ours.run(x, *update("window", "window", "step"), *quantizers(round_type, bits))
        assert_same(results, theirs, "s", "window", "q", "y")
        history.append(results["s"][0])
    assert (np.diff(history) < 0).any() == (window_size < len(history))


AVERAGE_IN = {"X": "x", "InState": "state", "InAccum": "accum"}
AVERAGE_OUT = {"OutScale": "s", "OutState": "state", "OutAccum": "accum"}


@each_rounding
@pytest.mark.parametrize(("bits", "rate"), [(2, 0.9), (8, 0.9), (8, 0.3), (16, 0.99)])
@pytest.mark.parametrize(
    ("op_type", "result"),
    [("fake_quantize_moving_average_abs_max", "q"), ("fake_quantize_dequantize_moving_average_abs_max", "fused")],
)
def test_moving_average_abs_max(ours, theirs, random, round_type, bits, rate, op_type, result):
    qmax = largest_code(bits)
    start(ours, theirs, s=[0.001], state=[1], accum=[1])
    for _ in range(STEPS):
        peak = thresholds(random, 1, qmax, 0)
        coming = (rate * theirs["accum"] + peak) / (rate * theirs["state"] + 1)
        x = np.clip(near_ties(random, SHAPE, coming, qmax), -peak, peak)
        x.flat[0] = -peak[0]
        theirs.set(x=x)
        theirs.op(
            op_type,
            AVERAGE_IN | {"InScale": "s"},
            AVERAGE_OUT | {"Out": result},
            moving_rate=rate,
            round_type=round_type,
            bit_length=bits,
        )
        results = ours.run(x, *update("average", "state", "accum", rate=rate), *quantizers(round_type, bits))
        assert_same(results, theirs, "s", "state", "accum", result)


def test_moving_average_abs_max_scale(ours, theirs, random):
    start(ours, theirs, s=[1], state=[1], accum=[1])
    for step in range(STEPS):
        x = random.normal(0, 1 + step, SHAPE).astype(np.float32)
        theirs.set(x=x)
        theirs.op("moving_average_abs_max_scale", AVERAGE_IN, AVERAGE_OUT | {"Out": "y"})
        assert_same(ours.run(x, *update("average", "state", "accum")), theirs, "s", "state", "accum")


@each_rounding
@each_width
@pytest.mark.parametrize(
    ("op_type", "result"),
    [
        ("fake_quantize_range_abs_max", "q"),
        ("fake_quantize_moving_average_abs_max", "q"),
        ("fake_quantize_dequantize_moving_average_abs_max", "fused"),
    ],
)
def test_stored_scale(ours, theirs, random, round_type, bits, op_type, result):
    qmax = largest_code(bits)
    awkward = np.float32([0, -0.0, 1e-8, 0.49999997, -0.49999997, 0.5, 3e38, -3e38])
    for scale in [0, 1e-31, 2e-30, qmax, *(thresholds(random, 1, qmax, step)[0] for step in range(2))]:
        x = near_ties(random, SHAPE, np.float32(scale if scale > 1e-30 else 1e-6), qmax)
        x.flat[: len(awkward)] = awkward
        start(ours, theirs, s=[scale])
        theirs.set(x=x)
        theirs.op(
            op_type,
            {"X": "x", "InScale": "s"},
            {"Out": result, "OutScale": "s"},
            is_test=True,
            round_type=round_type,
            bit_length=bits,
        )
        assert_same(ours.run(x, *quantizers(round_type, bits)), theirs, "s", result)


@each_rounding
def test_values_that_are_not_finite(ours, theirs, round_type):
    """Both saturate infinity and pass NaN on, but quench alone keeps them out of a range."""
    start(ours, theirs, s=[2], divisor=[0, 0, 0, 1])
    theirs.set(v=np.float32([np.inf, -np.inf, np.nan, 1.5]))
    theirs.op(
        "fake_quantize_range_abs_max",
        {"X": "v", "InScale": "s"},
        {"Out": "q", "OutScale": "s"},
        is_test=True,
        round_type=round_type,
    )
    theirs.op("fake_quantize_abs_max", {"X": "v"}, {"Out": "dynamic", "OutScale": "seen"})
    results = ours.run(
        np.float32([1, -1, 0, 1.5]),
        helper.make_node("Div", ["x", "divisor"], ["v"]),
        node("Quantize", ["v", "s"], "q", formula=FORMULAS[round_type]),
        node("AbsMax", ["v"], "seen"),
    )
    assert_same(results, theirs, "v", "q")
    assert (results["seen"], theirs["seen"]) == (1.5, np.inf)


def products(random):
    return random.integers(-50000, 50000, SHAPE).astype(np.float32)


def test_dequantize_with_any_max_range(ours, theirs, random):
    for _ in range(STEPS):
        x, max_range = products(random), float(np.float32(random.uniform(1e3, 1e5)))
        start(ours, theirs, s=random.uniform(0.1, 5, 1))
        theirs.set(x=x)
        theirs.op("fake_dequantize_max_abs", {"X": "x", "Scale": "s"}, {"Out": "y"}, max_range=max_range)
        results = ours.run(x, node("Dequantize", ["x", "s"], "y", formula="paddle_away", max_range=max_range))
        assert_same(results, theirs, "y")


@pytest.mark.parametrize("bits", [[8, 8], [4, 8], [16, 16]], ids=str)
@pytest.mark.parametrize("axis", [1, 3])
def test_dequantize_with_two_scales(ours, theirs, random, bits, axis):
    max_range = float(largest_code(bits[0]) * largest_code(bits[1]))
    for _ in range(STEPS):
        x = products(random)
        start(ours, theirs, s=random.uniform(0.1, 5, SHAPE[axis]), t=random.uniform(0.1, 5, 1))
        theirs.set(x=x)
        theirs.op(
            "fake_channel_wise_dequantize_max_abs",
            {"X": "x", "Scales": ["s", "t"]},
            {"Out": "y"},
            quant_bits=bits,
            quant_axis=1,
            x_num_col_dims=axis,
        )
        results = ours.run(
            x, node("Dequantize", ["x", "s", "", "t"], "y", formula="paddle_away", axis=axis, max_range=max_range)
        )
        assert_same(results, theirs, "y")
