"""The user's loss and metric, as the library calls them."""

import sys
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from quench._arrays import add_arrays, read_arrays
from quench._errors import InvalidInput
from quench._nesting import arrays_in, concatenate, is_tensor, map_arrays
from quench._outputs import Arrangement

Function = Callable[[Any, Any], Any]
# Gives the user's own form of the batch that the library shows, and the number of its samples.
BatchFinder = Callable[[int], tuple[Any, int]]


@runtime_checkable
class Accumulator(Protocol):
    """A metric that takes a pass batch by batch. Higher is better."""

    def reset(self) -> object: ...

    def update(self, outputs: Any, batch: Any, /) -> object: ...

    def compute(self) -> Any: ...


class Loss:
    """Differentiates a PyTorch function with respect to the outputs."""

    def __init__(self, function: Function, arrange: Arrangement, find_batch: BatchFinder) -> None:
        self._function = function
        self._arrange = arrange
        self._find_batch = find_batch

    def __call__(self, loss: Any, gradients: int, outputs: int, batch: int) -> None:
        import torch

        with torch.inference_mode(False), torch.enable_grad():
            leaves = {name: torch.from_numpy(array).requires_grad_() for name, array in read_arrays(outputs).items()}
            given = map_arrays(torch.as_tensor, self._find_batch(batch)[0])
            # Copies, since a leaf may not be changed in place.
            value = self._function(self._arrange({name: leaf.clone() for name, leaf in leaves.items()}), given)
            if not isinstance(value, torch.Tensor) or value.numel() != 1:
                kind = f"shape {tuple(value.shape)}" if is_tensor(value) else type(value).__name__
                raise TypeError(f"the loss must return a PyTorch tensor of one element, and not of {kind}")
            found = torch.autograd.grad(value, list(leaves.values()), allow_unused=True) if value.requires_grad else ()
        arrays = {name: gradient.numpy() for name, gradient in zip(leaves, found, strict=False) if gradient is not None}
        if not arrays:
            raise InvalidInput("the loss has no gradient for any output: compute it from them with PyTorch's operators")
        add_arrays(gradients, arrays)
        loss[0] = value.item()


class Metric:
    """A plain function is called once in each pass, on all of its samples."""

    def __init__(self, metric: Function | Accumulator, arrange: Arrangement, find_batch: BatchFinder) -> None:
        self._metric = metric
        self._arrange = arrange
        self._find_batch = find_batch
        self._seen: list[tuple[dict[str, Any], Any, int]] = []

    def __call__(self, value: Any, outputs: int, batch: int, first: int) -> None:
        given, size = self._find_batch(batch)
        named = read_arrays(outputs)
        if any(map(is_tensor, arrays_in(given))):
            named = map_arrays(sys.modules["torch"].from_numpy, named)
        if isinstance(self._metric, Accumulator):
            if first == 0:
                self._metric.reset()
            self._metric.update(self._arrange(named), given)
            if value:
                value[0] = self._as_number(self._metric.compute())
            return
        if first == 0:
            self._seen = []
        self._seen.append((named, given, size))
        if value:
            all_outputs, batches, sizes = zip(*self._seen, strict=True)
            self._seen = []
            figure = self._metric(self._arrange(concatenate(all_outputs, sizes)), concatenate(batches, sizes))
            value[0] = self._as_number(figure)

    @staticmethod
    def _as_number(figure: Any) -> float:
        try:
            return float(figure)
        except (TypeError, ValueError, RuntimeError):
            raise TypeError(f"the metric must return one number, and not {type(figure).__name__}") from None
