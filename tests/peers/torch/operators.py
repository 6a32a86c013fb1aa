"""ONNX operators in PyTorch. Each takes the node's inputs, and its attributes by name."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch.nn import functional

import torch
from torch import Tensor


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Window:
    def __init__(self, x: Tensor, kernel: Sequence[int], attributes: dict[str, Any]) -> None:
        self.image, self.kernel, axes = x.shape[2:], kernel, len(kernel)
        self.strides = attributes.get("strides", [1] * axes)
        self.dilations = attributes.get("dilations", [1] * axes)
        self.spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, self.dilations, strict=True)]
        pads = attributes.get("pads", [0] * 2 * axes)
        self.pads = [self._pads(axis, pads[axis::axes], attributes.get("auto_pad")) for axis in range(axes)]
        self.overhangs = [(0, self._overhang(axis) if attributes.get("ceil_mode") else 0) for axis in range(axes)]

    def _pads(self, axis: int, given: Sequence[int], auto_pad: bytes | None) -> Sequence[int]:
        if auto_pad not in (b"SAME_UPPER", b"SAME_LOWER"):
            return given
        total = max(self.spans[axis] - 1 - (self.image[axis] - 1) % self.strides[axis], 0)
        halves = [total // 2, total - total // 2]
        return halves if auto_pad == b"SAME_UPPER" else halves[::-1]

    def _overhang(self, axis: int) -> int:
        """How far the window that ceil_mode adds reaches beyond the padding. It must start before the padding."""
        overhang = (self.spans[axis] - self.image[axis] - sum(self.pads[axis])) % self.strides[axis]
        return overhang if overhang + self.pads[axis][1] < self.spans[axis] else 0

    def taps(self, padded: Tensor, beyond: float) -> Tensor:
        """The elements of each window, along a new last axis."""
        x = pad(padded, self.overhangs, beyond)
        for axis, (span, stride, dilation) in enumerate(zip(self.spans, self.strides, self.dilations, strict=True)):
            x = x.unfold(2 + axis, span, stride)[..., ::dilation]
        return x.flatten(padded.ndim)


def pad(x: Tensor, pads: Sequence[Sequence[int]], value: float) -> Tensor:
    return functional.pad(x, [amount for pair in reversed(pads) for amount in pair], value=value)


def conv(x: Tensor, w: Tensor, bias: Tensor | None = None, group: int = 1, **attributes: object) -> Tensor:
    window = Window(x, w.shape[2:], attributes)
    convolve = functional.conv1d if x.ndim == 3 else functional.conv2d
    return convolve(pad(x, window.pads, 0), w, bias, window.strides, 0, window.dilations, group)


def max_pool(x: Tensor, kernel_shape: Sequence[int], **attributes: object) -> Tensor:
    window = Window(x, kernel_shape, attributes)
    # Like PyTorch's own pooling, this sends the gradient to the first of equal maxima.
    return window.taps(pad(x, window.pads, -math.inf), -math.inf).max(-1).values


def average_pool(x: Tensor, kernel_shape: Sequence[int], count_include_pad: int = 0, **attributes: object) -> Tensor:
    window = Window(x, kernel_shape, attributes)
    counted = pad(torch.ones_like(x), window.pads, count_include_pad)
    return window.taps(pad(x, window.pads, 0), 0).sum(-1) / window.taps(counted, 0).sum(-1)


def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, alpha: float = 1, beta: float = 1, **flips: int) -> Tensor:
    product = alpha * (a.T if flips.get("transA") else a) @ (b.T if flips.get("transB") else b)
    return product if c is None else product + beta * c


def reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Tensor | Sequence[int], keepdims: int = 1, **_: int) -> Tensor:
        return function(x, [int(axis) for axis in axes], keepdim=bool(keepdims))

    return reduce


def reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape.tolist())])


def unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    for axis in sorted(axes.tolist()):
        x = x.unsqueeze(axis)
    return x


def to_tensor(value: TensorProto) -> Tensor:
    """Floats become doubles, so that the differences measured are quench's."""
    tensor = torch.tensor(numpy_helper.to_array(value))
    return tensor.double() if tensor.is_floating_point() else tensor


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "AveragePool": average_pool,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": to_tensor,
    "Conv": conv,
    "Div": torch.div,
    "Erf": torch.erf,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gelu": functional.gelu,
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: torch.clamp(alpha * x + beta, 0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "MaxPool": max_pool,
    "Mul": torch.mul,
    "ReduceMean": reduction(torch.mean),
    "ReduceSum": reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Softmax": lambda x, axis=-1: torch.softmax(x, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": unsqueeze,
}
