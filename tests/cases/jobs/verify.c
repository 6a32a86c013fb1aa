/* Verification passes what is right, and each of its checks fails, at the right layer, for what is wrong. */
#include "base/random.h"
#include "cases/gpu/gpu_support.h"
#include "harness/faulty_device.h"
#include "harness/program.h"
#include "ops/ops.h"

#define VERIFY_BOTH "verify @prepared.onnx @int8.onnx --data @data.npz --batch 8 --device cpu"
#define VERIFY_ONE "verify @int8.onnx --data @data.npz --batch 8 --device cpu"

enum { WEIGHTS = 1, BIAS };

typedef struct subject {
    qn_context *context;
    qn_data *data;
    qn_model *prepared, *int8;
} subject;

static subject quantize_small_net(const char *device_name, int samples) {
    subject s = {.context = qn_test_context(device_name), .data = qn_test_small_data(samples)};
    s.prepared =
        qn_test_calibrated(s.context, qn_test_small_net(), s.data, "batch=8 equalize=false bias-correction=false");
    s.int8 = qn_test_exported(s.prepared);
    return s;
}

static void write_files(const subject *s) {
    CHECK_OK(qn_model_save(s->prepared, qn_test_temp_path("prepared.onnx")));
    CHECK_OK(qn_model_save(s->int8, qn_test_temp_path("int8.onnx")));
    CHECK_OK(qn_data_save(s->data, qn_test_temp_path("data.npz")));
}

/* The contents of an operand of the DequantizeLinear that feeds a layer. A loaded model shares them with no other. */
static void *stored(const qn_model *int8, const char *layer, int slot, int operand) {
    return qn_test_node(int8, layer)->in[slot]->producer->in[operand]->data->values;
}

/* `failing` lists the checks that must fail, each at that layer. The others must pass. */
static void check_verdict(const qn_result *result, const char *layer, const char *failing) {
    CHECK_NUMBER(result, "ok", 0);
    CHECK_TEXT(result, "first_difference", layer);
    for (char **check = qn_test_split("freeze kernels simulation layers", " "); *check; check++) {
        const char *ok = qn_test_format("%s.ok", *check), *place = qn_test_format("%s.layer", *check);
        CHECK_THAT((qn_result_number(result, ok) == 0) == (strstr(failing, *check) != NULL), "%s is wrong in %s", ok,
                   qn_result_json(result));
        if (strstr(failing, *check)) CHECK_TEXT(result, place, layer);
    }
}

static void check_program_faults(const subject *s, const char *command, const char *layer, const char *failing) {
    write_files(s);
    check_verdict(qn_test_quench_json(1, command), layer, failing);
    CHECK_CONTAINS(qn_test_quench(1, command).out, qn_test_format("first difference at %s\n", layer));
}

QN_DEVICE_TEST(Verify, PassesAnHonestExport) {
    const subject s = quantize_small_net(device_name, 11);
    const qn_result *result = qn_test_verify(s.context, s.prepared, s.int8, s.data, "batch=4 ref-samples=all");
    const bool is_ref = strcmp(device_name, "ref") == 0;
    CHECK_NUMBER(result, "ok", 1);
    CHECK(!qn_result_text(result, "first_difference"));
    CHECK_NUMBER(result, "freeze.loss_gap", 0);
    CHECK_NUMBER(result, "kernels.skipped", is_ref);
    CHECK_NUMBER(result, "kernels.samples", is_ref ? 0 : 11);
    CHECK_NUMBER(result, "layers.count", 4);
    CHECK_NUMBER(result, "float", 0);
    CHECK(qn_result_number(result, "freeze.values") > 0 && qn_result_number(result, "simulation.values") > 0);
    CHECK(is_ref || qn_result_number(result, "kernels.values") > 0);
}

QN_TEST(Verify, NamesTheLayerWithOneChangedWeightCode) {
    for (char **layer = qn_test_split("/stem /depthwise /mix /logits", " "); *layer; layer++) {
        const subject s = quantize_small_net("cpu", 16);
        ((int8_t *)stored(s.int8, *layer, WEIGHTS, QN_IN_X))[13] ^= 1;
        check_program_faults(&s, VERIFY_BOTH, *layer, "freeze");
    }
}

QN_TEST(Verify, NamesTheLayerWithOneChangedBiasCode) {
    const subject s = quantize_small_net("cpu", 16);
    ((int32_t *)stored(s.int8, "/mix", BIAS, QN_IN_X))[7]++;
    check_program_faults(&s, VERIFY_BOTH, "/mix", "freeze");
}

