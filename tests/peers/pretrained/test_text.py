"""Text models from Hugging Face, on JSON Lines, judged in ONNX Runtime."""

import itertools
import random

import numpy as np
import onnx
import pytest
from transformers import AutoConfig, AutoTokenizer

import language
from generation import Text, divergence, generate, log_softmax, logits_through_cache, perplexity, write_lines
from ort.runtime import LIBRARY, open_session
from program import quench

TAGGER, DECODER = "dslim/bert-base-NER", "distilbert/distilgpt2"
# The reference kernels take seconds for each sample.
CHECKS = {"ref_samples": 1, "runtime_library": LIBRARY}
NAMES = {
    "PER": ["Anna Kowalska", "Tom Okafor", "Mei Lin", "Ferdinand", "Priya Raman", "Jordan", "Lucia Bellandi"],
    "LOC": ["Lisbon", "New Zealand", "Ouagadougou", "Lake Geneva", "Chile", "Ulan Bator", "Texas"],
    "ORG": ["Siemens", "the Red Cross", "Nokia", "the World Bank", "Reuters", "Ajax", "General Motors"],
}
PATTERNS = [
    "PER left ORG last year and moved to LOC .",
    "ORG opened an office in LOC .",
    "In LOC , a spokesman for ORG said on Monday that PER would not be asked to resign over the report .",
    "PER was born in LOC .",
    "After two long weeks in LOC , PER wrote to ORG and asked for more time .",
]


def sentences(count):
    """Each is a list of words with their tags, which follow from how it was put together."""
    choices = list(itertools.product(PATTERNS, *NAMES.values()))
    for pattern, *names in random.Random(0).sample(choices, count):
        chosen, tagged = dict(zip(NAMES, names, strict=True)), []
        for slot in pattern.split():
            prefixes = itertools.chain(["B-"], itertools.repeat("I-"))
            for word in chosen.get(slot, slot).split():
                tagged.append((word, next(prefixes) + slot if slot in chosen and word != "the" else "O"))
        yield tagged


def tagged_line(tokenizer, numbers, sentence):
    """The first piece of each word has its label."""
    encoded = tokenizer([word for word, _ in sentence], is_split_into_words=True)
    pairs = itertools.pairwise([None, *encoded.word_ids()])
    labels = [-100 if word in (None, before) else numbers[sentence[word][1]] for before, word in pairs]
    return {"input_ids": encoded["input_ids"], "labels": labels}


def loss_and_accuracy(path, lines):
    session, losses, hits = open_session(onnx.load(path)), [], []
    for line in lines:
        ids, labels = np.array([line["input_ids"]]), np.array(line["labels"])
        logits = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0][0][labels >= 0]
        losses += list(-log_softmax(logits)[np.arange(len(logits)), labels[labels >= 0]])
        hits += list(logits.argmax(axis=1) == labels[labels >= 0])
    return np.mean(losses), np.mean(hits)


def split(lines, folder):
    return {"data": write_lines(lines[:-32], folder / "a.jsonl"), "eval_data": write_lines(lines[-32:], folder / "b")}


@pytest.mark.parametrize("name", [TAGGER])
def test_a_tagger_trains_with_labels_for_tokens(name, folder, tmp_path, figures):
    source, path = language.tagger(name, folder / "bert_ner.onnx"), tmp_path / "int8.onnx"
    tokenizer, numbers = AutoTokenizer.from_pretrained(name), AutoConfig.from_pretrained(name).label2id
    lines = [tagged_line(tokenizer, numbers, sentence) for sentence in sentences(96)]
    flags = {"steps": 20, "batch": 4, "lr": 1e-5} | CHECKS
    result = quench("quantize", source, output=path, **flags, **split(lines, tmp_path))
    exact, ours = (loss_and_accuracy(model, lines[-32:]) for model in (source, path))
    validation = result["train"]["validation"]
    figures["loss and accuracy in float"] = f"{exact[0]:.4f}, {exact[1]:.2%}"
    figures["after QAT"] = f"{ours[0]:.4f}, {ours[1]:.2%}"
    figures[f"{validation['measure']} before and after QAT"] = f"{validation['before']:.4f}, {validation['after']:.4f}"
    assert result["float"]["loss"] == pytest.approx(exact[0], rel=1e-3)
    assert result["int8"]["loss"] == pytest.approx(ours[0], abs=0.005)
    assert validation["kept"]
    assert ours[0] < exact[0]
    assert ours[1] >= exact[1]


@pytest.mark.parametrize("name", [DECODER])
def test_a_decoder_generates_through_its_cache(name, folder, tmp_path, figures):
    source, path = language.decoder(name, folder / "distilgpt2_cache.onnx"), tmp_path / "int8.onnx"
    tokenizer = AutoTokenizer.from_pretrained(name)
    texts = [tokenizer(" ".join(word for word, _ in sentence))["input_ids"] for sentence in sentences(64)]
    data = split([{"input_ids": ids, "labels": ids} for ids in texts], tmp_path)
    result = quench("quantize", source, output=path, **CHECKS, **data)
    exact, ours = (open_session(onnx.load(model)) for model in (source, path))
    assert [port.shape for port in ours.get_inputs()] == [port.shape for port in exact.get_inputs()]
    figures["perplexity in float"] = f"{result['float']['perplexity']:.1f}"
    figures["in int8"] = f"{result['int8']['perplexity']:.1f}"
    assert perplexity(exact, texts[-32:]) == pytest.approx(result["float"]["perplexity"], rel=1e-3)
    assert perplexity(ours, texts[-32:]) == pytest.approx(result["int8"]["perplexity"], rel=0.02)
    written = generate(ours, texts[-1][:4], 20)
    found = divergence(logits_through_cache(ours, written), Text(exact).append(written))
    figures["KL divergence through the cache"] = f"{found:.4f}"
    assert found < 2 * result["int8"]["kl_divergence"]
