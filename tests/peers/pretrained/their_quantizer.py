"""ONNX Runtime's own quantizer, at each of its settings. Logits are kept in files beside the model, as this is slow."""

import contextlib
import io
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, QuantType, quantize_static

from ort.foreign_files import with_unsigned_weights
from ort.runtime import open_session

BATCH = 4
METHODS = [CalibrationMethod.MinMax, CalibrationMethod.Percentile, CalibrationMethod.Entropy]
OPERATORS = {"all operators": None, "products only": ["Conv", "Gemm", "MatMul"]}
PER_CHANNEL_OPSET = 13
TIMED_ROUNDS, TURNS = 20, 8


class Batches(CalibrationDataReader):
    """Hands over one image at a time, since the calibrators keep every tensor of all that they are given."""

    def __init__(self, name: str, images: np.ndarray) -> None:
        self.batches = [{name: batch} for batch in images[:, None]]
        self.pending: Iterator[dict[str, np.ndarray]] = iter([])

    def __len__(self) -> int:
        return len(self.batches)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.pending = iter(self.batches[start_index:end_index])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.pending, None)


def logits_of(model: onnx.ModelProto, images: np.ndarray) -> np.ndarray:
    session, name = open_session(model), model.graph.input[0].name
    return np.concatenate([session.run(None, {name: images[i : i + BATCH]})[0] for i in range(0, len(images), BATCH)])


def milliseconds(paths: list[Path], images: np.ndarray, rounds: int = TIMED_ROUNDS) -> list[float]:
    """The fastest run of each model on one thread, in processor time. A turn has several runs, to warm the caches."""
    sessions, least = [open_session(onnx.load(path)) for path in paths], [np.inf] * len(paths)
    turn = min(rounds, max(2, rounds // TURNS))
    for _, (index, session), _ in itertools.product(range(rounds // turn), enumerate(sessions), range(turn)):
        start = time.thread_time()
        session.run(None, {session.get_inputs()[0].name: images})
        least[index] = min(least[index], 1e3 * (time.thread_time() - start))
    return least


def kept_logits(path: Path, images: np.ndarray) -> np.ndarray:
    """With unsigned weights, whose products no processor saturates."""
    kept = path.with_suffix(f".{len(images)}.npy")
    if not kept.exists():
        np.save(kept, logits_of(with_unsigned_weights(onnx.load(path)), images))
    return np.load(kept)


def made_ready(source: Path, path: Path) -> Path:
    """Gives an old model the operator set for a scale for each channel, and folds its constants and batch norms."""
    model, options = onnx.load(source), onnxruntime.SessionOptions()
    if next(entry.version for entry in model.opset_import if not entry.domain) >= PER_CHANNEL_OPSET:
        return source
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    upgraded = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    onnxruntime.InferenceSession(upgraded.SerializeToString(), options)
    return path


def write_quantized(source: Path, images: np.ndarray, path: Path, method: CalibrationMethod, operators: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        onnx.save(model := onnx.load(source), whole := Path(folder, "float.onnx"))
        settings = {"calibrate_method": method, "op_types_to_quantize": OPERATORS[operators], "per_channel": True}
        settings |= {"activation_type": QuantType.QUInt8, "extra_options": {"CalibStridedMinMax": 1}}
        quantize_static(whole, path, Batches(model.graph.input[0].name, images), **settings)


def quantize(source: Path, images: np.ndarray, method: CalibrationMethod, operators: str) -> Path:
    path = source.with_suffix(f".{method.name}.{operators.split()[0]}.onnx")
    if not path.exists():
        write_quantized(source, images, path, method, operators)
    return path
