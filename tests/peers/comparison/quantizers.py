"""quench and three other quantizers. Each has a few settings, and a setting writes a QDQ file from a float one."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationMethod

import their_quantizer
from program import quench

# NNCF reports its use over the network through this module, and works without it.
sys.modules["openvino_telemetry"] = None
sys.modules["openvino.tools.ovc"] = None

# Takes the float file, the calibration samples, and the path of the result.
Setting = Callable[[Path, np.ndarray, Path], None]
CHECKED_SAMPLES = 4
# Tried only if ONNX Runtime can run no file of the settings before it. NNCF gives the input of a depthwise layer a
# scale for each channel, which an integer layer before it cannot produce.
LAST_RESORT = "mixed, one scale for each activation"


class OneThread(onnxruntime.SessionOptions):
    """The peers open sessions on every core, whose idle threads spin, which would count towards their time."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = 1


onnxruntime.SessionOptions = OneThread


def input_name(model: onnx.ModelProto) -> str:
    return model.graph.input[0].name


def with_quench(source: Path, samples: np.ndarray, result: Path) -> None:
    """Its gate is off and its checks get few samples, as the others have neither. That does not change the file."""
    with tempfile.TemporaryDirectory() as folder:
        data, few = Path(folder, "calibration.npy"), Path(folder, "few.npy")
        np.save(data, samples)
        np.save(few, samples[:CHECKED_SAMPLES])
        checks = quench("quantize", source, output=result, data=data, eval_data=few, max_drop=1, ref_samples=1)
    assert checks["verify"]["ok"]


def with_nncf(
    source: Path, samples: np.ndarray, result: Path, preset: str, kind: str | None = None, per_tensor: bool = False
) -> None:
    import nncf
    from nncf.quantization.advanced_parameters import QuantizationParameters

    model = onnx.load(source)
    data = nncf.Dataset(samples, lambda sample: {input_name(model): sample[None]})
    options = {"preset": nncf.QuantizationPreset(preset), "model_type": kind and nncf.ModelType(kind)}
    if per_tensor:
        one_scale = QuantizationParameters(per_channel=False)
        options["advanced_parameters"] = nncf.AdvancedQuantizationParameters(activations_quantization_params=one_scale)
    onnx.save(nncf.quantize(model, data, subset_size=len(samples), **options), result)


def with_aimet(source: Path, samples: np.ndarray, result: Path, scheme: str, equalize: bool = False) -> None:
    import aimet_onnx
    from aimet_onnx.batch_norm_fold import fold_all_batch_norms_to_weight
    from aimet_onnx.cross_layer_equalization import equalize_model

    model = onnx.load(source)
    inputs = [{input_name(model): sample[None]} for sample in samples]
    (equalize_model if equalize else fold_all_batch_norms_to_weight)(model)
    simulation = aimet_onnx.QuantizationSimModel(model, quant_scheme=scheme, dummy_input=inputs[0])
    simulation.compute_encodings(inputs)
    onnx.save(simulation.to_onnx_qdq(export_int32_bias=True, prequantize_constants=True), result)


def quench_settings(_is_transformer: bool) -> dict[str, Setting]:
    return {"default": with_quench}


def onnx_runtime_settings(is_transformer: bool) -> dict[str, Setting]:
    operators = "products only" if is_transformer else "all operators"
    return {
        f"{method.name}, {operators}": partial(their_quantizer.write_quantized, method=method, operators=operators)
        for method in (CalibrationMethod.MinMax, CalibrationMethod.Percentile)
    }


def nncf_settings(is_transformer: bool) -> dict[str, Setting]:
    if is_transformer:
        return {"transformer": partial(with_nncf, preset="mixed", kind="transformer")}
    presets = {preset: partial(with_nncf, preset=preset) for preset in ("performance", "mixed")}
    return presets | {LAST_RESORT: partial(with_nncf, preset="mixed", per_tensor=True)}


def aimet_settings(is_transformer: bool) -> dict[str, Setting]:
    settings = {scheme: partial(with_aimet, scheme=scheme) for scheme in ("min_max", "tf_enhanced")}
    if not is_transformer:
        settings["tf_enhanced, equalized"] = partial(with_aimet, scheme="tf_enhanced", equalize=True)
    return settings


# The name for the command line: the title, the modules whose import is no part of its time, and its settings.
QUANTIZERS = {
    "quench": ("quench", [], quench_settings),
    "ort": ("ONNX Runtime", [], onnx_runtime_settings),
    "nncf": ("NNCF", ["nncf"], nncf_settings),
    "aimet": ("aimet-onnx", ["aimet_onnx"], aimet_settings),
}
