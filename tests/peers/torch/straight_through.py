"""A quantized forward pass with straight-through gradients.

One code that rounds the other way spreads through the layers after it, and would hide a wrong gradient. So each
quantizer checks that quench's codes and mask are right for the input that PyTorch computed, and goes on with them.
"""

import math
from collections.abc import Mapping

import numpy as np
import onnx

import torch
from interpreter import Interpreter
from operators import attributes_of
from torch import Tensor

# How near to a tie or a bound, in steps, single precision may fall on the other side.
SLACK = 2e-3
# A mask's byte is 0 where the gradient stops, and elsewhere holds the rounding residue.
RESIDUE_ZERO, RESIDUE_LEVELS = 128, 254


def quantizer_tensors(model: onnx.ModelProto) -> list[str]:
    """What StraightThrough needs from quench's run: each quantizer's scale, result and mask."""
    quantizers = (node for node in model.graph.node if node.op_type == "FakeQuant")
    zero_points = [node.output[1] for node in model.graph.node if node.op_type == "DynamicRange"]
    return [name for node in quantizers for name in (node.input[1], *node.output)] + zero_points


class Unrounded(Interpreter):
    """Quantizers only do the work of the Relu or Clip that they replaced, which gives back the float model."""

    def evaluate(self, node: onnx.NodeProto) -> Tensor:
        if node.op_type != "FakeQuant":
            return super().evaluate(node)
        attributes = attributes_of(node)
        return self.value(node.input[0]).clamp(attributes.get("clip_min", -math.inf), attributes.get("clip_max"))


class StraightThrough(Interpreter):
    """`statistics` names those of batch norm, which look like parameters once it is spelled out."""

    def __init__(self, model: onnx.ModelProto, ours: Mapping[str, np.ndarray], statistics: set[str]) -> None:
        super().__init__(model)
        self.ours = {name: torch.tensor(array, dtype=torch.double) for name, array in ours.items()}
        self.parameters = {name: tensor for name, tensor in self.parameters.items() if name not in statistics}

    def evaluate(self, node: onnx.NodeProto) -> Tensor:
        if node.op_type == "DynamicRange":
            return self.dynamic_range(node)
        return self.fake_quantize(node) if node.op_type == "FakeQuant" else super().evaluate(node)

    def dynamic_range(self, node: onnx.NodeProto) -> tuple[Tensor, Tensor]:
        """No gradient flows through it. The zero point may lie at a tie, as a code may."""
        x, scale, zero = self.value(node.input[0]).detach(), *(self.ours[name] for name in node.output[:2])
        low, high = x.min().clamp(max=0), x.max().clamp(min=0)
        assert math.isclose(scale, (high - low) / 255 if high > low else 1, rel_tol=1e-4), f"{node.output[0]} is wrong"
        assert abs(zero + low / scale) <= 0.5 + SLACK, f"{node.output[1]} is wrong"
        return scale, zero

    def fake_quantize(self, node: onnx.NodeProto) -> Tensor:
        x, attributes, name = self.value(node.input[0]), attributes_of(node), node.output[0]
        scale = self.ours[node.input[1]].reshape(-1, *[1] * (x.ndim - 1)) if x.ndim else self.ours[node.input[1]]
        zero = int(self.value(node.input[2])) if len(node.input) > 2 and node.input[2] else 0
        limits = np.iinfo(onnx.helper.tensor_dtype_to_np_dtype(attributes["to"]))
        lowest, highest = attributes.get("qmin", limits.min) - zero, attributes.get("qmax", limits.max) - zero
        floor, ceiling = attributes.get("clip_min", -math.inf) / scale, attributes.get("clip_max", math.inf) / scale

        steps, our_steps = x.detach() / scale, self.ours[name] / scale
        slack = SLACK + 1e-6 * steps.abs()
        error = (steps.clamp(floor, ceiling).clamp(lowest, highest) - our_steps).abs()
        assert torch.all(error <= 0.5 + slack), f"{name} is {error.max():.4f} steps away"
        passes = 1
        if len(node.output) > 1:
            margin = torch.minimum(steps - floor.clamp(min=lowest - 0.5), ceiling.clamp(max=highest + 0.5) - steps)
            byte = self.ours[node.output[1]]
            passes = byte != 0
            assert torch.all((passes == (margin > 0)) | (margin.abs() <= slack)), f"{name} has a wrong mask"
            residue_error = ((byte - RESIDUE_ZERO) / RESIDUE_LEVELS - (our_steps - steps)).abs()
            is_inside = passes & (margin > 0.5)  # where no bound has moved the code
            assert torch.all(~is_inside | (residue_error <= 0.5 / RESIDUE_LEVELS + slack)), f"{name}'s residue is wrong"
        return self.ours[name] + passes * (x - x.detach())
