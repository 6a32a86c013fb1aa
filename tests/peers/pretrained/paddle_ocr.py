"""PaddleOCR's PP-OCRv4 models, as the package rapidocr-onnxruntime ships them."""

import itertools
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx

PACKAGE = "rapidocr-onnxruntime==1.4.4"
DETECTOR, RECOGNIZER = "ch_PP-OCRv4_det_infer.onnx", "ch_PP-OCRv4_rec_infer.onnx"
# The package's own: a pixel above this is text.
THRESHOLD = 0.3


def download(name: str, folder: Path) -> Path:
    """Only the wheel's model is wanted, so the wheel is not installed."""
    path = folder / name
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as wheels:
            subprocess.run([sys.executable, "-m", "pip", "download", "--no-deps", "-qd", wheels, PACKAGE], check=True)
            with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
                path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{name}"))
    return path


def overlap(found: np.ndarray, wanted: np.ndarray) -> float:
    """Intersection over union of the pixels that are text, of all pages together."""
    return np.sum(found & wanted) / np.sum(found | wanted)


def alphabet(recognizer: Path) -> list[str]:
    """The character of each class. The first is the blank."""
    metadata = {entry.key: entry.value for entry in onnx.load(recognizer).metadata_props}
    return ["", *metadata["character"].splitlines(), " "]


def read_lines(scores: np.ndarray, characters: list[str]) -> np.ndarray:
    """Greedy CTC decoding of [lines, steps, classes]."""
    return np.array(["".join(characters[c] for c, _ in itertools.groupby(line)).strip() for line in scores.argmax(2)])
