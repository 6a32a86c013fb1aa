"""Quantizes models, and proves that they compute what was trained.

    result = quench.quantize("model.onnx", train_loader, eval_data=val_loader, output="int8.onnx", steps=300)

`quantize`, `evaluate`, `verify`, `inspect`, `compress` and `run` do what the program's commands do, and `Model` has the
single steps. The help of each lists its options.
"""

from quench._commands import compress, devices, evaluate, inspect, quantize, run, verify
from quench._errors import (
    CheckFailed,
    DeviceFailure,
    Diverged,
    Error,
    InvalidInput,
    OutOfMemory,
    Stopped,
    SystemFailure,
    Unsupported,
)
from quench._library import library as _library
from quench._model import Model
from quench._objectives import Accumulator
from quench._outputs import Outputs
from quench._ports import Port
from quench._result import Result

__version__: str = _library.qn_version().decode()

__all__ = [
    "Accumulator",
    "CheckFailed",
    "DeviceFailure",
    "Diverged",
    "Error",
    "InvalidInput",
    "Model",
    "OutOfMemory",
    "Outputs",
    "Port",
    "Result",
    "Stopped",
    "SystemFailure",
    "Unsupported",
    "compress",
    "devices",
    "evaluate",
    "inspect",
    "quantize",
    "run",
    "verify",
]
