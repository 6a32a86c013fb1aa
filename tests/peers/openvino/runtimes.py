"""Running a file in OpenVINO and in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx

import openvino
from ort.runtime import open_session, run_session
from program import Arrays

# Left to itself, the CPU plugin may compute in bfloat16, and quantize the activations that meet compressed weights.
PLAIN_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, "INFERENCE_NUM_THREADS": 1}
CORE = openvino.Core()


def in_openvino(path: Path, inputs: Arrays) -> np.ndarray:
    """The first output, from the CPU plugin."""
    return CORE.compile_model(CORE.read_model(path), "CPU", PLAIN_FLOAT32)(inputs)[0]


def in_openvino_reference(path: Path, x: np.ndarray) -> np.ndarray:
    """The first output, from the operators' reference code, which also folds constants."""
    outputs = [openvino.Tensor(np.empty_like(x))]
    assert CORE.read_model(path).evaluate(outputs, [openvino.Tensor(x)])
    return outputs[0].data.copy()


def in_onnx_runtime(path: Path, inputs: Arrays) -> np.ndarray:
    onnx.checker.check_model(path, full_check=True)
    return next(iter(run_session(open_session(onnx.load(path)), inputs).values()))