QN_TEST(Verify, NamesTheLayerWhoseWeightScaleIsOffByOnePercent) {
    const subject s = quantize_small_net("cpu", 16);
    ((float *)stored(s.int8, "/depthwise", WEIGHTS, QN_IN_SCALE))[2] *= 1.01F;
    ((float *)stored(s.int8, "/depthwise", BIAS, QN_IN_SCALE))[2] *= 1.01F;
    write_files(&s);
    const qn_result *result = qn_test_quench_json(1, VERIFY_BOTH);
    CHECK_TEXT(result, "first_difference", "/depthwise");
    CHECK_TEXT(result, "freeze.layer", "/depthwise");
}

QN_TEST(Verify, NamesTheLayerWhoseOutputScaleIsOffByOnePercent) {
    const subject s = quantize_small_net("cpu", 16);
    *(float *)stored(s.int8, "/swish", 0, QN_IN_SCALE) *= 1.01F;
    check_program_faults(&s, VERIFY_BOTH, "/depthwise", "freeze");
}

QN_TEST(Verify, NamesTheLayerWithAWrongBiasScale) {
    const subject s = quantize_small_net("cpu", 16);
    float *scale = stored(s.int8, "/mix", BIAS, QN_IN_SCALE);
    scale[5] = nextafterf(scale[5], 1);
    check_program_faults(&s, VERIFY_BOTH, "/mix", "freeze layers");
    check_program_faults(&s, VERIFY_ONE, "/mix", "layers");
    for (int channel = 0; channel < 8; channel++) scale[channel] *= 2;
    check_program_faults(&s, VERIFY_ONE, "/mix", "simulation layers");
}

QN_TEST(Verify, NamesTheFirstOfTwoWrongLayers) {
    const subject s = quantize_small_net("cpu", 16);
    ((int8_t *)stored(s.int8, "/logits", WEIGHTS, QN_IN_X))[0] ^= 1;
    ((int8_t *)stored(s.int8, "/depthwise", WEIGHTS, QN_IN_X))[0] ^= 1;
    check_verdict(qn_test_verify(s.context, s.prepared, s.int8, s.data, ""), "/depthwise", "freeze");
}

QN_TEST(Verify, SaysThatOneFileCannotShowWhatWasTrained) {
    const subject s = quantize_small_net("cpu", 16);
    ((int8_t *)stored(s.int8, "/mix", WEIGHTS, QN_IN_X))[0] ^= 1;
    write_files(&s);
    CHECK_CONTAINS(qn_test_quench(0, VERIFY_ONE).out, "not to be what was trained");
}

QN_TEST(Verify, RefusesAnExportFromBeforeMoreTraining) {
    const subject s = quantize_small_net("cpu", 16);
    const qn_model *later = qn_test_trained(NULL, s.context, s.prepared, s.data, "steps=2 batch=8 lr=0.01");
    CHECK_NUMBER(qn_test_verify(s.context, later, s.int8, s.data, ""), "freeze.ok", 0);
}

CUDA_TEST(Verify, NamesTheLayerOfAWrongCudaKernel) {
    gpu_open_standin(device_name, NULL);
    const subject s = quantize_small_net("cpu", 8);
    write_files(&s);
    qn_test_quench(0, VERIFY_BOTH " --device cuda");
    const qn_result *result = qn_test_quench_json(1, "QUENCH_STANDIN_FAULT=qconv " VERIFY_BOTH " --device cuda");
    CHECK_TEXT(result, "first_difference", "/stem");
    CHECK_TEXT(result, "kernels.layer", "/stem");
    CHECK(qn_result_number(result, "kernels.mismatches") >= 8);
}

static float code_step; /* of the depthwise layer's result */

static float step_after(const qn_node *node) {
    while (strcmp(node->op_type, "QuantizeLinear") != 0) node = node->out[0]->uses->node;
    return (float)qn_tensor_get(node->in[QN_IN_SCALE]->data, 0);
}

static qn_result *verify_subject_with_fault(subject s, void (*chosen)(const qn_call *), const char *options) {
    s.prepared = qn_test_trained(NULL, s.context, s.prepared, s.data, qn_test_format("steps=0 %s", options));
    CHECK_NUMBER(qn_test_verify(s.context, s.prepared, s.int8, s.data, options), "ok", 1);
    code_step = step_after(qn_test_node(s.int8, "/depthwise"));
    qn_test_add_fault(s.context->device, chosen);
    return qn_test_verify(s.context, s.prepared, s.int8, s.data, options);
}

static qn_result *verify_with_fault(void (*chosen)(const qn_call *), int samples, const char *options) {
    return verify_subject_with_fault(quantize_small_net("cpu", samples), chosen, options);
}

