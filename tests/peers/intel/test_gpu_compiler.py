"""Intel's offline compiler, ocloc, compiles the OpenCL kernels for its GPUs. Nothing runs them."""

import re
import shutil
import subprocess

import pytest

from locations import BUILD

# What opencl/platform.c asks for, on a device with every optional feature and on one with none.
EVERY_FEATURE = "-cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt -DQN_ROUNDS_CORRECTLY -DQN_FAST_FMA"
NO_FEATURE = "-cl-std=CL1.2"


def embedded_source() -> str:
    return bytes.fromhex("".join(re.findall("0x(..)", (BUILD / "opencl" / "kernel_text.c").read_text()))).decode()


def compile_for(gpu, options, source, folder):
    if not shutil.which("ocloc"):
        pytest.skip("needs ocloc (on Debian, intel-opencl-icd)")
    (folder / "kernels.cl").write_text(source)
    command = ["ocloc", "compile", "-file", "kernels.cl", "-device", gpu, "-options", options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("gpu", "options"), [("acm-g10", EVERY_FEATURE), ("skl", NO_FEATURE)], ids=["arc", "skylake"])
def test_every_entry_point_compiles(gpu, options, tmp_path):
    source = embedded_source()
    compiled = compile_for(gpu, options, source, tmp_path)
    assert compiled.returncode == 0, compiled.stdout + compiled.stderr
    binary = next(tmp_path.glob("*.bin")).read_bytes()
    entries = re.findall(r"^QN_KERNEL\((\w+)\)", source, re.MULTILINE)
    assert len(entries) > 40
    assert [name for name in entries if f"quench_{name}\0".encode() not in binary] == []
    assert (b"dot_4x8packed_ss_int" in next(tmp_path.glob("*.spv")).read_bytes()) == (options == EVERY_FEATURE)


def test_what_opencl_forbids_does_not_compile(tmp_path):
    mixed_address_spaces = "__kernel void wrong(__global float *x) { __local float *y = x; }"
    compiled = compile_for("skl", NO_FEATURE, embedded_source() + mixed_address_spaces, tmp_path)
    assert compiled.returncode != 0
    assert "address space" in compiled.stdout + compiled.stderr
