"""Passes over a user's iterable."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from quench._collation import Collator, is_data_set, is_sample
from quench._errors import InvalidInput
from quench._nesting import detached_copy
from quench._options import Options
from quench._ports import Port
from quench._randomness import Randomness

_USUAL_BATCH = 32


class Loader:
    """Yields the source's own batches, or batches that it makes of the source's samples. `name` is for messages."""

    def __init__(self, source: Any, name: str, options: Options, *, repeats: bool, shuffles: bool) -> None:
        """If it `repeats`, a pass after `rewind` draws the random numbers of the first again. That also holds in
        another process if there is a seed or a checkpoint. Only samples that have an index are ever shuffled."""
        self.source = source
        self.name = name
        self.is_one_pass = isinstance(source, Iterator)
        self._has_index = isinstance(source, Sized) and (isinstance(source, Sequence) or is_data_set(source))
        if not self._has_index and not isinstance(source, Iterable):
            raise TypeError(f"{name} must be a path, a dict of arrays or an iterable, and not {type(source).__name__}")
        self._options = options
        self._shuffles = shuffles and self._has_index and options.given("shuffle") != "false"
        seed = options.number("seed") if options.given("seed") or options.given("checkpoint") else None
        self._randomness = Randomness(source, seed) if not self.is_one_pass and (repeats or seed is not None) else None
        self._epoch = 0
        self._begun: Iterator[Any] | None = None  # the first pass, if it has been looked into
        self._seen: list[Any] = []

    def look_ahead(self, count: int) -> list[Any]:
        """The source's first items, which the first pass will still give."""
        if self._begun is None:
            self._begun = self._items(None)
        self._seen += map(detached_copy, itertools.islice(self._begun, max(count - len(self._seen), 0)))
        if not self._seen:
            raise InvalidInput(f"{self.name} is empty" + (", or has been read already" if self.is_one_pass else ""))
        return self._seen[:count]

    def bind(self, inputs: Sequence[Port]) -> None:
        """Comes before the first pass."""
        self._inputs = inputs
        self.collates = is_sample(self.look_ahead(1)[0], inputs, self.source)

    def rewind(self) -> None:
        self._epoch = 0
        if self._randomness:
            self._randomness.rewind()

    def next_pass(self) -> Iterator[Any]:
        begun, seen, self._begun, self._seen = self._begun, self._seen, None, []
        if self.collates and self._shuffles:
            items = self._items(np.random.default_rng([self._options.number("seed"), self._epoch]))
        elif begun is not None:
            items = itertools.chain(seen, begun)
        elif self.is_one_pass:
            raise self.needed_twice("it has run out")
        else:
            items = self._items(None)
        self._epoch += 1
        if not self.collates:
            return items
        fixed = self._inputs[0].fixed_size(0) or 1  # the library opens a batch of one, or else cuts batches itself
        size = fixed if fixed > 1 else int(self._options.given("batch") or _USUAL_BATCH)
        return Collator(self._inputs, size).batches(items)

    def stated_samples(self, first_batch: int) -> int | None:
        """The samples of a pass, if the source's length tells them and its batches are as large as the first."""
        try:
            count = len(self.source)
        except TypeError:  # which is also what a DataLoader says of a data set without a length
            return None
        if self.collates:
            return count
        sampler = getattr(self.source, "sampler", None)
        is_regular = getattr(self.source, "batch_size", None) == first_batch and isinstance(sampler, Sized)
        return min(count * first_batch, len(sampler or ())) if is_regular else None

    def needed_twice(self, reason: str) -> InvalidInput:
        return InvalidInput(
            f"{self.name} is a {type(self.source).__name__}, which can be read only once, but the job needs it twice: "
            f"{reason}. Pass what can start again, such as a list or a DataLoader"
        )

    def _items(self, shuffler: np.random.Generator | None) -> Iterator[Any]:
        def open_pass() -> Iterable[Any]:
            if not self._has_index:
                items: Iterator[Any] = iter(self.source)
                return items
            order = shuffler.permutation(len(self.source)) if shuffler else range(len(self.source))
            return (self.source[int(index)] for index in order)

        return self._randomness.read(open_pass) if self._randomness else iter(open_pass())
