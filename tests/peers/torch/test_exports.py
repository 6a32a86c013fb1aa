"""What PyTorch's two exporters write: run, differentiated and quantized."""

import copy
from pathlib import Path

import numpy as np
import onnx
import pytest

import torch
from exported_modules import CLASSES, MODULES
from interpreter import Interpreter
from libquench import Model
from program import Arrays, quench, run_model
from test_gradients import as_onnx, assert_gradients_agree, assert_same_function

SIZE = 8
EXPORTERS = {
    "dynamo": {"dynamo": True, "external_data": True, "verbose": False},
    "torchscript": {"dynamo": False, "opset_version": 17},
    "unfolded": {
        "dynamo": False,
        "opset_version": 14,
        "do_constant_folding": False,
        "keep_initializers_as_inputs": True,
    },
}
EVERY_EXPORT = [f"{name}-{exporter}" for name in MODULES for exporter in EXPORTERS]

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters'


class Export:
    def __init__(self, name: str, exporter: str, folder: Path, half: bool = False) -> None:
        torch.manual_seed(0)
        module, self.make_inputs, self.sized_axes = MODULES[name]
        self.module, self.path = module().eval(), folder / "model.onnx"
        inputs, exported = self.make_inputs(3, SIZE), self.module
        if half:
            exported = copy.deepcopy(self.module.half())
            self.module.float()
            inputs = {key: x.half() if x.is_floating_point() else x for key, x in inputs.items()}
        axes = {0: "batch"} | {axis: f"size{axis}" for axis in self.sized_axes}
        settings = {"dynamic_shapes" if exporter == "dynamo" else "dynamic_axes": dict.fromkeys(inputs, axes)}
        torch.onnx.export(
            exported, tuple(inputs.values()), self.path, input_names=list(inputs), **settings, **EXPORTERS[exporter]
        )

    def arrays(self, batch: int, size: int = SIZE) -> Arrays:
        return {name: x.numpy() for name, x in self.make_inputs(batch, size if self.sized_axes else SIZE).items()}

    def labelled(self, batch: int) -> Arrays:
        return self.arrays(batch) | {"labels": np.arange(batch, dtype=np.int32) % CLASSES}

    def expected(self, arrays: Arrays) -> list[np.ndarray]:
        with torch.no_grad():
            results = self.module(*map(torch.tensor, arrays.values()))
        return [y.numpy() for y in (results if isinstance(results, tuple) else [results])]


@pytest.fixture(scope="module")
def export(request, tmp_path_factory):
    return Export(*request.param.split("-"), tmp_path_factory.mktemp("export"))


@pytest.mark.parametrize("export", EVERY_EXPORT, indirect=True)
def test_results_match_the_module_at_other_sizes(export):
    for batch, size in (1, SIZE), (7, 11):
        arrays = export.arrays(batch, size)
        for ours, expected in zip(run_model(export.path, arrays).values(), export.expected(arrays), strict=True):
            np.testing.assert_allclose(ours, expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("export", EVERY_EXPORT, indirect=True)
def test_gradients_match_autograd(export, tmp_path):
    batch = export.labelled(4)
    peer = Interpreter(as_onnx(Model(export.path).apply("fold_batch_norm"), tmp_path))
    assert_same_function(peer, Interpreter(onnx.load(export.path)), batch)
    assert_gradients_agree(Model(export.path).apply("differentiate"), peer, batch, tmp_path)


def quantize(export: Export, folder: Path) -> None:
    np.savez(folder / "data.npz", **export.labelled(32))
    result = quench(
        "quantize", export.path, data=folder / "data.npz", output=folder / "int8.onnx", batch=8, steps=2, max_drop=1
    )
    assert result["verify"]["ok"]
    assert result["int8"]["loss"] == pytest.approx(result["float"]["loss"], rel=0.05)
    onnx.checker.check_model(folder / "int8.onnx", full_check=True)


@pytest.mark.parametrize("export", EVERY_EXPORT, indirect=True)
def test_quantizing_and_training_verify(export, tmp_path):
    quantize(export, tmp_path)


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_half_precision_is_computed_in_float32(exporter, tmp_path):
    export = Export("vision", exporter, tmp_path, half=True)
    image = export.arrays(4)["image"].astype(np.float16)
    (ours,), (expected,) = run_model(export.path, {"image": image}).values(), export.expected({"x": np.float32(image)})
    assert ours.dtype == np.float16
    np.testing.assert_allclose(ours, expected, 2**-10, 2**-10)
    quantize(export, tmp_path)
