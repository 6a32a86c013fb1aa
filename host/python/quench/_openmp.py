"""Keeping PyTorch's threads from taking cores from the library's."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_process = ctypes.CDLL(None)


@contextmanager
def one_thread() -> Iterator[None]:
    """For loading a batch, as in a DataLoader's workers. After the briefest parallel work, OpenMP's threads spin for
    milliseconds, well into the step. Unlike torch.set_num_threads, this concerns only the calling thread."""
    torch = sys.modules.get("torch")
    if not torch or not hasattr(_process, "omp_set_num_threads"):
        yield
        return
    threads = torch.get_num_threads()
    _process.omp_set_num_threads(1)
    try:
        yield
    finally:
        _process.omp_set_num_threads(threads)
