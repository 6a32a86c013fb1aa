"""SmolLM2-135M-Instruct with 4-bit weights in groups of 32: quench beside ONNX Runtime's quantizers and NNCF's.

Each file is made from WikiText-2's validation part, and gets its perplexity on the test part, in ONNX Runtime with the
default options. Every finished result is kept in the cache folder.
"""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime

PEERS = Path(__file__).resolve().parents[1]
sys.path[1:1] = [str(PEERS), str(PEERS / "pretrained")]

import quantizers  # noqa: E402, F401 - for one thread in the peers' sessions, and no telemetry
from compare import Result, processor_seconds, save_whole, say  # noqa: E402
from onnxruntime.quantization import matmul_nbits_quantizer as nbits  # noqa: E402

import language  # noqa: E402
import wikitext  # noqa: E402
from generation import Text, log_softmax, one_thread, read_ids  # noqa: E402
from locations import BUILD  # noqa: E402
from program import quench  # noqa: E402

FOLDER = Path(os.environ.get("QUENCH_PRETRAINED") or BUILD / "pretrained")
NAME, HEAD, GROUP = "smollm2", "/model/lm_head/MatMul", 32
# In windows of 128 tokens. quench gets NNCF's default number, and ONNX Runtime's GPTQ what fits in 3 GB.
TESTED, CHECKED, CALIBRATED, FOR_THEIR_GPTQ = 64, 4, 128, 48
TRAINING = {"steps": 150, "batch": 2}
# The head gets what its trials give it in the other runs.
PLAIN = {"gptq": "false", "scale_inputs": "false", "head_outliers": True, "wide_head": True}


def texts(part: str, count: int) -> list[list[int]]:
    return read_ids(wikitext.lines(NAME, part, 512, FOLDER))[:count]


def feeds(model: onnx.ModelProto, count: int) -> list[dict[str, np.ndarray]]:
    pasts = (port for port in model.graph.input if port.name.startswith("past"))
    shapes = {port.name: [size.dim_value for size in port.type.tensor_type.shape.dim[1:]] for port in pasts}
    cache = {name: np.zeros([1, *shape], np.float32) for name, shape in shapes.items()}
    ids = (np.array([text]) for text in texts("valid", count))
    return [
        {"input_ids": row, "attention_mask": np.ones_like(row), "position_ids": np.arange(row.size)[None]} | cache
        for row in ids
    ]


class RememberingSession(onnxruntime.InferenceSession):
    """ONNX Runtime's GPTQ runs the whole float model on every sample again for each layer. This runs it once."""

    def run(self, names: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        known, key = self.__dict__.setdefault("known", {}), inputs["input_ids"].tobytes()
        if key not in known:
            known[key] = dict(zip((port.name for port in self.get_outputs()), super().run(None, inputs), strict=True))
        return [known[key][name] for name in names]


def with_onnx_runtime(source: Path, result: Path, method: str, table_and_head: bool = False) -> None:
    model = onnx.load(source)
    assert any(node.name == HEAD for node in model.graph.node)
    kinds = ("MatMul", "Gather") if table_and_head else ("MatMul",)
    config = {
        "RTN": lambda: nbits.DefaultWeightOnlyQuantConfig(block_size=GROUP, op_types_to_quantize=kinds),
        "HQQ": lambda: nbits.HQQWeightOnlyQuantConfig(block_size=GROUP),
        "k_quant": nbits.KQuantWeightOnlyQuantConfig,
        "GPTQ": lambda: nbits.GPTQWeightOnlyQuantConfig(feeds(model, FOR_THEIR_GPTQ), block_size=GROUP),
    }[method]()
    if table_and_head:
        model = onnx.version_converter.convert_version(model, 21)
    excluded = [] if table_and_head else [HEAD]
    quantizer = nbits.MatMulNBitsQuantizer(model, block_size=GROUP, nodes_to_exclude=excluded, algo_config=config)
    if method == "GPTQ":  # which does not heed nodes_to_exclude
        layers = quantizer._generate_q4_node_config() | {HEAD: "fp32"}
        quantizer._generate_q4_node_config = lambda: layers
    with mock.patch("onnxruntime.InferenceSession", RememberingSession):
        quantizer.process()
    onnx.save(quantizer.model.model, result)


def pack_zero_points(model: onnx.ModelProto) -> onnx.ModelProto:
    """NNCF gives each a byte, which ONNX Runtime refuses. Their values stay."""
    names = {node.input[3] for node in model.graph.node if node.op_type == "MatMulNBits"}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in names):
        zeros = onnx.numpy_helper.to_array(tensor)
        assert zeros.max() < 16
        tensor.CopyFrom(onnx.numpy_helper.from_array(zeros[:, ::2] | zeros[:, 1::2] << 4, tensor.name))
    return model


def with_nncf(source: Path, result: Path) -> None:
    import nncf

    model = onnx.load(source)
    data = nncf.Dataset(feeds(model, CALIBRATED))
    mode = nncf.CompressWeightsMode.INT4_ASYM
    compressed = nncf.compress_weights(
        model, mode=mode, group_size=GROUP, dataset=data, awq=True, scale_estimation=True
    )
    onnx.save(pack_zero_points(compressed), result)


