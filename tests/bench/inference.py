"""int8 inference beside ONNX Runtime's, on the same file."""

import statistics
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from report import Timer, print_heading, print_row, ratio, spread, take_turns
from workloads import RESNETS, Bench

ERRORS_ONLY = 3


def runtime_timer(path: Path, images: np.ndarray, threads: int, steps: int) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, ERRORS_ONLY
    # Its threads spin within a run, as usual, but not afterwards, when it is quench's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: images}

    def median_ms() -> float:
        seconds = timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=steps + 1)
        return 1000 * statistics.median(seconds[1:])

    return median_ms


def compare_file(bench: Bench, name: str, batch: int, reduce_range: bool) -> None:
    path, steps = bench.exported(name, reduce_range), 3 if name in RESNETS and batch > 1 else 15
    timers = {
        "ours": lambda: bench.quench("bench", path, mode="int8", batch=batch, steps=steps)["ms_per_step"],
        "theirs": runtime_timer(path, np.load(bench.samples(name, batch)), bench.threads, steps),
    }
    ms = take_turns(timers, bench.rounds(3 if name in RESNETS else 5))
    print_row(name, batch, 7 if reduce_range else 8, *map(spread, ms.values()), ratio(ms["theirs"], ms["ours"]))


def compare_inference(bench: Bench) -> None:
    print_heading("int8 inference, in ms", "Model", "Batch", "Weight bits", "quench", "ONNX Runtime", "Ratio")
    for name in bench.models():
        compare_file(bench, name, bench.batch(name), reduce_range=False)
        compare_file(bench, name, bench.batch(name), reduce_range=True)
        if name in RESNETS and bench.batch(name) > 1:
            compare_file(bench, name, 1, reduce_range=False)
