"""Whether time grows linearly with the batch, and with the number of nodes. If so, each table's figures are level."""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from libquench import Model
from networks import CHAIN_SAMPLE
from report import Timer, print_heading, print_row, ratio, spread, take_turns
from training import quench_timer
from workloads import Bench

BATCHES = [16, 40, 80, 160]
NODES = [1000, 3000, 10000]
# Even the smallest chain spends all of the default 400, which would only make each figure larger.
SENSITIVITY_RUNS = 12


def print_growth(label: str, timers: dict[int, Timer], rounds: int) -> None:
    """The timers give milliseconds, and this microseconds for each unit of their size."""
    ms = take_turns({str(size): timer for size, timer in timers.items()}, rounds)
    each = [[1000 * figure / size for figure in ms[str(size)]] for size in timers]
    print_row(label, *map(spread, each), ratio(each[-1], each[0]))


def time_batches(bench: Bench) -> None:
    print_heading(
        "Quantized step, in microseconds a sample", "Model", *(f"Batch {size}" for size in BATCHES), "Last / first"
    )
    for name in bench.models("convnet", "resnet8", "mobilenet"):
        print_growth(name, {size: quench_timer(bench, name, "qat", size, 9) for size in BATCHES}, bench.rounds(3))


def stopwatch(job: Callable[[], object]) -> Timer:
    return lambda: 1000 * timeit.timeit(job, number=1)


def graph_timers(bench: Bench, nodes: int) -> dict[str, Timer]:
    """In an order in which each finds the files of those before it."""
    source, data = bench.chain(nodes), {"image": np.ones((2, *CHAIN_SAMPLE), np.float32)}
    calibrated, exported = (source.with_suffix(f".{stage}.onnx") for stage in ("calibrated", "int8"))

    def calibrate() -> None:
        model = Model(source).apply("prepare")
        model.calibrate(data, calibrator="minmax")
        model.save(calibrated)

    def report() -> None:
        samples = bench.file("chain.npy", lambda path: np.save(path, data["image"]))
        page = bench.folder / "report.html"
        bench.quench("verify", calibrated, exported, data=samples, report=page, sensitivity_runs=SENSITIVITY_RUNS)

    def planning(path: Path, mode: str) -> Timer:
        return lambda: bench.quench("bench", path, mode=mode, batch=2, steps=1)["ms_to_plan"]

    return {
        "load": stopwatch(lambda: Model(source)),
        "plan a float step": planning(source, "float"),
        "load, prepare, calibrate, save": stopwatch(calibrate),
        "plan a quantized step": planning(calibrated, "qat"),
        "load, freeze, export, save": stopwatch(
            lambda: Model(calibrated).apply("freeze").apply("export").save(exported)
        ),
        "plan int8 inference": planning(exported, "int8"),
        f"verify with a report, of {SENSITIVITY_RUNS} runs": stopwatch(report),
        "compress to 4 bits": stopwatch(
            lambda: bench.quench("compress", source, output=bench.folder / "compressed.onnx", weight_bits=4)
        ),
    }


def time_graph_sizes(bench: Bench) -> None:
    print_heading(
        "Jobs on a long chain, in microseconds a node", "Job", *(f"{size:,} nodes" for size in NODES), "Last / first"
    )
    timers = {size: graph_timers(bench, size) for size in NODES}
    for job in timers[NODES[0]]:
        print_growth(job, {size: timers[size][job] for size in NODES}, bench.rounds(3))
