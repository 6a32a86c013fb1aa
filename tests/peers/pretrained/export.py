"""Downloads pretrained image classifiers from Hugging Face, and exports them to ONNX with a symbolic batch."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch

SIDE = 224


@dataclass(frozen=True)
class Pretrained:
    repository: str
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


MODELS = {
    "resnet18": Pretrained("timm/resnet18.a1_in1k"),
    "resnet50": Pretrained("timm/resnet50.a1_in1k"),
    "mobilenetv2": Pretrained("timm/mobilenetv2_100.ra_in1k"),
    "mobilenetv3": Pretrained("timm/mobilenetv3_small_100.lamb_in1k"),
    "efficientnet": Pretrained("timm/efficientnet_b0.ra_in1k"),
    "vit": Pretrained("google/vit-base-patch16-224", (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}


class Logits(torch.nn.Module):
    def __init__(self, classifier: torch.nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.classifier(pixel_values=image).logits


def download(repository: str) -> torch.nn.Module:
    if repository.startswith("timm/"):
        import timm

        return timm.create_model(f"hf-hub:{repository}", pretrained=True)
    import transformers

    return Logits(transformers.AutoModelForImageClassification.from_pretrained(repository))


def export(name: str, folder: Path, torchscript: bool = False) -> Path:
    """Returns the model's file in that folder, which is written unless it is there."""
    path = folder / f"{name}{'.torchscript' if torchscript else ''}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if torchscript:
        settings = {"dynamo": False, "opset_version": 17, "dynamic_axes": {"image": {0: "N"}, "logits": {0: "N"}}}
    else:
        settings = {"dynamic_shapes": ({0: "N"},), "verbose": False}
    model, example = download(MODELS[name].repository).eval(), torch.zeros(2, 3, SIDE, SIDE)
    torch.onnx.export(model, (example,), path, input_names=["image"], output_names=["logits"], **settings)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    arguments = parser.parse_args()
    for name in arguments.models:
        print(export(name, arguments.folder, arguments.torchscript))


if __name__ == "__main__":
    main()
