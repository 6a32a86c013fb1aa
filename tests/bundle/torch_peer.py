"""PyTorch's side of the benchmark: exports a ResNet, or times one kind of training step and prints JSON.

PyTorch gets the job that quench gets, at its best eager settings: batch norm already folded into the convolutions,
channels-last, fused fake-quantization, fused Adam, cuDNN's autotuning, and its default of TF32 convolutions.
"""

import argparse
import json
import statistics
import time
import warnings
from itertools import pairwise

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, quantized

CLASSES = 1000
# Blocks in each stage, and whether they are bottlenecks.
DESIGNS = {"resnet18": ([2, 2, 2, 2], False), "resnet50": ([3, 4, 6, 3], True)}
WARM_UP_STEPS = 3
TIMED_STEPS = 10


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
    torch.manual_seed(0)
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


def export(model: nn.Module, size: int, path: str) -> dict[str, object]:
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, size, size),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "N"}, "logits": {0: "N"}},
        opset_version=17,
        dynamo=False,
    )
    return {"parameters": sum(parameter.numel() for parameter in model.parameters())}


def time_steps(model: nn.Module, mode: str, batch: int, size: int, device: str) -> dict[str, object]:
    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True
    if mode == "qat":
        model.qconfig = quantization.get_default_qat_qconfig("x86")
        model = quantization.prepare_qat(model.train())
    model.to(device)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    images = torch.rand(batch, 3, size, size, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (batch,), device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mode == "bf16"):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    for _ in range(WARM_UP_STEPS):
        step()
    if on_gpu:  # leaves out what autotuning tried
        torch.cuda.reset_peak_memory_stats()
    marks = [time.perf_counter(), *(step() for _ in range(TIMED_STEPS))]
    return {
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "version": torch.__version__,
        "ms_per_step": 1000 * statistics.median(end - start for start, end in pairwise(marks)),
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=DESIGNS)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--export", metavar="FILE")
    parser.add_argument("--mode", choices=["qat", "float", "bf16"], default="qat")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # eager quantization and this exporter are both deprecated
    model = resnet(arguments.model)
    if arguments.export:
        result = export(model, arguments.size, arguments.export)
    else:
        result = time_steps(model, arguments.mode, arguments.batch, arguments.size, arguments.device)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
