#!/usr/bin/env python3
"""Times quench beside PyTorch on ResNets with random weights, each run in a process of its own."""

import argparse
import sys
import tempfile
from pathlib import Path

from commands import BUNDLE, QUENCH, Report, quench_environment, run, save, say

MODELS = ["resnet18", "resnet50"]
QUENCH_MODES = ["qat", "float", "int8"]
TORCH_MODES = ["qat", "float", "bf16"]
SECONDS_PER_RUN = 75


def ratio(peer: Report, ours: Report, key: str) -> float | None:
    """PyTorch's figure over ours, where both were measured."""
    above, below = (side.get("result", {}).get(key) for side in (peer, ours))
    return round(above / below, 3) if above and below else None


def measure(model: str, arguments: argparse.Namespace, folder: Path) -> Report:
    path = str(folder / f"{model}.onnx")
    peer = [sys.executable, str(BUNDLE / "torch_peer.py"), model, "--size", str(arguments.size)]
    shared = ["--batch", str(arguments.batch), "--device", arguments.device]
    report: Report = {"export": run([*peer, "--export", path], SECONDS_PER_RUN).report(), "quench": {}, "torch": {}}
    environment = quench_environment()
    for ours, theirs in zip(QUENCH_MODES, TORCH_MODES, strict=True):
        say(f"{model}: quench {ours}, PyTorch {theirs}")
        command = [QUENCH, "bench", path, "--mode", ours, *shared, "--json"]
        report["quench"][ours] = run(command, SECONDS_PER_RUN, environment).report()
        report["torch"][theirs] = run([*peer, "--mode", theirs, *shared], SECONDS_PER_RUN).report()
    report["ok"] = all(step["ok"] for step in (report["export"], *report["quench"].values(), *report["torch"].values()))
    report["torch_over_quench_qat"] = {
        mode: {key: ratio(step, report["quench"]["qat"], key) for key in ("ms_per_step", "peak_bytes")}
        for mode, step in report["torch"].items()
    }
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bench.json"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--size", type=int, default=224, help="the side of an image")
    arguments = parser.parse_args()
    models: dict[str, Report] = {}
    report = {"ok": False, "device": arguments.device, "batch": arguments.batch, "size": arguments.size}
    with tempfile.TemporaryDirectory() as folder:
        for model in arguments.models:
            models[model] = measure(model, arguments, Path(folder))
            save(report | {"models": models}, arguments.output)
    report["ok"] = all(model["ok"] for model in models.values())
    save(report | {"models": models}, arguments.output)
    say(f"{'done' if report['ok'] else 'some runs FAILED'}; see {arguments.output}")
    return 0 if report["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
