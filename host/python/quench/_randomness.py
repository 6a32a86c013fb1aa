"""Giving a loader random numbers of its own, so that a pass over it can be repeated."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_END = object()


class Randomness:
    """The states of the generators that loaders draw from: Python's, NumPy's, PyTorch's, and a DataLoader's own."""

    def __init__(self, loader: object, seed: int | None) -> None:
        """Without a seed they begin as they are now. A loader's own generator always does."""
        torch = sys.modules.get("torch")
        own = (getattr(owner, "generator", None) for owner in (loader, getattr(loader, "sampler", None)))
        generators = [torch.default_generator, *{g for g in own if isinstance(g, torch.Generator)}] if torch else []
        self._accessors: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
            *((generator.get_state, generator.set_state) for generator in generators),
        ]
        self._first = self._states = self._read()
        if seed is None:
            return
        with self._in_place():
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            if torch:
                torch.default_generator.manual_seed(seed)
        self._first = self._states

    def rewind(self) -> None:
        self._states = self._first

    def read(self, open_pass: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        """The items of a pass. Between them the generators are the program's again."""
        with self._in_place():
            items = iter(open_pass())
        while True:
            with self._in_place():
                item = next(items, _END)
            if item is _END:
                return
            yield item

    def _read(self) -> list[Any]:
        return [get_state() for get_state, _ in self._accessors]

    def _write(self, states: list[Any]) -> None:
        for (_, set_state), state in zip(self._accessors, states, strict=True):
            set_state(state)

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        programs = self._read()
        self._write(self._states)
        try:
            yield
        finally:
            self._states = self._read()
            self._write(programs)
