"""Text models by default, which is dynamic quantization, beside float and ONNX Runtime's own dynamic quantizer."""

import onnx
import pytest

import encoders
import language
import wikitext
from generation import generate, one_thread, perplexity, read_ids
from ort.runtime import LIBRARY
from program import quench

SENTENCES, WINDOWS = 512, 64
MOST_SIZE_RATIO, MOST_RISE = 1.03, 0.02


def quantize_by_default(name, count, folder, path):
    data = wikitext.lines(name, "valid", count, folder)
    result = quench("quantize", language.exported(name, folder), output=path, data=data, runtime_library=LIBRARY)
    assert (result["activations"], result["gate"]["ok"], result["verify"]["ok"]) == ("dynamic", True, True)
    assert result["verify"]["runtime"]["layer_values"] > 0
    return result


@pytest.mark.parametrize(("name", "closeness"), [("distilbert", "same_class"), ("minilm", "pooled_cosine")])
def test_an_encoder_is_as_small_and_as_near_to_float(name, closeness, folder, tmp_path, figures):
    source, path = language.exported(name, folder), tmp_path / "int8.onnx"
    quantize_by_default(name, 128, folder, path)
    files = [source, encoders.their_file(source), path]
    sentences = read_ids(wikitext.lines(name, "test", SENTENCES, folder))
    sessions = [one_thread(file) for file in files]
    exact, *results = (encoders.outputs(session, sentences) for session in sessions)
    sizes = [file.stat().st_size for file in files]
    errors = [encoders.relative_error(found, exact) for found in results]
    near = [getattr(encoders, closeness)(found, exact) for found in results]
    times = encoders.seconds_per_sentence(sessions, sentences[:32])
    figures["MB: float, ONNX Runtime's, ours"] = ", ".join(f"{size / 1e6:.2f}" for size in sizes)
    figures["ms for a sentence"] = ", ".join(f"{1e3 * time:.2f}" for time in times)
    figures["output error: ONNX Runtime's, ours"] = ", ".join(f"{error:.2%}" for error in errors)
    figures["same class, or cosine"] = ", ".join(f"{value:.4f}" for value in near)
    assert sizes[2] <= MOST_SIZE_RATIO * sizes[1]
    assert errors[1] <= errors[0]
    assert near[1] >= near[0]


@pytest.mark.parametrize("name", ["distilgpt2"])
def test_a_decoder_keeps_its_perplexity_and_its_cache(name, folder, tmp_path, figures):
    source, path = language.exported(name, folder), tmp_path / "int8.onnx"
    quantize_by_default(name, 32, folder, path)
    ours, exact = (onnx.load(file).graph for file in (path, source))
    assert (ours.input, [port.name for port in ours.output]) == (exact.input, [port.name for port in exact.output])
    texts = read_ids(wikitext.lines(name, "test", WINDOWS, folder))
    in_float, in_int8 = (perplexity(one_thread(file), texts) for file in (source, path))
    figures["perplexity: float, ours"] = f"{in_float:.2f}, {in_int8:.2f}"
    figures["MB"] = f"{source.stat().st_size / 1e6:.1f}, {path.stat().st_size / 1e6:.1f}"
    assert in_int8 <= (1 + MOST_RISE) * in_float
    assert len(generate(one_thread(path), texts[0][:8], 8)) == 16
