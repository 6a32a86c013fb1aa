"""Each test runs in a folder of its own, which holds a small model and its data."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from locations import PACKAGE
from package import write_small_job

sys.path.insert(0, str(PACKAGE))
# A shell starts a job in the background with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def arrays(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> dict[str, np.ndarray]:
    monkeypatch.chdir(tmp_path)
    return write_small_job(tmp_path)
