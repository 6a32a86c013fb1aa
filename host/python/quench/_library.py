"""The C API, as quench.h declares it. ctypes releases the interpreter's lock during each call."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import weakref
from collections.abc import Iterable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from quench._errors import BY_STATUS

# An editable installation has the sources and the built files in two folders.
FOLDER = max((Path(folder, "lib") for folder in sys.modules["quench"].__path__), key=Path.is_dir)
OK, STOPPED = 0, 7

Listener = CFUNCTYPE(None, c_void_p, c_void_p)
Source = CFUNCTYPE(c_int, c_void_p, c_int64, c_void_p)
Loss = CFUNCTYPE(c_int, POINTER(c_double), c_void_p, c_void_p, c_void_p, c_void_p)
Metric = CFUNCTYPE(c_int, POINTER(c_double), c_void_p, c_void_p, c_int64, c_void_p)


class _Status(c_int):
    """A result that is raised unless it is QN_OK."""


_POINTER, _TEXT = c_void_p, c_char_p
_JOB = [_POINTER] * 5
# The result, and then the parameters.
_SIGNATURES: dict[str, list[Any]] = {
    "qn_version": [_TEXT],
    "qn_last_error": [_TEXT],
    "qn_tensor_create": [_Status, _POINTER, c_int, c_int, _POINTER, _POINTER],
    "qn_tensor_destroy": [None, _POINTER],
    "qn_tensor_type": [c_int, _POINTER],
    "qn_tensor_rank": [c_int, _POINTER],
    "qn_tensor_dims": [POINTER(c_int64), _POINTER],
    "qn_tensor_values": [_POINTER, _POINTER],
    "qn_options_create": [_Status, _POINTER],
    "qn_options_set": [_Status, _POINTER, _TEXT, _TEXT],
    "qn_options_destroy": [None, _POINTER],
    "qn_options_list": [_Status, _POINTER],
    "qn_result_json": [_TEXT, _POINTER],
    "qn_result_destroy": [None, _POINTER],
    "qn_summarize": [_Status, _POINTER, _TEXT, _POINTER, _TEXT, _TEXT],
    "qn_render_report": [_Status, _POINTER, _TEXT, _POINTER, _TEXT],
    "qn_data_load": [_Status, _POINTER, _TEXT, _POINTER],
    "qn_data_add": [_Status, _POINTER, _TEXT, _POINTER],
    "qn_data_find": [_POINTER, _POINTER, _TEXT],
    "qn_data_array_name": [_TEXT, _POINTER, c_int],
    "qn_data_destroy": [None, _POINTER],
    "qn_data_from_source": [_Status, _POINTER, Source, _POINTER, c_int64, c_int, _POINTER],
    "qn_data_set_calibration": [None, _POINTER, _POINTER],
    "qn_data_set_loss": [None, _POINTER, Loss, _POINTER],
    "qn_data_set_metric": [None, _POINTER, Metric, _POINTER],
    "qn_model_load": [_Status, _POINTER, _TEXT],
    "qn_model_save": [_Status, _POINTER, _TEXT],
    "qn_model_clone": [_Status, _POINTER, _POINTER],
    "qn_model_destroy": [None, _POINTER],
    "qn_model_property": [_TEXT, _POINTER, _TEXT, _TEXT],
    "qn_model_apply": [_Status, _POINTER, _TEXT, _POINTER],
    "qn_model_compress": [_Status, _POINTER, _POINTER, _POINTER],
    "qn_model_ports": [_Status, _POINTER, _POINTER],
    "qn_model_inspect": [_Status, _POINTER, _POINTER],
    "qn_model_draw": [_Status, _POINTER, _POINTER, _TEXT, _POINTER],
    "qn_check_paths": [_Status, _TEXT, _TEXT, _POINTER, _POINTER, _POINTER, _POINTER],
    "qn_devices": [_Status, _POINTER],
    "qn_context_create": [_Status, _POINTER, _POINTER, Listener, _POINTER],
    "qn_context_stop": [None, _POINTER],
    "qn_context_destroy": [None, _POINTER],
    "qn_run": [_Status, *_JOB, _POINTER],
    "qn_evaluate": [_Status, *_JOB],
    "qn_calibrate": [_Status, *_JOB],
    "qn_train": [_Status, *_JOB],
    "qn_verify": [_Status, *_JOB, _POINTER],
    "qn_quantize": [_Status, *_JOB, _TEXT, _POINTER],
}


def _check(status: _Status, *_call: object) -> None:
    if status.value != OK:
        raise BY_STATUS[status.value](decode(library.qn_last_error()))


def _load() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(FOLDER / "libquench.so.0"))
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
        if result is _Status:
            function.errcheck = _check
    return loaded


library = _load()


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: str | os.PathLike[str] | None) -> bytes | None:
    return None if text is None else os.fsencode(text)


class Handle:
    """What a function of the library has made, such as Handle("model", library.qn_model_load, path)."""

    def __init__(self, kind: str, create: Any, *arguments: object) -> None:
        self._as_parameter_ = c_void_p()
        create(ctypes.byref(self._as_parameter_), *arguments)
        self._finalizer = weakref.finalize(self, _destroy, kind, self._as_parameter_, os.getpid())
        self._finalizer.atexit = False  # a daemon thread may still be using it

    def close(self) -> None:
        self._finalizer()


def _destroy(kind: str, pointer: c_void_p, owner: int) -> None:
    address, pointer.value = pointer.value, None
    if os.getpid() == owner:  # a loader's forked worker does not have the threads that a context would wait for
        getattr(library, f"qn_{kind}_destroy")(address)


def list_of(handles: Iterable[Handle]) -> ctypes.Array[c_void_p]:
    """With NULL at its end."""
    pointers = [handle._as_parameter_ for handle in handles]
    return (c_void_p * (len(pointers) + 1))(*pointers)


def parse(result: Handle | int) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(library.qn_result_json(result))
    return fields


def ask(function: Any, *arguments: object) -> dict[str, Any]:
    """The fields of the result that the function gives."""
    return parse(Handle("result", function, *arguments))
