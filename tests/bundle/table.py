"""The table of speed on a GPU, from the benchmark's runs. The least ratios are goals for an H100."""

from dataclasses import dataclass

from commands import Report

LOADING_NAMES = {"resident": "samples on the device", "bytes": "streamed as bytes", "floats": "streamed as floats"}
FLOAT_BYTES = SUM_BYTES = 4


@dataclass
class Row:
    measure: str
    value: float | None  # None where a run failed or was not made
    least: float | None = None  # None where it is only reported

    def report(self, on_gpu: bool) -> Report:
        judged = on_gpu and self.value is not None and self.least is not None
        return vars(self) | {"holds": self.value >= self.least if judged else None}


def find(runs: Report, name: str, *path: str) -> float | None:
    found = runs.get(name, {}).get("result")
    for key in path:
        found = found.get(key) if found else None
    return found


def ratio(above: float | None, below: float | None) -> float | None:
    return round(above / below, 3) if above and below else None


def loadings_of(model: str) -> list[str]:
    """The goals are for the first: it is how a large data set of that kind arrives."""
    return {"convnet": ["resident"], "bert_base": ["floats"]}.get(model, ["bytes", "floats", "resident"])


def step_rows(runs: Report, model: str) -> list[Row]:
    judged, *others = loadings_of(model)

    def peer_over_ours(mode: str, key: str = "ms_per_step", loading: str = judged) -> float | None:
        peer = f"{model} torch.compile" if mode == "qat_compiled" else f"{model} torch"
        return ratio(find(runs, peer, mode, key), find(runs, f"{model} qat {loading}", key))

    is_small = model == "convnet"
    on_opencl = ratio(*(find(runs, f"{model} qat {run}", "ms_per_step") for run in ("opencl", judged)))
    return [
        Row(f"{model}: PyTorch's eager QAT step / ours", peer_over_ours("qat"), 10 if is_small else 3),
        *(Row(f"{model}: the same, {LOADING_NAMES[way]}", peer_over_ours("qat", loading=way)) for way in others),
        Row(f"{model}: PyTorch's bf16 float step / ours", peer_over_ours("bf16"), None if is_small else 1),
        Row(f"{model}: torch.compile's QAT step / ours", peer_over_ours("qat_compiled")),
        Row(
            f"{model}: PyTorch's peak memory in QAT / ours",
            peer_over_ours("qat", "peak_bytes"),
            2 if model.startswith("resnet") else None,
        ),
        Row(f"{model}: our step on opencl / on cuda", on_opencl),
    ]


def total_ms(layers: list[Report], times: list[float | None]) -> float | None:
    if not layers or len(times) != len(layers) or None in times:
        return None
    return sum(layer["count"] * ms for layer, ms in zip(layers, times, strict=True))


def unfolding_bytes(layer: Report) -> int:
    """The least that im2col, which a plain 1 x 1 layer can do without, and a separate requantization move."""
    patches = 0 if layer["kernel"] == layer["stride"] == 1 else layer["m"] * layer["k"]
    return patches + min(patches, layer["inputs"]) + layer["m"] * layer["n"] * (SUM_BYTES + 1)


def kernel_rows(runs: Report) -> list[Row]:
    ours, peer = (runs.get(name, {}).get("result", {}) for name in ("cuda kernels", "torch kernels"))
    layers, copy_rate = ours.get("layers", []), peer.get("copy_bytes_per_ms")
    bare_gemm, *bare_layers = peer.get("int8_gemm_ms") or [None]
    fastest_bare = min(filter(None, [bare_gemm, find(runs, "cuda kernels", "gemm", "library_ms")]), default=None)
    fused = total_ms(layers, [layer["ms"] for layer in layers])
    unfolded = total_ms(layers, [layer["unfolded_ms"] for layer in layers])
    ideal = total_ms(
        layers, [ms + unfolding_bytes(layer) / copy_rate for layer, ms in zip(layers, bare_layers, strict=False)]
    )

    def ratio_to_copy(kernel: str, bytes_each: int) -> float | None:
        streams = ours.get("streams", {})
        return ratio(ratio(streams.get("floats", 0) * bytes_each, streams.get(f"{kernel}_ms")), copy_rate)

    on_opencl = [find(runs, "opencl kernels", "gemm", key) for key in ("library_ms", "ms")]
    return [
        Row(
            "int8 GEMM: bare cuBLASLt / ours with requantization",
            ratio(fastest_bare, find(runs, "cuda kernels", "gemm", "ms")),
            0.8,
        ),
        Row("ResNet-50's convolutions: im2col, cuBLAS and requantization / ours", ratio(unfolded, fused), 1),
        Row("the same, if im2col and requantization ran as fast as a copy", ratio(ideal, fused)),
        Row("observe: its bandwidth / a copy's", ratio_to_copy("observe", FLOAT_BYTES), 0.85),
        Row("quantize: its bandwidth / a copy's", ratio_to_copy("quantize", FLOAT_BYTES + 1), 0.85),
        Row("opencl: CLBlast's float GEMM / our int8 GEMM", ratio(*on_opencl)),
    ]


def rows(runs: Report, models: list[str], on_gpu: bool) -> list[Report]:
    found = [*(row for model in models for row in step_rows(runs, model)), *kernel_rows(runs)]
    return [row.report(on_gpu) for row in found]


def markdown(table: list[Report]) -> str:
    verdicts = {True: "holds", False: "MISSED", None: ""}
    lines = ["| Measure | At least | Measured | |", "|---|---|---|---|"]
    for row in table:
        value = "not measured" if row["value"] is None else row["value"]
        lines.append(f"| {row['measure']} | {row['least'] or ''} | {value} | {verdicts[row['holds']]} |")
    return "\n".join(lines)
