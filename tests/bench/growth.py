"""Whether time grows linearly with the batch, and with the number of nodes. If so, each table's figures are level."""

import timeit
from pathlib import Path

from libquench import Model
from report import Timer, print_heading, print_row, ratio, spread, take_turns
from training import quench_timer
from workloads import Bench

BATCHES = [16, 40, 80, 160]
NODES = [1000, 3000, 10000]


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


def loading_timer(path: Path) -> Timer:
    return lambda: 1000 * timeit.timeit(lambda: Model(path), number=1)


def planning_timer(bench: Bench, path: Path, mode: str) -> Timer:
    return lambda: bench.quench("bench", path, mode=mode, batch=2, steps=1)["ms_to_plan"]


def time_graph_sizes(bench: Bench) -> None:
    print_heading(
        "Loading and planning, in microseconds a node", "Job", *(f"{size:,} nodes" for size in NODES), "Last / first"
    )
    print_growth("load", {size: loading_timer(bench.chain(size)) for size in NODES}, bench.rounds(3))
    for mode, label in (
        ("float", "plan a float step"),
        ("qat", "prepare, calibrate, plan a quantized step"),
        ("int8", "prepare, calibrate, freeze, plan inference"),
    ):
        print_growth(label, {size: planning_timer(bench, bench.chain(size), mode) for size in NODES}, bench.rounds(3))
