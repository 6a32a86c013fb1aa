"""The wheel, and building without one."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import onnxruntime

from locations import BUILD
from package import ROOT, check_installation, pip_install, run, wheel

# What every Linux that the wheel's name allows has.
SYSTEMS_OWN = r"(linux-vdso|ld-linux.*|lib(c|m|z|stdc\+\+|gcc_s|pthread|dl))\.so"


def test_in_a_clean_environment(tmp_path):
    pip_install(tmp_path, wheel())
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert sorted(path.name.split("-")[0] for path in packages.glob("*.dist-info")) == ["numpy", "quench_onnx"]
    check_installation(tmp_path)

    for line in run("ldd", packages / "quench" / "lib" / "quench", folder=tmp_path).splitlines():
        assert str(packages) in line or re.search(SYSTEMS_OWN, line)
    assert ".so is missing" not in run("venv/bin/quench", "devices", folder=tmp_path)

    verify = "venv/bin/quench", "verify", "int8.onnx", "--data", "data.npz", "--limit", "16"
    (packages / "onnxruntime").symlink_to(Path(onnxruntime.__file__).parent)
    assert f"runtime     ok: ONNX Runtime {onnxruntime.__version__}" in run(*verify, folder=tmp_path)


def test_it_carries_the_modules_and_the_licences_but_no_driver():
    with zipfile.ZipFile(wheel()) as archive:
        names = archive.namelist()
        sources = archive.read(next(name for name in names if name.endswith("bundled/SOURCES"))).decode()
    bundled = [re.match(r"(.*)-\w{8}\.", Path(name).name)[1] for name in names if re.search(r"\.libs/.", name)]
    assert "libjansson" in bundled
    assert [name for name in bundled if f"{name}.so" not in sources] == []
    assert [name for name in bundled if re.match("lib(cu|nccl|OpenCL|mpi|open-)", name)] == []
    assert {f"quench/lib/{module.name}" for module in BUILD.glob("quench-*.so")} <= set(names)


def test_a_source_build_names_the_packages_that_it_lacks(tmp_path):
    hidden = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ROOT]
    process = subprocess.run(command, env=hidden, capture_output=True, text=True, timeout=300)
    assert re.search("apt install libjansson-dev .*libzip-dev libyaml-dev", process.stderr)
