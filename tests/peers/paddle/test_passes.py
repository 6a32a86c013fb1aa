"""Paddle's static-graph passes and quench's, on the same network.

What comes straight from the input or the weights must be equal. Behind a float sum, whose order is each side's own,
scales are close, and now and then a code next to a tie differs.
"""

import numpy as np
import pytest
from paddle.static import quantization
from samples import largest_code, reaching, thresholds
from twins import BATCH, CLASSES, Twins

import paddle
from operators import assert_same

ACTIVATION_RANGES = ["abs_max", "range_abs_max", "moving_average_abs_max"]
WEIGHT_RANGES = ["abs_max", "channel_wise_abs_max"]
FORMS = {
    "paddle_transform": quantization.QuantizationTransformPass,
    "paddle_transform_v2": quantization.QuantizationTransformPassV2,
}
WEIGHTS = {"conv.w": 0, "fc.w": 1}  # and the axis of their channels
SUM_ERROR = 1e-5


@pytest.fixture
def twins(old_ir, random, tmp_path):
    return Twins(random, tmp_path)


def transformed(twins, act_range, weight_range, form="paddle_transform", bits=(8, 8), skip="skip_quant", rate=0.9):
    """quench's model and Paddle's test graph, after both have seen the same batches."""
    model = twins.model().apply(
        form,
        act_range=act_range,
        weight_range=weight_range,
        act_bits=bits[0],
        weight_bits=bits[1],
        window_size=3,
        moving_rate=rate,
        skip=skip,
    )
    training, test = twins.graphs(
        FORMS[form],
        activation_quantize_type=act_range,
        weight_quantize_type=weight_range,
        activation_bits=bits[0],
        weight_bits=bits[1],
        window_size=3,
        moving_rate=rate,
        skip_pattern=skip,
    )
    twins.calibrate(model, training)
    return model, test


def names_in(graph, *endings):
    return {each.name() for each in graph.all_var_nodes() if each.name().endswith(endings)}


def assert_same_names(twins, model, graph, *endings):
    ours = twins.saved(model)
    names = [name for node in ours.node for name in [*node.input, *node.output]]
    assert {name for name in names if name.endswith(endings)} == names_in(graph, *endings) != set()


def assert_close_scales(twins, model, graph):
    stored = twins.stored(model)
    for name in names_in(graph, "@scale"):
        np.testing.assert_allclose(stored[name], twins.theirs[name], rtol=SUM_ERROR, err_msg=name, strict=True)


def run_both(twins, model, graph, *names):
    batch = twins.batch(1.5)
    return model.run(batch, names), twins.theirs.run(graph.to_program(), batch, names)


def assert_close_apart_from_ties(ours, theirs, codes):
    """The result is compared on the samples in which no code differs, which must be nearly all."""
    differences = np.abs(ours[codes] - theirs[codes])
    alike = differences.max(axis=1) == 0
    assert differences.max() <= 1
    assert alike.sum() >= BATCH - 2
    np.testing.assert_allclose(ours["y"][alike], theirs["y"][alike], atol=SUM_ERROR * np.abs(theirs["y"]).max())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("act_range", ACTIVATION_RANGES)
@pytest.mark.parametrize("weight_range", [*ACTIVATION_RANGES, "channel_wise_abs_max"])
def test_transform(twins, form, act_range, weight_range):
    model, graph = transformed(twins, act_range, weight_range, form)
    assert_same_names(twins, model, graph, ".quantized", ".dequantized", "@scale", "@zero_point")
    assert_close_scales(twins, model, graph)
    exact = [name + ending for name in ["x", *WEIGHTS] for ending in (".quantized", ".quantized.dequantized")]
    ours, theirs = run_both(twins, model, graph, *exact, "flat.quantized", "y")
    assert_same(ours, theirs, *exact)
    assert_close_apart_from_ties(ours, theirs, "flat.quantized")


@pytest.mark.parametrize("form", FORMS)
def test_skip_pattern(twins, form):
    model, graph = transformed(twins, "abs_max", "abs_max", form, skip="ea")
    assert_same_names(twins, model, graph, ".quantized")
    assert names_in(graph, ".quantized") == {"x.quantized", "conv.w.quantized"}


def test_second_form_has_the_bits_that_paddle_ignores(twins):
    model, graph = transformed(twins, "abs_max", "channel_wise_abs_max", "paddle_transform_v2", bits=(4, 4))
    ours, theirs = run_both(twins, model, graph, "fc.w.quantized")
    assert (np.abs(ours["fc.w.quantized"]).max(), np.abs(theirs["fc.w.quantized"]).max()) == (7, 127)


