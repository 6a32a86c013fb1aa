"""Comparing a small model with ONNX Runtime, in float and after quantization."""

from pathlib import Path

import numpy as np
import onnx

from libquench import Model
from nets import Net, save
from program import Arrays, quench
from runtime import LIBRARY, assert_same_bits, float_layers, open_session, run_session

# Ranges from this many samples cost a few percent. A wrong rewrite costs far more.
CALIBRATION_SAMPLES = 128
MOST_RELATIVE_ERROR = 0.15


def assert_float_outputs_agree(model: onnx.ModelProto, inputs: Arrays, folder: Path) -> None:
    theirs = run_session(open_session(model, optimize=False), inputs)
    for device in ("ref", "cpu"):
        ours = Model(save(model, folder / "float.onnx")).run(inputs, theirs, device=device)
        for name, expected in theirs.items():
            allowed = 1e-5 * np.abs(expected).max()
            np.testing.assert_allclose(ours[name], expected, 0, allowed, False, f"{name} on {device}", strict=True)


def quantize(net: Net, model: onnx.ModelProto, folder: Path, **flags: object) -> Path:
    """Runs the main job, with its verification, on random data. `steps` adds labels."""
    data = net.random_inputs(CALIBRATION_SAMPLES) | (net.random_labels(CALIBRATION_SAMPLES) if "steps" in flags else {})
    np.savez(folder / "data.npz", **data)
    source, path = save(model, folder / "float.onnx"), folder / "int8.onnx"
    if "steps" in flags:  # the labels are random, so neither the gate nor the undoing of training may go by them
        flags = {"max_drop": 1, "validation_samples": 0} | flags
    quench("quantize", source, output=path, data=folder / "data.npz", runtime_library=LIBRARY, **flags)
    onnx.checker.check_model(path, full_check=True)
    return path


def run_both(path: Path, inputs: Arrays) -> tuple[Arrays, Arrays]:
    """Our outputs and ONNX Runtime's, which must have run every layer on an int8 kernel."""
    model = onnx.load(path)
    assert float_layers(model) == []
    theirs = run_session(open_session(model), inputs)
    return Model(path).run(inputs, theirs), theirs


def assert_exact(path: Path, inputs: Arrays) -> Arrays:
    ours, theirs = run_both(path, inputs)
    for name, expected in theirs.items():
        assert_same_bits(ours[name], expected)
    return ours


def assert_nearly_exact(path: Path, inputs: Arrays) -> Arrays:
    """For float results that may differ in their last bits. Before a quantizer, that moves a code of the odd sample."""
    ours, theirs = run_both(path, inputs)
    for name, expected in theirs.items():
        errors = np.abs(ours[name] - expected).reshape(len(expected), -1).max(axis=1)
        assert np.mean(errors <= 1e-6 * np.abs(expected).max()) > 0.98, name
    return ours


def assert_near_float(outputs: Arrays, model: onnx.ModelProto, inputs: Arrays) -> None:
    for name, expected in run_session(open_session(model, optimize=False), inputs).items():
        assert np.linalg.norm(outputs[name] - expected) < MOST_RELATIVE_ERROR * np.linalg.norm(expected), name
