"""Exporting a torch.nn.Module to ONNX, with the first batch of its data."""

import importlib.util
import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from quench._arrays import Array
from quench._collation import Collator, is_sample
from quench._errors import Unsupported
from quench._naming import LABEL_KEYS, find_parts, input_arrays
from quench._nesting import arrays_in, map_arrays, to_array
from quench._outputs import Arrangement, arrange_by_name
from quench._ports import Port
from quench._progress import warn


def _choose_inputs(module: torch.nn.Module, item: Any) -> tuple[list[str], bool]:
    """The parameters of `forward` that the data feeds, and whether it names them."""
    kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = [p for p in inspect.signature(module.forward).parameters.values() if p.kind not in kinds]
    required = [p.name for p in parameters if p.default is p.empty]
    names = [p.name for p in parameters if p.name in required or p.name not in LABEL_KEYS]
    parts = item if isinstance(item, list | tuple) else [item]
    keyed = {key: value for part in parts if isinstance(part, Mapping) for key, value in part.items()}
    if named := [name for name in names if to_array(keyed.get(name)) is not None]:
        return named, True
    return required or names[: max(len(parts) - 1, 1)] or ["input"], False


def _open_axes(name: str, examples: Sequence[Mapping[str, Array]]) -> dict[int, str]:
    """That of the samples, that of tokens, and any whose size differs among the first batches."""
    first = examples[0][name]
    if first.ndim == 2 and first.dtype.kind in "ib" and ("ids" in name or "mask" in name):
        return {0: "batch", 1: "decoder_sequence" if name.startswith("decoder_") else "sequence"}
    sizes = zip(*(example[name].shape for example in examples), strict=False)
    return {
        axis: f"{name}_{axis}" if axis else "batch" for axis, seen in enumerate(sizes) if not axis or len(set(seen)) > 1
    }


def _as_argument(array: Array, module: torch.nn.Module) -> torch.Tensor:
    """Two samples: more would only slow the exporter, and it takes a size of one to be fixed."""
    tensor = torch.tensor(array[[0, -1]] if array.ndim else array)
    weights = next((parameter for parameter in module.parameters() if parameter.is_floating_point()), torch.zeros(()))
    return tensor.to(weights.device, weights.dtype if tensor.is_floating_point() else None)


def _output_names(outputs: Any, path: str = "") -> Iterator[str]:
    """In the order of `arrays_in`."""
    if isinstance(outputs, Mapping | list | tuple):
        keys = getattr(outputs, "_fields", None) or range(len(outputs))
        for key, part in outputs.items() if isinstance(outputs, Mapping) else zip(keys, outputs, strict=True):
            yield from _output_names(part, f"{path or 'output'}_{key}" if path or isinstance(key, int) else str(key))
    elif arrays_in(outputs):
        yield path or "output"


class _Flattened(torch.nn.Module):
    """Takes and gives plain tuples of tensors, which both of PyTorch's exporters understand."""

    def __init__(self, model: torch.nn.Module, keywords: list[str]) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords
        # A decoder of Hugging Face's would also return its cache, which is no tensor.
        self.fixed = {"use_cache": False} if "use_cache" in inspect.signature(model.forward).parameters else {}

    def call(self, tensors: Sequence[torch.Tensor]) -> Any:
        if self.keywords:
            return self.model(**{name: tensors[i] for i, name in enumerate(self.keywords)}, **self.fixed)
        return self.model(*tensors, **self.fixed)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(arrays_in(self.call(tensors)))


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def _write(flat: _Flattened, arguments: tuple[Any, ...], path: Path, axes: dict[str, Any], outputs: list[str]) -> None:
    """By PyTorch's default exporter, or by its older one where that fails or is not installed."""
    names: dict[str, Any] = {"input_names": list(axes), "output_names": outputs}
    failure = None
    if importlib.util.find_spec("onnxscript"):
        try:
            shapes = (tuple(axes.values()),)
            torch.onnx.export(flat, arguments, path, dynamo=True, dynamic_shapes=shapes, verbose=False, **names)
            return
        except Exception as error:
            failure = error
    try:
        torch.onnx.export(flat, arguments, str(path), dynamo=False, dynamic_axes=axes, **names)
    except Exception as error:
        advice = "export it yourself, and pass the file" if failure else "install onnx and onnxscript"
        raise Unsupported(f"PyTorch cannot export the {type(flat.model).__name__}; {advice}") from failure or error


def export(module: torch.nn.Module, items: list[Any], source: object, path: Path) -> Arrangement:
    """`items` are the first of the `source` of data. Returns what puts the outputs in the module's own form."""
    names, is_by_name = _choose_inputs(module, items[0])
    ports = [Port(name) for name in names]
    if is_sample(items[0], ports, source):
        items = list(Collator(ports, 1).batches(items))
    examples = [input_arrays(find_parts(item, ports)) for item in items]
    arguments = tuple(_as_argument(array, module) for array in examples[0].values())
    flat = _Flattened(module, names if is_by_name else [])
    with _evaluating(flat), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*The axis name")  # that inputs share a name for an axis is intended
        with torch.no_grad():
            form = flat.call(arguments)
        outputs = [f"{name}_output" if name in names else name for name in _output_names(form)]
        if not outputs:
            raise Unsupported(f"the {type(module).__name__} returns no tensors, nor dicts, tuples or lists of them")
        _write(flat, arguments, path, {name: _open_axes(name, examples) for name in examples[0]}, outputs)

    def arrange(named: Mapping[str, Any]) -> Any:
        if set(named) != set(outputs):
            warn(f"the model ends in a tail that stays in float, so a loss or metric gets only {', '.join(named)}")
        if not set(named) <= set(outputs):
            return arrange_by_name(named)
        in_order = iter(outputs)
        return map_arrays(lambda _: named.get(next(in_order)), form)

    return arrange
