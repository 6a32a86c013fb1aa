"""Compiles a program on CuTe's headers, and the stand-in's instructions as a library. Both need CUDA's headers."""

import ctypes
import json
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]


@pytest.fixture(scope="session")
def cuda_includes() -> list[str]:
    nvcc = shutil.which("nvcc")
    if not nvcc:
        pytest.skip("needs the CUDA toolkit, with nvcc on the path")
    folder = Path(nvcc).resolve().parents[1] / "include"
    return [f"-I{folder}", f"-I{folder / 'cccl'}"]


@pytest.fixture(scope="session")
def cute(cuda_includes: list[str], tmp_path_factory: pytest.TempPathFactory) -> dict[str, Any]:
    """What layouts.cc prints."""
    header = next(file for file in metadata.files("nvidia-cutlass") if file.match("include/cute/tensor.hpp"))
    program = tmp_path_factory.mktemp("cute") / "layouts"
    includes = [f"-I{header.locate().parents[1]}", *cuda_includes]
    subprocess.run(["c++", "-std=c++17", "-w", *includes, HERE / "layouts.cc", "-o", program], check=True)
    return json.loads(subprocess.run([program], stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="session")
def ours(cuda_includes: list[str], tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    """The functions of instructions.c."""
    standin, path = ROOT / "tests" / "cuda_standin", tmp_path_factory.mktemp("standin") / "instructions.so"
    flags = ["-std=gnu11", "-shared", "-fPIC", "-fno-strict-aliasing", f"-I{ROOT / 'host'}", f"-I{standin}"]
    sources = [HERE / "instructions.c", standin / "tensor_cores.c", standin / "threads.c"]
    subprocess.run(["cc", *flags, *cuda_includes, *sources, "-lm", "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.run.restype = ctypes.c_bool
    library.kernels_descriptor.restype = ctypes.c_uint64
    return library
