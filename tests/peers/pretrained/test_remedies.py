"""Reconstruction and the search on real models, judged in ONNX Runtime. Each takes a few minutes."""

import os

import numpy as np
import onnx
import pytest

import their_quantizer
from export import MODELS, export
from ort.runtime import LIBRARY
from photographs import read_list
from program import quench


@pytest.fixture
def quantize(name, folder, sample, tmp_path, figures):
    """Runs the job, and gives its result with the fall of top-1 in ONNX Runtime."""
    calibration, evaluation = (sample(f"data/imagenet-sample/{part}.txt") for part in ("calibration", "evaluation"))

    def run(label, with_labels, **flags):
        source, path, data = export(name, folder), tmp_path / "int8.onnx", calibration
        if not with_labels:
            data = tmp_path / "unlabelled.txt"
            names = calibration.read_text().split()[::2]
            data.write_text("".join(f"{calibration.parent / image}\n" for image in names))
        flags |= {"data": data, "eval_data": evaluation, "preprocess": "imagenet", "threads": os.cpu_count()}
        result = quench("quantize", source, output=path, verify_samples=16, runtime_library=LIBRARY, **flags)
        images, labels = read_list(evaluation, MODELS[name])
        exact = their_quantizer.kept_logits(source, images).argmax(1)
        ours = their_quantizer.logits_of(onnx.load(path), images).argmax(1)
        figures[label] = f"{np.mean(ours == labels):.1%}, {np.mean(ours == exact):.1%}, {result['integer_share']:.1%}"
        assert result["verify"]["freeze"]["loss_gap"] == 0
        return result, round(np.mean(exact == labels) - np.mean(ours == labels), 6)

    return run


@pytest.mark.parametrize("name", ["resnet18"])
def test_4_bit_weights_stay_within_two_points_without_labels(quantize):
    label = "4-bit weights, `--reconstruct layers`: top-1, agreement, on integers"
    assert quantize(label, with_labels=False, weight_bits=4, reconstruct="layers", max_drop=0.02)[1] <= 0.02


@pytest.mark.parametrize("name", ["mobilenetv3", "efficientnet"])
def test_the_search_passes_the_gate_with_most_work_on_integers(quantize):
    result, drop = quantize("`--search`: top-1, agreement, on integers", with_labels=True, search=True, max_drop=0.02)
    assert drop <= 0.02
    assert result["integer_share"] >= 0.85
