"""The guide's examples that download a pretrained model, run from its text."""

import csv
import itertools

import numpy as np
import timm
from torchvision.datasets import ImageFolder
from transformers import AutoTokenizer

import torch
from package import example, run_in_runtime, run_script

SUBJECTS = [
    "The film",
    "Her latest novel",
    "The acting in the second half of the play",
    "It",
    "What the band did on Friday night",
]
VERDICTS = {
    "was wonderful": 1,
    "was dull": 0,
    "moved me, and I would gladly pay for it again": 1,
    "was a waste of time and of money": 0,
    "is a triumph": 1,
    "is an embarrassment to all who took part in it": 0,
}
OPENINGS = ["", "Frankly, ", "I have thought about it for a week, and ", "To be fair, "]


def test_a_timm_classifier(tmp_path, sample):
    for part, listing in [("train", "calibration.txt"), ("val", "evaluation.txt")]:
        listed = sample(f"data/imagenet-sample/{listing}")
        for label in range(1000):
            (tmp_path / part / f"{label:03}").mkdir(parents=True)
        for name, label in map(str.split, listed.read_text().splitlines()[:100]):
            (tmp_path / part / f"{int(label):03}" / "image.jpg").symlink_to(listed.parent / name)
    printed = run_script(example("A timm classifier"), tmp_path)
    print(printed)
    assert "trained 10 steps" in printed

    config = timm.data.resolve_data_config(timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict())
    images, labels = zip(
        *ImageFolder(tmp_path / "val", timm.data.create_transform(**config), allow_empty=True), strict=True
    )
    (scores,) = run_in_runtime(tmp_path / "resnet18.int8.onnx", x=torch.stack(images).numpy())
    top1 = np.mean(scores.argmax(1) == labels)
    assert top1 > 0.6
    assert f"top-1 {top1:.2%}" in next(line for line in printed.splitlines() if line.startswith("int8 "))


def test_a_hugging_face_text_model(tmp_path):
    rows = [(f"{a}{b} {c}.", VERDICTS[c]) for a, b, c in itertools.product(OPENINGS, SUBJECTS, VERDICTS)]
    for name, part in [("train.csv", rows[:60]), ("test.csv", rows[60:])]:
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *part])
    printed = run_script(example("A Hugging Face text model"), tmp_path)
    print(printed)
    assert "gate passed: top-1" in printed

    texts, labels = zip(*rows[60:], strict=True)
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    tokens = tokenizer(list(texts), padding=True, return_tensors="np", return_token_type_ids=False)
    (logits,) = run_in_runtime(tmp_path / "sst2.int8.onnx", **tokens)
    assert np.mean(logits.argmax(1) == labels) > 0.9
