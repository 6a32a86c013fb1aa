"""For the tests of the Python package: a small job, the manual's examples, and clean virtual environments."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from locations import BUILD, PACKAGE

ROOT = Path(__file__).resolve().parents[2]
GUIDE = ROOT / "docs" / "guide" / "python.md"
REFERENCE = ROOT / "docs" / "reference" / "python.md"

# What the guide's first example leaves to its reader, with NumPy alone.
LOADERS = """
import numpy as np

with np.load("data.npz") as stored:
    x, y = stored["x"], stored["labels"]
train_loader = [(x[i : i + 32], y[i : i + 32]) for i in range(0, 256, 32)]
val_loader = [(x[i : i + 48], y[i : i + 48]) for i in range(256, 512, 48)]
"""


def from_text(text: str, **shapes: tuple[int, ...]) -> onnx.ModelProto:
    """A graph in ONNX's own notation, with random initializers of those shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {text}')
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def run_in_runtime(model: Path, **inputs: np.ndarray) -> list[np.ndarray]:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)


def write_small_job(folder: Path) -> dict[str, np.ndarray]:
    """model.onnx, and data.npz with those of its predictions that are clear as the labels."""
    graph = """net (float[N, 3, 8, 8] x) => (float[N, 5] scores) {
        c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
        r = Relu (c)
        f = Flatten (r)
        scores = Gemm <transB = 1> (f, v)
    }"""
    onnx.save(from_text(graph, w=(8, 3, 3, 3), v=(5, 128)), folder / "model.onnx")
    x = np.random.default_rng(1).normal(0, 4, (1500, 3, 8, 8)).astype(np.float32)
    (scores,) = run_in_runtime(folder / "model.onnx", x=x)
    ranked = np.sort(scores)
    clear = np.flatnonzero(ranked[:, -1] - ranked[:, -2] > 1)[:512]
    arrays = {"x": x[clear], "labels": scores[clear].argmax(1)}
    np.savez(folder / "data.npz", **arrays)
    return arrays


def example(heading: str, page: Path = GUIDE) -> str:
    """The first block of code under the heading."""
    return re.search(rf"^## {re.escape(heading)}\n.*?^```python\n(.*?)^```", page.read_text(), re.M | re.S)[1]


def run(*command: object, folder: Path, **variables: str) -> str:
    """Gives both streams. Nothing of this checkout or of this environment is on its paths."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "QUENCH"))}
    process = subprocess.run(
        list(map(str, command)), cwd=folder, env=kept | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert process.returncode == 0, process.stdout.decode()
    return process.stdout.decode()


def run_script(text: str, folder: Path) -> str:
    """With this interpreter's packages, and the wheel's."""
    (folder / "script.py").write_text(text)
    paths = os.pathsep.join(filter(None, [str(PACKAGE), os.environ.get("PYTHONPATH")]))
    return run(sys.executable, "script.py", folder=folder, PYTHONPATH=paths)


def wheel() -> Path:
    (path,) = BUILD.glob("quench_onnx-*.whl")
    return path


def pip_install(folder: Path, *arguments: object) -> None:
    """Into the folder's venv/, which is made without even pip."""
    if not (folder / "venv").exists():
        run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=folder)
    run(
        sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile", *arguments, folder=folder
    )


def write_main_example(folder: Path) -> None:
    write_small_job(folder)
    (folder / "example.py").write_text(LOADERS + example("The main job"))


def check_main_example(printed: str, folder: Path) -> None:
    assert "trained 300 steps" in printed
    assert "verify passed" in printed
    with np.load(folder / "data.npz") as stored:
        (scores,) = run_in_runtime(folder / "int8.onnx", x=stored["x"][256:])
        assert np.mean(scores.argmax(1) == stored["labels"][256:]) >= 0.99


def check_installation(folder: Path) -> None:
    """Runs the guide's first example, and the program, in the folder's venv/."""
    write_main_example(folder)
    check_main_example(run("venv/bin/python", "example.py", folder=folder), folder)
    assert "top-1 100.00%" in run("venv/bin/quench", "eval", "model.onnx", "--data", "data.npz", folder=folder)
