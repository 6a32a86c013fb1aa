"""The peak memory of whole post-training jobs, beside the model's distinct weights; and what recomputing saves."""

import json
import os
import time
from pathlib import Path

import numpy as np
import random_gpt2
from locations import BUILD, SAMPLES
from ort.runtime import LIBRARY
from peak import MIB, output_and_peak
from report import number, print_heading, print_row
from workloads import Bench

# The width and the blocks.
GPT2, TENFOLD = (768, 12), (1536, 41)
MODES = {mode: ["--activations", mode] for mode in ("static", "dynamic", "float")}
GROUPS = ["--weight-bits", 4, "--group-size", 32]
GATE_FAILED = 1


def measure(bench: Bench, name: str, size: tuple[int, int], command: str, model: Path, *flags: object) -> None:
    """Random weights may fail the gate, which comes after all the work."""
    start = time.perf_counter()
    output = bench.folder / "footprint.onnx"
    _, peak = output_and_peak(BUILD / "quench", command, model, "-o", output, *flags, statuses=(0, GATE_FAILED))
    times = peak / (4 * random_gpt2.count_weights(*size))
    print_row(name, number(peak / MIB), number(times), number(time.perf_counter() - start))
    for path in bench.folder.glob("footprint.*"):
        path.unlink()


def measure_jobs(bench: Bench, size: tuple[int, int], model: Path, data: tuple[Path, Path], jobs: dict) -> None:
    title = f"Peak memory of a job on {number(4 * random_gpt2.count_weights(*size) / MIB)} MiB of weights"
    print_heading(title, "Job", "MiB", "Times the weights", "Seconds")
    common = ["--data", data[0], "--eval-data", data[1], "--device", "cpu", "--threads", bench.threads]
    for name, flags in jobs.items():
        measure(bench, name, size, "quantize", model, *common, *flags)
    measure(bench, "compress", size, "compress", model, *GROUPS)


def measure_gpt2(bench: Bench) -> None:
    if not SAMPLES or not (SAMPLES / "data" / "text").is_dir():
        print("\nThe table of gpt2's memory needs data/text in the sample folder.")
        return
    import language  # here, since no other table needs transformers
    import wikitext

    folder = Path(os.environ.get("QUENCH_PRETRAINED") or BUILD / "pretrained")
    data = wikitext.lines("gpt2", "valid", 16, folder), wikitext.lines("gpt2", "test", 2, folder)
    jobs = MODES | {"dynamic, with ONNX Runtime": [*MODES["dynamic"], "--runtime-library", LIBRARY]}
    measure_jobs(bench, GPT2, language.exported("gpt2", folder), data, jobs)


def write_tokens(path: Path) -> None:
    rows = np.random.default_rng(0).integers(random_gpt2.VOCABULARY, size=(1, 128)).tolist()
    path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))


def measure_tenfold(bench: Bench) -> None:
    """Takes about 25 GB of disk."""
    model = bench.file("tenfold.onnx", lambda path: random_gpt2.save(path, *TENFOLD))
    tokens = bench.file("tokens.jsonl", write_tokens)
    measure_jobs(bench, TENFOLD, model, (tokens, tokens), MODES)


def measure_recomputing(bench: Bench) -> None:
    print_heading("A QAT step with and without recomputing", "Model", "Batch", "`--recompute`", "MiB", "ms")
    for name in bench.arguments.models or ["vit_s"]:
        for recomputes in (False, True):
            step = bench.quench("bench", bench.calibrated(name), batch=bench.batch(name), steps=3, recompute=recomputes)
            figures = number(step["peak_bytes"] / MIB), number(step["ms_per_step"])
            print_row(name, bench.batch(name), "yes" if recomputes else "no", *figures)
