"""distilgpt2 with 4-bit weights in groups, judged in ONNX Runtime."""

import timeit

import pytest

import language
import wikitext
from generation import Text, one_thread, perplexity, read_ids, seconds_per_token
from ort.runtime import LIBRARY
from program import QuenchError, quench

CALIBRATED, GATED, JUDGED = 32, 8, 128


@pytest.fixture
def name():
    return "distilgpt2"


def quantize(name, folder, path, **flags):
    data, gated = (wikitext.lines(name, *part, folder) for part in (("valid", CALIBRATED), ("test", GATED)))
    checks = {"eval_data": gated, "verify_samples": 2, "ref_samples": 1, "runtime_library": LIBRARY}
    return quench("quantize", language.exported(name, folder), output=path, **{"data": data} | checks | flags)


def test_groups_make_a_decoder_small_and_keep_its_perplexity(name, folder, figures, tmp_path):
    paths = [language.exported(name, folder), tmp_path / "int4.onnx"]
    result = quantize(name, folder, paths[1], activations="float", weight_bits=4, group_size=32)
    texts = read_ids(wikitext.lines(name, "test", JUDGED, folder))
    sessions = [one_thread(path) for path in paths]
    exact, ours = (perplexity(session, texts) for session in sessions)
    slow, fast = seconds_per_token(sessions, texts[0])
    figures["file in 4-bit groups, MB"] = (
        f"{paths[1].stat().st_size / 1e6:.1f} from {paths[0].stat().st_size / 1e6:.1f}"
    )
    figures[f"perplexity of {sum(len(ids) - 1 for ids in texts)} tokens"] = f"{ours:.2f} from {exact:.2f}"
    figures["ms for a token"] = f"{1e3 * fast:.2f} from {1e3 * slow:.2f}"
    slow, fast = (min(timeit.repeat(lambda s=each: Text(s).append(texts[0]), number=1, repeat=3)) for each in sessions)
    figures[f"ms for a prompt of {len(texts[0])} tokens"] = f"{1e3 * fast:.0f} from {1e3 * slow:.0f}"
    assert result["verify"]["freeze"]["mismatches"] == 0
    assert paths[1].stat().st_size < 120e6
    assert ours < 1.05 * exact


def test_four_bits_without_groups_fail_the_gate(name, folder, tmp_path):
    few = wikitext.lines(name, "valid", 8, folder)
    with pytest.raises(QuenchError) as failure:
        quantize(name, folder, tmp_path / "ruined.onnx", data=few, activations="static", weight_bits=4)
    assert not failure.value.result["gate"]["ok"]
    assert "--activations float --weight-bits 4" in failure.value.result["advice"]
    assert not (tmp_path / "ruined.onnx").exists()
