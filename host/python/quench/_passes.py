"""The two ways in which jobs go through a loader: the same batches in each pass, or new ones in each epoch."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from quench._arrays import Array
from quench._errors import InvalidInput
from quench._loader import Loader
from quench._nesting import arrays_in, detached_copy, select_rows

MOST_BYTES_KEPT = 2 << 30
# A training set of unknown length is said to have this many samples, so that the library never reaches its end.
_ENDLESS = 1 << 40


class Batch(NamedTuple):
    arrays: dict[str, Array]  # for the library
    given: Any  # for the user's loss and metric; None if there is neither

    @property
    def size(self) -> int:
        return next((len(array) for array in self.arrays.values() if array.ndim > 0), 1)

    def head(self, count: int) -> "Batch":
        if count >= self.size:
            return self
        arrays = {name: array[:count] if array.ndim else array for name, array in self.arrays.items()}
        return Batch(arrays, select_rows(self.given, list(range(count)), self.size))


Reader = Callable[[Any], Batch]


def _first_samples(batches: Iterable[Batch], count: int | None) -> Iterator[Batch]:
    for batch in batches:
        yield batch if count is None else batch.head(count)
        if count is not None and (count := count - batch.size) <= 0:
            return


def _read_pass(loader: Loader, read: Reader, limit: int | None) -> Iterator[Batch]:
    return _first_samples((batch for batch in map(read, loader.next_pass()) if batch.size > 0), limit)


class KeptBatches:
    """Batches in memory."""

    def __init__(self, batches: list[Batch]) -> None:
        self.batches = batches
        self.samples = sum(batch.size for batch in batches)
        self.can_restart = True

    def begin(self, has_ended: bool) -> Iterator[Batch]:
        return iter(self.batches)

    def join(self) -> dict[str, Array] | None:
        """Whole arrays, if the batches' shapes allow."""
        forms = [{name: (a.shape[1:], a.dtype) for name, a in batch.arrays.items()} for batch in self.batches]
        has_rows = all(a.shape[:1] == (batch.size,) for batch in self.batches for a in batch.arrays.values())
        if not has_rows or any(form != forms[0] for form in forms):
            return None
        return {name: np.concatenate([batch.arrays[name] for batch in self.batches]) for name in forms[0]}


class RereadBatches:
    """Too many batches to keep, which are read anew with the random numbers of the first pass."""

    def __init__(self, loader: Loader, read: Reader, samples: int) -> None:
        self._loader = loader
        self._read = read
        self.samples = samples
        self.can_restart = True

    def begin(self, has_ended: bool) -> Iterator[Batch]:
        self._loader.rewind()
        return _read_pass(self._loader, self._read, self.samples)


def same_batches(loader: Loader, read: Reader, limit: int | None) -> KeptBatches | RereadBatches:
    """For a job that compares models, or holds samples out. A loader that shuffles or augments is welcome."""
    kept: list[Batch] = []
    size = 0
    batches = _read_pass(loader, read, limit)
    for batch in batches:
        kept.append(detached_copy(batch))
        size += sum(array.nbytes for array in arrays_in(batch))
        if size > MOST_BYTES_KEPT:
            break
    else:
        if not kept:
            raise InvalidInput(f"{loader.name} has only empty batches")
        return KeptBatches(kept)
    if loader.is_one_pass:
        raise loader.needed_twice(f"it is too large to keep, at more than {MOST_BYTES_KEPT >> 20} MiB")
    is_regular = all(batch.size == kept[0].size for batch in kept)
    stated = loader.stated_samples(kept[0].size) if is_regular else None
    samples = stated or sum(batch.size for batch in itertools.chain(kept, batches))
    return RereadBatches(loader, read, min(samples, limit or samples))


class Epochs:
    """For training. The loader starts again whenever it ends."""

    def __init__(self, loader: Loader, read: Reader, limit: int | None) -> None:
        self._loader = loader
        self._read = read
        self._limit = limit
        self._head: list[Batch] = []
        self._begun: Iterator[Batch] | None = _read_pass(loader, read, limit)
        self.samples = _ENDLESS
        self.can_restart = not loader.is_one_pass

    def head(self, samples: int) -> list[Batch]:
        """The batches that hold the first samples, which training will still get."""
        count = sum(batch.size for batch in self._head)
        while self._begun and count < samples and (batch := next(self._begun, None)):
            self._head.append(detached_copy(batch))
            count += batch.size
        if not self._head:
            raise InvalidInput(f"{self._loader.name} has only empty batches")
        return list(self._head)

    def count(self) -> None:
        """Finds the length of an epoch, by reading one if it must."""
        first = self.head(1)[0].size
        if self._loader.is_one_pass:
            self.samples = sum(batch.size for batch in self.head(_ENDLESS))
        elif stated := self._loader.stated_samples(first):
            self.samples = min(stated, self._limit or stated)
        else:
            self.samples = sum(batch.size for batch in self._next_epoch())
            self._loader.rewind()
            self._begun = _read_pass(self._loader, self._read, self._limit)

    def begin(self, has_ended: bool) -> Iterator[Batch]:
        """Unless the pass before `has_ended`, the library is going back to its first step."""
        if not has_ended and self._begun is None:
            self._loader.rewind()
        while True:
            batches = self._next_epoch()
            if (first := next(batches, None)) is None:
                raise InvalidInput(
                    f"{self._loader.name} gave no batch when it started again, so it can be read only once"
                )
            yield first
            yield from batches

    def _next_epoch(self) -> Iterator[Batch]:
        head, begun, self._head, self._begun = self._head, self._begun, [], None
        return _read_pass(self._loader, self._read, self._limit) if begun is None else itertools.chain(head, begun)


Passes = KeptBatches | RereadBatches | Epochs
