"""Fixtures for the optional data. A test that asks for what is missing is skipped."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import fashion_mnist
from locations import SAMPLES


@pytest.fixture(scope="session")
def sample() -> Callable[[str], Path]:
    """Finds a file in the sample folder."""

    def find(name: str) -> Path:
        if SAMPLES is None or not (SAMPLES / name).is_file():
            pytest.skip(f"QUENCH_SAMPLES does not name a folder with {name}")
        return SAMPLES / name

    return find


@pytest.fixture(scope="session")
def fashion() -> dict[str, np.ndarray]:
    """The test images and labels of Fashion-MNIST."""
    if not fashion_mnist.TEST_IMAGES.is_file():
        pytest.skip("Fashion-MNIST was not found: set QUENCH_FASHION_MNIST to its folder")
    return fashion_mnist.read_test_set()
