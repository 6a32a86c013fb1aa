"""Runs an ONNX graph in PyTorch, in double precision, so that autograd can differentiate it."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper
from torch.nn import functional

import torch
from operators import OPERATORS, attributes_of, to_tensor
from torch import Tensor

BATCH_NORMS = ("BatchNormalization", "LiveBatchNorm")


def batch_norm_statistics(model: onnx.ModelProto) -> set[str]:
    return {name for node in model.graph.node if node.op_type in BATCH_NORMS for name in node.input[3:]}


class Interpreter:
    def __init__(self, model: onnx.ModelProto, live_batch_norm: bool = False) -> None:
        self.graph, self.live_batch_norm = model.graph, live_batch_norm
        self.producers = {name: node for node in model.graph.node for name in node.output}
        self.state = {tensor.name: to_tensor(tensor) for tensor in model.graph.initializer}
        # PyTorch's exporter writes a parameter that happens to equal another as an Identity of it.
        for node in model.graph.node:
            if node.op_type == "Identity" and node.input[0] in self.state:
                self.state[node.output[0]] = self.state[node.input[0]].clone()
        statistics = batch_norm_statistics(model)
        self.parameters = {
            name: tensor.requires_grad_()
            for name, tensor in self.state.items()
            if tensor.is_floating_point() and tensor.ndim > 0 and name not in statistics
        }
        self.values: dict[str, Tensor | None] = {}

    def scores(self, batch: Mapping[str, np.ndarray]) -> Tensor:
        """The first output, from only the nodes that it needs."""
        inputs = {name: to_tensor(numpy_helper.from_array(array)) for name, array in batch.items()}
        self.values = {"": None} | self.state | inputs
        return self.value(self.graph.output[0].name)

    def loss(self, batch: Mapping[str, np.ndarray]) -> Tensor:
        scores, labels = self.scores(batch), torch.tensor(batch["labels"], dtype=torch.long)
        if self.producers[self.graph.output[0].name].op_type == "Softmax":
            return functional.nll_loss(scores.log(), labels)
        return functional.cross_entropy(scores, labels)

    def value(self, name: str) -> Tensor:
        if name not in self.values:
            node = self.producers[name]
            results = self.evaluate(node)
            self.values.update(zip(node.output, results if isinstance(results, tuple) else [results], strict=False))
        return self.values[name]

    def evaluate(self, node: onnx.NodeProto) -> Tensor | tuple[Tensor, ...]:
        inputs, attributes = [self.value(name) for name in node.input], attributes_of(node)
        if node.op_type in BATCH_NORMS:
            live = self.live_batch_norm or node.op_type == "LiveBatchNorm"
            return batch_norm(*inputs, live, attributes.get("epsilon", 1e-5), attributes.get("momentum", 0.9))
        if node.op_type == "Split":
            attributes["num_outputs"] = len(node.output)
        return OPERATORS[node.op_type](*inputs, **attributes)


def batch_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, live: bool, epsilon: float, momentum: float
) -> Tensor:
    if not live:
        return functional.batch_norm(x, mean, variance, gamma, beta, eps=epsilon)
    # ONNX keeps a running average of the population's variance, where PyTorch would keep the unbiased one.
    batch_variance, batch_mean = torch.var_mean(x.detach(), [0, *range(2, x.ndim)], correction=0)
    mean.lerp_(batch_mean, 1 - momentum)
    variance.lerp_(batch_variance, 1 - momentum)
    return functional.batch_norm(x, None, None, gamma, beta, training=True, eps=epsilon)
