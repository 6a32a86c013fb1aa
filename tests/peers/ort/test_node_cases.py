"""ONNX's own operator cases: the published answer where quench supports the case, and a refusal where it does not."""

import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from libquench import INVALID, UNSUPPORTED, LibraryError, Model
from nets import save

# Their cases pass as inputs what quench needs to know when it plans: shapes, axes, bounds and zero points.
NEED_CONSTANTS = ["Clip", "DequantizeLinear", "QuantizeLinear", "ReduceMean", "ReduceSum", "Reshape", "Squeeze"]
NEED_CONSTANTS += ["Unsqueeze"]
OPERATORS = [*NEED_CONSTANTS, "Add", "AveragePool", "BatchNormalization", "Concat", "Constant", "Conv", "Div"]
OPERATORS += ["Flatten", "Gemm", "GlobalAveragePool", "HardSigmoid", "HardSwish", "Identity", "MaxPool", "Mul"]
OPERATORS += ["Relu", "Shape", "Sigmoid", "Softmax", "Sqrt", "Sub", "Transpose"]
OPERATORS += ["Erf", "Exp", "Gelu", "LeakyRelu", "Swish", "Tanh"]
ANSWERS_WITH_FOUR_DECIMALS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
CODE_TYPES = {TensorProto.UINT8, TensorProto.INT8}


class Case:
    def __init__(self, folder: Path):
        self.name = folder.name
        self.model = onnx.load(folder / "model.onnx")
        self.operator = self.model.graph.node[0].op_type
        self.inputs = read_tensors(folder, "input", self.model.graph.input)
        self.outputs = read_tensors(folder, "output", self.model.graph.output)
        if self.operator in NEED_CONSTANTS:
            for value in self.model.graph.input[1:]:
                self.model.graph.initializer.append(numpy_helper.from_array(self.inputs.pop(value.name), value.name))
            del self.model.graph.input[1:]

    def sums_nothing(self):
        """Whether it makes values from an empty tensor."""
        return any(x.size == 0 for x in self.inputs.values()) and any(y.size > 0 for y in self.outputs.values())

    def is_supported(self):
        graph = self.model.graph
        types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
        others = {"Shape": {TensorProto.INT64}, "QuantizeLinear": CODE_TYPES, "DequantizeLinear": CODE_TYPES}
        return (
            types <= {TensorProto.FLOAT} | others.get(self.operator, set())
            and all(attribute.name != "block_size" for attribute in graph.node[0].attribute)
            and not self.sums_nothing()
        )

    def run(self, folder, device):
        return Model(save(self.model, folder / f"{self.name}.onnx")).run(self.inputs, self.outputs, device=device)


def read_tensors(folder, kind, values):
    paths = (folder / "test_data_set_0" / f"{kind}_{index}.pb" for index in range(len(values)))
    return {v.name: numpy_helper.to_array(onnx.load_tensor(path)) for v, path in zip(values, paths, strict=True)}


@pytest.fixture(scope="module")
def cases(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(sample("data/onnx-node-tests.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return [Case(each) for each in sorted(folder.iterdir())]


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_supported_cases_give_the_published_answer(operator, device, cases, tmp_path, subtests):
    chosen = [case for case in cases if case.operator == operator and case.is_supported()]
    assert chosen
    for case in chosen:
        with subtests.test(case.name):
            ours = case.run(tmp_path, device)
            allowed = 1e-4 if case.name in ANSWERS_WITH_FOUR_DECIMALS else 1e-6
            for name, expected in case.outputs.items():
                np.testing.assert_allclose(ours[name], expected, 1e-5, allowed, equal_nan=False, strict=True)


def test_unsupported_cases_of_supported_operators_are_refused(cases, tmp_path, subtests):
    chosen = [case for case in cases if case.operator in OPERATORS and not case.is_supported()]
    assert chosen
    for case in chosen:
        with subtests.test(case.name):
            with pytest.raises(LibraryError) as refusal:
                case.run(tmp_path, "cpu")
            assert refusal.value.status in (INVALID, UNSUPPORTED)
