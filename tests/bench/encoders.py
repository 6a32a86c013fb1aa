"""ViT-S and BERT-base, with random weights. They are the modules of the GPU's benchmark."""

from pathlib import Path

import torch
import torch_networks
from torch import Tensor, nn
from torch_peer import export

BLOCKS = 12
WIDTHS = {"vit_s": 384, "bert_base": 768}


def network(name: str) -> nn.Module:
    torch.manual_seed(0)
    if name == "vit_s":
        return torch_networks.Vit(torch_networks.SIDE, WIDTHS[name], BLOCKS)
    return torch_networks.Bert(WIDTHS[name], BLOCKS)


def samples(name: str, count: int) -> Tensor:
    torch.manual_seed(0)
    return torch_networks.random_batch(name, count, is_trial=False)


def save(name: str, path: Path) -> None:
    export(network(name), samples(name, 1), str(path))


def keep_floats_as_quench_does(prepared: nn.Module) -> None:
    """Eager quantization rounds every product's result. quench leaves the scores, and the end of each branch."""
    for module in prepared.modules():
        if isinstance(module, torch_networks.Residual):
            branch = module.branch
            ends = [branch.scores, branch.output] if isinstance(branch, torch_networks.Attention) else [branch[-1]]
            for end in ends:
                end.activation_post_process = nn.Identity()
