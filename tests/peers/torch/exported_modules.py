"""Small modules that make PyTorch's two exporters write what they write for real models."""

import math
from collections.abc import Callable

from torch.nn import functional

import torch
from torch import Tensor, nn

CLASSES = 5
WIDTH = 16
VOCABULARY = 50


class Attention(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.fused, self.norm = fused, nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        batch, length, _ = x.shape
        parts = self.qkv(self.norm(x)).split(WIDTH, -1)
        q, k, v = (part.view(batch, length, 2, WIDTH // 2).transpose(1, 2) for part in parts)
        if self.fused:
            mixed = functional.scaled_dot_product_attention(q, k, v, visible)
        else:
            scores = q @ k.transpose(-1, -2) / math.sqrt(WIDTH // 2)
            mixed = (scores if visible is None else scores.masked_fill(~visible, -math.inf)).softmax(-1) @ v
        return x + functional.gelu(self.out(mixed.transpose(1, 2).reshape(batch, length, WIDTH)))


class Vision(nn.Module):
    """Its two layer norms start out equal, so an exporter merges their parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, WIDTH, 4, 4), nn.Parameter(torch.randn(1, 1, WIDTH))
        self.blocks = nn.Sequential(Attention(fused=True), nn.Dropout(), Attention(fused=False))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        tokens = [self.token.expand(image.shape[0], -1, -1), self.patches(image).flatten(2).transpose(1, 2)]
        return self.head(self.blocks(torch.cat(tokens, 1))[:, 0])


class Text(nn.Module):
    """Integer inputs, and two outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(12, WIDTH)
        self.first, self.second = Attention(fused=False), Attention(fused=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        visible = (mask == 1)[:, None, None, :]
        x = self.second(self.first(self.words(ids) + self.places(torch.arange(ids.shape[1])), visible), visible)
        weights = mask[..., None].to(x.dtype)
        pooled = (x * weights).sum(1) / weights.sum(1)
        return self.head(pooled * (pooled.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()), pooled


class Padded(nn.Module):
    """Padding that follows from the image's size, in every mode."""

    def __init__(self) -> None:
        super().__init__()
        self.down, self.slope = nn.Conv2d(3, 8, 3, 2), nn.PReLU(8)
        self.mirrored = nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect")
        self.up, self.head = nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), nn.Linear(6, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        rows, columns = (1 + size % 2 for size in image.shape[2:])
        x = self.slope(self.down(functional.pad(image, [columns // 2, 1, rows // 2, 1])))
        gate, x = self.mirrored(functional.pad(x, [1, 0, 0, 2], "replicate")).split(4, 1)
        return self.head(self.up(-x * gate.sigmoid())[:, :, 1::2].mean((2, 3))).log_softmax(1)


def images(batch: int, size: int) -> dict[str, Tensor]:
    return {"image": torch.randn(batch, 3, size, size + 1)}


def sentences(batch: int, size: int) -> dict[str, Tensor]:
    lengths = torch.randint(1, size + 1, (batch, 1))
    return {"ids": torch.randint(VOCABULARY, (batch, size)), "mask": (torch.arange(size) < lengths).long()}


# Each module, its inputs for a batch and a size, and the axes that follow the size.
MODULES: dict[str, tuple[type[nn.Module], Callable[[int, int], dict[str, Tensor]], list[int]]] = {
    "vision": (Vision, images, []),
    "text": (Text, sentences, [1]),
    "padded": (Padded, images, [2, 3]),
}
