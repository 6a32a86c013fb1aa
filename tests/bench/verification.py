"""What verification adds to the default job, on pretrained models and photographs."""

import os
import timeit
from pathlib import Path

from locations import BUILD, SAMPLES
from pretrained.export import MODELS, export
from report import print_heading, print_row, ratio, spread, take_turns
from workloads import Bench

PHOTOGRAPHS = SAMPLES and SAMPLES / "data" / "imagenet-sample"


def time_job(bench: Bench, name: str, photographs: Path) -> None:
    model = export(name, Path(os.environ.get("QUENCH_PRETRAINED") or BUILD / "pretrained"))
    mean, std = (",".join(map(str, values)) for values in (MODELS[name].mean, MODELS[name].std))
    flags = {
        "data": photographs / "calibration.txt",
        "eval_data": photographs / "evaluation.txt",
        "preprocess": "imagenet",
        "mean": mean,
        "std": std,
        "output": bench.folder / "verified.onnx",
    }

    def seconds(**more: int) -> float:
        return timeit.timeit(lambda: bench.quench("quantize", model, **flags, **more), number=1)

    figures = take_turns({"default": seconds, "least": lambda: seconds(verify_samples=1)}, bench.rounds(2))
    print_row(name, *map(spread, figures.values()), ratio(figures["default"], figures["least"]))


def time_verification(bench: Bench) -> None:
    print_heading("The default job, in seconds", "Model", "Default", "With `--verify-samples 1`", "Ratio")
    if not PHOTOGRAPHS or not PHOTOGRAPHS.is_dir():
        print("\nThis table needs data/imagenet-sample in the sample folder.")
        return
    for name in ("mobilenetv2", "resnet18"):
        time_job(bench, name, PHOTOGRAPHS)
