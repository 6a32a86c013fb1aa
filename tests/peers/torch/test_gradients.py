"""The "differentiate" pass against autograd."""

import numpy as np
import onnx
import pytest

import torch
from awkward_nets import AWKWARD, build
from interpreter import Interpreter, batch_norm_statistics
from libquench import Model
from locations import SAMPLE_MODELS
from nets import save
from random_nets import random_net
from straight_through import StraightThrough, Unrounded, quantizer_tensors

BATCH = 8
CALIBRATION_SAMPLES = 16
MOST_RELATIVE_ERROR = 1e-4
RANDOM = [f"random_{seed}" for seed in range(100)]
EVERY_MODEL = [*SAMPLE_MODELS, *AWKWARD, *RANDOM]
WITH_BATCH_NORM = ["convnet", "resnet8", *(name for name in AWKWARD if "norm" in name), *RANDOM]


@pytest.fixture
def problem(request, tmp_path):
    """A model's file, a labelled batch, and other inputs: few enough that the batch exceeds their ranges."""
    name = request.param
    if name in SAMPLE_MODELS:
        fashion = request.getfixturevalue("fashion")
        batch = {key: array[:BATCH] for key, array in fashion.items()}
        others = {"image": fashion["image"][-CALIBRATION_SAMPLES:]}
        return request.getfixturevalue("sample")(f"models/{name}.onnx"), batch, others
    net, model = build(AWKWARD[name]) if name in AWKWARD else random_net(RANDOM.index(name))
    batch = net.random_inputs(BATCH) | net.random_labels(BATCH)
    return save(model, tmp_path / "float.onnx"), batch, net.random_inputs(CALIBRATION_SAMPLES)


def as_onnx(model, folder):
    return onnx.load(model.save(folder / "saved.onnx"))


def assert_same_function(rewritten, original, batch):
    expected = original.scores(batch)
    assert torch.dist(rewritten.scores(batch), expected) < 1e-5 * expected.norm()


def assert_gradients_agree(differentiated, peer, batch, folder):
    loss = peer.loss(batch)
    loss.backward()
    expected = {f"{name}.grad": p.grad.numpy() for name, p in peer.parameters.items() if p.grad is not None}
    outputs = [output.name for output in as_onnx(differentiated, folder).graph.output]
    assert set(outputs[outputs.index("loss") + 1 :]) == set(expected)
    ours = differentiated.run(batch, ["loss", *expected])
    assert ours["loss"] == pytest.approx(loss.item(), rel=1e-5)
    # A gradient that cancels, as that of a bias before live batch norm does, leaves the rounding errors of its terms.
    least_norm = 0.01 * max(np.linalg.norm(gradient) for gradient in expected.values())
    for name, gradient in expected.items():
        assert ours[name].shape == gradient.shape
        error = np.linalg.norm(ours[name] - gradient) / max(np.linalg.norm(gradient), least_norm)
        assert error < MOST_RELATIVE_ERROR, name


@pytest.mark.parametrize("problem", EVERY_MODEL, indirect=True)
def test_float_gradients_with_folded_batch_norm(problem, tmp_path):
    path, batch, _ = problem
    peer = Interpreter(as_onnx(Model(path).apply("fold_batch_norm"), tmp_path))
    assert_same_function(peer, Interpreter(onnx.load(path)), batch)
    assert_gradients_agree(Model(path).apply("differentiate", batch_norm="fold"), peer, batch, tmp_path)


@pytest.mark.parametrize("problem", WITH_BATCH_NORM, indirect=True)
def test_float_gradients_with_live_batch_norm(problem, tmp_path):
    path, batch, _ = problem
    peer = Interpreter(onnx.load(path), live_batch_norm=True)
    assert_gradients_agree(Model(path).apply("differentiate", batch_norm="live"), peer, batch, tmp_path)


def check_quantized_gradients(problem, folder, **options):
    path, batch, others = problem
    model = Model(path).apply("prepare", **options)
    model.calibrate(others, bias_correction=False, equalize=False)  # those would change the weights
    statistics = batch_norm_statistics(as_onnx(model, folder))
    graph = as_onnx(model.apply("differentiate", **options), folder)
    assert_same_function(Unrounded(graph), Interpreter(onnx.load(path), options["batch_norm"] == "live"), batch)
    peer = StraightThrough(graph, model.run(batch, quantizer_tensors(graph)), statistics)
    assert_gradients_agree(model, peer, batch, folder)


@pytest.mark.parametrize("arithmetic", ["integer", "simulated"])
@pytest.mark.parametrize("problem", EVERY_MODEL, indirect=True)
def test_quantized_gradients_with_folded_batch_norm(problem, arithmetic, tmp_path):
    check_quantized_gradients(problem, tmp_path, arithmetic=arithmetic, batch_norm="fold")


@pytest.mark.parametrize("problem", WITH_BATCH_NORM, indirect=True)
def test_quantized_gradients_with_live_batch_norm(problem, tmp_path):
    check_quantized_gradients(problem, tmp_path, batch_norm="live")


@pytest.mark.parametrize("problem", SAMPLE_MODELS, indirect=True)
def test_gradients_with_four_bit_weights(problem, tmp_path):
    check_quantized_gradients(problem, tmp_path, weight_bits=4, batch_norm="fold")


@pytest.mark.parametrize("arithmetic", ["integer", "simulated"])
@pytest.mark.parametrize("problem", [*SAMPLE_MODELS, *RANDOM[:8]], indirect=True)
def test_gradients_with_dynamic_activations(problem, arithmetic, tmp_path):
    check_quantized_gradients(problem, tmp_path, activations="dynamic", arithmetic=arithmetic, batch_norm="fold")
