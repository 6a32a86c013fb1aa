"""Quantizes pretrained models with quench and its peers, runs each file in ONNX Runtime, and writes the docs' table.

Every finished result is kept in the cache folder, and is made again only if --redo names its tool.
"""

import argparse
import importlib
import json
import logging
import os
import re
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

PEERS = Path(__file__).resolve().parents[1]
sys.path[1:1] = [str(PEERS), str(PEERS / "pretrained")]

from quantizers import LAST_RESORT, QUANTIZERS, input_name  # noqa: E402
from tasks import Task, all_tasks  # noqa: E402

import their_quantizer  # noqa: E402
from locations import BUILD  # noqa: E402
from ort.foreign_files import with_unsigned_weights  # noqa: E402
from ort.runtime import open_session  # noqa: E402

PAGE = PEERS.parents[1] / "docs/reference/measurements.md"
HEADER = "| Model | Tool | Accuracy | Agreement | Size | Speed | Time to quantize | Setting |"
BATCH = 4
# Each file is timed for about this long, within these numbers of runs.
TIMED_SECONDS, FEWEST_RUNS, MOST_RUNS = 1.0, 6, 100

Result = dict[str, Any]


def processor_seconds() -> float:
    """Of this process and its children, so that neither other work nor the number of cores counts."""
    return sum(os.times()[:4])


def say(text: str) -> None:
    print(time.strftime("%T"), text, file=sys.stderr, flush=True)


def save_whole(path: Path, result: Result) -> None:
    path.with_suffix(".part").write_text(json.dumps(result))
    path.with_suffix(".part").rename(path)


