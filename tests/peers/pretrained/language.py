"""Text models from Hugging Face, exported with open batch and sequence axes."""

from pathlib import Path

from transformers import AutoModelForCausalLM, AutoModelForTokenClassification, DynamicCache

import torch

TOKENS = {0: "batch_size", 1: "sequence_length"}


class Tagger(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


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


def tagger(repository: str, path: Path) -> Path:
    if not path.exists():
        model = AutoModelForTokenClassification.from_pretrained(repository, attn_implementation="eager")
        ids = torch.ones(2, 8, dtype=torch.int64)
        example = (ids, torch.tril(ids, diagonal=6))
        export(Tagger(model), example, {"input_ids": TOKENS, "attention_mask": TOKENS}, {"logits": TOKENS}, path)
    return path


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
