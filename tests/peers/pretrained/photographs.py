"""The sample folder's photographs, preprocessed by Pillow as quench's `--preprocess imagenet` does."""

from pathlib import Path

import numpy as np
from PIL import Image

from export import SIDE, Pretrained

SHORT_SIDE = 256


def preprocess(path: Path, model: Pretrained) -> np.ndarray:
    image = Image.open(path).convert("RGB")
    width, height = (SHORT_SIDE * side // min(image.size) for side in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    pixels = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + SIDE, top + SIDE))
    return ((np.float32(pixels) / 255 - np.float32(model.mean)) / np.float32(model.std)).transpose(2, 0, 1)


def read_list(path: Path, model: Pretrained) -> tuple[np.ndarray, np.ndarray]:
    """The images and their labels."""
    rows = [line.split() for line in path.read_text().splitlines()]
    return np.stack([preprocess(path.parent / name, model) for name, _ in rows]), np.int64([row[1] for row in rows])
