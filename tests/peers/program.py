"""Running the quench program."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from locations import BUILD

Arrays = dict[str, np.ndarray]


class QuenchError(Exception):
    def __init__(self, process: subprocess.CompletedProcess[str]) -> None:
        super().__init__(f"{' '.join(process.args)}: exit {process.returncode}\n{process.stdout}{process.stderr}")
        self.status = process.returncode
        self.message = process.stderr
        self.result = json.loads(process.stdout or "{}")


def quench(command: str, *files: Path, **flags: object) -> dict[str, Any]:
    """Returns the command's JSON result, or raises QuenchError.

    `weight_bits=4` gives `--weight-bits=4`, and `search=True` a bare flag. The default is one thread of cpu.
    """
    arguments = [str(BUILD / "quench"), command, *map(str, files), "--json", "--quiet"]
    for key, value in ({"device": "cpu", "threads": 1} | flags).items():
        flag = "--" + key.replace("_", "-")
        if value is not False:
            arguments += [flag] if value is True else [f"{flag}={value}"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise QuenchError(process)
    return json.loads(process.stdout or "{}")


def run_model(model: Path, inputs: Arrays, device: str = "cpu") -> Arrays:
    """One forward pass, through `quench run`."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, **inputs)
        quench("run", model, inputs=given, output=results, device=device)
        with np.load(results) as arrays:
            return dict(arrays)
