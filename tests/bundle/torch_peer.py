"""PyTorch's side of the benchmark: exports a network and times its training steps, or times bare int8 GEMMs on
cuBLASLt and a copy within the device. Prints JSON.

PyTorch gets the job that quench gets, at its best eager settings: batch norm already folded into the convolutions,
channels-last, fused fake-quantization, fused Adam, cuDNN's autotuning, and its default of TF32 convolutions. Its
batch stays on the device, while quench's steps each load one from the host.
"""

import argparse
import gc
import json
import statistics
import time
import warnings
from collections.abc import Callable

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, quantized

CLASSES, CONVNET_CLASSES = 1000, 10
# Blocks in each stage, and whether they are bottlenecks.
DESIGNS = {"resnet18": ([2, 2, 2, 2], False), "resnet50": ([3, 4, 6, 3], True)}
MODES = ["qat", "bf16", "float"]
WARM_UPS, ROUNDS, STEPS_BETWEEN_WAITS, KERNELS_BETWEEN_WAITS = 3, 5, 4, 20
# cuBLAS 13.0 and 13.1 may refuse an int8 product with more rows.
MOST_GEMM_ROWS = 65536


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


def convnet() -> nn.Module:
    """The layers of the sample model convnet.onnx."""
    torch.manual_seed(0)
    layers = [intrinsic.ConvReLU2d(nn.Conv2d(1, 20, 5), nn.ReLU()), nn.MaxPool2d(2)]
    layers += [intrinsic.ConvReLU2d(nn.Conv2d(20, 20, 5), nn.ReLU()), nn.AvgPool2d(2), nn.Flatten()]
    layers += [intrinsic.LinearReLU(nn.Linear(320, 100), nn.ReLU()), nn.Linear(100, CONVNET_CLASSES)]
    return nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())


def network(name: str) -> nn.Module:
    return convnet() if name == "convnet" else resnet(name)


def export(model: nn.Module, sample_shape: list[int], path: str) -> None:
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, *sample_shape),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "N"}, "logits": {0: "N"}},
        opset_version=17,
        dynamo=False,
    )


def median_ms(work: Callable[[], object], repeats: int, device: str) -> float:
    """Like quench, it waits for a GPU only after several runs."""

    def ms_each(times: int) -> float:
        start = time.perf_counter()
        for _ in range(times):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / times

    ms_each(WARM_UPS)
    if device == "cuda":  # leaves out what autotuning tried
        torch.cuda.reset_peak_memory_stats()
    return statistics.median(ms_each(repeats if device == "cuda" else 1) for _ in range(ROUNDS))


def time_steps(model: nn.Module, mode: str, batch_shape: list[int], device: str) -> dict[str, object]:
    torch.backends.cudnn.benchmark = True
    if mode == "qat":
        model.qconfig = quantization.get_default_qat_qconfig("x86")
        model = quantization.prepare_qat(model.train())
    model.to(device)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    images = torch.rand(batch_shape, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CONVNET_CLASSES, batch_shape[:1], device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mode == "bf16"):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    ms = median_ms(step, STEPS_BETWEEN_WAITS, device)
    return {"ms_per_step": ms, "peak_bytes": torch.cuda.max_memory_allocated() if device == "cuda" else None}


def time_int8_gemm(m: int, n: int, k: int, device: str) -> float:
    """On a GPU, torch._int_mm is one call of cuBLASLt. Sizes are padded as tensor cores want them."""
    m, n, k = max(m, 17), n + -n % 16, k + -k % 16
    a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8, device=device) for rows in (m, n))
    c = torch.empty(m, n, dtype=torch.int32, device=device)

    def time_in(parts: int) -> float:
        pairs = list(zip(a.chunk(parts), c.chunk(parts), strict=True))
        return median_ms(
            lambda: [torch._int_mm(rows, b.t(), out=sums) for rows, sums in pairs], KERNELS_BETWEEN_WAITS, device
        )

    try:
        return time_in(1)
    except RuntimeError:
        return time_in(-(-m // MOST_GEMM_ROWS))


def time_kernels(gemms: list[list[int]], copy_bytes: int, device: str) -> dict[str, object]:
    source = torch.rand(copy_bytes // 4, device=device)
    target = torch.empty_like(source)
    copy_ms = median_ms(lambda: target.copy_(source), KERNELS_BETWEEN_WAITS, device)
    return {
        "copy_bytes_per_ms": 2 * copy_bytes / copy_ms,  # read and written
        "int8_gemm_ms": [time_int8_gemm(*shape, device) for shape in gemms],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("what", choices=[*DESIGNS, "convnet", "kernels"])
    parser.add_argument("--export", metavar="FILE")
    parser.add_argument("--size", type=int, default=224, help="the side of a ResNet's images")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--gemms", type=json.loads, default=[], help="[[m, n, k], ...]")
    parser.add_argument("--copy-bytes", type=int, default=1 << 30)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # eager quantization and this exporter are both deprecated
    name, device = arguments.what, arguments.device
    result = {"device": torch.cuda.get_device_name() if device == "cuda" else "cpu", "version": torch.__version__}
    if name == "kernels":
        result |= time_kernels(arguments.gemms, arguments.copy_bytes, device)
    else:
        sample_shape = [1, 28, 28] if name == "convnet" else [3, arguments.size, arguments.size]
        if arguments.export:
            export(network(name), sample_shape, arguments.export)
        for mode in MODES:
            result[mode] = time_steps(network(name), mode, [arguments.batch, *sample_shape], device)
            gc.collect()  # or the last mode's tensors would count toward the next one's peak
    print(json.dumps(result))


if __name__ == "__main__":
    main()
