"""ONNX's own operator cases, through `quench run`. The NodeCases tests run them on every back end, through the API."""

import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, ValueInfoProto, numpy_helper

from program import Arrays, run_model

CASE_COUNT = 322
ANSWERS_WITH_FOUR_DECIMALS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
# What an .npz holds in place of the types that NumPy lacks.
STAND_INS = {
    TensorProto.FLOAT8E4M3FN: np.float32,
    TensorProto.FLOAT8E5M2: np.float32,
    TensorProto.INT4: np.int8,
    TensorProto.UINT4: np.uint8,
}


def read_tensors(folder: Path, kind: str, values: Sequence[ValueInfoProto]) -> Arrays:
    arrays = {}
    for index, value in enumerate(values):
        tensor = onnx.load_tensor(folder / "test_data_set_0" / f"{kind}_{index}.pb")
        array = numpy_helper.to_array(tensor)
        arrays[value.name] = array.astype(STAND_INS.get(tensor.data_type, array.dtype))
    return arrays


def test_every_case_gives_the_published_answer(sample, tmp_path, subtests):
    with tarfile.open(sample("data/onnx-node-tests.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    folders = sorted(tmp_path.iterdir())
    assert len(folders) == CASE_COUNT
    for folder in folders:
        with subtests.test(folder.name):
            graph = onnx.load(folder / "model.onnx").graph
            ours = run_model(folder / "model.onnx", read_tensors(folder, "input", graph.input))
            slack = 1e-4 if folder.name in ANSWERS_WITH_FOUR_DECIMALS else 1e-6
            for name, expected in read_tensors(folder, "output", graph.output).items():
                tolerances = (1e-5, slack) if expected.dtype == np.float32 else (0, 0)
                np.testing.assert_allclose(ours[name], expected, *tolerances, strict=True)
