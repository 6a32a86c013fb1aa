"""The package gives what the program gives."""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import quench

from jobs import ON_CPU, batches_of, calibrated, evaluate, loader_of, program, quantize, same_bytes
from locations import PACKAGE
from package import LOADERS, REFERENCE, example, from_text, run_in_runtime


def test_training_from_a_loader_gives_the_programs_bytes(arrays):
    model = calibrated()
    model.save("calibrated.onnx")
    flags = "calibrated.onnx --data data.npz --steps 40 --batch 32 --validation-samples 0"
    program(f"train {flags} --shuffle=false -o in_order.onnx")
    program(f"train {flags} -o shuffled.onnx")
    model.train(loader_of(arrays, 32), steps=40, quiet=True, **ON_CPU)
    model.save("python.onnx")
    assert same_bytes("python.onnx", "in_order.onnx")
    assert not same_bytes("python.onnx", "shuffled.onnx")


@pytest.mark.parametrize("length", [{"steps": 40}, {"epochs": 2}])
def test_the_main_job_from_loaders_gives_the_programs_bytes(arrays, length):
    held_out = {name: array[:100] for name, array in arrays.items()}
    np.savez("val.npz", **held_out)
    flag = "--{} {}".format(*next(iter(length.items())))
    program(f"quantize model.onnx --data data.npz --eval-data val.npz {flag} --batch 32 --shuffle=false -o theirs.onnx")
    result = quantize(loader_of(arrays, 32), eval_data=loader_of(held_out, 32), **length)
    assert result["train"]["validation"]["kept"]
    assert same_bytes("int8.onnx", "theirs.onnx")


def test_a_loader_without_evaluation_data_is_split_as_a_file_is(arrays):
    program("quantize model.onnx --data data.npz --steps 20 --batch 48 -o theirs.onnx")
    assert quantize(loader_of(arrays), steps=20)["held_out"]
    assert same_bytes("int8.onnx", "theirs.onnx")


def without_timings(value):
    if isinstance(value, str):
        return [line for line in value.splitlines() if "times as fast" not in line]
    return {k: without_timings(v) if isinstance(v, dict) else v for k, v in value.items() if not k.endswith("_ms")}


def test_results_are_the_programs_json_and_print_as_its_summary():
    commands = {
        "quantize model.onnx --data data.npz -o int8.onnx": lambda: quantize("data.npz"),
        "eval int8.onnx --data data.npz": lambda: evaluate("data.npz", "int8.onnx"),
        "verify int8.onnx --data data.npz": lambda: quench.verify("int8.onnx", "data.npz", quiet=True, **ON_CPU),
        "inspect int8.onnx --draw graph.dot": lambda: quench.inspect("int8.onnx", draw="graph.dot"),
        "compress model.onnx --weight-bits 4 -o small.onnx": lambda: quench.compress(
            "model.onnx", output="small.onnx", weight_bits=4
        ),
    }
    for command, call in commands.items():
        result = call()
        assert without_timings(str(result)) == without_timings(program(command))
        assert without_timings(result) == without_timings(json.loads(program(f"{command} --json")))
        assert result == pickle.loads(pickle.dumps(result))


def test_the_runtime_check_finds_onnxruntime():
    assert quantize("data.npz")["verify"]["runtime"]["mismatches"] == 0


def test_a_notebook_gets_the_report():
    brief, whole = (quantize("data.npz", limit=64, report=path)._repr_html_() for path in (None, "report.html"))
    assert "Float against quantized" in brief
    assert "Sensitivity of each layer" not in brief
    assert "Sensitivity of each layer" in whole
    assert "Accumulator headroom" in quench.verify("int8.onnx", "data.npz", limit=8, **ON_CPU)._repr_html_()
    assert evaluate("data.npz")._repr_html_().startswith("<pre>loss ")


