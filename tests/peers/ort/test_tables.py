"""A small language model with a tied table and outliers before its head, as both of PyTorch's exporters write it."""

import warnings

import numpy as np
import onnx
import pytest

from generation import divergence, write_lines
from program import quench
from runtime import LIBRARY, open_session, optimized_operators

torch = pytest.importorskip("torch")

WORDS, WIDTH, LENGTH = 256, 64, 8
LOUD = [5, 40]
TEXTS = np.random.default_rng(0).integers(WORDS, size=(24, LENGTH))
MODES = {
    "static": ({"activations": "static"}, "QGemm"),
    "dynamic": ({}, "DynamicQuantizeMatMul"),
    "float": ({"activations": "float", "weight_bits": 4}, "MatMulNBits"),
}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = torch.nn.Embedding(WORDS, WIDTH), torch.nn.Embedding(64, WIDTH)
        self.mix, self.norm = torch.nn.Linear(WIDTH, WIDTH), torch.nn.LayerNorm(WIDTH)
        self.head = torch.nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.words.weight
        with torch.no_grad():
            self.words.weight *= 0.2
            self.words.weight[:, LOUD] *= 0.01
            self.norm.bias[LOUD] = 100

    def forward(self, ids):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        return self.head(self.norm(x + self.mix(x)))


@pytest.fixture(scope="module", params=["torchscript", "dynamo"])
def source(request, tmp_path_factory):
    torch.manual_seed(0)
    path, axes = tmp_path_factory.mktemp("tables") / "float.onnx", {0: "N", 1: "T"}
    ports = {"input_names": ["input_ids"], "output_names": ["logits"]}
    if request.param == "dynamo":
        ports |= {"dynamo": True, "dynamic_shapes": [axes], "external_data": False, "verbose": False}
    else:
        ports |= {"dynamo": False, "dynamic_axes": {"input_ids": axes, "logits": axes}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Model().eval(), (torch.from_numpy(TEXTS[:2]),), path, **ports)
    return path


def divergence_of(path, source):
    ours, exact = (open_session(onnx.load(p)).run(None, {"input_ids": TEXTS[16:]})[0] for p in (path, source))
    return divergence(ours, exact)


def large_types(path):
    """Of the tensors that could hold the table, at half a byte for each value."""
    onnx.checker.check_model(path, full_check=True)
    return [t.data_type for t in onnx.load(path).graph.initializer if np.prod(t.dims) >= WORDS * WIDTH // 2]


@pytest.mark.parametrize("mode", MODES)
def test_the_table_is_stored_once_and_the_head_keeps_its_scores(source, mode, tmp_path):
    (flags, product), path = MODES[mode], tmp_path / "small.onnx"
    lines = [{"input_ids": ids} for ids in TEXTS.tolist()]
    data = {"data": write_lines(lines[:16], tmp_path / "a"), "eval_data": write_lines(lines[16:], tmp_path / "b")}
    result = quench("quantize", source, output=path, runtime_library=LIBRARY, **data, **flags)
    assert large_types(path) in ([onnx.TensorProto.INT8], [onnx.TensorProto.UINT8])
    operators = optimized_operators(onnx.load(path))
    assert operators[product] == 2
    assert not operators["DequantizeLinear"] or mode == "static"
    trial = result["calibrate"]["remedies"][0]
    assert (trial["name"], trial["applied"]) == ("head_outliers", True)
    assert divergence_of(path, source) == pytest.approx(result["int8"]["kl_divergence"], rel=0.05)
    assert divergence_of(path, source) < min(trial["error_without"] / 4, 0.01)


@pytest.mark.parametrize("group_size", [32, 8])
def test_compress_does_so_without_data(source, group_size, tmp_path):
    path, plain, flags = tmp_path / "small.onnx", tmp_path / "plain.onnx", {"weight_bits": 4, "group_size": group_size}
    quench("compress", source, output=path, **flags)
    quench("compress", source, output=plain, head_outliers="false", wide_head="false", **flags)
    assert large_types(path) in ([onnx.TensorProto.INT8], [onnx.TensorProto.UINT8])
    assert divergence_of(path, source) < min(divergence_of(plain, source) / 20, 0.01)


def test_compress_finds_the_tie_and_the_outliers_of_a_float16_model(tmp_path):
    torch.manual_seed(0)
    source, path = tmp_path / "half.onnx", tmp_path / "small.onnx"
    with warnings.catch_warnings(action="ignore"):
        example = (torch.from_numpy(TEXTS[16:]),)
        torch.onnx.export(Model().half().eval(), example, source, dynamo=False, input_names=["input_ids"])
    result = quench("compress", source, output=path, weight_bits=4, group_size=32)
    assert large_types(path) == [onnx.TensorProto.INT8]
    assert "it has the head's outlier channels" in [weights["reason"] for weights in result["weights"]]
    assert divergence_of(path, source) < 0.01
