"""Times quench beside PyTorch and ONNX Runtime on the CPU, and prints Markdown tables.

docs/reference/speed.md has the method. Leave OMP_WAIT_POLICY unset: it would slow PyTorch.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

PEERS = Path(__file__).resolve().parents[1] / "peers"
sys.path[1:1] = [str(PEERS), str(PEERS / "torch"), str(PEERS.parent / "bundle"), str(PEERS / "pretrained")]
# What torch.compile builds is kept for the next run.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHE / "quench" / "inductor"))

import onnxruntime  # noqa: E402
import torch  # noqa: E402
from calibration import compare_calibration  # noqa: E402
from footprint import measure_gpt2, measure_recomputing, measure_tenfold  # noqa: E402
from growth import time_batches, time_graph_sizes  # noqa: E402
from inference import compare_inference  # noqa: E402
from loaders import compare_loaders  # noqa: E402
from locations import SAMPLE_MODELS, SAMPLES  # noqa: E402
from training import compare_memory, compare_training, compare_transformers  # noqa: E402
from verification import time_verification  # noqa: E402
from workloads import BATCHES, Bench  # noqa: E402

ROWS = {
    "training": compare_training,
    "transformers": compare_transformers,
    "memory": compare_memory,
    "inference": compare_inference,
    "calibration": compare_calibration,
    "verification": time_verification,
    "python": compare_loaders,
    "batches": time_batches,
    "nodes": time_graph_sizes,
    "recompute": measure_recomputing,
    "footprint": measure_gpt2,
    "tenfold": measure_tenfold,
}
ONLY_ON_REQUEST = ("footprint", "tenfold")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description=__doc__.splitlines()[0])
    usual = [row for row in ROWS if row not in ONLY_ON_REQUEST]
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=usual, help="the tables to make")
    parser.add_argument("--models", nargs="+", choices=BATCHES, help="in place of each table's own")
    parser.add_argument("--batch", type=int, help="in place of each model's own")
    parser.add_argument("--rounds", type=int, help="in place of each table's own")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="time torch.compile, at first for minutes",
    )
    arguments = parser.parse_args()
    if SAMPLES is None and set(arguments.models or []) & set(SAMPLE_MODELS):
        parser.error("set QUENCH_SAMPLES to the sample folder, which `./run samples FOLDER` makes")
    if any(count is not None and count < 1 for count in (arguments.batch, arguments.rounds, arguments.threads)):
        parser.error("counts must be at least 1")
    return arguments


def main() -> None:
    arguments, start = parse_arguments(), time.perf_counter()
    torch.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        print(f"{bench.hardware()}; PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}.")
        print("Figures are medians over the rounds, with their range. A ratio is the peer's figure over quench's.")
        if SAMPLES is None:
            print("The sample models are left out, because QUENCH_SAMPLES is not set.")
        for row in arguments.rows:
            ROWS[row](bench)
    print(f"\nThis took {time.perf_counter() - start:.0f} seconds.")


if __name__ == "__main__":
    main()
