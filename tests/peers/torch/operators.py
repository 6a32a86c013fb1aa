"""ONNX operators in PyTorch. Each takes the node's inputs, and its attributes by name."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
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


def conv_transpose(x: Tensor, w: Tensor, bias: Tensor | None = None, group: int = 1, **attributes: object) -> Tensor:
    window = Window(x, w.shape[2:], attributes)
    convolve = functional.conv_transpose1d if x.ndim == 3 else functional.conv_transpose2d
    extra = attributes.get("output_padding", 0)
    whole = convolve(x, w, bias, window.strides, 0, extra, group, window.dilations)
    return pad(whole, [(-before, -after) for before, after in window.pads], 0)


def slice_(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
    for i, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis = i if axes is None else int(axes[i])
        chosen = range(x.shape[axis])[start : end : 1 if steps is None else int(steps[i])]
        x = x.index_select(axis, torch.tensor(chosen, dtype=torch.long))
    return x


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def split(x: Tensor, sizes: Tensor | None = None, axis: int = 0, num_outputs: int = 1) -> tuple[Tensor, ...]:
    return x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis)


def onnx_pad(x: Tensor, pads: Tensor, value: Tensor | None = None, mode: bytes = b"constant") -> Tensor:
    pairs = list(zip(*pads.reshape(2, -1).tolist(), strict=True))
    if mode == b"constant":
        return pad(x, pairs, 0 if value is None else value.item())
    for axis, pair in enumerate(pairs):
        x = x.index_select(axis, torch.tensor(np.pad(np.arange(x.shape[axis]), pair, mode.decode())))
    return x


def layer_norm(
    x: Tensor, gamma: Tensor, beta: Tensor | None = None, axis: int = -1, epsilon: float = 1e-5, **_: int
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], gamma, beta, epsilon)


def cast(x: Tensor, to: int, **_: int) -> Tensor:
    return x.to(to_tensor(helper.make_tensor("", to, [], [0])).dtype)


def divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def constant(value: TensorProto | None = None, **numbers: float | list[float]) -> Tensor:
    return torch.tensor(*numbers.values()) if value is None else to_tensor(value)


def constant_of_shape(shape: Tensor, value: TensorProto | None = None) -> Tensor:
    return (torch.zeros((), dtype=torch.double) if value is None else to_tensor(value)[0]).expand(shape.tolist())


def to_tensor(value: TensorProto) -> Tensor:
    """Floats become doubles, so that the differences measured are quench's."""
    tensor = torch.tensor(numpy_helper.to_array(value))
    return tensor.double() if tensor.is_floating_point() else tensor


OPERATORS: dict[str, Callable[..., Tensor | tuple[Tensor, ...]]] = {
    "Add": torch.add,
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "And": torch.logical_and,
    "AveragePool": average_pool,
    "Cast": cast,
    "Ceil": torch.ceil,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Div": divide,
    "Dropout": lambda x, *_, **__: x,
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Floor": torch.floor,
    "Gather": gather,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: torch.clamp(alpha * x + beta, 0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "IsNaN": torch.isnan,
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Log": torch.log,
    "LogSoftmax": lambda x, axis=-1: torch.log_softmax(x, axis),
    "MatMul": torch.matmul,
    "Max": lambda *parts: functools.reduce(torch.maximum, parts),
    "MaxPool": max_pool,
    "Min": lambda *parts: functools.reduce(torch.minimum, parts),
    "Mod": lambda a, b, fmod=0: torch.fmod(a, b) if fmod else torch.remainder(a, b),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pad": onnx_pad,
    "Pow": torch.pow,
    "PRelu": lambda x, slope: torch.where(x > 0, x, slope * x),
    "Range": torch.arange,
    "Reciprocal": torch.reciprocal,
    "ReduceMean": reduction(torch.mean),
    "ReduceSum": reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Slice": slice_,
    "Softmax": lambda x, axis=-1: torch.softmax(x, axis),
    "Split": split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "Sub": torch.sub,
    "Sum": lambda *parts: sum(parts),
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": unsqueeze,
    "Where": torch.where,
}
