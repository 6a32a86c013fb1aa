"""The whole process's memory, which only the system can tell."""

import os
import subprocess

import numpy as np

from locations import BUILD
from nets import Net, save
from program import quench

KIB_IN_4_MB = 4096


def peak_kib(*arguments):
    with subprocess.Popen([BUILD / "quench", *map(str, arguments), "--quiet"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    assert status == 0
    return usage.ru_maxrss


def test_it_does_not_grow_from_10_batches_to_1000(tmp_path):
    net = Net()
    source = save(net.model(net.conv(net.input(1, 32, 32), 1024, 1)), tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **net.random_inputs(1000))
    quench("prepare", source, output=tmp_path / "prepared.onnx")
    job = ["calibrate", tmp_path / "prepared.onnx", "--data", tmp_path / "data.npz", "-o", tmp_path / "out.onnx"]
    few, many = (peak_kib(*job, "--device", "cpu", "--batch", 1, "--calib-samples", count) for count in (10, 1000))
    assert many < few + KIB_IN_4_MB