def test_a_failed_check_raises_its_result_and_keeps_the_output():
    Path("int8.onnx").write_text("earlier")
    with pytest.raises(quench.CheckFailed, match="gate FAILED") as failure:
        quantize("data.npz", weight_bits=2, act_bits=2)
    result = pickle.loads(pickle.dumps(failure.value)).result
    assert (result["ok"], result["output"]) == (False, "int8.failed.onnx")
    assert Path("int8.onnx").read_text() == "earlier"


def test_inspect_raises_what_quantize_would_refuse():
    model = from_text("net (float[N, 4] x) => (float[N, 4] y) { u = Unheard (x) y = MatMul (u, w) }", w=(4, 4))
    with pytest.raises(quench.CheckFailed, match="Unheard"):
        quench.inspect(model)


def test_errors_are_exceptions():
    with pytest.raises(quench.InvalidInput, match=r"absent\.onnx"):
        quench.Model("absent.onnx")
    with pytest.raises(TypeError, match="did you mean max_drop"):
        quantize("data.npz", maxdrop=0.1)
    with pytest.raises(TypeError, match="eval has no option steps"):
        evaluate("data.npz", steps=1)
    with pytest.raises(ValueError, match="'99' is not a whole number from 2 to 16"):
        quantize("data.npz", weight_bits=99)
    with pytest.raises(quench.Diverged):
        quench.Model("model.onnx").train("data.npz", steps=50, optimizer="sgd", lr=1e6, weight_decay=1e6, **ON_CPU)
    with pytest.raises(TypeError, match="a model must be"):
        quench.Model(3)


def test_no_output_replaces_an_input():
    before = Path("model.onnx").read_bytes()
    with pytest.raises(quench.InvalidInput, match="would replace"):
        quench.compress("model.onnx", output="./model.onnx", weight_bits=8)
    with pytest.raises(quench.InvalidInput, match="would replace"):
        quantize("data.npz", output="model.onnx")
    assert Path("model.onnx").read_bytes() == before


def test_options_take_pythons_own_types():
    model = quench.Model(Path("model.onnx")).prepare(layer_weight_bits={"scores": np.int64(4)}, reduce_range=False)
    assert sorted(quantizer["bits"] for quantizer in model.inspect()["quantizers"])[:2] == [4, 8]
    skipped = quench.Model("model.onnx").prepare(skip=["scores", "absent"][:1], target=None).inspect()
    assert [layer["op"] for layer in skipped["layers"] if layer["arithmetic"] == "float"] == ["Gemm"]


def test_every_flag_is_a_keyword_with_help_and_a_type():
    flags = {line.split()[0][2:] for line in program("quantize --help").splitlines() if line.startswith("  --")}
    keywords = {flag.replace("-", "_") for flag in flags} - {"config", "json", "help", "distributed"}
    assert keywords <= set(inspect.signature(quench.quantize).parameters)
    assert [keyword for keyword in keywords if keyword not in quench.quantize.__doc__] == []
    assert "    steps: int | None" in (PACKAGE / "quench" / "_keywords.pyi").read_text()


def test_the_single_steps_of_the_reference():
    exec(f"import quench{LOADERS}{example('Functions', REFERENCE)}", {})
    assert quench.inspect("int8.onnx")["stage"] == "qdq"


def test_run_gives_the_runtimes_outputs(arrays):
    x = arrays["x"][:5]
    quantize(batches_of(arrays), onnx.load("model.onnx"))
    for inputs in (x, {"x": x}, [x], {"x": x.astype(np.float64)}, np.asfortranarray(x)):
        assert np.array_equal(quench.run("int8.onnx", inputs, **ON_CPU)["scores"], *run_in_runtime("int8.onnx", x=x))
    inner = quench.run("model.onnx", x, names=["c", "r"], **ON_CPU)
    assert np.array_equal(inner["r"], np.maximum(inner["c"], 0))
    assert quench.Model("model.onnx").inputs == [("x", "float32", ("N", 3, 8, 8))]
