"""The program's commands, as functions."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from quench._arrays import Array
from quench._data import DataOpener, is_path, take_data
from quench._errors import InvalidInput
from quench._job import Job
from quench._library import Handle, encode, library
from quench._loader import Loader
from quench._model import FilePath, Model, check_metric, split_loss
from quench._objectives import Accumulator, Function
from quench._options import Options, with_options
from quench._passes import Batch, KeptBatches
from quench._result import Result, checked_result, result_of

if TYPE_CHECKING:
    from quench import _keywords

# Without training or evaluation data, this many times the calibration samples are read from a loader, so that there are
# enough to hold some out.
_READ_WITHOUT_TRAINING = 4


def _as_model(model: Any, example: Any) -> Model:
    return model if isinstance(model, Model) else Model(model, example)


def _open_for_epochs(opener: DataOpener, loader: Loader) -> Handle:
    """Training gets each epoch afresh, and calibration a copy of the first batches."""
    epochs = opener.epochs_of(loader)
    head = [Batch(batch.arrays, None) for batch in epochs.head(opener.options.number("calib_samples"))]
    calibration_data = dataclasses.replace(opener, loss=None).open_kept(KeptBatches(head))
    data = opener.open_stream(epochs, loader.name)
    library.qn_data_set_calibration(data, calibration_data)
    return data


def _open_training(opener: DataOpener, taken: Any, trains: bool, holds_out: bool) -> Handle:
    """Batches that a user's function reads cannot be joined, so they get only those that will be called."""
    if not isinstance(taken, Loader):
        return opener.open(taken)
    opener = dataclasses.replace(
        opener, loss=opener.loss if trains else None, metric=opener.metric if holds_out else None
    )
    if trains:
        return opener.open(taken) if holds_out else _open_for_epochs(opener, taken)
    return opener.open(taken, opener.options.number("calib_samples") * (_READ_WITHOUT_TRAINING if holds_out else 1))


def _open_evaluation(opener: DataOpener, data: Any, options: Options) -> Handle:
    """The loss is never called on it. On a file, it tells the library not to take a detector's arrays for labels."""
    loss = opener.loss if is_path(data) and not opener.is_for_classifier else None
    return dataclasses.replace(opener, options=options, loss=loss).open(take_data(data, "eval_data", options))


@with_options("quantize")
def quantize(
    model: Any,
    data: Any,
    *,
    output: FilePath,
    eval_data: Any = None,
    loss: Function | str | None = None,
    metric: Function | Accumulator | None = None,
    eval_labels: FilePath | None = None,
    eval_limit: int | None = None,
    quiet: bool = False,
    **options: Unpack[_keywords.Quantize],
) -> Result:
    """Prepares, calibrates, trains if asked, freezes, exports and verifies.

    Args:
        model: a path, an onnx.ModelProto, a torch.nn.Module or a quench.Model, which is left as it is.
        data: a path, a dict of arrays, or any iterable of batches or samples, which are dicts or tuples.
        output: the file to write. If a check fails, the model goes to another, which the result names.
        eval_data: to evaluate and verify on. Without it, a part of `data` is held out.
        loss: loss(outputs, batch), which gives a PyTorch scalar; or the name of a built-in loss.
        metric: metric(outputs, batch) on all samples at once, or a quench.Accumulator. Higher is better. The gate and
            the search use it.
        eval_labels, eval_limit: what `labels` and `limit` are for `data`.
        quiet: show only warnings.

    Raises:
        CheckFailed: the gate or a check of verification failed. It carries the result.
    """
    function, name = split_loss(loss)
    check_metric(metric)
    if eval_data is None and (eval_labels or eval_limit):
        raise InvalidInput("eval_labels and eval_limit need eval_data")
    with Job(Options("quantize", {**options, "loss": name}), quiet) as job:
        settings = job.options
        trains = settings.number("steps") > 0 or settings.number("epochs") > 0 or settings.is_on("search")
        is_shared = eval_data is None or (eval_data is data and not is_path(data) and not eval_limit)
        holds_out = is_shared or settings.is_on("search") or settings.number("validation_samples") > 0
        taken = take_data(data, "data", settings, repeats=holds_out or not trains, shuffles=True)
        if isinstance(taken, Loader) and taken.is_one_pass and trains and holds_out:
            raise taken.needed_twice("to hold samples out of it, and to train")
        loaded = _as_model(model, taken)
        opener = loaded._opener(job, function, metric)
        # A set that is named as the evaluation data is read whole, and the library holds a part out if it trains.
        training = (
            opener.open(taken) if is_shared and eval_data is data else _open_training(opener, taken, trains, holds_out)
        )
        if is_shared:
            evaluation = None if eval_data is None else training
        else:
            evaluation = _open_evaluation(opener, eval_data, settings.replaced(labels=eval_labels, limit=eval_limit))
        found = job.run("result", library.qn_quantize, loaded._handle, training, evaluation, encode(output))
        return checked_result("quantize", found, loaded._path, os.fsdecode(output), settings.given("report"))


