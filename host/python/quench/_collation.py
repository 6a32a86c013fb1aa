"""Making batches of a data set that yields single samples."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quench._errors import InvalidInput
from quench._naming import LABEL_KEYS, find_parts, input_arrays
from quench._nesting import is_tensor, to_array
from quench._ports import Port

_MASK = "attention_mask"
_IGNORED_LABEL = -100
_SHORTEST_PADDED = 8


def is_data_set(source: object) -> bool:
    """Whether it is PyTorch's or Hugging Face's kind, whose items are usually samples."""
    return hasattr(source, "column_names") or not isinstance(source, Iterable)


def is_sample(item: Any, inputs: Sequence[Port], source: object) -> bool:
    """Whether the first item of a source lacks the axis that counts samples."""
    name, array = next(iter(input_arrays(find_parts(item, inputs)).items()))
    port = next(port for port in inputs if port.name == name)
    if port.shape is None:
        return is_data_set(source) or (name == "input_ids" and array.ndim == 1)
    fits = all(port.fixed_size(axis + 1) in (None, size) for axis, size in enumerate(array.shape))
    return array.ndim == len(port.shape) - 1 and (fits or array.ndim == 1 or is_data_set(source))


def _stack(values: list[Any]) -> Any:
    """A list stays for what is no array, such as text, or boxes that differ in number."""
    array = to_array(values)
    if array is None:
        return values
    return sys.modules["torch"].from_numpy(array) if is_tensor(values[0]) else array


class Collator:
    """Tokens are padded if the model has an attention mask. Otherwise a batch ends where the inputs change shape."""

    def __init__(self, inputs: Sequence[Port], size: int) -> None:
        self._inputs = inputs
        self._size = size
        self._mask = next((port for port in inputs if port.name == _MASK), None)
        self._longest = 0

    def batches(self, samples: Iterable[Any]) -> Iterator[Any]:
        gathered: list[Any] = []
        gathered_shapes = None
        for sample in samples:
            shapes = None if self._tokens_of(sample) else self._shapes_of(sample)
            if gathered and shapes != gathered_shapes:
                yield self._collate(gathered)
                gathered = []
            gathered.append(sample)
            gathered_shapes = shapes
            if len(gathered) == self._size:
                yield self._collate(gathered)
                gathered = []
        if gathered:
            yield self._collate(gathered)

    def _shapes_of(self, sample: Any) -> list[tuple[int, ...]]:
        return [array.shape for array in input_arrays(find_parts(sample, self._inputs)).values()]

    def _tokens_of(self, sample: Any) -> int:
        """0 unless it can be padded."""
        if self._mask is None or not isinstance(sample, Mapping) or "input_ids" not in sample:
            return 0
        shape = np.shape(sample["input_ids"])
        return shape[0] if len(shape) == 1 else 0

    def _collate(self, samples: list[Any]) -> Any:
        if self._tokens_of(samples[0]):
            return self._pad(samples)
        if isinstance(samples[0], Mapping):
            return {key: _stack([sample[key] for sample in samples]) for key in samples[0]}
        if not isinstance(samples[0], tuple | list):
            return _stack(samples)
        parts = [list(values) for values in zip(*samples, strict=True)]
        return tuple(self._collate(part) if self._holds_inputs(part[0]) else _stack(part) for part in parts)

    def _holds_inputs(self, part: Any) -> bool:
        return isinstance(part, Mapping) and any(port.name in part for port in self._inputs)

    def _padded_length(self, tokens: int) -> int:
        """A power of two, since each length needs a plan. The model may take no more than the longest so far."""
        fixed = self._mask and self._mask.fixed_size(1)
        if fixed and tokens > fixed:
            raise InvalidInput(f"a sample has {tokens} tokens, but the model takes {fixed}")
        self._longest = max(self._longest, tokens)
        return fixed or min(max(1 << (tokens - 1).bit_length(), _SHORTEST_PADDED), self._longest)

    def _pad(self, samples: list[Any]) -> dict[str, Any]:
        counts = [self._tokens_of(sample) for sample in samples]
        length = self._padded_length(max(counts))
        columns = {_MASK: [[1] * count for count in counts]} | {key: [s[key] for s in samples] for key in samples[0]}
        batch = {}
        for key, values in columns.items():
            rows = [row for row in map(to_array, values) if row is not None]
            if [row.shape for row in rows] != [(count,) for count in counts]:
                batch[key] = _stack(values)
                continue
            padded = np.full((len(rows), length), _IGNORED_LABEL if key in LABEL_KEYS else 0, rows[0].dtype)
            for into, row in zip(padded, rows, strict=True):
                into[: len(row)] = row
            batch[key] = sys.modules["torch"].from_numpy(padded) if is_tensor(samples[0]["input_ids"]) else padded
        return batch
