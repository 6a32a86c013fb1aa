/* With weights in groups too, each check of verification fails, at the right layer, for what is wrong. */
#include <math.h>

#include "harness/faulty_device.h"
#include "harness/program.h"
#include "ops/contrib/packed_weights.h"

typedef struct subject {
    qn_context *context;
    qn_data *data;
    qn_model *prepared, *exported;
} subject;

#define NET "input x[?,3,20]; a = MatMul x w[20,35]; r = Relu a; f = Flatten r; y = Gemm f v[4,105] c[4] transB=1"

static subject quantize_net(const char *device_name) {
    subject s = {.context = qn_test_context(device_name), .data = qn_test_classes("x[12,3,20]", 4)};
    s.prepared = qn_test_apply(qn_test_model(NET), "prepare", "activations=float weight-bits=4 group-size=16");
    s.exported = qn_test_exported(s.prepared);
    return s;
}

static qn_result *verify(const subject *s) {
    return qn_test_verify(s->context, s->prepared, s->exported, s->data, "batch=12 ref-samples=2");
}

static void check_fault(const qn_result *result, const char *check, const char *layer, const char *cause) {
    CHECK_NUMBER(result, "ok", 0);
    CHECK_TEXT(result, qn_test_format("%s.layer", check), layer);
    CHECK_CONTAINS(qn_result_text(result, qn_test_format("%s.cause", check)), cause);
}

static void *stored(const subject *s, const char *layer, int slot) {
    return qn_test_node(s->exported, layer)->in[slot]->data->values;
}

QN_DEVICE_TEST(VerifyGroups, PassesAnHonestExportAndAFrozenModel) {
    subject s = quantize_net(device_name);
    const qn_result *result = verify(&s);
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "freeze.loss_gap", 0);
    CHECK_NUMBER(result, "simulation.loss_gap", 0);
    CHECK_NUMBER(result, "layers.count", 2);
    CHECK_NUMBER(result, "layers.grouped", 2);
    CHECK_NUMBER(result, "float", 1);
    CHECK_TEXT(result, "float.0.op", "Relu");
    s.exported = qn_test_apply(s.prepared, "freeze", "");
    CHECK_NUMBER(verify(&s), "ok", 1);
}

QN_TEST(VerifyGroups, FreezeNamesTheLayerWithOneChangedCodeScaleOrZeroPoint) {
    for (int slot = QN_NBITS_CODES; slot <= QN_NBITS_ZERO; slot++) {
        const subject s = quantize_net("cpu");
        ((uint8_t *)stored(&s, "/y", slot))[8] ^= 1;
        check_fault(verify(&s), "freeze", "/y", "but the prepared model implies");
    }
}

QN_TEST(VerifyGroups, FreezeNamesTheLayerThatWouldNotRoundItsInput) {
    const subject s = quantize_net("cpu");
    qn_set_int(qn_test_node(s.exported, "/a"), "accuracy_level", 0);
    const qn_result *result = verify(&s);
    check_fault(result, "freeze", "/a", "groups and arithmetic");
    CHECK_NUMBER(result, "layers.count", 1);
}

QN_TEST(VerifyGroups, LayersNamesAScaleThatIsNotFinite) {
    subject s = quantize_net("cpu");
    ((float *)stored(&s, "/y", QN_NBITS_SCALE))[3] = INFINITY;
    s.prepared = NULL;
    check_fault(verify(&s), "layers", "/y", "'v.scale' holds NaN or infinity");
}

static void spoil_one_weight(const qn_call *call) {
    if (call->kernel == QN_KERNEL_DEQUANTIZE_GROUPS && call->params.groups.length == 105)
        ((float *)qn_mem_address(call->arg[QN_DEQUANTIZE_GROUPS_Y]))[419] *= 1.000001F;
}

QN_TEST(VerifyGroups, KernelsNamesTheLayerWithOneWrongWeight) {
    const subject s = quantize_net("cpu");
    qn_test_add_fault(s.context->device, spoil_one_weight);
    check_fault(verify(&s), "kernels", "/y", "sample");
}

static void spoil_one_input(const qn_call *call) {
    if (call->kernel == QN_KERNEL_ROUND_GROUPS && call->params.groups.length == 105)
        ((float *)qn_mem_address(call->arg[QN_ROUND_GROUPS_Y]))[110] += 0.01F;
}

QN_TEST(VerifyGroups, SimulationNamesTheLayerWhoseInputIsRoundedWrongly) {
    const subject s = quantize_net("ref");
    qn_test_add_fault(s.context->device, spoil_one_input);
    check_fault(verify(&s), "simulation", "/y", "the simulated run");
}

QN_TEST(VerifyGroups, TheProgramSaysWhatItMade) {
    CHECK_OK(qn_model_save(qn_test_model(NET), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[40,3,20]"), qn_test_temp_path("data.npz")));
    const char *line = "quantize @net.onnx -o @out.onnx --data @data.npz --device cpu --activations float "
                       "--weight-bits 4 --layer-weight-bits /y=8 --report @report.html";
    CHECK_NUMBER(qn_test_quench_json(0, line), "integer_share", 1);
    const char *said = qn_test_quench(0, line).out;
    CHECK_CONTAINS(said, "2 with weights in groups, 2 of them on integers");
    CHECK(!strstr(said, "int8"));
    const qn_result *inspected = qn_test_quench_json(0, "inspect @out.onnx");
    CHECK_TEXT(inspected, "layers.0.arithmetic", "int4");
    CHECK_TEXT(inspected, "layers.0.op", "MatMulNBits");
    CHECK_TEXT(inspected, "layers.2.arithmetic", "int8");
    CHECK_NUMBER(inspected, "quantizers.0.group_size", 32);
    CHECK_NUMBER(inspected, "quantizers.1.bits", 8);
    CHECK_NUMBER(inspected, "warnings", 0);
    qn_test_quench(0, "verify @out.onnx --data @data.npz --device cpu --report @report.html");
    CHECK_CONTAINS(qn_test_quench(2, "train @out.onnx -o @more.onnx --data @data.npz --device cpu").err,
                   "use the prepared model");
}

QN_TEST(VerifyGroups, AModelKeepsItsTail) {
    CHECK_OK(qn_model_save(qn_test_model(NET "; n = NonZero y; output y; output n"), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[8,3,20]"), qn_test_temp_path("data.npz")));
    const qn_result *result =
        qn_test_quench_json(0, "quantize @net.onnx -o @out.onnx --data @data.npz --device cpu --group-size 16");
    CHECK_NUMBER(result, "verify.layers.grouped", 2);
    CHECK_NUMBER(result, "tail.nodes", 1);
}

QN_TEST(VerifyGroups, AFailedGateOfNarrowWeightsPointsToGroups) {
    CHECK_OK(qn_model_save(qn_test_model(NET), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[8,3,20]"), qn_test_temp_path("data.npz")));
    const char *line = "quantize @net.onnx -o @out.onnx --data @data.npz --device cpu --max-drop -0.1 --weight-bits";
    CHECK_CONTAINS(qn_test_quench(1, qn_test_format("%s 4", line)).out, "--activations float --weight-bits 4");
    CHECK(!strstr(qn_test_quench(1, qn_test_format("%s 8", line)).out, "--activations"));
    CHECK(!strstr(qn_test_quench(1, qn_test_format("%s 4 --activations float", line)).out, "--activations"));
}
