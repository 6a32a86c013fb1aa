"""PyTorch's side of the benchmark: exports a network, times its training steps, or times bare int8 GEMMs on cuBLASLt
and a copy within the device. Prints JSON.

PyTorch gets the job that quench gets, at its best settings: batch norm already folded into the convolutions,
channels-last, fused fake-quantization, fused Adam, cuDNN's autotuning, TF32 in every product and, in float, fused
attention. Its batch stays on the device, while quench's steps each load one.
"""

import argparse
import fcntl
import gc
import json
import statistics
import time
import warnings
from collections.abc import Callable
from typing import IO

import torch
from torch import nn
from torch.ao import quantization
from torch_networks import CONVNET_CLASSES, NAMES, network, random_batch

MODES = ["qat", "bf16", "qat_compiled"]
WARM_UPS, ROUNDS, STEPS_BETWEEN_WAITS, KERNELS_BETWEEN_WAITS = 3, 5, 10, 20
# cuBLAS 13.0 and 13.1 may refuse an int8 product with more rows.
MOST_GEMM_ROWS = 65536


def export(model: nn.Module, example: torch.Tensor, path: str) -> None:
    torch.onnx.export(
        model.eval(),
        (example,),
        path,
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "N"}, "logits": {0: "N"}},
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


def time_steps(
    model: nn.Module, mode: str, batch: torch.Tensor, device: str, lock: IO[str] | None
) -> dict[str, object]:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    if mode.startswith("qat"):
        model.qconfig = quantization.get_default_qat_qconfig("x86")
        model = quantization.prepare_qat(model.train())
    model.to(device)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    batch = batch.to(device, memory_format=torch.channels_last if batch.dim() == 4 else torch.preserve_format)
    labels = torch.randint(CONVNET_CLASSES, batch.shape[:1], device=device)
    if mode == "qat_compiled":
        model(batch)  # sizes the observers, which the compiler cannot do
        model = torch.compile(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=mode == "bf16"):
            loss = nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()

    if lock:
        step()
        step()
        fcntl.flock(lock, fcntl.LOCK_EX)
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
    parser.add_argument("what", choices=[*NAMES, "kernels"])
    parser.add_argument("--export", metavar="FILE")
    parser.add_argument("--modes", nargs="*", choices=MODES, default=[], help="the steps to time")
    parser.add_argument(
        "--lock", type=argparse.FileType("a"), help="held in common while warming up, and alone to time"
    )
    parser.add_argument("--trial", action="store_true", help="on tiny sizes")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--gemms", type=json.loads, default=[], help="[[m, n, k], ...]")
    parser.add_argument("--copy-bytes", type=int, default=1 << 30)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # eager quantization and this exporter are both deprecated
    if arguments.lock:
        fcntl.flock(arguments.lock, fcntl.LOCK_SH)
    name, device = arguments.what, arguments.device
    result = {"device": torch.cuda.get_device_name() if device == "cuda" else "cpu", "version": torch.__version__}
    if name == "kernels":
        result |= time_kernels(arguments.gemms, arguments.copy_bytes, device)
    else:
        if arguments.export:
            export(network(name, arguments.trial), random_batch(name, 2, arguments.trial), arguments.export)
        for mode in arguments.modes:
            batch = random_batch(name, arguments.batch, arguments.trial)
            result[mode] = time_steps(network(name, arguments.trial), mode, batch, device, arguments.lock)
            gc.collect()  # or the last mode's tensors would count toward the next one's peak
    print(json.dumps(result))


if __name__ == "__main__":
    main()
