"""Which part of a batch feeds which input of the model, and which holds the labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from quench._arrays import Array
from quench._errors import InvalidInput
from quench._nesting import is_array, to_array
from quench._ports import Port

LABELS, LOSS_MASK = "labels", "loss_mask"
LABEL_KEYS = (LABELS, "label", "targets", "target", "y")
# The library makes up these inputs of a decoder.
_IMPLIED = ("position_ids", "past_")


class Parts(NamedTuple):
    """Of a batch, or of one sample, as the user gave them."""

    inputs: dict[str, Any]
    labels: Any
    others: dict[str, Any]  # what else has a name


def _spread(batch: Any, inputs: Sequence[Port]) -> tuple[dict[str, Any], list[Any]]:
    """The parts that have a name, and those that have only a place."""
    if isinstance(batch, Mapping):
        return dict(batch), []
    named: dict[str, Any] = {}
    placed = []
    for part in batch if isinstance(batch, list | tuple) else [batch]:
        if isinstance(part, Mapping) and any(port.name in part for port in inputs):
            named.update(part)
        else:
            placed.append(part)
    group = placed[0] if placed and not named and isinstance(placed[0], list | tuple) else ()
    if len(group) == len(inputs) > 1 and all(map(is_array, group)):  # as in ((left, right), labels)
        placed[:1] = group
    return named, placed


def _key_of_only_input(named: Mapping[str, Any]) -> str | None:
    """Under any other name, it is the one array that has the most axes."""
    arrays = {key: to_array(part) for key, part in named.items() if key not in (*LABEL_KEYS, LOSS_MASK)}
    ranks = {key: array.ndim for key, array in arrays.items() if array is not None}
    best = [key for key, rank in ranks.items() if rank == max(ranks.values())]
    return best[0] if len(best) == 1 else None


def find_parts(batch: Any, inputs: Sequence[Port]) -> Parts:
    named, placed = _spread(batch, inputs)
    given_keys = ", ".join(map(repr, named)) or "nothing by name"
    found = {port.name: named.pop(port.name) for port in inputs if port.name in named}
    if not found and placed:
        fed = [port.name for port in inputs if len(placed) >= len(inputs) or not port.name.startswith(_IMPLIED)]
        found, placed = dict(zip(fed, placed, strict=False)), placed[len(fed) :]
    if not found and len(inputs) == 1 and (key := _key_of_only_input(named)) is not None:
        found = {inputs[0].name: named.pop(key)}
    if not found:
        names = ", ".join(repr(port.name) for port in inputs)
        raise InvalidInput(f"the data has {given_keys}, but the model takes {names}")
    labels = next((named.pop(key) for key in LABEL_KEYS if key in named), placed[0] if placed else None)
    return Parts(found, labels, named)


def input_arrays(parts: Parts) -> dict[str, Array]:
    arrays = {}
    for name, part in parts.inputs.items():
        array = to_array(part)
        if array is None:
            kind = type(part).__name__
            raise InvalidInput(
                f"the input '{name}' got a {kind}, which does not hold numbers in one shape; tokenize or pad it"
            )
        arrays[name] = array
    return arrays


def label_arrays(parts: Parts) -> dict[str, Array]:
    """Nothing if they are not an array, as a detector's lists of boxes are not."""
    labels, mask = to_array(parts.labels), to_array(parts.others.get(LOSS_MASK))
    if labels is None:
        return {}
    return {LABELS: labels} if mask is None else {LABELS: labels, LOSS_MASK: mask}
