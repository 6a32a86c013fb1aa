"""fp8 for TensorRT, against ONNX's reference implementation, ml_dtypes and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tensorrt_rules
from libquench import Model
from nets import Net, save
from program import quench
from runtime import assert_same_bits, open_session, run_session
from tensorrt_rules import DQ, FP8, Q
from wide_nets import convnet, export, relative_error, transformer

CODES = np.arange(256, dtype=np.uint8).view(FP8).astype(np.float32)


@pytest.fixture(scope="module", params=[convnet, transformer])
def exported(request, tmp_path_factory):
    net = Net(opset=17)
    source = net.model(request.param(net))
    return source, export(source, net.random_inputs(32), tmp_path_factory.mktemp("fp8"), number_format="fp8")


def hard_values():
    """Each code, each tie, their neighbours on both sides, and what lies beyond the range."""
    codes = np.unique(CODES[np.isfinite(CODES)])
    points = np.concatenate([codes, (codes[1:] + codes[:-1]) / 2, np.float32([464, -464, 480, 1e30, -1e30, 1e-30])])
    others = np.float32([-0.0, np.inf, -np.inf, np.nan])
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf), others])


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_each_value_gets_the_code_of_the_reference(device, scale, tmp_path):
    x, net, operands = hard_values()[None] * np.float32(scale), Net(opset=21), (float(scale), np.zeros((), FP8))
    codes = net.op(Q, net.input(x.size), *operands)
    model = net.model(y := net.op(DQ, codes, *operands))
    expected, expected_codes = ReferenceEvaluator(model).run([y, codes], {"x0": x})
    direct = np.clip(x / np.float32(scale), -448, 448).astype(FP8)
    assert expected_codes.tobytes() == direct.tobytes()
    # Asking for the codes themselves takes the other way, through a Cast.
    seen = net.model(net.op("Cast", codes, to=onnx.TensorProto.FLOAT))
    for each, wanted in ((model, expected), (seen, direct.astype(np.float32))):
        name = each.graph.output[0].name
        ours = Model(save(each, tmp_path / "pair.onnx")).run({"x0": x}, [name], device=device)[name]
        assert np.isnan(ours[0, -1])
        assert_same_bits(ours[:, :-1], wanted[:, :-1])


def test_weights_get_the_codes_of_ml_dtypes(tmp_path):
    values = hard_values()
    row = values[abs(values) <= 448]
    weights, net = np.outer(np.float32(2) ** np.arange(-8, 8), row).astype(np.float32), Net()
    source = net.model(net.op("Gemm", net.input(row.size), weights, transB=1))
    graph = tensorrt_rules.Graph(export(source, net.random_inputs(8), tmp_path, number_format="fp8").model)
    codes, scales = (graph.constants[name] for name in graph.producers[graph.nodes[-1].input[1]].input[:2])
    assert_same_bits(scales, abs(weights).max(axis=1) / np.float32(448))
    assert codes.tobytes() == (weights / scales[:, None]).astype(FP8).tobytes()


def assert_most_samples_agree(ours, theirs):
    errors = abs(ours - theirs).max(axis=1)
    assert (errors <= 1e-5 * abs(ours).max()).mean() > 0.8  # a float sum moves a code of the odd sample


def test_the_file_means_what_quench_computes(exported):
    source, file = exported
    assert_most_samples_agree(file.ours(), file.by_reference())
    (theirs,) = run_session(open_session(file.model, optimize=False), file.inputs).values()
    assert_most_samples_agree(file.ours(), theirs)
    assert 0.005 < relative_error(file.ours(), ReferenceEvaluator(source).run(None, file.inputs)[0]) < 0.1


def test_the_file_follows_the_rules(exported):
    _, file = exported
    assert tensorrt_rules.faults(file.model) == []
    layers = [layer["op"] for layer in quench("inspect", file.path)["layers"] if layer["arithmetic"] == "fp8"]
    assert layers in (["Conv"] * 3 + ["Gemm"], ["Gemm"] * 2 + ["MatMul", "Gemm", "MatMul"] + ["Gemm"] * 3)


def test_the_rules_fault_what_tensorrt_cannot_use(exported):
    def faults_after(change):
        model = onnx.ModelProto()
        model.CopyFrom(exported[1].model)
        change(model)
        return "\n".join(tensorrt_rules.faults(model))

    def lower_opset(model):
        model.opset_import[0].version = 18

    def never_saturate(model):
        next(node for node in model.graph.node if node.op_type == Q).attribute.append(
            helper.make_attribute("saturate", 0)
        )

    def change_weights(change):
        def apply(model):
            tensor = next(
                each
                for each in model.graph.initializer
                if each.data_type == onnx.TensorProto.FLOAT8E4M3FN and len(each.dims) > 1
            )
            tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))

        return apply

    def bypass_a_quantizer(model):
        graph = tensorrt_rules.Graph(model)
        reader = next(
            node for node in graph.nodes if node.op_type in ("MatMul", "Add") and graph.maker(node.input[1]) == DQ
        )
        reader.input[1] = graph.producers[graph.producers[reader.input[1]].input[0]].input[0]

    assert "operator set 19" in faults_after(lower_opset)
    assert "does not saturate" in faults_after(never_saturate)
    assert "a weight is NaN" in faults_after(change_weights(lambda w: np.full_like(w, np.nan)))
    assert "no fp8 kernel" in faults_after(change_weights(lambda w: w[:, :8]))
    assert any(fault in faults_after(bypass_a_quantizer) for fault in ("only partly", "skip input"))


def model_optimizer_file(net):
    """Its weights are floats behind both halves of a quantizer, and a Transpose."""

    def pair(x, scale):
        return net.op(DQ, net.op(Q, x, scale, np.zeros((), FP8)), scale, np.zeros((), FP8))

    weights = net.op("Transpose", pair(net.constant(net.normal(16, 32)), 0.01))
    return net.op("Relu", net.op("MatMul", pair(net.input(32), 0.009), weights))


@pytest.mark.parametrize("own_operators", [False, True])
def test_files_of_the_model_optimizer_run_verify_and_train(own_operators, tmp_path):
    net = Net(opset=19)
    standard = net.model(y := model_optimizer_file(net))
    model, inputs = onnx.ModelProto(), net.random_inputs(32)
    model.CopyFrom(standard)
    for node in model.graph.node if own_operators else []:
        if node.op_type in (Q, DQ):
            node.op_type, node.domain = f"TRT_FP8{node.op_type}", "trt"
            del node.input[2]
    if own_operators:
        model.opset_import[0].version = 17
        model.opset_import.append(helper.make_opsetid("trt", 1))
    path, data = save(model, tmp_path / "theirs.onnx"), tmp_path / "data.npz"
    np.savez(data, **inputs)
    expected = ReferenceEvaluator(standard).run(None, inputs)[0]
    np.testing.assert_allclose(Model(path).run(inputs, [y])[y], expected, atol=1e-4)
    assert quench("verify", path, data=data)["layers"]["count"] == 1
    again = export(model, inputs, tmp_path, steps=2, lr=0.0, validation_samples=0)
    assert again.result["verify"]["freeze"]["mismatches"] == 0
    np.testing.assert_allclose(again.by_reference(), expected, atol=1e-4)
