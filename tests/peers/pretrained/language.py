"""Text models from Hugging Face, exported with open batch and sequence axes."""

from pathlib import Path

from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    DynamicCache,
)

import torch

TOKENS = {0: "batch_size", 1: "sequence_length"}


class Encoder(torch.nn.Module):
    """Gives the model's first output alone."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor | None = None) -> torch.Tensor:
        more = {} if types is None else {"token_type_ids": types}
        return self.model(input_ids=ids, attention_mask=mask, **more)[0]


class Decoder(torch.nn.Module):
    """Takes and gives its cache as a key and a value for each layer, as Optimum's exports do."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor) -> tuple:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return (logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))


def export(module: torch.nn.Module, example: tuple, inputs: dict, outputs: dict, path: Path) -> None:
    """`inputs` and `outputs` give each name its open axes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    names = {"input_names": list(inputs), "output_names": list(outputs), "dynamic_axes": inputs | outputs}
    torch.onnx.export(module.eval(), example, unfinished, dynamo=False, opset_version=17, **names)
    unfinished.rename(path)


def encoder(kind: type, repository: str, outputs: dict, path: Path, token_types: bool = False) -> Path:
    if not path.exists():
        model = kind.from_pretrained(repository, attn_implementation="eager")
        ids = torch.ones(2, 8, dtype=torch.int64)
        example = {"input_ids": ids, "attention_mask": torch.tril(ids, diagonal=6)}
        example |= {"token_type_ids": torch.zeros_like(ids)} if token_types else {}
        export(Encoder(model), tuple(example.values()), dict.fromkeys(example, TOKENS), outputs, path)
    return path


def tagger(repository: str, path: Path) -> Path:
    return encoder(AutoModelForTokenClassification, repository, {"logits": TOKENS}, path)


def classifier(repository: str, path: Path) -> Path:
    return encoder(AutoModelForSequenceClassification, repository, {"logits": {0: "batch_size"}}, path)


def embedder(repository: str, path: Path) -> Path:
    return encoder(AutoModel, repository, {"last_hidden_state": TOKENS}, path, token_types=True)


def decoder(repository: str, path: Path) -> Path:
    if path.exists():
        return path
    model = AutoModelForCausalLM.from_pretrained(repository, attn_implementation="eager", dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past = [torch.zeros(2, heads, 3, config.hidden_size // config.num_attention_heads) for _ in parts]
    ids, mask = torch.ones(2, 4, dtype=torch.int64), torch.ones(2, 7, dtype=torch.int64)
    total = "past_sequence_length + sequence_length"
    inputs = {"input_ids": TOKENS, "attention_mask": {0: "batch_size", 1: total}, "position_ids": TOKENS}
    inputs |= {f"past_key_values.{part}": {0: "batch_size", 2: "past_sequence_length"} for part in parts}
    outputs = {"logits": TOKENS} | {f"present.{part}": {0: "batch_size", 2: total} for part in parts}
    export(Decoder(model), (ids, mask, torch.arange(3, 7).expand(2, 4), *past), inputs, outputs, path)
    return path


# A short name gives the repository, the exporter and the file's name.
MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", decoder, "smollm2_cache.onnx"),
    "distilgpt2": ("distilbert/distilgpt2", decoder, "distilgpt2_cache.onnx"),
    "gpt2": ("openai-community/gpt2", decoder, "gpt2_cache.onnx"),
    "distilbert": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", classifier, "distilbert_sst2.onnx"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", embedder, "minilm.onnx"),
}


def exported(name: str, folder: Path) -> Path:
    """One of MODELS, which is exported the first time."""
    repository, exporter, file = MODELS[name]
    return exporter(repository, folder / file)
