"""The inputs and outputs of a model."""

from typing import NamedTuple

from quench._library import Handle, ask, library


class Port(NamedTuple):
    """An axis of open size has its name in `shape`. A model need not declare a shape."""

    name: str
    type: str = "unknown"
    shape: tuple[int | str, ...] | None = None

    def fixed_size(self, axis: int) -> int | None:
        size = self.shape[axis] if self.shape and axis < len(self.shape) else None
        return size if isinstance(size, int) else None


def ports_of(model: Handle, side: str) -> list[Port]:
    """`side` is "inputs" or "outputs"."""
    ports = ask(library.qn_model_ports, model)[side]
    return [Port(port["name"], port["type"], None if port["shape"] is None else tuple(port["shape"])) for port in ports]
