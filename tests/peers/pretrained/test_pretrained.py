"""Real models from PyTorch, through the main job and into the runtimes. This takes some tens of minutes."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorrt_rules
import their_quantizer
from export import MODELS, export
from openvino_runtime import product_precisions
from ort.runtime import LIBRARY, assert_same_bits, optimized_operators
from photographs import read_list
from program import quench, run_model

CONVNETS = ["resnet18", "resnet50", "mobilenetv2"]
FEW = 16
# Layout changes and copies, clamps on codes, and the one quantizer of the input.
NOT_ARITHMETIC = {"QuantizeLinear", "Clip", "Transpose", "Reshape", "Flatten", "Gather", "NhwcMaxPool", "MaxPool"}


@dataclass
class Job:
    name: str
    source: Path
    calibration: Path
    evaluation: Path
    work: Path

    @cached_property
    def flags(self):
        model = MODELS[self.name]
        mean, std = (",".join(map(str, values)) for values in (model.mean, model.std))
        return {"data": self.calibration, "preprocess": "imagenet", "mean": mean, "std": std, "threads": os.cpu_count()}

    @cached_property
    def images_and_labels(self):
        return read_list(self.evaluation, MODELS[self.name])

    @property
    def few_images(self):
        return self.images_and_labels[0][:FEW]

    @cached_property
    def result(self):
        flags = self.flags | {
            "eval_data": self.evaluation,
            "runtime_library": LIBRARY,
            "save_prepared": self.work / "prepared.onnx",
        }
        return quench("quantize", self.source, output=self.work / "int8.onnx", **flags)

    def quickly(self, **flags):
        """Another export, from a few photographs."""
        path = self.work / "other.onnx"
        quench("quantize", self.source, output=path, limit=4, ref_samples=1, max_drop=1, **self.flags, **flags)
        return path


@pytest.fixture(scope="module", params=[*CONVNETS, "vit"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def job(name, folder, sample, tmp_path_factory):
    lists = [sample(f"data/imagenet-sample/{part}.txt") for part in ("calibration", "evaluation")]
    return Job(name, export(name, folder), *lists, tmp_path_factory.mktemp(name))


@pytest.fixture
def convnet(job):
    if job.name not in CONVNETS:
        pytest.skip("for the convolutional networks only")
    return job


@pytest.mark.parametrize("torchscript", [False, True], ids=["dynamo", "torchscript"])
def test_float_logits_are_onnx_runtimes(job, folder, torchscript):
    path, images = export(job.name, folder, torchscript), job.few_images[:4]
    theirs = their_quantizer.logits_of(onnx.load(path), images)
    np.testing.assert_allclose(run_model(path, {"image": images})["logits"], theirs, 0, 1e-4 * abs(theirs).max())


def test_the_gate_holds_and_nothing_is_lost_in_freezing(job):
    images, labels = job.images_and_labels
    exact = their_quantizer.kept_logits(job.source, images)
    assert job.result["float"]["top1"] == pytest.approx(np.mean(exact.argmax(1) == labels))
    assert job.result["verify"]["ok"]
    assert job.result["gate"]["ok"]
    assert job.result["verify"]["freeze"]["loss_gap"] == 0


def test_the_default_remedies_lower_the_error(convnet):
    flags = convnet.flags | {"eval_data": convnet.evaluation, "verify_samples": 1, "max_drop": 1}
    config = convnet.work / "plain.yaml"
    config.write_text("equalize: false\nbias-correction: false\n")
    plain = quench("quantize", convnet.source, output=convnet.work / "other.onnx", config=config, **flags)["int8"]
    assert convnet.result["int8"]["output_error"] < plain["output_error"]


def test_five_training_steps_run(job):
    assert job.result["gate"]["ok"]
    trained, flags = job.work / "trained.onnx", job.flags | {"limit": 2, "batch": 2}
    result = quench("train", job.work / "prepared.onnx", output=trained, steps=5, lr=1e-5, **flags)
    assert result["last_loss"] < result["first_loss"]


def test_onnx_runtime_runs_it_wholly_in_int8_with_our_logits(convnet):
    assert convnet.result["gate"]["ok"]
    path = convnet.work / "int8.onnx"
    model = onnx.load(path)
    operators = set(optimized_operators(model)) - NOT_ARITHMETIC
    assert operators == {"QLinearConv", "QLinearAdd", "QLinearGlobalAveragePool", "QGemm"}
    theirs = their_quantizer.logits_of(model, convnet.few_images)
    assert_same_bits(run_model(path, {"image": convnet.few_images})["logits"], theirs)
    assert convnet.result["verify"]["runtime"]["mismatches"] == 0


@pytest.mark.parametrize(("mobile", "tables"), [("mobilenetv3", set()), ("efficientnet", {"QLinearSigmoid"})])
def test_onnx_runtime_runs_a_network_with_gates_wholly_in_int8(mobile, tables, folder, sample, tmp_path):
    photographs = sample("data/imagenet-sample/calibration.txt")
    path = Job(mobile, export(mobile, folder), photographs, photographs, tmp_path).quickly(runtime_library=LIBRARY)
    operators = optimized_operators(onnx.load(path))
    kernels = {"QLinearConv", "QLinearAdd", "QLinearMul", "QLinearGlobalAveragePool", "QGemm"} | tables
    assert {name for name in operators if name.startswith("Q")} == kernels | {"QuantizeLinear"}
    # Equalization may put a gate's few values through a Sigmoid in float.
    assert operators["QuantizeLinear"] - 1 == operators["DequantizeLinear"] == operators["Sigmoid"]


def test_the_runtime_check_passes(job):
    runtime = job.result["verify"]["runtime"]
    assert (runtime["ok"], runtime["float_layers"]) == (True, [])


def test_openvino_reports_int8_layers(job):
    precisions = product_precisions(job.quickly(target="openvino"))
    assert len(precisions) > 20
    assert set(precisions) <= {"u8", "i8"}


def test_the_tensorrt_export_keeps_the_rules(job):
    assert tensorrt_rules.faults(onnx.load(job.quickly(target="tensorrt"))) == []
