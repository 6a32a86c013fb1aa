"""Moving NumPy arrays into and out of the library's data sets."""

import ctypes
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quench._errors import Unsupported
from quench._library import Handle, decode, encode, library

Array = NDArray[Any]

_NAMES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 12: "u4", 13: "u8"}
_NUMBERS = {np.dtype(name): number for number, name in _NAMES.items()}
# Integers of 2 and 4 bits are held in bytes.
_TYPES = {number: np.dtype(name) for number, name in (_NAMES | {21: "u1", 22: "i1", 25: "u1", 26: "i1"}).items()}
_BFLOAT16 = 16


def add_arrays(data: Handle | int, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        dense = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        if dense.dtype not in _NUMBERS:
            raise Unsupported(f"the array '{name}' holds {dense.dtype}, which ONNX models do not take")
        sizes = (ctypes.c_int64 * dense.ndim)(*dense.shape)
        tensor = Handle("tensor", library.qn_tensor_create, _NUMBERS[dense.dtype], dense.ndim, sizes, dense.ctypes.data)
        library.qn_data_add(data, encode(name), tensor)
        tensor.close()


def read_array(data: Handle | int, name: str) -> Array:
    """A copy. NumPy has no bfloat16, which therefore comes as float32."""
    tensor = library.qn_data_find(data, encode(name))
    number = library.qn_tensor_type(tensor)
    if number not in _TYPES and number != _BFLOAT16:
        raise Unsupported(f"NumPy has no type for the elements of '{name}'")
    array = np.empty(library.qn_tensor_dims(tensor)[: library.qn_tensor_rank(tensor)], _TYPES.get(number, np.uint16))
    ctypes.memmove(array.ctypes.data, library.qn_tensor_values(tensor), array.nbytes)
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if number == _BFLOAT16 else array


def read_arrays(data: Handle | int) -> dict[str, Array]:
    names = (library.qn_data_array_name(data, index) for index in itertools.count())
    return {name: read_array(data, name) for name in map(decode, itertools.takewhile(lambda n: n is not None, names))}
