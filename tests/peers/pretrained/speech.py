"""whisper-tiny's encoder as ONNX, sentences spoken by Piper, and the transcripts that the float decoder makes."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

REPOSITORY = "openai/whisper-tiny"
SAMPLE_RATE = 16000
MOST_TOKENS = 48
VOICES = ["en_US-ljspeech-medium", "en_US-john-medium"]
SUBJECTS = ["The teacher", "My brother", "A young woman", "The old man", "Our doctor", "The manager", "Her friend"]
ACTIONS = ["opened", "found", "painted", "carried", "bought", "cleaned", "wanted", "photographed"]
OBJECTS = ["a small window", "the yellow table", "another picture", "the heavy machine", "a beautiful house"]
ENDINGS = ["in the morning", "after dinner", "near the station", "last summer", "before the meeting", "yesterday"]


@cache
def whisper() -> tuple[Any, Any]:
    """The model and its processor."""
    import transformers

    model = transformers.WhisperForConditionalGeneration.from_pretrained(REPOSITORY).eval()
    return model, transformers.WhisperProcessor.from_pretrained(REPOSITORY)


def export_encoder(folder: Path) -> Path:
    """Returns its file in that folder, which is written unless it is there."""
    path = folder / "whisper.onnx"
    if not path.exists():
        import torch

        folder.mkdir(parents=True, exist_ok=True)
        names = {"input_names": ["features"], "output_names": ["hidden"]}
        encoder, example = whisper()[0].get_encoder(), torch.zeros(2, 80, 3000)
        torch.onnx.export(encoder, (example,), path, dynamic_shapes=({0: "N"},), verbose=False, **names)
    return path


def sentences(seed: int, count: int) -> list[str]:
    random = np.random.default_rng(seed)
    return [" ".join(map(random.choice, (SUBJECTS, ACTIONS, OBJECTS, ENDINGS))) + "." for _ in range(count)]


@cache
def speaker(voice: str) -> PiperVoice:
    path = f"en/{voice.replace('-', '/')}/{voice}.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in ("", ".json")))


def speak(text: str, voice: str) -> np.ndarray:
    """Without the synthesizer's random noise, so that it sounds the same every time."""
    (sound,) = speaker(voice).synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = sound.audio_float_array
    length = len(samples) * SAMPLE_RATE // sound.sample_rate
    return np.float32(np.fft.irfft(np.fft.rfft(samples), length) * length / len(samples))


def features(texts: list[str]) -> np.ndarray:
    """The encoder's input for each text, with the voices in turns."""
    sounds = [speak(text, VOICES[i % len(VOICES)]) for i, text in enumerate(texts)]
    return whisper()[1](sounds, sampling_rate=SAMPLE_RATE, return_tensors="np").input_features


def plain(text: str) -> str:
    """Its words alone, in lower case."""
    return " ".join(re.findall(r"[\w']+", text.lower()))


def transcripts(hidden: np.ndarray) -> np.ndarray:
    """Greedy decoding of the encoder's outputs, as plain words."""
    from transformers.modeling_outputs import BaseModelOutput

    import torch

    model, processor = whisper()
    encoded = BaseModelOutput(torch.from_numpy(hidden))
    tokens = model.generate(encoder_outputs=encoded, language="en", task="transcribe", max_new_tokens=MOST_TOKENS)
    return np.array([plain(text) for text in processor.batch_decode(tokens, skip_special_tokens=True)])
