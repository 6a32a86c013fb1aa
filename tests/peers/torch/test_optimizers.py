"""`quench train` against torch.optim. Each batch is the whole data set, so the order of samples does not matter."""

import numpy as np
import onnx
import pytest

import torch
from awkward_nets import GLOBAL, NORM, build, chain, conv, op
from interpreter import Interpreter
from nets import Net, save
from program import quench

STEPS, BATCH = 8, 16
# Smooth, and without a bias before batch norm: Adam turns the rounding noise in a zero gradient into full steps.
CLASSIFIER = chain(conv(8, bias=False), NORM, op("Sigmoid"), conv(8), op("Sigmoid"), GLOBAL, Net.head)


def make_optimizer(parameters, optimizer, lr, momentum, weight_decay):
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0},
    ]
    if optimizer == "sgd":
        return torch.optim.SGD(groups, lr, momentum)
    return torch.optim.AdamW(groups, lr, betas=(momentum, 0.999))


def train(peer, batch, schedule, **settings):
    optimizer = make_optimizer(peer.parameters.values(), **settings)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS) if schedule == "cosine" else None
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(peer.loss(batch))
        losses[-1].backward()
        optimizer.step()
        if cosine:
            cosine.step()
    return [loss.item() for loss in losses]


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("schedule", ["cosine", "constant"])
@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
@pytest.mark.parametrize(
    ("optimizer", "lr", "momentum"), [("adam", 0.01, 0.9), ("adam", 0.01, 0.5), ("sgd", 0.2, 0.9), ("sgd", 0.5, 0.0)]
)
def test_training_follows_torch_optim(optimizer, lr, momentum, weight_decay, schedule, device, tmp_path):
    net, model = build(CLASSIFIER)
    batch = net.random_inputs(BATCH) | net.random_labels(BATCH)
    data, trained = tmp_path / "data.npz", tmp_path / "trained.onnx"
    np.savez(data, **batch)
    settings = {"optimizer": optimizer, "lr": lr, "momentum": momentum, "weight_decay": weight_decay}
    job = {"data": data, "output": trained, "steps": STEPS, "batch": BATCH, "device": device}
    result = quench("train", save(model, tmp_path / "float.onnx"), schedule=schedule, **settings, **job)

    peer = Interpreter(model, live_batch_norm=True)
    losses = train(peer, batch, schedule, **settings)
    assert [result["first_loss"], result["last_loss"]] == pytest.approx([losses[0], losses[-1]], rel=1e-5)
    before, ours = Interpreter(model).state, Interpreter(onnx.load(trained)).state
    for name, expected in peer.state.items():
        assert torch.dist(ours[name], expected) < 1e-3 * torch.dist(before[name], expected), name
