#!/usr/bin/env python3
"""Times quench beside PyTorch, cuBLAS and CLBlast, each run in a process of its own, and prints the table of ratios.

Exits 0 if every run that could be made succeeded, whether or not the ratios hold.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import table
from commands import BUNDLE, QUENCH, Report, quench_environment, run, save, say

KERNEL_TIMES = str(BUNDLE / "bin" / "kernel_times")
PEER = [sys.executable, str(BUNDLE / "torch_peer.py")]
BATCHES = {"resnet18": 128, "resnet50": 128, "convnet": 8}
SECONDS_PER_RUN = 100
TRIAL_BATCH, TRIAL_SIZE, TRIAL_SHRINK = 2, 32, 32


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.is_trial = arguments, folder, arguments.trial
        self.device = "cpu" if self.is_trial else "cuda"
        self.environment = quench_environment()
        self.runs: Report = {}
        self.report: Report = {"ok": False, "real_gpu": False, "table": [], "runs": self.runs}

    def record(self, name: str, command: list[str], is_ours: bool = True) -> Report:
        """The report is saved after each run, so that one cut short still tells what it can."""
        say(name)
        outcome = run(command, SECONDS_PER_RUN, self.environment if is_ours else None)
        self.runs[name] = outcome.report()
        if is_ours and outcome.err:  # such as a fast path that was given up
            self.runs[name]["notes"] = outcome.err[-3000:]
        self.report["table"] = table.rows(self.runs, self.arguments.models, self.report["real_gpu"])
        save(self.report, self.arguments.output)
        return self.runs[name].get("result", {})

    def batch(self, model: str) -> str:
        return str(TRIAL_BATCH if self.is_trial else BATCHES[model])

    def time_peer(self, model: str) -> None:
        size = ["--size", str(TRIAL_SIZE)] if self.is_trial else []
        flags = ["--export", str(self.folder / f"{model}.onnx"), "--batch", self.batch(model), *size]
        self.record(f"{model} torch", [*PEER, self.device, model, *flags], is_ours=False)

    def time_ours(self, name: str, model: str, mode: str, device: str) -> None:
        flags = ["--mode", mode, "--batch", self.batch(model), "--batch-norm", "fold", "--device", device, "--json"]
        self.record(name, [QUENCH, "bench", str(self.folder / f"{model}.onnx"), *flags])

    def time_kernels(self, backend: str) -> Report:
        return self.record(f"{backend} kernels", [KERNEL_TIMES, backend, str(TRIAL_SHRINK if self.is_trial else 1)])

    def time_cuda_kernels(self) -> None:
        if ours := self.time_kernels("cuda"):
            shapes = [[ours["gemm"]["side"]] * 3, *([layer[key] for key in "mnk"] for layer in ours["layers"])]
            flags = ["--gemms", json.dumps(shapes), "--copy-bytes", str(table.FLOAT_BYTES * ours["streams"]["floats"])]
            self.record("torch kernels", [*PEER, self.device, "kernels", *flags], is_ours=False)

    def measure(self) -> None:
        """The rows that have a target come first, in case time runs out."""
        devices = {
            device["name"]: device
            for device in self.record("devices", [QUENCH, "devices", "--json"]).get("devices", [])
        }
        self.report["real_gpu"] = not self.is_trial and devices.get("cuda:0", {}).get("gpu", False)
        if "cuda:0" in devices or not self.is_trial:
            self.time_cuda_kernels()
        for model in self.arguments.models:
            self.time_peer(model)
            self.time_ours(f"{model} qat", model, "qat", self.device)
        if "opencl:0" in devices and (self.is_trial or devices["opencl:0"]["gpu"]):
            self.time_kernels("opencl")
            for model in self.arguments.models:
                self.time_ours(f"{model} qat opencl", model, "qat", "opencl")
        for model in self.arguments.models:
            for mode in ("int8", "float"):
                self.time_ours(f"{model} {mode}", model, mode, self.device)
        self.report["ok"] = all(step["ok"] for step in self.runs.values())
        save(self.report, self.arguments.output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bench.json"))
    parser.add_argument("--models", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--trial", action="store_true", help="try the scripts without a GPU, on tiny sizes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(arguments, Path(folder))
        benchmark.measure()
    report = benchmark.report
    if not report["real_gpu"]:
        print("These figures are not a GPU's.")
    print(table.markdown(report["table"]))
    say(f"{'done' if report['ok'] else 'some runs FAILED'}; see {arguments.output}")
    return 0 if report["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
