/* The checks share one pass through the samples with each other and with the evaluation, and lose nothing by that. */
#include "harness/full_device.h"
#include "harness/jobs.h"

static const qn_device_ops *own_ops;
static long integer_runs, float_runs; /* of the one depthwise layer */

static qn_status count_launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    integer_runs += call->kernel == QN_KERNEL_QCONV && call->params.qconv.conv.groups > 1;
    float_runs += call->kernel == QN_KERNEL_CONV && call->params.conv.groups > 1;
    return own_ops->launch(device, call, workspace);
}

static qn_context *counting_context(void) {
    qn_context *context = qn_test_context("cpu");
    own_ops = context->device->ops;
    qn_device_ops *ops = qn_test_limit_memory(context->device);
    ops->launch = count_launch;
    ops->record = NULL; /* a replay would not be counted */
    return context;
}

static qn_result *quantize(qn_context *context, int samples, const char *options) {
    qn_result *result = NULL;
    const qn_options *all = qn_test_options(qn_test_format("batch=8 calibrator=minmax %s", options));
    integer_runs = float_runs = 0;
    CHECK_OK(qn_quantize(&result, context, qn_test_small_net(), qn_test_small_data(8), qn_test_small_data(samples),
                         qn_test_temp_path("out.onnx"), all));
    CHECK_NUMBER(qn_test_own_result(result), "verify.ok", 1);
    return result;
}

QN_TEST(VerifyPass, AddsOneIntegerRunAndOneInFloatToEachBatch) {
    qn_context *context = counting_context();
    quantize(context, 40, "verify-samples=8");
    const long few[] = {integer_runs, float_runs};
    quantize(context, 40, "verify-samples=40");
    CHECK_EQ(integer_runs - few[0], 4 * 1);
    CHECK_EQ(float_runs - few[1], 4 * 1);
}

QN_TEST(VerifyPass, GivesTheFiguresOfEvalAndVerifyApart) {
    qn_context *context = qn_test_context("cpu");
    const char *prepared = qn_test_temp_path("prepared.onnx");
    const qn_result *whole = quantize(context, 21, qn_test_format("verify-samples=11 save-prepared=%s", prepared));
    const qn_model *int8 = qn_test_load(qn_result_text(whole, "output"));
    const qn_result *evaluated = qn_test_evaluate(context, int8, qn_test_small_data(21), "batch=8");
    const qn_result *verified = qn_test_verify(context, qn_test_load(qn_result_text(whole, "prepared")), int8,
                                               qn_test_small_data(11), "batch=8");
    CHECK_NUMBER(whole, "int8.samples", 21);
    CHECK_NUMBER(whole, "int8.loss", qn_result_number(evaluated, "loss"));
    CHECK_NUMBER(whole, "int8.top1", qn_result_number(evaluated, "top1"));
    for (char **key = qn_test_split("samples freeze.values kernels.values simulation.values", " "); *key; key++)
        CHECK_NUMBER(whole, qn_test_format("verify.%s", *key), qn_result_number(verified, *key));
}

QN_TEST(VerifyPass, ComparesBranchesThatRunInAnotherOrder) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[8,4]");
    const char *a = "a = Gemm x u[4,4] c[4]; d = Gemm a t[4,4]", *b = "b = Gemm x v[4,4]; e = Gemm b s[4,4]";
    const char *end = "both = Add d e; y = Gemm both w[4,3]";
    const qn_model *prepared =
        qn_test_calibrated(context, qn_test_model(qn_test_format("input x[?,4]; %s; %s; %s", a, b, end)), data, "");
    const qn_model *int8 = qn_test_exported(
        qn_test_calibrated(context, qn_test_model(qn_test_format("input x[?,4]; %s; %s; %s", b, a, end)), data, ""));
    const qn_result *in_order = qn_test_verify(context, prepared, qn_test_exported(prepared), data, "");
    const qn_result *result = qn_test_verify(context, prepared, int8, data, "");
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "freeze.same_plan", 0);
    CHECK_NUMBER(result, "freeze.values", qn_result_number(in_order, "freeze.values"));
    ((int32_t *)qn_test_node(int8, "/a")->in[2]->producer->in[0]->data->values)[1] += 1 << 20;
    result = qn_test_verify(context, prepared, int8, data, "");
    CHECK_TEXT(result, "freeze.layer", "/a");
    const double mismatches = qn_result_number(result, "freeze.mismatches");
    CHECK(mismatches > 0 && mismatches <= 8); /* one channel of one layer */
}

QN_TEST(VerifyPass, TakesTheChecksInTurnOnAGpuWithoutRoomForAll) {
    qn_context *context = counting_context();
    const qn_data *data = qn_test_data("x[4,128]");
    const qn_model *prepared =
        qn_test_calibrated(context, qn_test_model("input x[?,128]; y = Gemm x w[128,128]"), data, "calibrator=minmax");
    const qn_model *int8 = qn_test_exported(prepared);
    context->device->has_launcher = true;
    context->device->peak_bytes = 0;
    const qn_result *together = qn_test_verify(context, prepared, int8, data, "");
    qn_test_capacity = context->device->peak_bytes - 1;
    const char *expected = qn_result_json(together);
    CHECK(strcmp(qn_result_json(qn_test_verify(context, prepared, int8, data, "")), expected) == 0);
    CHECK(context->lacks_room);
}

QN_TEST(VerifyPass, RefGivesTheSameBitsOnAnyThreads) {
    const qn_data *data = qn_test_data("x[3,16,16,16]");
    const qn_model *model = qn_test_model("input x[?,16,16,16]; c = Conv x w[72,16,3,3] pads=1,1,1,1; "
                                          "r = Reshape c rows{0,72,256}; t = Transpose r perm=0,2,1; y = MatMul r t");
    const qn_model *int8 =
        qn_test_exported(qn_test_calibrated(qn_test_context("cpu"), model, data, "calibrator=minmax"));
    const qn_tensor *results[2];
    for (int i = 0; i < 2; i++) {
        qn_context *context = NULL;
        CHECK_OK(qn_context_create(&context, qn_test_options(i ? "device=ref threads=2" : "device=ref threads=1"), NULL,
                                   NULL));
        qn_data *outputs = NULL;
        const qn_status status = qn_run(&outputs, context, int8, data, NULL, NULL);
        qn_context_destroy(context);
        CHECK_OK(status);
        results[i] = qn_data_find(qn_test_own_data(outputs), "y");
    }
    CHECK(qn_tensor_equal(results[0], results[1]));
}