def with_quench(source: Path, result: Path, **flags: object) -> None:
    """Its gate is off and its checks get few samples, as the others have neither. Training is by distillation."""
    samples = [{"input_ids": ids} for ids in texts("valid", 512)]
    data, checked = result.with_suffix(".data.jsonl"), result.with_suffix(".checked.jsonl")
    wikitext.write_lines(samples, data)
    wikitext.write_lines(({"input_ids": s["input_ids"]} for s in wikitext.samples(NAME, "valid")[-CHECKED:]), checked)
    four_bits = {"activations": "float", "weight_bits": 4, "group_size": GROUP, "calib_samples": CALIBRATED}
    checks = {"eval_data": checked, "max_drop": 1, "verify_samples": 1, "threads": os.environ.get("THREADS", 1)}
    done = quench("quantize", source, output=result, data=data, **four_bits, **checks, **flags)
    assert done["verify"]["ok"]
    save_whole(result.with_suffix(".quench.json"), done)


# The name for the command line: the title, what becomes of the table and the head, and what writes the file.
SETTINGS: dict[str, tuple[str, str, Callable[[Path, Path], None] | None]] = {
    "float": ("float", "float", None),
    "ort-whole": ("ONNX Runtime, RTN", "4 bits", partial(with_onnx_runtime, method="RTN", table_and_head=True)),
    "ort-rtn": ("ONNX Runtime, RTN", "float", partial(with_onnx_runtime, method="RTN")),
    "ort-hqq": ("ONNX Runtime, HQQ", "float", partial(with_onnx_runtime, method="HQQ")),
    "ort-k-quant": ("ONNX Runtime, k_quant", "float", partial(with_onnx_runtime, method="k_quant")),
    "ort-gptq": ("ONNX Runtime, GPTQ", "float", partial(with_onnx_runtime, method="GPTQ")),
    "nncf": ("NNCF, AWQ and scale estimation", "8 bits", with_nncf),
    "rounded": ("quench, plain rounding", "8 bits, tied", partial(with_quench, **PLAIN)),
    "distilled": ("quench, plain rounding and distillation", "8 bits, tied", partial(with_quench, **PLAIN, **TRAINING)),
    "gptq": ("quench", "8 bits, tied", with_quench),
    "trained": ("quench, with distillation", "8 bits, tied", partial(with_quench, **TRAINING)),
}


def window_losses(path: Path) -> list[float]:
    session = one_thread(path)
    scores = ((log_softmax(Text(session).append(ids)), ids) for ids in texts("test", TESTED))
    return [float(-logs[np.arange(len(ids) - 1), ids[1:]].mean()) for logs, ids in scores]


def measure(setting: str, cache: Path) -> Result:
    path = source = language.exported(NAME, FOLDER)
    write, start = SETTINGS[setting][2], processor_seconds()
    if write:
        write(source, path := cache / f"{setting}.onnx")
    seconds = processor_seconds() - start
    return {"bytes": path.stat().st_size, "seconds": seconds, "losses": window_losses(path)}


def row(setting: str, results: dict[str, Result]) -> str:
    """The standard error is that of the windows' differences from float."""
    (title, tables, _), result = SETTINGS[setting], results[setting]
    perplexity = {name: np.exp(np.mean(r["losses"])) for name, r in results.items()}
    cells = [title, tables, f"{result['bytes'] / 1e6:.1f}", f"{perplexity[setting]:.2f}", "", "", ""]
    if "float" in results and setting != "float":
        lost = np.subtract(result["losses"], results["float"]["losses"])
        error = np.exp(lost.mean()) * lost.std(ddof=1) / np.sqrt(len(lost))
        cells[4], cells[6] = f"{np.expm1(lost.mean()):.1%} ± {error:.1%}", f"{result['seconds']:.0f} s"
        if "rounded" in results and setting in ("distilled", "gptq", "trained"):
            won = (perplexity["rounded"] - perplexity[setting]) / (perplexity["rounded"] - perplexity["float"])
            cells[5] = f"{won:.0%}"
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=BUILD / "comparison" / "four-bits")
    parser.add_argument("--settings", nargs="*", choices=SETTINGS, default=list(SETTINGS), help="measure only these")
    parser.add_argument("--redo", action="store_true", help="measure them again, whatever the cache has")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.cache.mkdir(parents=True, exist_ok=True)
    paths = {setting: arguments.cache / f"{setting}.json" for setting in SETTINGS}
    for setting in arguments.settings:
        if arguments.redo or not paths[setting].exists():
            say(setting)
            save_whole(paths[setting], measure(setting, arguments.cache))
    results = {setting: json.loads(path.read_text()) for setting, path in paths.items() if path.exists()}
    print("| Quantizer | Table and head | MB | Perplexity | Rise | Won back | Processor time |\n" + "|---" * 7 + "|")
    print("\n".join(row(setting, results) for setting in results))


if __name__ == "__main__":
    main()
