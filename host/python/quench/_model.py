"""A model, and the single steps of quantizing it."""

from __future__ import annotations

import copy
import ctypes
import os
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from quench._arrays import Array, add_arrays, read_arrays
from quench._data import DataOpener, is_path, take_data
from quench._errors import CheckFailed, InvalidInput
from quench._job import Job
from quench._library import Handle, decode, encode, library, list_of, parse
from quench._loader import Loader
from quench._naming import find_parts, input_arrays
from quench._nesting import to_array
from quench._objectives import Accumulator, Function
from quench._options import Options, with_options
from quench._outputs import Arrangement, arrange_by_name
from quench._ports import Port, ports_of
from quench._result import Result, result_of, summarize

if TYPE_CHECKING:
    from quench import _keywords

FilePath = str | os.PathLike[str]

# The exporter is shown the first batch. The others only tell which sizes are open.
_EXAMPLES = 4


def split_loss(loss: Function | str | None) -> tuple[Function | None, str | None]:
    """A function of the user's, or the name of a built-in loss."""
    return (loss, None) if callable(loss) else (None, loss)


def check_metric(metric: object) -> None:
    if not (metric is None or callable(metric) or isinstance(metric, Accumulator)):
        raise TypeError(f"metric must be a function or a quench.Accumulator, and not {type(metric).__name__}")


