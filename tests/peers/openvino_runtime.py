"""Running a file in OpenVINO and in ONNX Runtime."""

import importlib
import sys
from pathlib import Path

import numpy as np
import onnx

from ort.runtime import open_session, run_session
from program import Arrays

# OpenVINO's model converter reports its use over the network when it is imported. The runtime works without it.
sys.modules["openvino.tools.ovc"] = None
sys.modules["openvino_telemetry"] = None
openvino = importlib.import_module("openvino")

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


def product_precisions(path: Path) -> list[str]:
    """What the CPU plugin says that each convolution and fully connected layer computes in, such as "u8"."""
    graph = CORE.compile_model(CORE.read_model(path), "CPU", PLAIN_FLOAT32).get_runtime_model()
    facts = [node.get_rt_info() for node in graph.get_ordered_ops()]
    products = [each for each in facts if each["layerType"].astype(str) in ("Convolution", "FullyConnected")]
    return [each["runtimePrecision"].astype(str) for each in products]
