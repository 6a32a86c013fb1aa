from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import paddle
from operators import PaddleScope, QuenchScope


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(0)


@pytest.fixture
def old_ir() -> Iterator[None]:
    """Paddle's quantization passes, and the state of some of its operators, exist only in its old static graphs."""
    with paddle.pir_utils.OldIrGuard(), paddle.utils.unique_name.guard():
        yield


@pytest.fixture
def theirs(old_ir: None) -> PaddleScope:
    return PaddleScope()


@pytest.fixture(params=["ref", "cpu"])
def ours(request: pytest.FixtureRequest, tmp_path: Path) -> QuenchScope:
    return QuenchScope(tmp_path, request.param)
