"""A decoder with a key-value cache, quantized from token ids alone and then run a token at a time."""

import numpy as np
import onnx
import pytest

from generation import Text, divergence, generate, logits_through_cache, perplexity, write_lines
from nets import save
from program import quench
from runtime import LIBRARY, open_session
from text_models import parse

VOCABULARY = 16
DECODER = """
decoder (int64[N, T] input_ids, int64[N, S] attention_mask, int64[N, T] position_ids,
         float[N, P, 16] past_key, float[N, P, 16] past_value)
    => (float[N, T, 16] logits, float[N, S, 16] present_key, float[N, S, 16] present_value)
    <int64[1] one = {1}, int64[1] two = {2}, int64 columns = {1}, float low = {-1e30}, float gain = {4}> {
    words = Gather($table[16,16], input_ids)
    places = Gather($positions[32,16], position_ids)
    sum = Add(words, places)
    x = Mul(sum, gain)
    query = MatMul(x, $wq[16,16])
    key = MatMul(x, $wk[16,16])
    value = MatMul(x, $wv[16,16])
    present_key = Concat<axis = 1>(past_key, key)
    present_value = Concat<axis = 1>(past_value, value)
    keys = Transpose<perm = [0, 2, 1]>(present_key)
    scores = MatMul(query, keys)
    counts = CumSum<exclusive = 1>(attention_mask, columns)
    of_keys = Unsqueeze(counts, one)
    of_queries = Unsqueeze(position_ids, two)
    is_earlier = LessOrEqual(of_keys, of_queries)
    is_real = Cast<to = 9>(attention_mask)
    real_keys = Unsqueeze(is_real, one)
    is_seen = And(is_earlier, real_keys)
    seen = Where(is_seen, scores, low)
    shares = Softmax(seen)
    mixed = MatMul(shares, present_value)
    hidden = Add(mixed, x)
    logits = MatMul(hidden, $head[16,16])
}
"""


@pytest.fixture(scope="module")
def texts():
    """The model's own, so that it is far better than chance on them."""
    session, random = open_session(parse(DECODER)), np.random.default_rng(0)
    return [generate(session, random.integers(VOCABULARY, size=2).tolist(), random.integers(2, 22)) for _ in range(96)]


@pytest.mark.parametrize(("has_labels", "steps"), [(False, 0), (False, 20), (True, 20)])
def test_it_keeps_its_cache_and_its_figures_are_the_runtimes(texts, tmp_path, has_labels, steps):
    exact, path, judged = parse(DECODER), tmp_path / "int8.onnx", texts[64:]
    lines = [{"input_ids": ids} | ({"labels": ids} if has_labels else {}) for ids in texts]
    data = {"data": write_lines(lines[:64], tmp_path / "a"), "eval_data": write_lines(lines[64:], tmp_path / "b")}
    source = save(exact, tmp_path / "float.onnx")
    result = quench("quantize", source, output=path, activations="static", steps=steps, runtime_library=LIBRARY, **data)
    ours = onnx.load(path)
    assert ours.graph.input == exact.graph.input
    assert ours.graph.output == exact.graph.output

    session, exact_session = open_session(ours), open_session(exact)
    stepwise = np.concatenate([logits_through_cache(session, ids) for ids in judged])
    expected = np.concatenate([Text(exact_session).append(ids) for ids in judged])
    assert divergence(stepwise, expected) == pytest.approx(result["int8"]["kl_divergence"], rel=0.01)
    assert (stepwise.argmax(1) == expected.argmax(1)).mean() == pytest.approx(result["int8"]["agreement"], abs=0.005)
    assert result["int8"]["agreement"] > 0.9
    if has_labels:
        assert perplexity(exact_session, judged) == pytest.approx(result["float"]["perplexity"], rel=1e-5)
        assert perplexity(session, judged) == pytest.approx(result["int8"]["perplexity"], rel=1e-3)
        assert result["train"]["validation"]["after"] < result["train"]["validation"]["before"]


def test_by_default_it_is_dynamic_and_its_figures_are_those_of_whole_texts(texts, tmp_path):
    exact, path, judged = parse(DECODER), tmp_path / "int8.onnx", [ids[:4] for ids in texts[64:]]
    data = {
        "data": write_lines(({"input_ids": ids} for ids in texts[:64]), tmp_path / "a"),
        "eval_data": write_lines(({"input_ids": ids} for ids in judged), tmp_path / "b"),
    }
    source = save(exact, tmp_path / "float.onnx")
    result = quench("quantize", source, output=path, batch=1, runtime_library=LIBRARY, **data)
    ours = onnx.load(path)
    assert (result["activations"], ours.graph.input) == ("dynamic", exact.graph.input)
    session, exact_session = open_session(ours), open_session(exact)
    whole, expected = (np.concatenate([Text(s).append(ids) for ids in judged]) for s in (session, exact_session))
    stepwise = np.concatenate([logits_through_cache(session, ids) for ids in judged])
    assert divergence(whole, expected) == pytest.approx(result["int8"]["kl_divergence"], rel=0.01)
    assert divergence(stepwise, expected) < 1.5 * result["int8"]["kl_divergence"]


@pytest.mark.parametrize("opset", [13, 17])
def test_a_layer_may_read_the_empty_cache(texts, tmp_path, opset):
    text = DECODER.replace("present_key = Concat<axis = 1>(past_key", "old = MatMul(past_key, $wo[16,16])\n@(old")
    exact = parse(text.replace("@", "present_key = Concat<axis = 1>"), opset)
    data = write_lines(({"input_ids": ids} for ids in texts[:32]), tmp_path / "a")
    source = save(exact, tmp_path / "float.onnx")
    for name, flags in {"dynamic": {}, "in_float": {"activations": "static", "skip": "old"}}.items():
        quench("quantize", source, output=tmp_path / f"{name}.onnx", data=data, runtime_library=LIBRARY, **flags)
        found = logits_through_cache(open_session(onnx.load(tmp_path / f"{name}.onnx")), [9, 6, 15])
        assert divergence(found, logits_through_cache(open_session(exact), [9, 6, 15])) < 0.02
