"""Running a decoder that has a key-value cache in ONNX Runtime, as an application does."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime


def write_lines(samples: Iterable[dict], path: Path) -> Path:
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    return path


def read_ids(path: Path) -> list[list[int]]:
    return [json.loads(line)["input_ids"] for line in path.read_text().splitlines()]


def one_thread(path: Path) -> onnxruntime.InferenceSession:
    """A session with the default options, but for its threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def divergence(logits: np.ndarray, exact: np.ndarray) -> float:
    return float((np.exp(log_softmax(exact)) * (log_softmax(exact) - log_softmax(logits))).sum(axis=-1).mean())


class Text:
    """One text that is being read or written."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session, self.length = session, 0
        pasts = [port for port in session.get_inputs() if port.name.startswith("past")]
        shapes = {port.name: [size if isinstance(size, int) else 0 for size in port.shape[1:]] for port in pasts}
        self.cache = {name: np.zeros([1, *shape], np.float32) for name, shape in shapes.items()}

    def append(self, ids: list[int]) -> np.ndarray:
        """Returns a row of logits for each of the ids."""
        positions = np.arange(self.length, self.length + len(ids))[None]
        self.length += len(ids)
        mask = np.ones([1, self.length], np.int64)
        inputs = {"input_ids": np.array([ids]), "attention_mask": mask, "position_ids": positions}
        logits, *presents = self.session.run(None, inputs | self.cache)
        self.cache = dict(zip(self.cache, presents, strict=True))
        return logits[0]


def logits_through_cache(session: onnxruntime.InferenceSession, ids: list[int]) -> np.ndarray:
    text = Text(session)
    return np.concatenate([text.append([token]) for token in ids])


def generate(session: onnxruntime.InferenceSession, prompt: list[int], count: int) -> list[int]:
    text, ids = Text(session), list(prompt)
    for _ in range(count):
        ids.append(int(text.append(ids[text.length :])[-1].argmax()))
    return ids


def perplexity(session: onnxruntime.InferenceSession, texts: list[list[int]]) -> float:
    losses = [-log_softmax(Text(session).append(ids))[np.arange(len(ids) - 1), ids[1:]] for ids in texts]
    return float(np.exp(np.concatenate(losses).mean()))


def seconds_per_token(sessions: list[onnxruntime.InferenceSession], ids: list[int], prompt: int = 32) -> list[float]:
    """Each session's median time for one of the tokens after the prompt. They take turns, and so share any load."""
    texts, times = [Text(session) for session in sessions], []
    for text in texts:
        text.append(ids[:prompt])
    for token in ids[prompt:]:
        marks = [time.perf_counter()]
        for text in texts:
            text.append([token])
            marks.append(time.perf_counter())
        times.append(np.diff(marks))
    return np.median(times, axis=0).tolist()
