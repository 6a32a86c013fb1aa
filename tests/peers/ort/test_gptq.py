"""Grouped weights from data, run in ONNX Runtime: beside the published GPTQ algorithm, and trained from there."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from generation import Text, divergence, write_lines
from nets import save
from program import quench
from runtime import LIBRARY, open_session
from test_decoders import DECODER, VOCABULARY
from text_models import normal, parse, quantized, run

GROUP, QMAX = 32, 15
FOUR_BITS = {"activations": "float", "weight_bits": 4, "max_drop": 1}
PLAIN = {"gptq": "false", "scale_inputs": "false"}


def published_gptq(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Frantar et al., 2023, with activation order and static groups: each error moves the weights that are left along
    a row of the inverse Hessian, from which its input is then eliminated."""
    w, hessian = weights.astype(np.float64), inputs.T.astype(np.float64) @ inputs
    groups = w.reshape(-1, GROUP, w.shape[1])
    low, high = np.minimum(groups.min(1), 0), np.maximum(groups.max(1), 0)
    scales = (high - low) / QMAX
    zeros = np.rint(-low / scales)
    inverse = np.linalg.inv(hessian + 0.01 * hessian.diagonal().mean() * np.eye(len(w)))
    for j in np.argsort(-hessian.diagonal()):
        scale, zero = scales[j // GROUP], zeros[j // GROUP]
        rounded = (np.clip(np.rint(w[j] / scale) + zero, 0, QMAX) - zero) * scale
        w -= np.outer(inverse[j] / inverse[j, j], w[j] - rounded)
        inverse -= np.outer(inverse[j], inverse[j]) / inverse[j, j]
    return w


def test_a_layer_is_no_worse_than_with_the_published_algorithm(tmp_path):
    model = parse("layer (float[N, 96] x) => (float[N, 48] y) { y = MatMul(x, $w[96,48]) }")
    weights = numpy_helper.to_array(model.graph.initializer[0])
    mixing = normal(96, 96, seed=2) / np.arange(1, 97, dtype=np.float32)[:, None] ** 0.7
    data, other = normal(4096, 96) @ mixing, normal(512, 96, seed=3) @ mixing

    def error(y: np.ndarray) -> float:
        return np.linalg.norm(y - other @ weights)

    def ours(**flags: object) -> float:
        file = quantized(model, {"x": data}, tmp_path, calib_samples=len(data), **FOUR_BITS, **flags)
        return error(run(file, {"x": other})["y"])

    published = error(other @ published_gptq(weights, data))
    assert published < 0.7 * ours(**PLAIN)
    assert ours() < published


def test_a_decoder_gains_from_gptq_and_then_from_distillation_which_resumes(tmp_path):
    exact, random = parse(DECODER), np.random.default_rng(0)
    texts = random.integers(VOCABULARY, size=(160, 12)).tolist()
    lines = [{"input_ids": ids} for ids in texts]
    data = {"data": write_lines(lines[:128], tmp_path / "a"), "eval_data": write_lines(lines[128:], tmp_path / "b")}
    source, path, exact_session = save(exact, tmp_path / "float.onnx"), tmp_path / "4.onnx", open_session(exact)
    expected = np.concatenate([Text(exact_session).append(ids) for ids in texts[128:]])

    def lost(**flags: object) -> float:
        result = quench("quantize", source, output=path, runtime_library=LIBRARY, **data, **FOUR_BITS, **flags)
        session = open_session(onnx.load(path))
        found = divergence(np.concatenate([Text(session).append(ids) for ids in texts[128:]]), expected)
        assert result["verify"]["freeze"]["loss_gap"] in (0, None)
        assert found == pytest.approx(result["int8"]["kl_divergence"], rel=0.02)
        return found

    training = {"steps": 100, "batch": 16, "checkpoint": tmp_path / "checkpoint"}
    plain, chosen, trained = lost(**PLAIN), lost(), lost(**training)
    assert chosen < 0.8 * plain
    assert trained < 0.9 * chosen
    assert lost(**training, resume=True) == trained