def test_second_form_has_the_rate_that_paddle_ignores(twins):
    usual = twins.stored(transformed(twins, "abs_max", "abs_max", "paddle_transform_v2")[0])["fc.w@scale"]
    model, _ = transformed(twins, "abs_max", "abs_max", "paddle_transform_v2", rate=0)
    assert (
        twins.theirs["fc.w@scale"] == usual != twins.stored(model)["fc.w@scale"] == np.abs(twins.weights["fc.w"]).max()
    )


def frozen(twins, act_range, weight_range, bits=(8, 8), bias_correction=False):
    """Paddle takes over quench's scales, which are close to its own, so that all that follows can be equal."""
    model, graph = transformed(twins, act_range, weight_range, bits=bits, rate=0.8)
    assert_close_scales(twins, model, graph)
    twins.theirs.set(**{"flat@scale": twins.stored(model)["flat@scale"]})
    twins.apply(
        quantization.QuantizationFreezePass,
        graph,
        weight_quantize_type=weight_range,
        activation_bits=bits[0],
        weight_bits=bits[1],
        bias_correction=bias_correction,
    )
    return model.apply("freeze", bias_correction=bias_correction), graph


@pytest.mark.parametrize("act_range", ACTIVATION_RANGES)
@pytest.mark.parametrize("weight_range", WEIGHT_RANGES)
@pytest.mark.parametrize("bits", [(8, 8), (8, 4), (5, 7)], ids=str)
def test_freeze_and_int8(twins, random, act_range, weight_range, bits):
    qmax = largest_code(bits[1])
    for step, (name, axis) in enumerate(WEIGHTS.items()):
        per_channel, shape = weight_range == "channel_wise_abs_max", twins.weights[name].shape
        scales = thresholds(random, shape[axis] if per_channel else 1, qmax, step)
        twins.weights[name] = reaching(random, shape, scales, qmax, axis if per_channel else None)
    model, graph = frozen(twins, act_range, weight_range, bits)
    assert_same_names(twins, model, graph, ".quantized", ".dequantized")
    assert_same(twins.stored(model), twins.theirs, *WEIGHTS)

    batch, names = twins.batch(1.5), ["x.quantized", "conv", "conv.dequantized", "flat.quantized", "fc", "y"]
    theirs = twins.theirs.run(graph.to_program(), batch, names)
    assert_same(model.run(batch, names), theirs, *names)
    assert_same(model.run(batch, ["y"]), theirs, "y")

    twins.apply(quantization.ConvertToInt8Pass, graph)
    assert_same_names(twins, model.apply("to_int8"), graph, ".int8")
    assert_same(twins.stored(model), twins.theirs, *names_in(graph, ".int8"))
    assert_same(model.run(batch, ["y"]), theirs, "y")

    quantization.TransformForMobilePass().apply(graph)
    our_types = [node.op_type for node in twins.saved(model.apply("to_mobile")).node]
    their_types = [op.name() for op in graph.all_op_nodes()]
    assert [our_types.count(each) for each in ("quantize", "dequantize")] == [2, 2]
    assert [their_types.count(each) for each in ("quantize", "dequantize")] == [2, 2]
    assert_same(model.run(batch, ["y"]), theirs, "y")


def bias_the_rounding(twins, bits):
    """Rounding will shrink these weights and lower their mean. Normal ones leave next to nothing to correct."""
    qmax, random = largest_code(bits), twins.random
    for name, axis in WEIGHTS.items():
        codes = np.rint(random.normal(0, qmax / 4, twins.weights[name].shape))
        errors = np.where(codes < 0, random.uniform(-0.45, 0, codes.shape), random.uniform(0.35, 0.45, codes.shape))
        levels = np.clip(codes + errors, -qmax, qmax)
        for channel in np.moveaxis(levels, axis, 0):
            channel.flat[0] = -qmax
        twins.weights[name] = (levels * 0.7 / qmax).astype(np.float32)


@pytest.mark.parametrize("weight_range", WEIGHT_RANGES)
@pytest.mark.parametrize("bits", [3, 4, 8])
def test_bias_correction(twins, weight_range, bits):
    bias_the_rounding(twins, bits)
    model, _ = frozen(twins, "range_abs_max", weight_range, (8, bits), bias_correction=True)
    stored = twins.stored(model)
    assert_same(stored, twins.theirs, *(WEIGHTS if weight_range == "abs_max" else ["fc.w"]))
    plain = twins.stored(frozen(twins, "range_abs_max", weight_range, (8, bits))[0])
    assert (stored["fc.w"] != plain["fc.w"]).any()


