#!/usr/bin/env python3
"""Checks quench on this machine's GPU: the selftest, the tests, compute-sanitizer and NVIDIA's OpenCL. Such a machine
tends to have a processor with VNNI, so `cpu` is checked too, alone and against ONNX Runtime.

Exits 0 if all that could run has passed. The report says what could not, and whether the device was a real GPU.
"""

import argparse
import importlib.util
import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import BUNDLE, QUENCH, TESTS, Outcome, Report, quench_environment, run, save, say

SHARDS = max(1, min(8, (os.cpu_count() or 1) // 2))
SELFTEST = [QUENCH, "selftest", "--device", "cuda", "--json"]
# The races and barriers of cuBLAS's kernels are not ours to check, but initcheck must see what they write.
OUR_KERNELS = ["--kernel-name", "kns=quench_"]
SANITIZERS = {"memcheck": [], "initcheck": [], "racecheck": OUR_KERNELS, "synccheck": OUR_KERNELS}


def not_run(reason: str) -> Report:
    return {"ok": None, "not_run": reason}


def tests_marked(verdict: str, outcomes: list[Outcome]) -> list[str]:
    pattern = re.compile(rf"^\[ *{verdict} *\] (\w+\.\S+)", re.MULTILINE)
    return sorted({name for outcome in outcomes for name in pattern.findall(outcome.out)})


def failure_text(name: str, outcomes: list[Outcome]) -> str:
    pattern = re.compile(rf"\] {re.escape(name)}\n(.*?)\[  FAILED", re.DOTALL)
    return "".join(match[1][:1500] for outcome in outcomes if (match := pattern.search(outcome.out)))


def run_tests(backend: str, most_seconds: float, environment: dict[str, str]) -> Report:
    """Reads GoogleTest's text, which, unlike its JSON, survives a crash or a time-out."""

    def run_shard(shard: int) -> Outcome:
        settings = {"GTEST_TOTAL_SHARDS": str(SHARDS), "GTEST_SHARD_INDEX": str(shard)}
        command = [TESTS, f"--gtest_filter=*/{backend}", "--gtest_color=no"]
        return run(command, most_seconds, environment | settings | {"QUENCH_REQUIRE_DEVICES": backend})

    with ThreadPoolExecutor(SHARDS) as pool:
        outcomes = list(pool.map(run_shard, range(SHARDS)))
    passed, failed, skipped = (tests_marked(verdict, outcomes) for verdict in ("OK", "FAILED", "SKIPPED"))
    return {
        "ok": bool(passed) and all(outcome.status == 0 for outcome in outcomes),
        "passed": len(passed),
        "failed": {name: failure_text(name, outcomes) for name in failed},
        "skipped": skipped,
        "unfinished": sorted(set(tests_marked("RUN", outcomes)) - {*passed, *failed, *skipped}),
        "shards": [outcome.report() for outcome in outcomes],
    }


def run_sanitizer(program: str, tool: str, environment: dict[str, str]) -> Report:
    options = ["--tool", tool, "--error-exitcode", "99", "--print-limit", "10", "--report-api-errors", "no"]
    outcome = run([program, *options, *SANITIZERS[tool], *SELFTEST], 240, environment)
    if "Device not supported" in outcome.out:
        return not_run("compute-sanitizer does not support this device")
    return outcome.report() | {"summary": re.findall(r"^=+ (.*SUMMARY.*)$", outcome.out, re.MULTILINE)}


def run_sanitizers(real_gpu: bool, environment: dict[str, str]) -> dict[str, Report]:
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
    if not program or not real_gpu:
        reason = "compute-sanitizer needs a real GPU" if program else "compute-sanitizer was not found"
        return {tool: not_run(reason) for tool in SANITIZERS}
    with ThreadPoolExecutor(len(SANITIZERS)) as pool:
        return dict(
            zip(SANITIZERS, pool.map(lambda t: run_sanitizer(program, t, environment), SANITIZERS), strict=True)
        )


def run_runtime_check(environment: dict[str, str]) -> Report:
    """Quantizes each sample model on the GPU, and has the installed ONNX Runtime run the file."""
    package = importlib.util.find_spec("onnxruntime")
    libraries = sorted(Path(package.origin).parent.glob("capi/libonnxruntime.so.*")) if package else []
    models = sorted(path for path in BUNDLE.glob("samples/models/*.onnx") if not path.stem.endswith("qdq"))
    if not libraries or not models:
        return not_run("the bundle has no sample models" if libraries else "onnxruntime is not installed")
    images = Path(environment["QUENCH_FASHION_MNIST"], "train-images-idx3-ubyte.gz")
    reports = {}
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            flags = ["--data", str(images), "--steps", "50", "-o", f"{folder}/{model.name}"]
            command = [QUENCH, "quantize", str(model), *flags, "--runtime-library", str(libraries[0]), "--json"]
            reports[model.stem] = run(command, 60, environment).report()
    return {"ok": all(report["ok"] for report in reports.values()), "models": reports}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("parity.json"))
    parser.add_argument("--any-opencl", action="store_true", help="test the first OpenCL device even if not NVIDIA's")
    arguments = parser.parse_args()
    environment = quench_environment()
    steps: dict[str, Report] = {}
    report: Report = {"ok": False, "real_gpu": False, "steps": steps}

    def record(name: str, step: Report) -> None:
        steps[name] = step
        say(f"{name}: {step.get('not_run') or ('passed' if step['ok'] else 'FAILED')}")
        save(report, arguments.output)

    record("devices", run([QUENCH, "devices", "--json"], 30, environment).report())
    devices = {device["name"]: device for device in steps["devices"].get("result", {}).get("devices", [])}
    report["real_gpu"] = devices.get("cuda:0", {}).get("gpu", False)
    record("selftest", run(SELFTEST, 60, environment).report())
    record("cpu_selftest", run([QUENCH, "selftest", "--device", "cpu", "--json"], 60, environment).report())
    record("runtime", run_runtime_check(environment))
    if "cuda:0" in devices:
        record("cuda_tests", run_tests("cuda", 200, environment))
    with ThreadPoolExecutor(1) as pool:
        has_opencl = arguments.any_opencl or "NVIDIA" in devices.get("opencl:0", {}).get("description", "")
        opencl = pool.submit(run_tests, "opencl", 240, environment) if has_opencl else None
        for tool, step in run_sanitizers(report["real_gpu"], environment).items():
            record(tool, step)
        record("opencl_tests", opencl.result() if opencl else not_run("NVIDIA's OpenCL was not found"))

    report["ok"] = all(step["ok"] is not False for step in steps.values())
    save(report, arguments.output)
    where = "on a real GPU" if report["real_gpu"] else "without a real GPU"
    say(f"{'passed' if report['ok'] else 'FAILED'} {where}; see {arguments.output}")
    return 0 if report["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
