"""The opencl back end on Intel's runtime for CPUs: a second compiler beside PoCL's, with the integer dot product."""

import json
import subprocess
from importlib import metadata

import numpy as np
import pytest

from locations import BUILD
from nets import Net, residual_net, save, transformer_block
from program import quench


@pytest.fixture(autouse=True)
def only_intels_runtime(tmp_path, monkeypatch):
    """The wheel's own .icd file names a folder that does not exist."""
    library = next(file for file in metadata.files("intel-opencl-rt") if file.name == "libintelocl.so")
    (tmp_path / "vendors").mkdir()
    (tmp_path / "vendors" / "intel.icd").write_text(f"{library.locate().resolve()}\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))


def test_every_kernel_agrees_with_ref_on_the_dot_product(tmp_path, monkeypatch):
    monkeypatch.setenv("CL_CONFIG_USER_LOGGER", "I,stderr")
    command = [BUILD / "quench", "selftest", "--device", "opencl", "--json", "--quiet"]
    with (tmp_path / "calls.log").open("w") as log:
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, stderr=log, check=False).stdout)
    assert "kernels" in result, result
    assert [kernel["first_failure"] for kernel in result["kernels"] if kernel["failures"]] == []
    assert result["ok"]
    assert "Intel(R) OpenCL" in result["hardware"]
    # quench asks for OpenCL C 3.0 only to get that extension.
    with (tmp_path / "calls.log").open() as log:
        assert any("clBuildProgram" in line and "-cl-std=CL3.0" in line for line in log)


def test_fused_chains_and_recorded_steps_change_no_bit(monkeypatch):
    """The selftest launches each kernel alone, so it does not reach the reductions of a chain."""
    if not (BUILD / "quench_tests").exists():
        pytest.skip("needs the test program: see ./run test")
    monkeypatch.setenv("QUENCH_REQUIRE_DEVICES", "opencl")
    command = [BUILD / "quench_tests", "--gtest_filter=GpuChains.*/opencl:GpuSteps.*/opencl"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "OK ] GpuChains." in run.stdout
    assert "OK ] GpuSteps." in run.stdout


@pytest.mark.parametrize("build", [residual_net, transformer_block])
def test_a_trained_model_verifies(build, tmp_path):
    net = Net()
    model = save(net.model(build(net)), tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **net.random_inputs(16), **net.random_labels(16))
    flags = {"data": tmp_path / "data.npz", "batch": 8, "steps": 3, "max_drop": 1}
    result = quench("quantize", model, output=tmp_path / "int8.onnx", device="opencl", **flags)
    assert result["verify"]["ok"]
    assert result["verify"]["freeze"]["loss_gap"] == 0
    on_cpu = quench("quantize", model, output=tmp_path / "cpu.onnx", **flags)
    assert result["train"]["first_loss"] == pytest.approx(on_cpu["train"]["first_loss"], rel=1e-3)
