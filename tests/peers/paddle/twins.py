"""One network twice, with the same names and weights: as a Paddle program, and as an ONNX model for quench."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from paddle.base.framework import IrGraph, Operator
from paddle.framework import core

import paddle
from libquench import Model
from nets import save
from operators import PaddleScope

BATCH = 16
IMAGE = (2, 6, 6)
CLASSES = 6


def _layer(
    op_type: str, inputs: Mapping[str, object], name: str, slot: str = "Out", **attributes: object
) -> paddle.static.Variable:
    block = paddle.static.default_main_program().global_block()
    result = block.create_var(name=name, dtype="float32")
    block.append_op(type=op_type, inputs=dict(inputs), outputs={slot: result}, attrs=attributes)
    return result


def _parameter(name: str, *shape: int) -> paddle.static.Variable:
    return paddle.static.create_parameter(shape, "float32", attr=paddle.ParamAttr(name))


def _network() -> None:
    """Convolution, two pools that are added, and a dense layer in the name scope "head"."""
    x = paddle.static.data("x", [BATCH, *IMAGE])
    h = _layer("conv2d", {"Input": x, "Filter": _parameter("conv.w", 4, 2, 3, 3)}, "conv", "Output", paddings=[1, 1])
    h = _layer("elementwise_add", {"X": h, "Y": _parameter("conv.b", 4, 1, 1)}, "biased")
    h = _layer("relu", {"X": h}, "relu")
    greatest, mean = (
        _layer("pool2d", {"X": h}, f"{kind}_pool", pooling_type=kind, ksize=[2, 2], strides=[2, 2])
        for kind in ("max", "avg")
    )
    h = _layer("elementwise_add", {"X": greatest, "Y": mean}, "sum")
    with paddle.static.name_scope("head"):
        h = _layer("reshape", {"X": h}, "flat", shape=[-1, 36])
        h = _layer("mul", {"X": h, "Y": _parameter("fc.w", 36, CLASSES)}, "fc")
        _layer("elementwise_add", {"X": h, "Y": _parameter("fc.b", CLASSES)}, "y")


def _translate(op: Operator) -> onnx.NodeProto:
    inputs, attributes = op.input_arg_names, {}
    if op.type == "conv2d":
        op_type, inputs, attributes = "Conv", op.input("Input") + op.input("Filter"), {"pads": 2 * op.attr("paddings")}
    elif op.type == "pool2d":
        op_type = "MaxPool" if op.attr("pooling_type") == "max" else "AveragePool"
        attributes = {"kernel_shape": op.attr("ksize"), "strides": op.attr("strides")}
    else:
        op_type = {"elementwise_add": "Add", "relu": "Relu", "reshape": "Flatten", "mul": "Gemm"}[op.type]
    (result,) = op.output_arg_names
    node = helper.make_node(op_type, inputs, [result], result, **attributes)
    helper.set_metadata_props(node, {"op_namescope": op.attr("op_namescope")})
    return node


class Twins:
    def __init__(self, random: np.random.Generator, folder: Path) -> None:
        self.theirs, self.random, self.folder = PaddleScope(), random, folder
        self.program = paddle.static.Program()
        with paddle.static.program_guard(self.program, paddle.static.Program()):
            _network()
        self.weights = {
            each.name: random.normal(0, 0.3, each.shape).astype(np.float32) for each in self.program.all_parameters()
        }

    def model(self) -> Model:
        """The float model. Paddle starts afresh too, with the same weights."""
        self.theirs = PaddleScope()
        self.theirs.set(**self.weights)
        graph = helper.make_graph(
            [_translate(op) for op in self.program.global_block().ops],
            "twin",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", *IMAGE])],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", CLASSES])],
            [numpy_helper.from_array(values, name) for name, values in self.weights.items()],
        )
        return Model(
            save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), self.folder / "float.onnx")
        )

    def graph(self, for_test: bool) -> IrGraph:
        return IrGraph(core.Graph(self.program.desc), for_test)

    def graphs(self, make_pass: Callable[..., object], **arguments: object) -> tuple[IrGraph, IrGraph]:
        """Paddle's training and test graphs after a pass, of which each needs its own instance."""
        graphs = self.graph(for_test=False), self.graph(for_test=True)
        for graph in graphs:
            self.apply(make_pass, graph, **arguments)
        return graphs

    def apply(self, make_pass: Callable[..., object], graph: IrGraph, **arguments: object) -> None:
        make_pass(scope=self.theirs.scope, place=self.theirs.place, **arguments).apply(graph)

    def batch(self, deviation: float = 1) -> dict[str, np.ndarray]:
        return {"x": self.random.normal(0, deviation, (BATCH, *IMAGE)).astype(np.float32)}

    def calibrate(self, model: Model, training: IrGraph) -> None:
        """Runs both on the same batches, whose ranges rise and fall. quench's state stays on its device meanwhile."""
        batches, program = [self.batch(deviation) for deviation in (1, 3, 0.5, 2, 0.7, 0.8)], training.to_program()
        for batch in batches:
            self.theirs.run(program, batch, ["y"])
        model.calibrate({"x": np.concatenate([batch["x"] for batch in batches])}, batch=BATCH)

    def saved(self, model: Model) -> onnx.GraphProto:
        return onnx.load(model.save(self.folder / "saved.onnx")).graph

    def stored(self, model: Model) -> dict[str, np.ndarray]:
        return {each.name: numpy_helper.to_array(each) for each in self.saved(model).initializer}
