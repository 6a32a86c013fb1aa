"""PyTorch's training step at its best eager settings: fused modules, fake-quantization and Adam, and channels-last.

As a program, it runs a few quantization-aware steps and prints the most bytes that tensors held in one.
"""

import argparse
import statistics
import time
import warnings
from itertools import accumulate
from pathlib import Path

import encoders
import onnx
import torch
from eager_model import EagerModel
from torch import Tensor, nn
from torch.ao import quantization
from workloads import sample_shape

CLASSES = 10


class TorchStep:
    def __init__(self, model: nn.Module, batch: Tensor, quantized: bool, compiled: bool = False) -> None:
        warnings.simplefilter("ignore")  # eager quantization is deprecated
        self.model, self.labels = model, torch.arange(len(batch)) % CLASSES
        self.batch = batch.to(memory_format=torch.channels_last) if batch.ndim == 4 else batch
        if quantized:
            model.qconfig = quantization.get_default_qat_qconfig("x86")
            quantization.prepare_qat(model.train(), inplace=True)
            encoders.keep_floats_as_quench_does(model)
        model.to(memory_format=torch.channels_last)
        self.forward = model
        self.optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
        self.run()  # sizes the observers, which the compiler cannot do
        if compiled:
            torch.compiler.reset()
            # By default it skips the quantizers' code, and so breaks the graph at every layer.
            self.forward = torch.compile(torch._dynamo.dont_skip_tracing(model.forward), dynamic=False, fullgraph=True)
            self.run()

    def run(self) -> float:
        """Returns its milliseconds."""
        start = time.perf_counter()
        torch.nn.functional.cross_entropy(self.forward(self.batch), self.labels).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return 1000 * (time.perf_counter() - start)

    def median_ms(self, steps: int) -> float:
        return statistics.median(self.run() for _ in range(steps))

    def peak_tensor_bytes(self) -> int:
        moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        held = sum(tensor.nbytes for tensor in (self.batch, *self.model.state_dict().values(), *moments))
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
            self.run()
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        return held + max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))


def model_and_batch(folded: Path, batch: int) -> tuple[nn.Module, Tensor]:
    """For a convolutional network."""
    torch.manual_seed(0)
    source = onnx.load(folded)
    model, images = EagerModel(source), torch.rand(batch, *sample_shape(source))
    with torch.no_grad():
        model.check(images[:1])
    del model.source
    return model, images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("batch", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(TorchStep(*model_and_batch(arguments.model, arguments.batch), quantized=True).peak_tensor_bytes())


if __name__ == "__main__":
    main()
