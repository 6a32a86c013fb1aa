"""whisper-tiny with a quantized encoder, on sentences that it was not calibrated on."""

from types import SimpleNamespace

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


@pytest.fixture(scope="module")
def job(folder, tmp_path_factory):
    work = tmp_path_factory.mktemp("whisper")
    source, output, data = speech.export_encoder(folder), work / "int8.onnx", work / "features.npy"
    heard, texts = speech.sentences(0, CALIBRATION_SENTENCES), speech.sentences(1, SENTENCES)
    assert not set(heard) & set(texts)
    np.save(data, speech.features(heard))
    result = quench("quantize", source, data=data, output=output, verify_samples=1, ref_samples=1)
    features = speech.features(texts)
    return SimpleNamespace(result=result, texts=texts, exact=encode(source, features), ours=encode(output, features))


def test_the_default_remedies_keep_the_encoders_output(job, figures):
    """Without them the error is about 70%."""
    error = np.linalg.norm(job.ours - job.exact) / np.linalg.norm(job.exact)
    figures["output error"] = f"{error:.1%}"
    assert job.result["ok"]
    assert job.result["calibrate"]["equalization"]
    assert job.result["calibrate"]["float_attention"]
    assert error < 0.15


def test_transcripts_are_those_of_the_float_model(job, figures):
    wanted, found = speech.transcripts(job.exact), speech.transcripts(job.ours)
    figures |= {
        "transcripts as in float": f"{np.sum(found == wanted)} of {SENTENCES}",
        "the float model's that are right": f"{np.sum(wanted == list(map(speech.plain, job.texts)))} of {SENTENCES}",
    }
    assert list(found) == list(wanted)
