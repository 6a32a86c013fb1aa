"""The models that are compared, each with its samples and its way of scoring."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import export
import paddle_ocr
import photographs
import speech
import text_pages
from locations import SAMPLES


@dataclass
class Task(ABC):
    name: str
    title: str
    folder: Path  # of float models
    is_transformer: bool = False
    screening_samples: int = 32  # of the calibration samples, on which a peer's settings are ranked

    @abstractmethod
    def source(self) -> Path:
        """The float model, which is made unless it is there."""

    @abstractmethod
    def calibration(self) -> np.ndarray: ...

    @abstractmethod
    def evaluation(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs, and the right answers if there are any."""

    @abstractmethod
    def answers(self, outputs: np.ndarray) -> np.ndarray:
        """What a user would take from a batch of outputs."""

    def score(self, answers: np.ndarray, wanted: np.ndarray) -> float:
        return np.mean(answers == wanted)


class Classifier(Task):
    def source(self) -> Path:
        return export.export(self.name, self.folder)

    def read(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        if SAMPLES is None or not (path := SAMPLES / f"data/imagenet-sample/{part}.txt").is_file():
            raise SystemExit(f"QUENCH_SAMPLES does not name a folder with data/imagenet-sample/{part}.txt")
        return photographs.read_list(path, export.MODELS[self.name])

    def calibration(self) -> np.ndarray:
        return self.read("calibration")[0]

    def evaluation(self) -> tuple[np.ndarray, np.ndarray]:
        return self.read("evaluation")

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(1)


class SpeechEncoder(Task):
    CALIBRATION_SENTENCES, EVALUATION_SENTENCES = 8, 24

    def source(self) -> Path:
        return speech.export_encoder(self.folder)

    def calibration(self) -> np.ndarray:
        return speech.features(speech.sentences(0, self.CALIBRATION_SENTENCES))

    def evaluation(self) -> tuple[np.ndarray, np.ndarray]:
        texts = speech.sentences(1, self.EVALUATION_SENTENCES)
        return speech.features(texts), np.array([speech.plain(text) for text in texts])

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return speech.transcripts(outputs)


class TextRecognizer(Task):
    SIZE, CALIBRATION_LINES, EVALUATION_LINES = (48, 320), 64, 200

    def source(self) -> Path:
        return paddle_ocr.download(paddle_ocr.RECOGNIZER, self.folder)

    def calibration(self) -> np.ndarray:
        return text_pages.lines(0, self.CALIBRATION_LINES, *self.SIZE)[0]

    def evaluation(self) -> tuple[np.ndarray, np.ndarray]:
        return text_pages.lines(1, self.EVALUATION_LINES, *self.SIZE)

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return paddle_ocr.read_lines(outputs, paddle_ocr.alphabet(self.source()))

    def score(self, answers: np.ndarray, wanted: np.ndarray) -> float:
        """Spaces do not count, as in PaddleOCR's own metric."""
        return super().score(np.char.replace(answers, " ", ""), np.char.replace(wanted, " ", ""))


class TextDetector(Task):
    SIDE, CALIBRATION_PAGES, EVALUATION_PAGES = 320, 16, 32

    def source(self) -> Path:
        return paddle_ocr.download(paddle_ocr.DETECTOR, self.folder)

    def calibration(self) -> np.ndarray:
        return text_pages.pages(0, self.CALIBRATION_PAGES, self.SIDE)

    def evaluation(self) -> tuple[np.ndarray, None]:
        return text_pages.pages(1, self.EVALUATION_PAGES, self.SIDE), None

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return outputs > paddle_ocr.THRESHOLD

    def score(self, answers: np.ndarray, wanted: np.ndarray) -> float:
        return paddle_ocr.overlap(answers, wanted)


def all_tasks(folder: Path) -> list[Task]:
    return [
        Classifier("mobilenetv3", "MobileNetV3-small", folder),
        Classifier("efficientnet", "EfficientNet-B0", folder),
        Classifier("mobilenetv2", "MobileNetV2", folder),
        Classifier("resnet18", "ResNet-18", folder),
        Classifier("resnet50", "ResNet-50", folder, screening_samples=16),
        Classifier("vit", "ViT-B/16", folder, is_transformer=True, screening_samples=8),
        SpeechEncoder("whisper", "whisper-tiny's encoder", folder, is_transformer=True, screening_samples=2),
        TextRecognizer("recognizer", "PP-OCRv4 recognizer", folder),
        TextDetector("detector", "PP-OCRv4 detector", folder, screening_samples=8),
    ]
