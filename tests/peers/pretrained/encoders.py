"""How near a quantized encoder is to float, and how fast, in ONNX Runtime, on one sentence at a time."""

import time
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic

Session = onnxruntime.InferenceSession


def their_file(source: Path) -> Path:
    """What ONNX Runtime's own dynamic quantizer makes of the model by default."""
    path = source.with_suffix(".ort_dynamic.onnx")
    if not path.exists():
        quantize_dynamic(source, path.with_suffix(".unfinished"))
        path.with_suffix(".unfinished").rename(path)
    return path


def inputs_of(session: Session, ids: list[int]) -> dict[str, np.ndarray]:
    tokens = np.array([ids])
    usual = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return {port.name: usual[port.name] for port in session.get_inputs()}


def outputs(session: Session, sentences: list[list[int]]) -> list[np.ndarray]:
    return [session.run(None, inputs_of(session, ids))[0][0] for ids in sentences]


def relative_error(ours: list[np.ndarray], exact: list[np.ndarray]) -> float:
    return float(np.linalg.norm(np.concatenate(ours) - np.concatenate(exact)) / np.linalg.norm(np.concatenate(exact)))


def same_class(ours: list[np.ndarray], exact: list[np.ndarray]) -> float:
    return float(np.mean(np.argmax(ours, axis=1) == np.argmax(exact, axis=1)))


def pooled_cosine(ours: list[np.ndarray], exact: list[np.ndarray]) -> float:
    """The mean cosine between the two embeddings of a sentence, each the mean of its tokens."""
    a, b = (np.array([tokens.mean(axis=0, dtype=np.float64) for tokens in found]) for found in (ours, exact))
    return float(np.mean((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def seconds_per_sentence(sessions: list[Session], sentences: list[list[int]], rounds: int = 5) -> list[float]:
    """The mean over sentences of each session's least processor time. They take turns, and so share any load."""
    least = np.full((len(sessions), len(sentences)), np.inf)
    for _ in range(rounds):
        for column, ids in enumerate(sentences):
            for row, session in enumerate(sessions):
                inputs, start = inputs_of(session, ids), time.thread_time()
                session.run(None, inputs)
                least[row, column] = min(least[row, column], time.thread_time() - start)
    return least.mean(axis=1).tolist()
