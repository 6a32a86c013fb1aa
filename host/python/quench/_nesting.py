"""Batches as users make them: arrays and tensors, in any nesting of dicts, tuples and lists."""

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from quench._arrays import Array
from quench._errors import InvalidInput


def is_tensor(value: object) -> bool:
    """PyTorch is never imported for this: whoever has a tensor has done that."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def to_array(value: Any) -> Array | None:
    """None unless it holds numbers, in one shape. It may share the value's memory."""
    if is_tensor(value):
        tensor = value.detach().cpu()
        value = (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    elif isinstance(value, Mapping):
        return None
    elif isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [to_array(item) for item in value]
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _rebuild(like: Any, parts: Any) -> Any:
    """A container of the same class, from a dict or a list."""
    if isinstance(like, MutableMapping):
        rebuilt = copy.copy(like)
        for key, part in parts.items():
            rebuilt[key] = part
        return rebuilt
    if isinstance(like, tuple):
        return type(like)(*parts) if hasattr(like, "_fields") else tuple(parts)
    return parts


def _map_parts(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return _rebuild(value, {key: function(part) for key, part in value.items()})
    return _rebuild(value, [function(part) for part in value])


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nesting, with the function applied to each array and tensor."""
    if isinstance(value, Mapping | list | tuple):
        return _map_parts(lambda part: map_arrays(function, part), value)
    return function(value) if is_array(value) else value


def arrays_in(value: Any) -> list[Any]:
    found: list[Any] = []
    map_arrays(found.append, value)
    return found


def detached_copy(value: Any) -> Any:
    """On the host. A loader may reuse a batch's memory, and a user's function may change it."""
    return map_arrays(lambda a: a.detach().to("cpu", copy=True) if is_tensor(a) else a.copy(), value)


def _refuse_without_rows(array: Any, samples: int, need: str) -> None:
    if len(array) != samples:
        raise InvalidInput(f"a batch of {samples} samples holds an array of shape {tuple(array.shape)}, {need}")


def select_rows(batch: Any, rows: list[int], samples: int) -> Any:
    """Those samples of a batch. Within it, a list with an item for each sample counts as an array does."""

    def select(value: Any) -> Any:
        if is_array(value) and value.ndim > 0:
            _refuse_without_rows(
                value, samples, "so it cannot be cut; give eval_data, and keep to the model's batch size"
            )
            return value[rows]
        if isinstance(value, list | tuple) and len(value) == samples:
            return _rebuild(value, [value[row] for row in rows])
        return _map_parts(select, value) if isinstance(value, Mapping | list | tuple) else value

    if len(rows) == samples and rows == list(range(samples)):
        return batch
    return _map_parts(select, batch) if isinstance(batch, list | tuple) else select(batch)


def concatenate(batches: Sequence[Any], sizes: Sequence[int], is_whole: bool = True) -> Any:
    """One batch of all their samples. Arrays whose shapes differ become a list, with an array for each sample."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if isinstance(first, Mapping):
        return _rebuild(first, {key: concatenate([batch[key] for batch in batches], sizes, False) for key in first})
    if isinstance(first, list | tuple):
        if not is_whole and [len(batch) for batch in batches] == list(sizes):
            return [item for batch in batches for item in batch]
        return _rebuild(first, [concatenate(parts, sizes, False) for parts in zip(*batches, strict=True)])
    if not is_array(first) or first.ndim == 0:
        return first
    for array, size in zip(batches, sizes, strict=True):
        _refuse_without_rows(array, size, "so it cannot be joined to the others; make the metric a quench.Accumulator")
    if any(array.shape[1:] != first.shape[1:] for array in batches):
        return [row for array in batches for row in array]
    return sys.modules["torch"].cat(list(batches)) if is_tensor(first) else np.concatenate(batches)