class Model:
    """A model at any stage from float to exported. Its steps change it in place; one that fails changes nothing.

    `source` is a path, an onnx.ModelProto or a torch.nn.Module. A module is exported with the first batch of `example`,
    which is data in any form but a path.
    """

    def __init__(self, source: Any, example: Any = None) -> None:
        self._arrange: Arrangement = arrange_by_name
        self._path = os.fsdecode(source) if is_path(source) else self._write(source, example)
        self._handle = Handle("model", library.qn_model_load, encode(self._path))

    def _write(self, source: Any, example: Any) -> str:
        """Into a folder that lasts as long as the model, which may read its weights from there at any time."""
        is_module = isinstance(source, getattr(sys.modules.get("torch.nn"), "Module", ()))
        if not is_module and not hasattr(source, "SerializeToString"):
            kind = type(source).__name__
            raise TypeError(f"a model must be a path, an onnx.ModelProto or a torch.nn.Module, and not {kind}")
        self._folder = _ScratchFolder()
        path = self._folder.path / f"{type(source).__name__}.onnx"
        if not is_module:
            path.write_bytes(source.SerializeToString())
            return str(path)
        if example is None or is_path(example):
            raise InvalidInput(
                "a torch.nn.Module is exported with a batch, so it needs arrays or a loader; see quench.Model"
            )
        from quench._torch_export import export

        if not isinstance(example, Loader):
            example = take_data(example, "example", Options(None, {}))
        is_loader = isinstance(example, Loader)
        items = example.look_ahead(_EXAMPLES) if is_loader else [example]
        self._arrange = export(source, items, example.source if is_loader else items, path)
        return str(path)

    def __repr__(self) -> str:
        return f"<quench.Model from {self._path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a quench.Model cannot be pickled; save it, and pass its path")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _handle=Handle("model", library.qn_model_clone, self._handle))
        return twin

    def __deepcopy__(self, _memo: object) -> Self:
        return copy.copy(self)

    def copy(self) -> Self:
        return copy.copy(self)

    @property
    def inputs(self) -> list[Port]:
        return ports_of(self._handle, "inputs")

    @property
    def outputs(self) -> list[Port]:
        return ports_of(self._handle, "outputs")

    def save(self, path: FilePath) -> None:
        """As ONNX, unless the name asks for another format."""
        library.qn_model_save(self._handle, encode(path))

    def apply(self, name: str, **options: object) -> Self:
        """Applies any pass of the library, such as "to_int8" or "fold_batch_norm"."""
        return self._apply(name, Options(None, options))

    @with_options("prepare")
    def prepare(self, **options: Unpack[_keywords.Prepare]) -> Self:
        """Places quantizers in a float model."""
        return self._apply("prepare", Options("prepare", options))

    @with_options("calibrate")
    def calibrate(self, data: Any, *, quiet: bool = False, **options: Unpack[_keywords.Calibrate]) -> Result:
        """Finds the activation ranges of a prepared model: post-training quantization (PTQ)."""
        with Job(Options("calibrate", options), quiet) as job:
            taken = take_data(data, "data", job.options, shuffles=True)
            opened = self._opener(job).open(taken, job.options.number("calib_samples"))
            return result_of("calibrate", job.run("result", library.qn_calibrate, self._handle, opened))

    @with_options("train")
    def train(
        self, data: Any, *, loss: Function | str | None = None, quiet: bool = False, **options: Unpack[_keywords.Train]
    ) -> Result:
        """Trains a float model, or a calibrated one with quantization (QAT). `loss` is as for `quench.quantize`."""
        function, name = split_loss(loss)
        with Job(Options("train", {**options, "loss": name}), quiet) as job:
            holds_out = job.options.number("validation_samples") > 0
            taken = take_data(data, "data", job.options, repeats=holds_out, shuffles=True)
            opener = self._opener(job, loss=function)
            if isinstance(taken, Loader) and not holds_out:
                opened = opener.open_stream(opener.epochs_of(taken), taken.name)
            else:
                opened = opener.open(taken)
            return result_of("train", job.run("result", library.qn_train, self._handle, opened))

    @with_options("freeze")
    def freeze(self, **options: Unpack[_keywords.Freeze]) -> Self:
        """Fixes the scales, and replaces weights by their codes."""
        return self._apply("freeze", Options("freeze", options))

    @with_options("export")
    def export(self, **options: Unpack[_keywords.Export]) -> Self:
        """Turns a frozen model into standard operators with int8 weights, ready to `save`."""
        self._apply("export", Options("export", options))
        if changed := library.qn_model_property(self._handle, None, b"quench.changed_ties"):
            warnings.warn(f"ties now round to even, and no longer away from zero: {decode(changed)}", stacklevel=2)
        return self

    @with_options("compress")
    def compress(self, **options: Unpack[_keywords.Compress]) -> Result:
        """Stores weights as int8 or int4, without data."""
        return result_of("compress", self._compress(Options("compress", options)))

    @with_options("eval")
    def evaluate(
        self,
        data: Any,
        *,
        metric: Function | Accumulator | None = None,
        quiet: bool = False,
        **options: Unpack[_keywords.Eval],
    ) -> Result:
        """Measures the loss and the accuracy, or else `metric`, which is as for `quench.quantize`."""
        check_metric(metric)
        with Job(Options("eval", options), quiet) as job:
            return self._evaluate(job, take_data(data, "data", job.options), metric)

    @with_options("inspect")
    def inspect(self, *, draw: FilePath | None = None, **options: Unpack[_keywords.Inspect]) -> Result:
        """Lists layers, quantizers, what stays in float, and unsupported operators. `draw` names a file for the graph.

        Raises CheckFailed if `quantize` would refuse the model.
        """
        settings = Options("inspect", options)
        drawn = ""
        if draw is not None:
            drawn = summarize(
                "draw", Handle("result", library.qn_model_draw, self._handle, encode(draw), settings.handle)
            )
        found = Handle("result", library.qn_model_inspect, self.copy()._apply("assume_shapes", settings)._handle)
        result = Result(parse(found), (summarize("inspect", found, self._path) + drawn).rstrip("\n"))
        if result["refusal"] is not None:
            raise CheckFailed(result)
        return result

    @with_options("run")
    def run(
        self, inputs: Any, *, names: Sequence[str] | None = None, **options: Unpack[_keywords.Run]
    ) -> dict[str, Array]:
        """One forward pass on whole arrays, given as one batch or as a path. Returns the outputs, or any tensors of
        the model by their `names`."""
        with Job(Options("run", options), quiet=True) as job:
            data = job.make(
                "data", library.qn_data_load, encode(inputs if is_path(inputs) else None), job.options.handle
            )
            if not is_path(inputs):
                add_arrays(data, self._arrays_to_run(inputs))
            listed = [names] if isinstance(names, str) else names
            wanted = None if listed is None else (ctypes.c_char_p * (len(listed) + 1))(*map(encode, listed))
            return read_arrays(job.run("data", library.qn_run, self._handle, data, wanted))

    def _arrays_to_run(self, batch: Any) -> dict[str, Array]:
        """An array that no input takes is passed on too: it replaces an input's default, or the library refuses it."""
        parts = find_parts(batch, self.inputs)
        others = {name: to_array(part) for name, part in parts.others.items()}
        return input_arrays(parts) | {name: array for name, array in others.items() if array is not None}

    def _apply(self, name: str, options: Options) -> Self:
        library.qn_model_apply(self._handle, encode(name), options.handle)
        return self

    def _compress(self, options: Options) -> Handle:
        return Handle("result", library.qn_model_compress, self._handle, options.handle)

    def _evaluate(self, job: Job, taken: Any, metric: Function | Accumulator | None) -> Result:
        opened = self._opener(job, metric=metric).open(taken)
        return result_of("eval", job.run("result", library.qn_evaluate, self._handle, opened))

    def _opener(
        self, job: Job, loss: Function | None = None, metric: Function | Accumulator | None = None
    ) -> DataOpener:
        owns = loss is not None, metric is not None
        return DataOpener(job, job.options, self.inputs, self.outputs, self._arrange, loss, metric, *owns)

    def _check_output(self, path: FilePath, options: Options) -> None:
        library.qn_check_paths(encode(path), None, list_of([self._handle]), None, None, options.handle)


class _ScratchFolder:
    """Unlike a TemporaryDirectory, it goes without a warning, and a loader's forked worker leaves it alone."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="quench-"))
        weakref.finalize(self, self._remove, self.path, os.getpid())

    @staticmethod
    def _remove(path: Path, owner: int) -> None:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)