@dataclass
class Comparison:
    """One model, and its folder of the cache."""

    task: Task
    folder: Path

    @cached_property
    def calibration(self) -> np.ndarray:
        return self.task.calibration()

    @cached_property
    def evaluation(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.task.evaluation()

    def result(self, name: str) -> Result | None:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def answers(self, model: onnx.ModelProto) -> np.ndarray:
        session, inputs = open_session(model), self.evaluation[0]
        batches = ({input_name(model): inputs[i : i + BATCH]} for i in range(0, len(inputs), BATCH))
        return np.concatenate([self.task.answers(session.run(None, batch)[0]) for batch in batches])

    def accuracy(self, answers: np.ndarray) -> float | None:
        return None if self.evaluation[1] is None else self.task.score(answers, self.evaluation[1])

    def float_answers(self) -> np.ndarray:
        kept = self.folder / "float.npy"
        if not self.result("float"):
            model = onnx.load(self.task.source())
            np.save(kept, answers := self.answers(model))
            save_whole(self.folder / "float.json", {"accuracy": self.accuracy(answers), "bytes": model.ByteSize()})
        return np.load(kept)

    def screening_outputs(self, model: onnx.ModelProto) -> np.ndarray:
        return their_quantizer.logits_of(model, self.calibration[: self.task.screening_samples])

    @cached_property
    def float_screening_outputs(self) -> np.ndarray:
        return self.screening_outputs(onnx.load(self.task.source()))

    def quantize(self, tool: str) -> Result:
        """Keeps the file of the setting whose outputs are closest to float on calibration samples."""
        _, modules, settings_of = QUANTIZERS[tool]
        settings, source, samples = settings_of(self.task.is_transformer), self.task.source(), self.calibration
        if tool != "quench":
            source = their_quantizer.made_ready(source, self.folder / "ready.onnx")
        for module in modules:
            importlib.import_module(module)
        best, least_error, trial = None, np.inf, self.folder / f"{tool}.trial.onnx"
        for name, write in settings.items():
            if name == LAST_RESORT and best:
                break
            start, error = processor_seconds(), 0.0
            try:
                write(source, samples, trial)
                seconds = processor_seconds() - start
                if len(settings) > 1:
                    outputs = self.screening_outputs(with_unsigned_weights(onnx.load(trial)))
                    error = np.linalg.norm(outputs - self.float_screening_outputs)
            except Exception as failure:
                if tool == "quench":
                    raise
                say(f"{self.task.name}, {tool}, {name}: failed with {failure!r}")
                continue
            say(f"{self.task.name}, {tool}, {name}: {seconds:.0f} s, error {error:.4g}")
            if error < least_error:
                best, least_error = {"setting": name, "seconds": seconds}, error
                trial.rename(self.folder / f"{tool}.onnx")
        trial.unlink(missing_ok=True)
        return best or {"setting": None}

    def measure(self, tool: str) -> None:
        """A peer's answers are those with unsigned weights, since its own may saturate on this processor."""
        exact, result, path = self.float_answers(), self.quantize(tool), self.folder / f"{tool}.onnx"
        if result["setting"]:
            model = onnx.load(path)
            answers = self.answers(model if tool == "quench" else with_unsigned_weights(model))
            result |= {"accuracy": self.accuracy(answers), "agreement": self.task.score(answers, exact)}
            result["bytes"] = model.ByteSize()
        (self.folder / "speed.json").unlink(missing_ok=True)
        save_whole(self.folder / f"{tool}.json", result)
        say(f"{self.task.name}, {tool}: {result}")

    def time_files(self) -> None:
        tools = [tool for tool in QUANTIZERS if (self.result(tool) or {}).get("setting")]
        paths, sample = [self.task.source(), *(self.folder / f"{tool}.onnx" for tool in tools)], self.calibration[:1]
        runs = 1e3 * TIMED_SECONDS / their_quantizer.milliseconds(paths[:1], sample, 2)[0]
        times = their_quantizer.milliseconds(paths, sample, int(np.clip(runs, FEWEST_RUNS, MOST_RUNS)))
        save_whole(self.folder / "speed.json", dict(zip(["float", *tools], times, strict=True)))

    def rows(self) -> list[list[str]]:
        exact, times = self.result("float"), self.result("speed") or {}
        if not exact:
            return []
        speed = f"{times['float']:.3g} ms" if times else ""
        rows = [[f"**{self.task.title}**", "float", percent(exact["accuracy"]), "", size(exact), speed, "", ""]]
        for tool, (title, _, _) in QUANTIZERS.items():
            result = self.result(tool)
            if not (result and result["setting"]):
                rows.append(["", title, *[""] * 5, "fails" if result else "not run"])
                continue
            scores = [percent(result["accuracy"]), percent(result["agreement"])]
            speed = f"{times['float'] / times[tool]:.2f}x" if tool in times else ""
            rows.append(["", title, *scores, size(result), speed, f"{result['seconds']:.0f} s", result["setting"]])
        return rows


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"


def size(result: Result) -> str:
    return f"{result['bytes'] / 1e6:.1f} MB"


def table(comparisons: list[Comparison]) -> str:
    rows = [f"| {' | '.join(row)} |".replace("  ", " ") for each in comparisons for row in each.rows()]
    return "\n".join([HEADER, "|" + "---|" * (HEADER.count("|") - 1), *rows]) + "\n"


def replace_table(page: Path, new: str) -> None:
    text, count = re.subn(rf"{re.escape(HEADER)}\n(\|.*\n)*", lambda _: new, page.read_text())
    if count != 1:
        raise SystemExit(f"{page} does not have one table that begins with {HEADER}")
    page.write_text(text)


def main() -> None:
    tasks = all_tasks(Path(os.environ.get("QUENCH_PRETRAINED") or BUILD / "pretrained"))
    names, tools = [task.name for task in tasks], list(QUANTIZERS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=BUILD / "comparison")
    parser.add_argument("--models", nargs="*", choices=names, default=names, help="measure only these")
    parser.add_argument("--tools", nargs="*", choices=tools, default=tools, help="measure only these")
    parser.add_argument("--redo", nargs="+", choices=[*tools, "speed"], default=[], help="ignore what the cache has")
    parser.add_argument("--write", action="store_true", help=f"also put the table into {PAGE.name}")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for task in (tasks[names.index(name)] for name in arguments.models):
        comparison = Comparison(task, arguments.cache / task.name)
        comparison.folder.mkdir(parents=True, exist_ok=True)
        for tool in arguments.tools:
            if tool in arguments.redo or not comparison.result(tool):
                comparison.measure(tool)
        if "speed" in arguments.redo or not comparison.result("speed"):
            comparison.time_files()
    text = table([Comparison(task, arguments.cache / task.name) for task in tasks])
    print(text, end="")
    if arguments.write:
        replace_table(PAGE, text)


if __name__ == "__main__":
    main()
