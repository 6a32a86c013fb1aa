"""Seeded random classifiers, made of operators whose int8 results are exact."""

import onnx

from nets import Net


class _Grower:
    """Grows a graph of images from any of its tensors, so that many have several readers."""

    def __init__(self, net: Net) -> None:
        self.net = net
        self.tensors = [net.input(self.pick(1, 3, 4), self.pick(6, 7, 10), self.pick(5, 8))]

    def pick(self, *choices: object) -> object:
        return choices[self.net.random.integers(len(choices))]

    def window(self, x: str) -> dict[str, list[int]]:
        kernel = [min(self.pick(1, 2, 3), size) for size in self.net.sample_shape(x)[1:]]
        pads = [self.pick(0, self.pick(*range(size))) for size in kernel * 2]
        return {"kernel_shape": kernel, "pads": pads, "strides": [self.pick(1, 1, 2), self.pick(1, 1, 2)]}

    def conv(self, x: str) -> str:
        inputs = self.net.sample_shape(x)[0]
        group = self.pick(1, self.pick(*(count for count in range(1, inputs + 1) if inputs % count == 0)))
        channels = group * self.pick(1, 2) if group > 1 else self.pick(1, 4, 6, 17)
        window = self.window(x)
        return self.net.conv(x, channels, window["kernel_shape"], self.pick(True, False), group, **window)

    def pool(self, x: str) -> str:
        window = self.window(x) | {"ceil_mode": self.pick(0, 1)}
        if self.pick(True, False):
            return self.net.op("MaxPool", x, **window)
        counts_padding = 0 if window["ceil_mode"] else self.pick(0, 1)
        return self.net.op("AveragePool", x, count_include_pad=counts_padding, **window)

    def clamp(self, x: str) -> str:
        bounds = self.pick(None, None, (0.0, 6.0), (0.0, 1.0), (-1.0, 0.7), (0.1, None), (None, 0.5))
        return self.net.op("Clip", x, *bounds) if bounds else self.net.relu(x)

    def function(self, x: str) -> str:
        return self.net.op(self.pick("Sigmoid", "HardSigmoid", "HardSwish", "Identity"), x)

    def norm(self, x: str) -> str:
        return self.net.batch_norm(x)

    def transpose(self, x: str) -> str:
        return self.net.op("Transpose", x, perm=self.pick([0, 1, 3, 2], [0, 2, 3, 1], [0, 3, 1, 2]))

    def binary(self, x: str) -> str:
        shape = self.net.sample_shape(x)
        fitting = [each for each in self.tensors if _one_covers_the_other(self.net.sample_shape(each), shape)]
        other = self.pick(
            lambda: self.pick(*fitting),
            lambda: self.net.conv(x, shape[0], 1),
            lambda: self.net.op("GlobalAveragePool", self.net.conv(x, shape[0], 1)),
            lambda: self.net.normal(*(self.pick(1, size) for size in shape)),
        )()
        return self.net.op(self.pick("Add", "Add", "Mul"), *self.pick((x, other), (other, x)))

    def concat(self, x: str) -> str:
        image = self.net.sample_shape(x)[1:]
        other = self.pick(*(each for each in self.tensors if self.net.sample_shape(each)[1:] == image))
        return self.net.op("Concat", x, other, axis=1)

    def grow(self) -> None:
        common = [self.conv, self.clamp, self.binary] * 2
        step = self.pick(*common, self.pool, self.function, self.norm, self.transpose, self.concat)
        self.tensors.append(step(self.tensors[-1]))


def _one_covers_the_other(a: list[int], b: list[int]) -> bool:
    """An Add that broadcasts both operands is not exact: see test_awkward_graphs.py."""
    pairs = list(zip(a, b, strict=True))
    return all(n in (1, m) for m, n in pairs) or all(m in (1, n) for m, n in pairs)


def random_net(seed: int) -> tuple[Net, onnx.ModelProto]:
    net = Net(seed=seed)
    grower = _Grower(net)
    if grower.pick(True, True, False):
        grower.tensors.append(grower.conv(grower.tensors[0]))
    for _ in range(net.random.integers(3, 12)):
        grower.grow()
    scores = net.head(grower.tensors[-1])
    if grower.pick(True, False, False):
        scores = net.op("Add", scores, net.head(grower.pick(*grower.tensors)))
    return net, net.model(scores)
