"""A model's outputs, in the form in which a loss and a metric get them."""

from collections.abc import Callable, Mapping
from typing import Any, Self

Arrangement = Callable[[Mapping[str, Any]], Any]


class Outputs(tuple[Any, ...]):
    """Several outputs: `boxes, scores = outputs`, `outputs["boxes"]` and `outputs.boxes` all work."""

    _names: tuple[str, ...] = ()

    def __new__(cls, named: Mapping[str, Any]) -> Self:
        outputs = super().__new__(cls, named.values())
        outputs._names = tuple(named)
        return outputs

    def __getnewargs__(self) -> tuple[dict[str, Any]]:
        return (dict(zip(self._names, self, strict=True)),)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._names:
            raise KeyError(f"the outputs are {', '.join(self._names)}, without {key}")
        return super().__getitem__(self._names.index(key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(f"the outputs are {', '.join(self._names)}, without {name}")
        return self[name]

    def keys(self) -> tuple[str, ...]:
        return self._names


def arrange_by_name(named: Mapping[str, Any]) -> Any:
    """A single output stands alone."""
    return next(iter(named.values())) if len(named) == 1 else Outputs(named)