static int output_count(const qn_conv_params *conv) {
    return conv->window.batch * conv->window.out_h * conv->window.out_w * conv->out_channels;
}

static bool is_integer_depthwise(const qn_call *call) {
    return call->kernel == QN_KERNEL_QCONV && call->params.qconv.conv.groups > 1;
}

static void spoil_last_code(const qn_call *call) {
    if (is_integer_depthwise(call))
        ((uint8_t *)qn_mem_address(call->arg[QN_EPILOGUE_Y]))[output_count(&call->params.qconv.conv) - 1] ^= 1;
}

static void spoil_first_sum(const qn_call *call) {
    if (is_integer_depthwise(call) && call->arg[QN_QCONV_SUMS].buffer)
        ++*(int32_t *)qn_mem_address(call->arg[QN_QCONV_SUMS]);
}

static void shift_float_depthwise(const qn_call *call, float shift) {
    if (call->kernel != QN_KERNEL_CONV || call->params.conv.groups == 1) return;
    for (int i = 0; i < output_count(&call->params.conv); i++)
        ((float *)qn_mem_address(call->arg[QN_CONV_Y]))[i] += shift;
}

static void shift_by_several_codes(const qn_call *call) { shift_float_depthwise(call, 3 * code_step); }
static void shift_by_part_of_a_code(const qn_call *call) { shift_float_depthwise(call, code_step / 3); }

QN_TEST(Verify, NamesTheLayerWhoseKernelGetsTheLastCodeOfABatchWrong) {
    const qn_result *result = verify_with_fault(spoil_last_code, 40, "batch=32");
    check_verdict(result, "/depthwise", "kernels");
    CHECK_CONTAINS(qn_result_text(result, "kernels.cause"), "sample 39");
}

QN_TEST(Verify, NamesTheLayerWhoseKernelGetsOneSumWrong) {
    check_verdict(verify_with_fault(spoil_first_sum, 40, "batch=32"), "/depthwise", "kernels");
}

QN_TEST(Verify, NamesTheLayerWhoseSimulatedRunDiffers) {
    check_verdict(verify_with_fault(shift_by_several_codes, 16, ""), "/depthwise", "simulation");
}

QN_TEST(Verify, JudgesTheSimulationsLossFromAHundredSamplesUp) {
    CHECK_NUMBER(verify_with_fault(shift_by_part_of_a_code, 99, "tolerance=2e-4"), "ok", 1);
    const qn_result *result = verify_with_fault(shift_by_part_of_a_code, 100, "tolerance=2e-4");
    CHECK_NUMBER(result, "ok", 0);
    CHECK_NUMBER(result, "simulation.largest_code_gap", 1);
    CHECK_CONTAINS(qn_result_text(result, "simulation.cause"), "gap between the mean losses");
}

QN_TEST(Verify, JudgesSimulatedTrainingByItsLoss) {
    const qn_result *result = verify_with_fault(shift_by_part_of_a_code, 100, "arithmetic=simulated tolerance=2e-4");
    CHECK_NUMBER(result, "freeze.ok", 0);
    CHECK_NUMBER(result, "freeze.mismatches", 0);
    CHECK_CONTAINS(qn_result_text(result, "freeze.cause"), "gap between the mean losses");
    CHECK(qn_result_number(result, "freeze.worst_batch_gap") >= qn_result_number(result, "freeze.loss_gap"));
}

QN_TEST(Verify, JudgesByTheOutputErrorWithoutLabels) {
    subject s = quantize_small_net("cpu", 100);
    s.data = qn_test_data("x[100,2,6,6]");
    const qn_result *result =
        verify_subject_with_fault(s, shift_by_part_of_a_code, "arithmetic=simulated tolerance=1e-6");
    CHECK_CONTAINS(qn_result_text(result, "freeze.cause"), "squared output error");
    CHECK_CONTAINS(qn_result_text(result, "simulation.cause"), "squared output error");
    CHECK(qn_result_number(result, "simulation.output_error") > 1e-3 &&
          qn_result_number(result, "simulation.agreement") > 0.9);
}

static void shift_first_float_score(const qn_call *call) {
    if (call->kernel == QN_KERNEL_GEMM) *(float *)qn_mem_address(call->arg[QN_GEMM_Y]) += 0.002F;
}

QN_TEST(Verify, NamesTheLayerWhoseFloatOutputDiffers) {
    check_verdict(verify_with_fault(shift_first_float_score, 16, ""), "/logits", "simulation");
}

