"""PyTorch modules as models."""

import importlib.util
from typing import NamedTuple

import numpy as np
import pytest
import quench

import torch
from jobs import ON_CPU, evaluate, loader_of, quantize
from package import example, run_in_runtime
from torch import nn


class Heads(NamedTuple):
    logits: torch.Tensor
    extra: dict


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(50, 8), nn.Linear(8, 3)

    def forward(self, input_ids=None, unused=None, attention_mask=None, labels=None):
        assert labels is None
        states = self.table(input_ids) * attention_mask[..., None]
        return Heads(self.head(states), {"states": states, "absent": None})


@pytest.fixture(params=["default exporter", "older exporter"])
def _exporter(request, monkeypatch):
    if request.param == "older exporter":
        find = importlib.util.find_spec
        monkeypatch.setattr(
            importlib.util, "find_spec", lambda name, *a: None if name == "onnxscript" else find(name, *a)
        )


@pytest.mark.usefixtures("_exporter")
def test_a_module_is_exported_for_inference_and_left_as_it_was(arrays):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(144, 5))
    module[0].eval()
    quantize(loader_of({"x": arrays["x"].astype(np.float64)}), module)
    assert [part.training for part in module.modules()] == [True, False, True, True, True, True]
    assert module[1].num_batches_tracked == 0
    expected = module.eval()(torch.from_numpy(arrays["x"][:7])).detach().numpy()
    (scores,) = run_in_runtime("int8.onnx", input=arrays["x"][:7])
    assert np.abs(scores - expected).max() < 0.05 * np.abs(expected).max()


@pytest.mark.usefixtures("_exporter")
def test_a_module_takes_rows_by_name_and_its_outputs_keep_their_form():
    module = Tagger()
    rows = [
        {"input_ids": list(range(1, n)), "attention_mask": [1] * (n - 1), "labels": [0] * (n - 1)} for n in range(3, 30)
    ]

    def metric(outputs, batch):
        assert isinstance(outputs, Heads)
        assert outputs.extra["absent"] is None
        for logits, labels, row in zip(outputs.logits, batch["labels"], rows, strict=True):
            count = len(row["labels"])
            expected = module(torch.tensor(row["input_ids"]), attention_mask=torch.ones(count)).logits
            np.testing.assert_allclose(logits[:count], expected.detach(), atol=1e-5)
            assert set(labels[count:]) <= {-100}
        return 1

    model = quench.Model(module, rows)
    assert [port.name for port in model.inputs + model.outputs] == [
        "input_ids",
        "attention_mask",
        "logits",
        "extra_states",
    ]
    assert evaluate(rows, model, metric=metric, batch=8)["metric"] == 1


def test_outputs_of_the_tail_are_none(arrays):
    class Predictor(nn.Linear):
        def forward(self, x):
            scores = super().forward(x.flatten(1))
            return scores, scores.argmax(1)

    def metric(outputs, batch):
        return outputs[0].shape == (512, 5) and outputs[1] is None

    with pytest.warns(UserWarning, match="gets only output_0"):
        assert evaluate(arrays, Predictor(192, 5), metric=metric)["metric"] == 1


def test_a_module_needs_a_batch():
    with pytest.raises(quench.InvalidInput, match="exported with a batch"):
        quench.evaluate(nn.Flatten(), "data.npz", **ON_CPU)


def test_the_guides_detector():
    names = {}
    exec(example("A detector, with its own loss and metric"), names)
    result, (images, targets) = names["result"], names["collate"](names["val"].dataset)
    assert result["gate"]["measure"] == "metric"
    assert result["float"]["metric"] > 0.8
    scores, offsets = map(torch.from_numpy, run_in_runtime("detector.int8.onnx", images=images.numpy()))
    in_runtime = names["f1"]({"scores": scores, "offsets": offsets}, (images, targets))
    assert in_runtime == pytest.approx(result["int8"]["metric"], abs=1e-6)
