#!/usr/bin/env python3
"""Times quench beside PyTorch, cuBLAS and CLBlast, each run in a process of its own, and prints the table of ratios.

Exits 0 if every run that could be made succeeded, whether or not the ratios hold.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import table
from commands import BUNDLE, QUENCH, Report, quench_environment, run, save, say

KERNEL_TIMES = str(BUNDLE / "bin" / "kernel_times")
PEER = [sys.executable, str(BUNDLE / "torch_peer.py")]
BATCHES = {"resnet18": 128, "resnet50": 128, "vit_b": 64, "bert_base": 64, "convnet": 8}
# How a step gets its batch, from data that is too large for the host's caches. Only images can travel as bytes.
BATCHES_OF_DATA = 8
LOADINGS = {"resident": [], "floats": ["--resident-share", "0"], "bytes": ["--resident-share", "0", "--bytes"]}
SECONDS_PER_RUN, SECONDS_TO_COMPILE = 100, 300
TRIAL_BATCH, TRIAL_SHRINK = 2, 32


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.is_trial = arguments, folder, arguments.trial
        self.device = "cpu" if self.is_trial else "cuda"
        self.environment = quench_environment()
        self.runs: Report = {}
        self.report: Report = {"ok": False, "real_gpu": False, "table": [], "runs": self.runs}

    def keep(self, name: str, step: Report) -> Report:
        """The report is saved after each run, so that one cut short still tells what it can."""
        say(name)
        self.runs[name] = step
        self.report["table"] = table.rows(self.runs, self.arguments.models, self.report["real_gpu"])
        save(self.report, self.arguments.output)
        return step.get("result", {})

    def record(self, name: str, command: list[str], is_ours: bool = True) -> Report:
        outcome = run(command, SECONDS_PER_RUN, self.environment if is_ours else None)
        notes = {"notes": outcome.err[-3000:]} if is_ours and outcome.err else {}  # such as a fast path given up
        return self.keep(name, outcome.report() | notes)

    def record_together(self, commands: dict[str, list[str]], most_seconds: float) -> None:
        with ThreadPoolExecutor(len(commands)) as pool:
            outcomes = pool.map(lambda command: run(command, most_seconds), commands.values())
            for name, outcome in zip(commands, outcomes, strict=True):
                self.keep(name, outcome.report())

    def batch(self, model: str) -> str:
        return str(TRIAL_BATCH if self.is_trial else BATCHES[model])

    def peer(self, model: str, *flags: str) -> list[str]:
        return [*PEER, self.device, model, "--batch", self.batch(model), *flags, *(["--trial"] * self.is_trial)]

    def path(self, model: str) -> str:
        return str(self.folder / f"{model}.onnx")

    def time_ours(self, name: str, model: str, mode: str, device: str, loading: str = "resident") -> None:
        samples = str(BATCHES_OF_DATA * int(self.batch(model)))
        flags = ["--mode", mode, "--batch", self.batch(model), "--samples", samples, *LOADINGS[loading]]
        flags += ["--steps", "5", "--batch-norm", "fold", "--device", device, "--json"]
        self.record(name, [QUENCH, "bench", self.path(model), *flags])

    def time_steps(self, model: str) -> None:
        self.record(f"{model} torch", self.peer(model, "--modes", "qat", "bf16"), is_ours=False)
        for loading in table.loadings_of(model):
            self.time_ours(f"{model} qat {loading}", model, "qat", self.device, loading)

    def time_compiled_peers(self) -> None:
        """They compile side by side, and are then timed one at a time."""
        flags = ["--modes", "qat_compiled", "--lock", str(self.folder / "lock")]
        commands = {f"{model} torch.compile": self.peer(model, *flags) for model in self.arguments.models}
        self.record_together(commands, SECONDS_TO_COMPILE)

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
        models = self.arguments.models
        exports = {f"{model} export": self.peer(model, "--export", self.path(model)) for model in models}
        self.record_together(exports, SECONDS_PER_RUN)
        for model in models:
            self.time_steps(model)
        if "compile" in self.arguments.also:
            self.time_compiled_peers()
        if "opencl" in self.arguments.also and "opencl:0" in devices and (self.is_trial or devices["opencl:0"]["gpu"]):
            self.time_kernels("opencl")
            for model in models:
                self.time_ours(f"{model} qat opencl", model, "qat", "opencl")
        for model in models if "inference" in self.arguments.also else []:
            self.time_ours(f"{model} int8", model, "int8", self.device)
        self.report["ok"] = all(step["ok"] for step in self.runs.values())
        save(self.report, self.arguments.output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bench.json"))
    parser.add_argument("--models", nargs="+", choices=BATCHES, default=list(BATCHES))
    extras = ["compile", "opencl", "inference"]
    parser.add_argument("--also", nargs="*", choices=extras, default=extras, help="what to time beside the goals")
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
