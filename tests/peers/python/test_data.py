"""The forms that data takes, and the passes over it."""

import collections
import itertools

import numpy as np
import onnx
import pytest
import quench

import torch
from jobs import ON_CPU, Noisy, batches_of, calibrated, evaluate, loader_of, quantize, same_bytes
from package import from_text


class Samples(torch.utils.data.Dataset):
    def __init__(self, arrays):
        self.arrays = arrays

    def __len__(self):
        return len(self.arrays["x"])

    def __getitem__(self, index):
        return torch.from_numpy(self.arrays["x"][index]), int(self.arrays["labels"][index])


def reusing_memory(arrays):
    x, labels = arrays["x"][:64].copy(), arrays["labels"][:64].copy()
    for x[:], labels[:] in batches_of(arrays, 64):
        yield x, labels


FORMS = {
    "dict of arrays": lambda a: a,
    "tuple of arrays": lambda a: (a["x"], a["labels"]),
    "float64 and lists": lambda a: {"x": a["x"].astype(np.float64), "y": a["labels"].tolist()},
    "list of tuples": batches_of,
    "DataLoader": loader_of,
    "DataLoader with workers": lambda a: loader_of(a, shuffle=True, num_workers=1),
    "generator": lambda a: iter(batches_of(a)),
    "generator that reuses memory": reusing_memory,
    "dicts with other keys": lambda a: [
        collections.UserDict(image=x, target=y, index=np.arange(len(x)), path=["p"] * len(x)) for x, y in batches_of(a)
    ],
    "dict and labels": lambda a: [({"x": x}, y) for x, y in batches_of(a)],
    "tuples of images": lambda a: torch.utils.data.DataLoader(
        Samples(a), 50, collate_fn=lambda s: tuple(zip(*s, strict=True))
    ),
    "Dataset": Samples,
    "generator of samples": lambda a: ({"x": x.tolist(), "label": y} for x, y in zip(*a.values(), strict=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_files_figures(arrays, form):
    result = evaluate(FORMS[form](arrays))
    assert (result["samples"], result["top1"]) == (512, 1)
    assert result["loss"] == pytest.approx(evaluate("data.npz")["loss"], rel=1e-5)
    assert evaluate(FORMS[form](arrays), limit=70)["samples"] == 70


def test_training_gets_new_epochs_and_evaluation_the_same_batches(arrays):
    train, val = Noisy(arrays), Noisy(arrays)
    result = quantize(train, eval_data=val, steps=30, eval_limit=100)
    assert (result["train"]["steps"], result["int8"]["samples"]) == (30, 100)
    assert len(set(train.firsts)) == len(train.firsts) == 3
    assert len(val.firsts) == 1


def test_a_loader_too_large_to_keep_is_read_again_with_the_same_random_numbers(arrays, monkeypatch):
    monkeypatch.setattr("quench._passes.MOST_BYTES_KEPT", 50_000)
    noisy, seeded = Noisy(arrays), loader_of(arrays, shuffle=True, drop_last=True, generator=torch.Generator())
    assert quantize(arrays, eval_data=noisy)["int8"]["samples"] == 512
    assert len(noisy.firsts) > 2
    assert len(set(noisy.firsts)) == 1
    assert quantize(arrays, eval_data=seeded)["int8"]["samples"] == 480
    with pytest.raises(quench.InvalidInput, match="only once"):
        quantize(arrays, eval_data=iter(batches_of(arrays)))


@pytest.mark.parametrize("most_bytes", [50_000, 1 << 30])
def test_held_out_samples_of_a_shuffling_loader_are_never_trained_on(arrays, monkeypatch, most_bytes):
    monkeypatch.setattr("quench._passes.MOST_BYTES_KEPT", most_bytes)
    trained, judged = set(), set()

    def loss(outputs, batch):
        trained.update(batch[2].tolist())
        return torch.nn.functional.cross_entropy(outputs, batch[1])

    def metric(outputs, batch):
        judged.update(batch[2].tolist())
        return (outputs.argmax(1) == batch[1]).float().mean()

    quantize(loader_of(arrays | {"index": np.arange(512)}, shuffle=True), loss=loss, metric=metric, steps=30)
    assert len(judged) == 100
    assert trained == set(range(512)) - judged


def test_epochs_count_a_loader_without_a_length(arrays):
    for data in (Noisy(arrays, 32), loader_of(arrays, 32), Samples(arrays)):
        assert calibrated().train(data, epochs=2, quiet=True, **ON_CPU)["steps"] == 32
        assert quantize(data, eval_data=arrays, epochs=2)["train"]["steps"] == 32


def test_a_seed_repeats_a_loader_that_shuffles(arrays):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        torch.rand(1)
        quantize(Noisy(arrays), eval_data=arrays, steps=15, seed=seed, output=name)
    assert same_bytes("a", "b")
    assert not same_bytes("a", "c")


def test_a_generator_serves_where_one_pass_does(arrays):
    batches = batches_of(arrays)
    assert quantize(iter(batches))["ok"]
    assert quantize(itertools.cycle(batches))["held_out"]
    assert quantize(itertools.cycle(batches), eval_data=iter(batches), steps=30)["train"]["steps"] == 30
    assert quantize(iter(batches), eval_data=arrays, epochs=1)["train"]["steps"] == len(batches)


@pytest.mark.parametrize("options", [{"steps": 30}, {"epochs": 2}, {"search": True}, {"steps": 2, "eval_data": None}])
def test_a_generator_that_is_needed_twice_is_refused(arrays, options):
    with pytest.raises(quench.InvalidInput, match="data is a generator, which can be read only once"):
        quantize((batch for batch in batches_of(arrays)), **{"eval_data": arrays} | options)


def test_bad_data_is_named(arrays):
    with pytest.raises(quench.InvalidInput, match="eval_data is empty"):
        quantize(arrays, eval_data=[])
    with pytest.raises(quench.InvalidInput, match="the data has 'a', 'b', but the model takes 'x'"):
        evaluate({"a": arrays["x"], "b": arrays["x"]})
    with pytest.raises(quench.InvalidInput, match="the input 'x' got a str"):
        evaluate(["some text"])
    with pytest.raises(quench.InvalidInput, match="shape"):
        evaluate([arrays["x"][:, :2]])
    with pytest.raises(TypeError, match="data must be a path"):
        evaluate(None)
    with pytest.warns(UserWarning, match="nothing reads its 'classes'") as caught:
        quench.evaluate("model.onnx", {"x": arrays["x"], "classes": arrays["labels"]}, **ON_CPU)
    assert caught[0].filename == __file__


def text_model():
    graph = """net (int64[N, T] input_ids, int64[N, T] attention_mask) => (float[N, 3] logits) {
        one = Constant <value_ints = [1]> ()
        two = Constant <value_ints = [2]> ()
        e = Gather (table, input_ids)
        m = Cast <to = 1> (attention_mask)
        u = Unsqueeze (m, two)
        p = Mul (e, u)
        s = ReduceSum <keepdims = 0> (p, one)
        logits = Gemm <transB = 1> (s, w)
    }"""
    return from_text(graph, table=(50, 16), w=(3, 16))


def test_rows_of_tokens_are_padded_without_effect():
    random = np.random.default_rng(0)
    rows = [
        {"text": "words", "input_ids": random.integers(1, 50, 1 + i % 21).tolist(), "label": i % 3} for i in range(90)
    ]
    alone = [
        {"input_ids": [row["input_ids"]], "attention_mask": [[1] * len(row["input_ids"])], "labels": [row["label"]]}
        for row in rows
    ]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    expected = evaluate(alone, text_model())["loss"]
    assert evaluate(rows, text_model(), batch=7)["loss"] == pytest.approx(expected, rel=1e-5)
    assert evaluate(columns, text_model())["loss"] == pytest.approx(expected, rel=1e-5)
    assert quantize(rows, text_model(), eval_data=rows[:40], steps=5, max_drop=1)["verify"]["ok"]


def test_a_model_that_fixes_its_batch_size_takes_any_loader(arrays):
    graph = """net (float[1, 3, 8, 8] x) => (float[1, 5] y) {
        shape = Constant <value_ints = [1, 192]> ()
        f = Reshape (x, shape)
        y = Gemm <transB = 1> (f, w)
    }"""

    def loss(outputs, batch):
        assert torch.allclose(outputs, batch[0].flatten(1) @ weights.T, atol=1)
        return torch.nn.functional.cross_entropy(outputs, batch[1])

    model = from_text(graph, w=(5, 192))
    weights = torch.tensor(onnx.numpy_helper.to_array(model.graph.initializer[0]))
    for function in (None, loss):
        assert quantize(loader_of(arrays), model, eval_data=loader_of(arrays), steps=5, loss=function, max_drop=1)["ok"]
