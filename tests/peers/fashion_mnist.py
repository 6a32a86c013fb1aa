"""Fashion-MNIST, read without quench."""

import gzip
from functools import cache

import numpy as np

from locations import FASHION_MNIST

TRAINING_IMAGES = FASHION_MNIST / "train-images-idx3-ubyte.gz"
TEST_IMAGES = FASHION_MNIST / "t10k-images-idx3-ubyte.gz"
TEST_LABELS = FASHION_MNIST / "t10k-labels-idx1-ubyte.gz"


@cache
def read_test_set() -> dict[str, np.ndarray]:
    """The arrays "image" and "labels", as the sample models take them."""
    pixels = np.frombuffer(gzip.decompress(TEST_IMAGES.read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress(TEST_LABELS.read_bytes()), np.uint8, offset=8)
    return {"image": pixels.reshape(-1, 1, 28, 28) / np.float32(255), "labels": labels.astype(np.int32)}
