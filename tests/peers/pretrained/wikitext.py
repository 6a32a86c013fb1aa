"""WikiText-2 as JSON Lines. The part `valid` is for calibration, training and tuning, and `test` only for reports."""

import random
from pathlib import Path

import pytest
from transformers import AutoTokenizer

import language
from generation import write_lines
from locations import SAMPLES

LENGTH = 128


def text_of(part: str) -> str:
    path = SAMPLES and SAMPLES / "data" / "text" / f"wikitext-2-{part}.txt"
    if not path or not path.exists():
        pytest.skip("QUENCH_SAMPLES does not name a folder with data/text")
    return path.read_text(encoding="utf-8")


def windows(tokenizer: AutoTokenizer, text: str) -> list[dict]:
    """The whole text, in pieces of LENGTH tokens that are their own labels."""
    ids = tokenizer(text, verbose=False)["input_ids"]
    pieces = (ids[start : start + LENGTH] for start in range(0, len(ids) - LENGTH + 1, LENGTH))
    return [{"input_ids": piece, "labels": piece} for piece in pieces]


def sentences(tokenizer: AutoTokenizer, text: str) -> list[dict]:
    """Those of five words or more, without labels."""
    found = (sentence.strip(" .") for line in text.splitlines() if "= " not in line for sentence in line.split(" . "))
    kept = [f"{sentence} ." for sentence in found if sentence.count(" ") >= 4]
    return [{"input_ids": ids} for ids in tokenizer(kept, truncation=True, max_length=LENGTH)["input_ids"]]


def samples(name: str, part: str) -> list[dict]:
    """For one of language.MODELS. They are shuffled, so that the first few come from the whole text."""
    repository, exporter, _ = language.MODELS[name]
    cut = windows if exporter is language.decoder else sentences
    found = cut(AutoTokenizer.from_pretrained(repository), text_of(part))
    random.Random(0).shuffle(found)
    return found


def lines(name: str, part: str, count: int, folder: Path) -> Path:
    """The file of the first `count` samples, which is written the first time."""
    path = folder / f"wikitext.{name}.{part}.{count}.jsonl"
    if not path.exists():
        write_lines(samples(name, part)[:count], path.with_suffix(".unfinished")).rename(path)
    return path