@with_options("eval")
def evaluate(
    model: Any,
    data: Any,
    *,
    metric: Function | Accumulator | None = None,
    quiet: bool = False,
    **options: Unpack[_keywords.Eval],
) -> Result:
    """Measures the loss and the accuracy, or else `metric`. The arguments are as for `quantize`."""
    check_metric(metric)
    with Job(Options("eval", options), quiet) as job:
        taken = take_data(data, "data", job.options)
        return _as_model(model, taken)._evaluate(job, taken, metric)


@with_options("verify")
def verify(
    model: Any, data: Any, *, prepared: Any = None, quiet: bool = False, **options: Unpack[_keywords.Verify]
) -> Result:
    """Checks that an int8 model computes what was trained, and raises CheckFailed if it does not.

    Without the `prepared` model that it was made from, this shows only that it is consistent.
    """
    with Job(Options("verify", options), quiet) as job:
        taken = take_data(data, "data", job.options)
        int8, origin = _as_model(model, taken), None if prepared is None else _as_model(prepared, taken)
        opened = int8._opener(job).open(taken)
        found = job.run("result", library.qn_verify, origin and origin._handle, int8._handle, opened)
        return checked_result("verify", found, int8._path, None, job.options.given("report"))


@with_options("inspect")
def inspect(
    model: Any, *, example: Any = None, draw: FilePath | None = None, **options: Unpack[_keywords.Inspect]
) -> Result:
    """Lists layers, quantizers, what stays in float, and unsupported operators. `draw` names a file for the graph.

    A torch.nn.Module needs data as its `example`. Raises CheckFailed if `quantize` would refuse the model.
    """
    return _as_model(model, example).inspect(draw=draw, **options)


@with_options("compress")
def compress(model: Any, *, output: FilePath, example: Any = None, **options: Unpack[_keywords.Compress]) -> Result:
    """Stores weights as int8 or int4, without data. A torch.nn.Module needs data as its `example`."""
    settings = Options("compress", options)
    loaded = model.copy() if isinstance(model, Model) else Model(model, example)
    loaded._check_output(output, settings)
    found = loaded._compress(settings)
    loaded.save(output)
    return result_of("compress", found, loaded._path, os.fsdecode(output))


@with_options("run")
def run(
    model: Any, inputs: Any, *, names: Sequence[str] | None = None, **options: Unpack[_keywords.Run]
) -> dict[str, Array]:
    """One forward pass on whole arrays, given as one batch or as a path. Returns the outputs, or any tensors of the
    model by their `names`."""
    example = tuple(inputs) if isinstance(inputs, list) else inputs  # a list would be taken for several batches
    return _as_model(model, example).run(inputs, names=names, **options)


def devices() -> Result:
    """Lists the devices found, and why any back end has none."""
    return result_of("devices", Handle("result", library.qn_devices))
