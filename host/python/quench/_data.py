"""The library's data sets, made from a path, from whole arrays or from a loader."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quench import _library
from quench._arrays import Array, add_arrays, read_array, read_arrays
from quench._errors import InvalidInput
from quench._job import Job
from quench._library import Handle, encode, library
from quench._loader import Loader
from quench._naming import LABELS, find_parts, input_arrays, label_arrays
from quench._nesting import detached_copy, is_array, select_rows, to_array
from quench._objectives import Accumulator, BatchFinder, Function, Loss, Metric
from quench._openmp import one_thread
from quench._options import Options
from quench._outputs import Arrangement
from quench._passes import Batch, Epochs, KeptBatches, Passes, same_batches
from quench._ports import Port
from quench._progress import warn

# A loss or a metric is shown its samples' rows of each array. This one tells where they are in the user's batch.
_ROW = "quench.row"


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _split_if_ragged(columns: Any) -> Any:
    """A tokenizer that is not asked to pad gives a dict of lists of different lengths."""
    ids = columns.get("input_ids")
    if not isinstance(ids, list) or to_array(ids) is not None:
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def take_data(data: Any, name: str, options: Options, *, repeats: bool = True, shuffles: bool = False) -> Any:
    """Gives a path or whole arrays as they are, and anything else as a Loader."""
    if is_path(data):
        return data
    if options.given("labels"):
        raise InvalidInput(f"a file of labels needs a path as {name}; other data holds its labels itself")
    if isinstance(data, Mapping):
        data = _split_if_ragged(data)
    is_whole = isinstance(data, Mapping) or is_array(data) or (isinstance(data, tuple) and data and is_array(data[0]))
    return data if is_whole else Loader(data, name, options, repeats=repeats, shuffles=shuffles)


class _Stream:
    """The library's source. The batch that a loss or a metric is asked about is always a part of the latest."""

    def __init__(self, passes: Passes, name: str) -> None:
        self._passes = passes
        self._name = name
        self._batches: Iterator[Batch] = iter(())
        self._end = 0
        self._latest = Batch({}, None)

    def fill(self, data: int, first: int) -> None:
        if first == 0:
            self._batches = self._passes.begin(self._end >= self._passes.samples)
        with one_thread():
            batch = next(self._batches, None)
        if batch is None:
            raise InvalidInput(f"{self._name} ended after {first} samples, but was to have {self._passes.samples}")
        self._latest, self._end = batch, first + batch.size
        add_arrays(data, _numbered(batch))

    def find(self, shown: int) -> tuple[Any, int]:
        return _find_rows(self._latest, shown)

    def close(self) -> None:
        """Lets a DataLoader's workers go, even if an exception's traceback keeps this alive."""
        self._batches = iter(())


def _numbered(batch: Batch) -> dict[str, Array]:
    return batch.arrays if batch.given is None else batch.arrays | {_ROW: np.arange(batch.size)}


def _find_rows(batch: Batch, shown: int) -> tuple[Any, int]:
    rows = read_array(shown, _ROW).tolist()
    return detached_copy(select_rows(batch.given, rows, batch.size)), len(rows)


def _find_in_files(shown: int) -> tuple[Any, int]:
    arrays = read_arrays(shown)
    return arrays, Batch(arrays, None).size


@dataclass
class DataOpener:
    """Opens data for one model, in one job."""

    job: Job
    options: Options  # those that the data is loaded with
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    arrange: Arrangement
    loss: Function | None = None
    metric: Function | Accumulator | None = None
    # These two tell of the whole job, whichever of its data sets the functions are for.
    has_own_loss: bool = False
    has_own_metric: bool = False

    def open(self, data: Any, most_of_loader: int | None = None) -> Handle:
        """What `take_data` gave, such that each pass has the same batches."""
        if is_path(data):
            handle = self.job.make("data", library.qn_data_load, encode(data), self.options.handle)
            return self._attach(handle, _find_in_files)
        if not isinstance(data, Loader):
            batch = self._read(data)
            return self._open_whole(batch.head(self._limit or batch.size))
        data.bind(self.inputs)
        passes = same_batches(data, self._read, self._limit or most_of_loader)
        return self.open_kept(passes) if isinstance(passes, KeptBatches) else self.open_stream(passes, data.name)

    def open_kept(self, kept: KeptBatches) -> Handle:
        """As whole arrays where it can, which the library splits, shuffles and samples just as it does a file's."""
        arrays = None if self._calls_back else kept.join()
        if arrays is None:
            return self.open_stream(kept, "the data")
        # The option would also cut the batches of other sets, which a user's function should get whole.
        if not (self.job.options.given("batch") or self.has_own_loss or self.has_own_metric):
            self.job.options.set("batch", kept.batches[0].size)
        return self._open_whole(Batch(arrays, None))

    def epochs_of(self, loader: Loader) -> Epochs:
        loader.bind(self.inputs)
        epochs = Epochs(loader, self._read, self._limit)
        if not self.job.options.given("steps"):
            if loader.is_one_pass and self.job.options.number("epochs") > 1:
                raise loader.needed_twice("once for each epoch")
            epochs.count()
        return epochs

    def open_stream(self, passes: Passes, name: str) -> Handle:
        stream = _Stream(passes, name)
        self.job.cleanup.callback(stream.close)
        source = self.job.callback(_library.Source, stream.fill)
        arguments = source, None, passes.samples, passes.can_restart, self._for_memory()
        return self._attach(self.job.make("data", library.qn_data_from_source, *arguments), stream.find)

    @property
    def _limit(self) -> int | None:
        return self.options.number("limit") or None

    @property
    def _calls_back(self) -> bool:
        return self.loss is not None or self.metric is not None

    def _for_memory(self) -> Handle:
        return self.options.replaced(limit=None).handle

    def _open_whole(self, batch: Batch) -> Handle:
        handle = self.job.make("data", library.qn_data_load, None, self._for_memory())
        add_arrays(handle, _numbered(batch))
        given = Batch({name: np.empty((batch.size, 0)) for name in batch.arrays}, batch.given)
        return self._attach(handle, lambda shown: _find_rows(given, shown))

    def _read(self, given: Any) -> Batch:
        parts = find_parts(given, self.inputs)
        labels = label_arrays(parts)
        if self.has_own_loss and not (labels and self._are_classes(labels[LABELS])):
            labels = {}  # only that loss knows what they mean
        elif parts.labels is None and not self.has_own_metric:
            self._warn_of_unread(parts.others)
        return Batch(input_arrays(parts) | labels, given if self._calls_back else None)

    @property
    def is_for_classifier(self) -> bool:
        return len(self.outputs) == 1 and len(self.outputs[0].shape or ()) == 2

    def _are_classes(self, labels: Array) -> bool:
        return self.is_for_classifier and labels.ndim == 1 and labels.dtype.kind in "iu"

    @staticmethod
    def _warn_of_unread(others: Mapping[str, Any]) -> None:
        if unread := ", ".join(repr(key) for key, part in others.items() if to_array(part) is not None):
            warn(f"the data has no '{LABELS}', and nothing reads its {unread}")

    def _attach(self, handle: Handle, find_batch: BatchFinder) -> Handle:
        if self.loss is not None:
            loss = Loss(self.loss, self.arrange, find_batch)
            library.qn_data_set_loss(handle, self.job.callback(_library.Loss, loss), None)
        if self.metric is not None:
            metric = Metric(self.metric, self.arrange, find_batch)
            library.qn_data_set_metric(handle, self.job.callback(_library.Metric, metric), None)
        return handle