static qn_result *verify_sum_of(int terms, int weight) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data(qn_test_format("x[2,%d]+", 2 * terms));
    const qn_model *model =
        qn_test_model(qn_test_format("input x[?,%d]; y = Gemm x w[1,%d]{%d,0} transB=1", 2 * terms, 2 * terms, weight));
    const qn_model *prepared = qn_test_calibrated(context, model, data, "batch=2");
    return qn_test_verify(context, prepared, qn_test_exported(prepared), data, "batch=2");
}

/* 66,311 products of 255 and 127 fit int32. The data itself stays far below. */
/* The two runs round the results of the layer, which are about 50, differently; some outputs are next to 0. */
QN_TEST(Verify, PassesAnOutputInWhichALayersResultsCancel) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,64]; g = Gemm x w[32,64]*20 transB=1; s = Sin g;"
                                          "a = Add s c[32]{1000,-1000}; y = ReduceSum a axes{1}");
    const qn_data *data = qn_test_data("x[256,64]");
    const qn_model *prepared = qn_test_calibrated(context, model, data, "bias-correction=false equalize=false");
    const qn_result *result = qn_test_verify(context, prepared, qn_test_exported(prepared), data, "");
    CHECK_NUMBER(result, "simulation.ok", 1);
    CHECK_NUMBER(result, "simulation.values", 256 * (64 + 32 + 1));
}

QN_TEST(Verify, ProvesFromTheWeightsWhetherASumCanOverflow) {
    for (int weight = -1; weight <= 1; weight += 2) {
        CHECK_NUMBER(verify_sum_of(66311, weight), "layers.ok", 1);
        const qn_result *result = verify_sum_of(66312, weight);
        CHECK_NUMBER(result, "ok", 0);
        CHECK_TEXT(result, "layers.layer", "/y");
        CHECK_CONTAINS(qn_result_text(result, "layers.cause"), "beyond int32");
    }
}

QN_TEST(Verify, GivesRefTheWholeBatchWhereSamplesMix) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[12,4]");
    const qn_model *model =
        qn_test_model("input x[?,4]; a = Gemm x v[4,4]; both = Concat a x axis=0; y = Gemm both w[4,3]");
    const qn_model *prepared = qn_test_calibrated(context, model, data, "");
    const qn_result *result =
        qn_test_verify(context, prepared, qn_test_exported(prepared), data, "batch=6 ref-samples=2");
    CHECK_NUMBER(result, "ok", 1);
    CHECK(qn_result_number(result, "kernels.values") > 0);
}

static void shift_at_random(const qn_call *call) {
    static uint64_t calls;
    if (call->kernel != QN_KERNEL_CONV || call->params.conv.groups == 1) return;
    for (int i = 0; i < output_count(&call->params.conv); i++)
        ((float *)qn_mem_address(call->arg[QN_CONV_Y]))[i] +=
            qn_random_bits(1, calls, (uint64_t)i) & 1 ? code_step / 3 : -code_step / 3;
    calls++;
}

QN_TEST(Verify, DoesNotHangOnCodesThatFlipAtRandom) {
    const qn_result *result = verify_with_fault(shift_at_random, 100, "tolerance=1e-7");
    CHECK(qn_result_number(result, "simulation.loss_gap") > 1e-5);
    CHECK_NUMBER(result, "ok", 1);
    subject s = quantize_small_net("cpu", 100);
    s.data = qn_test_data("x[100,2,6,6]");
    result = verify_subject_with_fault(s, shift_at_random, "tolerance=1e-7");
    CHECK(pow(qn_result_number(result, "simulation.output_error"), 2) > 1e-6);
    CHECK_NUMBER(result, "ok", 1);
}

QN_TEST(Verify, SaysThatTheRuntimeWasNotTriedAndRefusesAWrongLibrary) {
    const subject s = quantize_small_net("cpu", 8);
    write_files(&s);
    CHECK_OK(qn_model_save(qn_test_apply(s.prepared, "freeze", ""), qn_test_temp_path("frozen.onnx")));
    const char *frozen = "verify @frozen.onnx --data @data.npz --device cpu";
    CHECK_CONTAINS(qn_result_json(qn_test_quench_json(0, frozen)), "\"runtime\": null");
    CHECK_CONTAINS(qn_test_quench(0, frozen).out, "runtime     not tried: ");
    CHECK_CONTAINS(qn_test_quench(2, VERIFY_ONE " --runtime-library @prepared.onnx").err,
                   "prepared.onnx: cannot load the library");
    CHECK_CONTAINS(
        qn_test_quench(2, qn_test_format(VERIFY_ONE " --runtime-library %s", qn_test_built_path("libquench.so"))).err,
        "libquench.so: it is not ONNX Runtime's library");
}
