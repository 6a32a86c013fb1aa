"""Running the bundle's programs against a deadline, and writing the report."""

import contextlib
import json
import os
import signal
import site
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
QUENCH = str(BUNDLE / "bin" / "quench")
TESTS = str(BUNDLE / "bin" / "quench_tests")
# Leaves half a minute of the promised ten.
SECONDS_ALLOWED = 570
DEADLINE = time.monotonic() + SECONDS_ALLOWED

Report = dict[str, Any]


@dataclass
class Outcome:
    status: int | None  # None if it ran out of time
    out: str
    err: str
    seconds: float

    def report(self) -> Report:
        """The verdict, the JSON object that the program printed, and after a failure the end of its output."""
        report: Report = {"ok": self.status == 0, "seconds": round(self.seconds, 1)}
        with contextlib.suppress(json.JSONDecodeError):
            report["result"] = json.loads(self.out)
        if self.status != 0:
            report["error"] = "ran out of time" if self.status is None else f"exit status {self.status}"
            report["output"] = self.out[-3000:] + self.err[-3000:]
        return report


def run(command: list[str], most_seconds: float, environment: dict[str, str] | None = None) -> Outcome:
    """Runs a command until it ends, its own time is up, or the deadline passes."""
    start = time.monotonic()
    seconds = min(most_seconds, DEADLINE - start)
    if seconds <= 0:
        return Outcome(None, "", "", 0)
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        process = subprocess.Popen(command, stdout=out, stderr=err, env=environment, start_new_session=True)
        status = None
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if status is None:  # with whatever it started
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        out.seek(0)
        err.seek(0)
        return Outcome(status, out.read(), err.read(), time.monotonic() - start)


def find_nvidia_library(name: str) -> Path | None:
    """Looks where drivers, toolkits and PyTorch's wheels put libraries that the loader may not know."""
    patterns = ["usr/local/nvidia/lib64", "usr/lib/*-linux-gnu", "usr/lib64", "usr/local/cuda*/lib64"]
    patterns += [f"{folder.lstrip('/')}/nvidia/*/lib" for folder in site.getsitepackages()]
    return next((path for pattern in patterns for path in sorted(Path("/").glob(f"{pattern}/{name}"))), None)


def quench_environment() -> dict[str, str]:
    """For the bundle's programs only: its libraries must not replace PyTorch's."""
    folders = [str(BUNDLE / "bin"), str(BUNDLE / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(folders)}
    for line in run(["ldd", *map(str, BUNDLE.glob("bin/quench-*.so"))], 20, environment).out.splitlines():
        if line.endswith("=> not found") and (library := find_nvidia_library(line.split()[0])):
            environment["LD_LIBRARY_PATH"] += f":{library.parent}"
    # Containers often have NVIDIA's OpenCL library without the file that registers it.
    if library := find_nvidia_library("libnvidia-opencl.so.1"):
        environment.setdefault("OCL_ICD_VENDORS", str(library))
    environment["QUENCH_FASHION_MNIST"] = str(BUNDLE / "fashion-mnist")
    if (BUNDLE / "samples").is_dir():
        environment["QUENCH_SAMPLES"] = str(BUNDLE / "samples")
    return environment


def say(message: str) -> None:
    print(f"[{time.monotonic() - DEADLINE + SECONDS_ALLOWED:3.0f} s] {message}", file=sys.stderr, flush=True)


def save(report: Report, path: Path) -> None:
    path.write_text(json.dumps(report, indent=2) + "\n")
