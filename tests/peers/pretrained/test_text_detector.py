"""PaddleOCR's text detector PP-OCRv4, as the package rapidocr-onnxruntime ships it, with default flags."""

import itertools
import os

import numpy as np
import onnx

import paddle_ocr
import their_quantizer
from ort.runtime import LIBRARY
from program import quench
from text_pages import pages

SIDE, CALIBRATION_PAGES, EVALUATION_PAGES = 320, 16, 32


def overlap(text_map, exact):
    return paddle_ocr.overlap(text_map > paddle_ocr.THRESHOLD, exact > paddle_ocr.THRESHOLD)


def test_it_finds_the_text_that_float_finds_as_well_as_onnx_runtimes_quantizer_does(folder, tmp_path):
    source = paddle_ocr.download(paddle_ocr.DETECTOR, folder)
    calibration, evaluation = pages(0, CALIBRATION_PAGES, SIDE), pages(1, EVALUATION_PAGES, SIDE)
    np.savez(data := tmp_path / "pages.npz", x=calibration)
    ours = tmp_path / "int8.onnx"
    result = quench("quantize", source, output=ours, data=data, runtime_library=LIBRARY, threads=os.cpu_count())
    onnx.checker.check_model(ours, full_check=True)
    exact = their_quantizer.logits_of(onnx.load(source), evaluation)
    our_overlap = overlap(their_quantizer.logits_of(onnx.load(ours), evaluation), exact)

    ready, overlaps = their_quantizer.made_ready(source, source.with_suffix(".ready.onnx")), []
    for method, operators in itertools.product(their_quantizer.METHODS, their_quantizer.OPERATORS):
        path = their_quantizer.quantize(ready, calibration, method, operators)
        overlaps.append(overlap(their_quantizer.kept_logits(path, evaluation), exact))

    assert 0.02 < np.mean(exact > paddle_ocr.THRESHOLD) < 0.5
    assert {layer["op"] for layer in result["verify"]["runtime"]["float_layers"]} == {"ConvTranspose"}
    assert our_overlap > max(0.95, max(overlaps) - 0.01)