def test_bias_correction_gives_each_filter_its_own_statistics(twins):
    """Paddle deals them out in turn over the flattened weights, which is right only with a channel in each column."""
    shrunk_by_rounding = np.array([7, 6.45, 6.45, *[1.45] * 15]) * np.resize([0.1, -0.1], 18)
    twins.weights["conv.w"][1] = shrunk_by_rounding.reshape(2, 3, 3)
    stored = twins.stored(frozen(twins, "range_abs_max", "channel_wise_abs_max", (8, 4), bias_correction=True)[0])
    columns, scales = twins.weights["conv.w"].reshape(4, -1).T, twins.theirs["conv.w@scale"].tolist()
    codes = np.rint(quantization.utils.quant_tensor(columns.copy(), scales, 1, 4))
    corrected = np.rint(quantization.utils.bias_correction_w(columns, codes, scales, 1, 4))
    np.testing.assert_array_equal(stored["conv.w"].reshape(4, -1).T, corrected)
    assert (corrected != codes).any()
    assert (stored["conv.w"] != twins.theirs["conv.w"]).any()


def test_add_quant_dequant(twins):
    model = twins.model().apply("paddle_add_quant_dequant", moving_rate=0.8, act_bits=6)
    training, graph = twins.graphs(quantization.AddQuantDequantPass, moving_rate=0.8, quant_bits=6)
    twins.calibrate(model, training)
    assert_same_names(twins, model, graph, ".quant_dequant", "@scale")
    assert_close_scales(twins, model, graph)
    names = names_in(graph, ".quant_dequant")
    ours, theirs = run_both(twins, model, graph, *names, "y")
    for side in ours, theirs:
        codes = [np.rint(side[name] / twins.theirs[f"{name}@scale"] * 31).reshape(BATCH, -1) for name in names]
        side["codes"] = np.hstack(codes)
    assert_close_apart_from_ties(ours, theirs, "codes")


def test_output_thresholds(twins):
    model = twins.model().apply("paddle_out_scale_training", moving_rate=0.8)
    training, _ = twins.graphs(quantization.OutScaleForTrainingPass, moving_rate=0.8)
    twins.calibrate(model, training)
    graph = twins.graph(for_test=True)
    quantization.OutScaleForInferencePass(twins.theirs.scope).apply(graph)
    theirs = {
        (op.output_arg_names[0], key): value
        for op in graph.to_program().global_block().ops
        for key, value in op.all_attrs().items()
        if key.endswith("_threshold")
    }
    ours = {
        (node.output[0], each.key): float(each.value)
        for node in twins.saved(model.apply("paddle_out_scale_inference")).node
        for each in node.metadata_props
        if each.key.endswith("_threshold")
    }
    assert ("conv", "Output0_threshold") in theirs
    assert ours == pytest.approx(theirs, rel=SUM_ERROR)


@pytest.mark.parametrize("weight_range", WEIGHT_RANGES)
def test_gradients_pass_straight_through(twins, random, weight_range):
    """At its first step a moving average is below the greatest value, so some values are clipped."""
    model = twins.model().apply("paddle_transform", act_range="moving_average_abs_max", weight_range=weight_range)
    with paddle.static.program_guard(twins.program):
        labels = paddle.static.data("labels", [BATCH, 1], "int64")
        loss = paddle.nn.functional.cross_entropy(twins.program.global_block().var("y"), labels)
        paddle.static.append_backward(loss)
    training, _ = twins.graphs(
        quantization.QuantizationTransformPass,
        activation_quantize_type="moving_average_abs_max",
        weight_quantize_type=weight_range,
    )
    first, batch, labels = twins.batch(), twins.batch(3), random.integers(CLASSES, size=BATCH, dtype=np.int32)
    model.calibrate(first, batch=BATCH)
    for each in first, batch:
        theirs = twins.theirs.run(
            training.to_program(),
            each | {"labels": np.int64(labels[:, None])},
            [f"{name}@GRAD" for name in twins.weights],
        )
    ours = model.apply("differentiate").run(batch | {"labels": labels}, [f"{name}.grad" for name in twins.weights])
    for name in twins.weights:
        expected = theirs[f"{name}@GRAD"]
        np.testing.assert_allclose(
            ours[f"{name}.grad"], expected, atol=SUM_ERROR * np.abs(expected).max(), err_msg=name
        )
