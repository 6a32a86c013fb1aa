"""The benchmark's networks, with random weights, and with the marks that PyTorch's eager quantization needs."""

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, quantized

CLASSES, CONVNET_CLASSES = 1000, 10
# Blocks in each stage, and whether they are bottlenecks.
DESIGNS = {"resnet18": ([2, 2, 2, 2], False), "resnet50": ([3, 4, 6, 3], True)}
NAMES = [*DESIGNS, "vit_b", "bert_base", "convnet"]
SIDE, PATCH, TOKENS, VOCABULARY = 224, 16, 128, 30522
WIDTH, HEAD_WIDTH, BLOCKS = 768, 64, 12
TRIAL_SIDE, TRIAL_WIDTH = 32, 128


def conv(inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.normal_(layer.weight, std=gain / (inputs * size * size) ** 0.5)
    return layer


def conv_relu(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return intrinsic.ConvReLU2d(conv(inputs, outputs, size, stride, gain=2**0.5), nn.ReLU())


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        # The small last gain keeps a deep net without normalization from blowing up.
        last = conv(width, self.outputs, 1 if bottleneck else 3, gain=0.25)
        if bottleneck:
            self.branch = nn.Sequential(conv_relu(inputs, width, 1), conv_relu(width, width, 3, stride), last)
        else:
            self.branch = nn.Sequential(conv_relu(inputs, width, 3, stride), last)
        self.skip = None if (inputs, stride) == (self.outputs, 1) else conv(inputs, self.outputs, 1, stride)
        self.join = quantized.FloatFunctional()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join.add_relu(self.branch(x), x if self.skip is None else self.skip(x))


def resnet(name: str) -> nn.Module:
    depths, bottleneck = DESIGNS[name]
    layers = [quantization.QuantStub(), conv_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, depth in enumerate(depths):
        for index in range(depth):
            block = Block(channels, 64 << stage, 2 if stage > 0 and index == 0 else 1, bottleneck)
            layers.append(block)
            channels = block.outputs
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES), quantization.DeQuantStub()]
    return nn.Sequential(*layers)


def convnet() -> nn.Module:
    """The layers of the sample model convnet.onnx."""
    layers = [intrinsic.ConvReLU2d(nn.Conv2d(1, 20, 5), nn.ReLU()), nn.MaxPool2d(2)]
    layers += [intrinsic.ConvReLU2d(nn.Conv2d(20, 20, 5), nn.ReLU()), nn.AvgPool2d(2), nn.Flatten()]
    layers += [intrinsic.LinearReLU(nn.Linear(320, 100), nn.ReLU()), nn.Linear(100, CONVNET_CLASSES)]
    return nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())


class Attention(nn.Module):
    """In float it is PyTorch's fused attention. Quantized, its two products are apart, with their operands observed."""

    def __init__(self, width: int, joint: bool) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(
            [nn.Linear(width, 3 * width)] if joint else [nn.Linear(width, width) for _ in "qkv"]
        )
        self.scores, self.mix = quantized.FloatFunctional(), quantized.FloatFunctional()
        self.weights = quantization.QuantStub()
        self.output = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, tokens, width = x.shape
        heads = width // HEAD_WIDTH
        if len(self.inputs) == 1:
            q, k, v = self.inputs[0](x).reshape(batch, tokens, 3, heads, HEAD_WIDTH).permute(2, 0, 3, 1, 4).unbind()
        else:
            q, k, v = (layer(x).reshape(batch, tokens, heads, HEAD_WIDTH).transpose(1, 2) for layer in self.inputs)
        if hasattr(self.weights, "activation_post_process"):
            scores = self.scores.matmul(q * HEAD_WIDTH**-0.5, k.transpose(2, 3))
            mixed = self.mix.matmul(self.weights(scores.softmax(-1)), v)
        else:
            mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        return self.output(mixed.transpose(1, 2).reshape(batch, tokens, width))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, width: int, norm_first: bool) -> None:
        super().__init__()
        self.branch, self.norm, self.norm_first = branch, nn.LayerNorm(width), norm_first

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.branch(self.norm(x)) if self.norm_first else self.norm(x + self.branch(x))


def encoder(width: int, blocks: int, like_vit: bool) -> nn.Module:
    """ViT normalizes before each branch, and has one layer for queries, keys and values. BERT does neither."""
    layers = []
    for _ in range(blocks):
        mlp = [nn.Linear(width, 4 * width), nn.GELU(), quantization.QuantStub(), nn.Linear(4 * width, width)]
        layers += [Residual(branch, width, like_vit) for branch in (Attention(width, like_vit), nn.Sequential(*mlp))]
    return nn.Sequential(*layers)


class Vit(nn.Module):
    def __init__(self, side: int, width: int, blocks: int) -> None:
        super().__init__()
        self.patches = nn.Sequential(quantization.QuantStub(), nn.Conv2d(3, width, PATCH, PATCH))
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + (side // PATCH) ** 2, width))
        self.encoder = nn.Sequential(encoder(width, blocks, like_vit=True), nn.LayerNorm(width))
        self.head = nn.Linear(width, CLASSES)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        return self.head(self.encoder(x)[:, 0])


class Bert(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.words.qconfig = None
        self.positions = nn.Parameter(torch.randn(1, TOKENS, width))
        self.encoder = nn.Sequential(nn.LayerNorm(width), encoder(width, blocks, like_vit=False))
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, CONVNET_CLASSES))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(self.words(ids) + self.positions)[:, 0])


def network(name: str, is_trial: bool) -> nn.Module:
    torch.manual_seed(0)
    side, width, blocks = (TRIAL_SIDE, TRIAL_WIDTH, 1) if is_trial else (SIDE, WIDTH, BLOCKS)
    if name in DESIGNS:
        return resnet(name)
    return convnet() if name == "convnet" else Vit(side, width, blocks) if name == "vit_b" else Bert(width, blocks)


def random_batch(name: str, batch: int, is_trial: bool) -> torch.Tensor:
    if name == "bert_base":
        return torch.randint(VOCABULARY, (batch, TOKENS))
    side = TRIAL_SIDE if is_trial else SIDE
    return torch.rand(batch, *([1, 28, 28] if name == "convnet" else [3, side, side]))
