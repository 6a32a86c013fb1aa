"""whisper-tiny with a quantized encoder, on sentences that it was not calibrated on."""

import shutil

import numpy as np
import onnxruntime
import pytest

import speech
from program import quench

CALIBRATION_SENTENCES, SENTENCES = 8, 24


@pytest.fixture
def name():
    return "whisper-tiny's encoder"


def encode(path, features):
    session = onnxruntime.InferenceSession(path)
    return np.concatenate([session.run(None, {"features": one[None]})[0] for one in features])


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_transcripts_are_those_of_the_float_model(folder, tmp_path, figures):
    source, output, data = speech.export_encoder(folder), tmp_path / "int8.onnx", tmp_path / "features.npy"
    heard, texts = speech.sentences(0, CALIBRATION_SENTENCES), speech.sentences(1, SENTENCES)
    assert not set(heard) & set(texts)
    np.save(data, speech.features(heard))
    result = quench("quantize", source, data=data, output=output, verify_samples=1, ref_samples=1)
    assert result["ok"]
    features = speech.features(texts)
    exact, ours = encode(source, features), encode(output, features)
    wanted, found = speech.transcripts(exact), speech.transcripts(ours)
    figures |= {
        "transcripts as in float": f"{np.sum(found == wanted)} of {SENTENCES}",
        "the float model's that are right": f"{np.sum(wanted == list(map(speech.plain, texts)))} of {SENTENCES}",
        "output error": f"{np.linalg.norm(ours - exact) / np.linalg.norm(exact):.1%}",
    }
    assert list(found) == list(wanted)
