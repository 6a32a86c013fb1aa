"""An ONNX classifier without batch norm as the modules that PyTorch's eager quantization expects."""

import onnx
import torch
from interpreter import Interpreter
from operators import OPERATORS, attributes_of
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, quantized

WITH_RELU = {"Conv": intrinsic.ConvReLU2d, "Gemm": intrinsic.LinearReLU}
ACTIVATIONS = {"Relu": nn.ReLU, "HardSwish": nn.Hardswish}
POOLS = {"MaxPool": nn.MaxPool2d, "AveragePool": nn.AvgPool2d}


class Join(nn.Module):
    def __init__(self, method: str) -> None:
        super().__init__()
        self.method, self.functional = method, quantized.FloatFunctional()

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return getattr(self.functional, self.method)(a, b)


class Plain(nn.Module):
    """An operator that gets no quantizer."""

    def __init__(self, node: onnx.NodeProto, **settings: object) -> None:
        super().__init__()
        self.function, self.attributes = OPERATORS[node.op_type], attributes_of(node) | settings

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, **self.attributes)


def make_layer(node: onnx.NodeProto, weight: Tensor, bias: Tensor) -> nn.Module:
    if node.op_type == "Gemm":
        layer = nn.Linear(weight.shape[1], weight.shape[0])
    else:
        attributes = attributes_of(node)
        groups, geometry = attributes["group"], (attributes["strides"], attributes["pads"][:2], attributes["dilations"])
        layer = nn.Conv2d(weight.shape[1] * groups, weight.shape[0], weight.shape[2:], *geometry, groups)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def make_module(node: onnx.NodeProto, constants: dict[str, Tensor], with_relu: bool) -> tuple[nn.Module, list[str]]:
    """The module, and the names of the tensors that it takes."""
    kind, first = node.op_type, node.input[:1]
    if kind in WITH_RELU:
        layer = make_layer(node, *(constants[name] for name in node.input[1:]))
        return WITH_RELU[kind](layer, nn.ReLU()) if with_relu else layer, first
    if kind in ("Add", "Mul"):
        return Join("add_relu" if with_relu else kind.lower()), list(node.input)
    if kind in POOLS:
        attributes = attributes_of(node)
        return POOLS[kind](attributes["kernel_shape"], attributes["strides"], attributes["pads"][:2]), first
    if kind == "Clip":
        return nn.Hardtanh(*(constants[name].item() for name in node.input[1:])), first
    if kind == "Sigmoid":  # nn.Sigmoid would get a quantizer that is not fused, and that does not compile
        return nn.Sequential(Plain(node), quantization.QuantStub()), first
    # torch.compile needs to know these lists, so they cannot be tensors.
    if kind == "ReduceMean" and len(node.input) > 1:
        return Plain(node, axes=constants[node.input[1]].tolist()), first
    if kind == "Reshape":
        return nn.Flatten(), first
    if kind == "GlobalAveragePool":
        return nn.AdaptiveAvgPool2d(1), first
    return ACTIVATIONS[kind]() if kind in ACTIVATIONS else Plain(node), list(node.input)


class EagerModel(nn.Module):
    """Knows the attributes that the sample models use; `check` tells if another model has come out wrong."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        self.source = Interpreter(model)
        self.input, self.output = model.graph.input[0].name, model.graph.output[0].name
        self.quantize, self.steps = quantization.QuantStub(), nn.ModuleList()
        self.wiring: list[tuple[list[str], str]] = []
        fused = set()
        for node in model.graph.node:
            if node.output[0] in fused:
                continue
            readers = [reader for reader in model.graph.node if node.output[0] in reader.input]
            with_relu = node.op_type in (*WITH_RELU, "Add") and [reader.op_type for reader in readers] == ["Relu"]
            module, inputs = make_module(node, self.source.state, with_relu)
            output = readers[0].output[0] if with_relu else node.output[0]
            fused.add(output)
            self.steps.append(module)
            self.wiring.append((inputs, output))
        self.last_reads = {name: index for index, (inputs, _) in enumerate(self.wiring) for name in inputs}
        self.constants = {name: tensor for name, tensor in self.source.state.items() if name in self.last_reads}

    def forward(self, images: Tensor) -> Tensor:
        values = self.constants | {self.input: self.quantize(images)}
        for index, (step, (inputs, output)) in enumerate(zip(self.steps, self.wiring, strict=True)):
            values[output] = step(*(values[name] for name in inputs))
            # Hand-written code would free these too, and so reuse memory that is still in the cache.
            for name in inputs:
                if self.last_reads[name] == index:
                    values.pop(name, None)
        return values[self.output]

    def check(self, images: Tensor) -> None:
        expected = self.source.scores({self.input: images.numpy()})
        torch.testing.assert_close(self(images), expected.float(), rtol=1e-4, atol=1e-4)
