"""Running operators on named arrays, in Paddle and in quench.

Each side keeps its own arrays from one step to the next, so a difference in state shows in every later step.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

import paddle
from libquench import Model
from nets import save

DOMAIN = "ai.quench"


class PaddleScope:
    """Its methods need Paddle's old IR, which the fixture `old_ir` turns on."""

    def __init__(self) -> None:
        self.scope, self.place = paddle.static.Scope(), paddle.CPUPlace()

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array(self.scope.find_var(name).get_tensor())

    def set(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self.scope.var(name).get_tensor().set(array, self.place)

    def run(
        self, program: paddle.static.Program, feed: Mapping[str, np.ndarray] | None = None, names: Iterable[str] = ()
    ) -> dict[str, np.ndarray]:
        names = list(names)
        results = paddle.static.Executor(self.place).run(program, feed, names, scope=self.scope)
        return dict(zip(names, results or [], strict=True))

    def op(
        self, op_type: str, inputs: Mapping[str, str | list[str]], outputs: Mapping[str, str], **attributes: object
    ) -> None:
        program = paddle.static.Program()
        block = program.global_block()
        read = {str(name) for names in inputs.values() for name in np.atleast_1d(names)}
        for name in read:
            block.create_var(name=name, shape=self[name].shape, dtype=self[name].dtype, persistable=True)
        for name in set(outputs.values()) - read:
            block.create_var(name=name, shape=[1], dtype="float32", persistable=True)
        block.append_op(type=op_type, inputs=dict(inputs), outputs=dict(outputs), attrs=attributes)
        self.run(program)


def node(op_type: str, inputs: list[str], *outputs: str, **attributes: object) -> onnx.NodeProto:
    """One of quench's own operators. An attribute that is None is left out."""
    return helper.make_node(op_type, inputs, outputs, domain=DOMAIN, **attributes)


def update(rule: str, *state: str, axis: int | None = None, **attributes: object) -> list[onnx.NodeProto]:
    """The nodes that move the threshold "s" after seeing "x"."""
    return [
        node("AbsMax", ["x"], "seen", axis=axis),
        node("UpdateThreshold", ["s", "seen", *state], rule=rule, **attributes),
    ]


class QuenchScope:
    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, device
        self.stored: dict[str, np.ndarray] = {}

    def set(self, **arrays: np.ndarray) -> None:
        self.stored |= arrays

    def run(self, x: np.ndarray, *nodes: onnx.NodeProto) -> dict[str, np.ndarray]:
        """Returns the nodes' results and the stored arrays, which keep their new values. The input is named "x"."""
        made = [name for each in nodes for name in each.output]
        read = [name for name in self.stored if any(name in each.input for each in nodes)]
        graph = helper.make_graph(
            nodes,
            "operators",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in made],
            [numpy_helper.from_array(self.stored[name], name) for name in read],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19), helper.make_opsetid(DOMAIN, 1)])
        results = Model(save(model, self.folder / "operators.onnx")).run({"x": x}, made + read, device=self.device)
        self.stored |= {name: results[name] for name in read}
        return results


def start(ours: QuenchScope, theirs: PaddleScope, **arrays: ArrayLike) -> None:
    for side in ours, theirs:
        side.set(**{name: np.asarray(values, np.float32) for name, values in arrays.items()})


def assert_same(ours: Mapping[str, np.ndarray], theirs: PaddleScope | Mapping[str, np.ndarray], *names: str) -> None:
    for name in names:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name, strict=True)
