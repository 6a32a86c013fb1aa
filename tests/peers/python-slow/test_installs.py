"""The ways of installing that take minutes."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from package import ROOT, check_installation, check_main_example, pip_install, run, wheel, write_main_example


@pytest.mark.parametrize("source", [ROOT, f"git+{ROOT.as_uri()}"], ids=["checkout", "git"])
def test_from_the_source(tmp_path, source):
    pip_install(tmp_path, source)
    check_installation(tmp_path)


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("debootstrap"), reason="needs root and debootstrap")
def test_the_wheel_in_a_minimal_debian(tmp_path):
    """QUENCH_DEBIAN may name a folder in which the system is kept for the next run."""
    root = Path(os.environ.get("QUENCH_DEBIAN") or tmp_path / "debian")
    if not (root / "etc" / "debian_version").exists():
        suite = run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME", folder=tmp_path).strip()
        run("debootstrap", "--variant=minbase", "--include=python3-venv", suite, root, folder=tmp_path)
    folder = root / "srv" / "example"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write_main_example(folder)
    run(sys.executable, "-m", "pip", "download", "--dest", "wheels", wheel(), folder=folder)
    script = """cd /srv/example
        if command -v cc gcc clang cmake || ls /usr/lib/*/libjansson*; then exit 1; fi
        python3 -m venv venv
        venv/bin/pip install --no-index wheels/*.whl
        venv/bin/python example.py
        venv/bin/quench eval int8.onnx --data data.npz"""
    printed = run("chroot", root, "env", "-i", "PATH=/usr/bin:/bin", "sh", "-ec", script, folder=tmp_path)
    check_main_example(printed, folder)
