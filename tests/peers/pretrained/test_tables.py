"""distilgpt2, whose tied head has outlier channels, with static int8 activations. It is judged in ONNX Runtime."""

import pytest

import language
import wikitext
from generation import one_thread, perplexity, read_ids, seconds_per_token
from ort.runtime import LIBRARY
from program import quench


@pytest.mark.parametrize("name", ["distilgpt2"])
def test_a_tied_head_bears_static_int8(name, folder, tmp_path, figures):
    source, path = language.exported(name, folder), tmp_path / "int8.onnx"
    data = {"data": wikitext.lines(name, "valid", 32, folder), "eval_data": wikitext.lines(name, "test", 8, folder)}
    checks = {"ref_samples": 1, "verify_samples": 1, "runtime_library": LIBRARY}
    result = quench("quantize", source, output=path, activations="static", **data, **checks)
    trial = result["calibrate"]["remedies"][0]
    sessions, texts = [one_thread(source), one_thread(path)], read_ids(wikitext.lines(name, "test", 128, folder))
    exact, ours = (perplexity(session, texts) for session in sessions)
    slow, fast = seconds_per_token(sessions, texts[0])
    figures["MB in float, and in static int8"] = f"{source.stat().st_size / 1e6:.0f}, {path.stat().st_size / 1e6:.0f}"
    figures["perplexity"] = f"{exact:.2f}, {ours:.2f}"
    figures["ms for a token"] = f"{1e3 * slow:.1f}, {1e3 * fast:.1f}"
    figures["KL divergence without float outliers, and with"] = (
        f"{trial['error_without']:.3f}, {trial['error_with']:.3f}"
    )
    assert (trial["name"], trial["applied"]) == ("head_outliers", True)
    assert path.stat().st_size < 90e6
    assert ours < 1.02 * exact
