"""The exports for TensorRT and OpenVINO, as far as they can be judged without those runtimes."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tensorrt_rules
from libquench import Model
from nets import Net, residual_net, save, transformer_block
from program import quench
from runtime import open_session, run_session


def transposed_net(net):
    up = net.op("ConvTranspose", net.relu(net.conv(net.input(3, 5, 5), 4)), net.normal(4, 4, 2, 2), strides=[2, 2])
    return net.head(net.relu(up))


def export(build, folder, **flags):
    net = Net()
    source, inputs = save(net.model(build(net)), folder / "float.onnx"), net.random_inputs(64)
    np.savez(folder / "data.npz", **inputs)
    quench("quantize", source, output=folder / "int8.onnx", data=folder / "data.npz", **flags)
    onnx.checker.check_model(folder / "int8.onnx", full_check=True)
    return folder / "int8.onnx", inputs


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("target", ["tensorrt", "openvino"])
@pytest.mark.parametrize("build", [residual_net, transformer_block, transposed_net])
def test_the_file_means_what_quench_computes(build, target, bits, tmp_path):
    path, inputs = export(build, tmp_path, target=target, weight_bits=bits, act_bits=bits)
    theirs = run_session(open_session(onnx.load(path), optimize=False), inputs)
    for name, ours in Model(path).run(inputs, theirs).items():
        errors = abs(ours - theirs[name]).reshape(len(ours), -1).max(axis=1)
        assert (errors <= 1e-5 * abs(ours).max()).mean() > 0.8  # a float sum moves a code of the odd sample
    assert (tensorrt_rules.faults(onnx.load(path)) == []) == (target == "tensorrt")


def test_the_rules_fault_an_export_for_onnx_runtime(tmp_path):
    found = "\n".join(tensorrt_rules.faults(onnx.load(export(residual_net, tmp_path)[0])))
    for fault in ("codes are not int8", "bias is not a float", "more than its skip input"):
        assert fault in found


@pytest.mark.parametrize(
    ("slot", "change", "fault"),
    [
        (0, lambda a: np.full_like(a, -128), "below -127"),
        (1, np.negative, "positive"),
        (2, np.ones_like, "is not 0"),
        (1, lambda a: a[0], "axis 0"),
    ],
)
def test_the_rules_fault_bad_weights(slot, change, fault, tmp_path):
    model = onnx.load(export(residual_net, tmp_path, target="tensorrt")[0])
    graph = tensorrt_rules.Graph(model)
    name = graph.producers[next(node for node in graph.nodes if node.op_type == "Conv").input[1]].input[slot]
    tensor = next(each for each in model.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(graph.constants[name]), name))
    assert any(fault in each for each in tensorrt_rules.faults(model))
