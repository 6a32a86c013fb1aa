"""Finding the library of an installed onnxruntime, for the `runtime` check."""

import importlib.util
import os
import sys
from pathlib import Path


def announce_runtime() -> None:
    """Names it in the environment, unless the user has named one there. This does not import onnxruntime."""
    module = sys.modules.get("onnxruntime")
    spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec("onnxruntime")
    for folder in (spec and spec.submodule_search_locations) or []:
        for path in sorted(Path(folder, "capi").glob("libonnxruntime.so*")):
            os.environ.setdefault("QUENCH_ONNXRUNTIME", str(path))
