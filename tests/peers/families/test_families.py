"""Each family, as each of PyTorch's exporters writes it: quantized, trained, verified, and run in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from zoo import EXPORTS, FAMILIES, export

from ort.runtime import LIBRARY, open_session, run_session
from program import quench, run_model

SAMPLES = 16

pytestmark = pytest.mark.parametrize(("name", "exporter"), EXPORTS)


def few_samples(name):
    return FAMILIES[name].arrays(3 if FAMILIES[name].open_batch else 1, seed=3)


def assert_same_detections(ours, theirs):
    """Boxes whose scores are equal but for rounding may come in either order, and so either may be the one kept."""
    assert len(ours) == len(theirs) > 0
    distances = np.abs(ours[:, None] - theirs).max(2)
    assert np.mean(distances.min(1) < 0.05) >= 0.9


def assert_close(ours, theirs, is_detector):
    assert list(ours) == list(theirs)
    if is_detector:
        assert_same_detections(
            *(np.column_stack([y.reshape(len(y), -1) for y in each.values()]) for each in (ours, theirs))
        )
        return
    for key, expected in theirs.items():
        np.testing.assert_allclose(ours[key], expected, 0, 1e-4 * abs(expected).max(), strict=True)


def test_float_results_are_onnx_runtimes(name, exporter, folder):
    path, inputs = export(name, exporter, folder), few_samples(name)
    if name == "mask_rcnn":
        pytest.skip("its tail has a Loop, which quench carries but does not run")
    theirs = run_session(open_session(onnx.load(path)), inputs)
    assert_close(run_model(path, inputs), theirs, is_detector=not FAMILIES[name].open_batch)


def test_it_is_quantized_trained_and_run(name, exporter, folder, tmp_path):
    path, data, output = export(name, exporter, folder), tmp_path / "data.npz", tmp_path / "int8.onnx"
    np.savez(data, **FAMILIES[name].arrays(SAMPLES))
    flags = {"max_drop": 1} if FAMILIES[name].ranks_outputs else {}
    result = quench("quantize", path, data=data, output=output, steps=2, runtime_library=LIBRARY, **flags)
    assert result["train"]["steps"] == 2
    assert result["verify"]["freeze"]["mismatches"] == 0
    assert result["verify"]["layers"]["count"] > 0
    assert result["verify"]["runtime"]["ok"]
    assert not [layer for layer in result["verify"]["runtime"]["float_layers"] if layer["op"].endswith("Conv")]

    source, int8 = onnx.load(path), onnx.load(output)
    onnx.checker.check_model(int8, full_check=True)
    assert [(y.name, y.type) for y in int8.graph.output] == [(y.name, y.type) for y in source.graph.output]
    exact, theirs = (run_session(open_session(model), few_samples(name)) for model in (source, int8))
    if "tail" in result:
        assert all(len(each) > 0 and np.isfinite(each).all() for each in theirs.values())
        return
    # The limit of a KL divergence is none for the output error.
    limit = 0.25 if result["gate"]["measure"] == "kl_divergence" else result["gate"]["max_drop"]
    for key, expected in exact.items():
        assert np.linalg.norm(theirs[key] - expected) <= limit * np.linalg.norm(expected)
