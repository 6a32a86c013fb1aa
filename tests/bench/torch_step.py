"""PyTorch's training step at its best eager settings: fused modules, fake-quantization and Adam, and channels-last.

As a program, it runs a few quantization-aware steps and prints the most bytes that tensors held in one.
"""

import argparse
import statistics
import time
import warnings
from itertools import accumulate
from pathlib import Path

import onnx
import torch
from eager_model import EagerModel
from torch.ao import quantization
from workloads import sample_shape

CLASSES = 10


class TorchStep:
    def __init__(self, folded: Path, batch: int, quantized: bool, compiled: bool = False) -> None:
        warnings.simplefilter("ignore")  # eager quantization is deprecated
        torch.manual_seed(0)
        source = onnx.load(folded)
        self.images = torch.rand(batch, *sample_shape(source)).to(memory_format=torch.channels_last)
        self.labels = torch.arange(batch) % CLASSES
        self.model = EagerModel(source)
        with torch.no_grad():
            self.model.check(self.images[:1])
        del self.model.source
        if quantized:
            self.model.qconfig = quantization.get_default_qat_qconfig("x86")
            quantization.prepare_qat(self.model.train(), inplace=True)
        self.model.to(memory_format=torch.channels_last)
        self.forward = torch.compile(self.model) if compiled else self.model
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-4, fused=True)
        self.run()

    def run(self) -> float:
        """Returns its milliseconds."""
        start = time.perf_counter()
        torch.nn.functional.cross_entropy(self.forward(self.images), self.labels).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return 1000 * (time.perf_counter() - start)

    def median_ms(self, steps: int) -> float:
        return statistics.median(self.run() for _ in range(steps))

    def peak_tensor_bytes(self) -> int:
        moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        held = sum(tensor.nbytes for tensor in (self.images, *self.model.state_dict().values(), *moments))
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
            self.run()
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        return held + max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("batch", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(TorchStep(arguments.model, arguments.batch, quantized=True).peak_tensor_bytes())


if __name__ == "__main__":
    main()
