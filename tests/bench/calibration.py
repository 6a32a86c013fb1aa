"""Calibration beside that of ONNX Runtime's quantize_static, from files to ranges."""

import contextlib
import io
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, create_calibrator
from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry
from report import print_heading, print_row, ratio, spread, take_turns
from workloads import Bench

# Its counterpart, and how many samples both get. ONNX Runtime has no mse, and its histograms are slow.
CALIBRATORS = {
    "minmax": (CalibrationMethod.MinMax, 96),
    "kl": (CalibrationMethod.Entropy, 24),
    "percentile": (CalibrationMethod.Percentile, 24),
}
# What quantize_static observes by default.
OPERATORS = [*QLinearOpsRegistry, *QDQRegistry]


class Batches(CalibrationDataReader):
    def __init__(self, name: str, images: np.ndarray, batch: int) -> None:
        self.batches = ({name: images[first : first + batch]} for first in range(0, len(images), batch))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def calibrate_with_runtime(bench: Bench, model: Path, data: Path, method: CalibrationMethod, batch: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = bench.threads  # for which the calibrators have no setting
    with mock.patch("onnxruntime.SessionOptions", return_value=options), contextlib.redirect_stdout(io.StringIO()):
        calibrator = create_calibrator(model, OPERATORS, str(bench.folder / "augmented.onnx"), method)
        calibrator.collect_data(Batches(calibrator.infer_session.get_inputs()[0].name, np.load(data), batch))
        calibrator.compute_data()


def compare_calibrator(bench: Bench, name: str, calibrator: str) -> None:
    method, samples = CALIBRATORS[calibrator]
    model, prepared, data, batch = (
        bench.folded(name),
        bench.prepared(name),
        bench.samples(name, samples),
        bench.batch(name),
    )
    flags = {"data": data, "batch": batch, "calibrator": calibrator, "output": bench.folder / "calibrated.onnx"}
    flags |= {"equalize": "false", "bias_correction": "false"}  # the peer only finds ranges
    timers = {
        "ours": lambda: timeit.timeit(lambda: bench.quench("calibrate", prepared, **flags), number=1),
        "theirs": lambda: timeit.timeit(lambda: calibrate_with_runtime(bench, model, data, method, batch), number=1),
    }
    seconds = take_turns(timers, bench.rounds(2))
    print_row(name, calibrator, samples, *map(spread, seconds.values()), ratio(seconds["theirs"], seconds["ours"]))


def compare_calibration(bench: Bench) -> None:
    print_heading("Calibration, in seconds", "Model", "Calibrator", "Samples", "quench", "ONNX Runtime", "Ratio")
    for name in bench.models("resnet50"):
        for calibrator in CALIBRATORS:
            compare_calibrator(bench, name, calibrator)
