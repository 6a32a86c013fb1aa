"""Where the build and the optional data are."""

import os
from pathlib import Path

BUILD = Path(os.environ.get("QUENCH_BUILD") or Path(__file__).resolve().parents[2] / "build")
PACKAGE = BUILD / "python"  # where the wheel is installed
SAMPLES = Path(os.environ["QUENCH_SAMPLES"]) if os.environ.get("QUENCH_SAMPLES") else None
FASHION_MNIST = Path(os.environ.get("QUENCH_FASHION_MNIST") or "/usr/share/datasets/fashion-mnist")
SAMPLE_MODELS = ["convnet", "resnet8", "mobilenet"]
