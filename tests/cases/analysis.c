/* The gate, sensitivity and the search, on a model with one fragile layer. */
#include "harness/program.h"

#define JOB "quantize @net.onnx --data @data.npz --eval-data @held.npz -o @out.onnx --device cpu --quiet "

static void scale_entries(const qn_model *model, const char *name, int first, int stride, int count, float factor) {
    for (int i = 0; i < count; i++) ((float *)qn_test_initializer(model, name)->values)[first + i * stride] *= factor;
}

/* Labelled with the model's own predictions, if at all. */
static void write_samples(const char *file, const char *tensor, const qn_model *model, bool with_labels) {
    qn_data *data = qn_test_data(tensor);
    const qn_tensor *y = qn_test_read(qn_test_context("cpu"), model, data, "y");
    const qn_tensor *labels =
        qn_data_find(qn_test_data(qn_test_format("labels:int64[%d]{0}", (int)y->shape.dim[0])), "labels");
    for (int64_t i = 0; i < y->shape.dim[0]; i++)
        ((int64_t *)labels->values)[i] = qn_tensor_get(y, 2 * i + 1) > qn_tensor_get(y, 2 * i);
    if (with_labels) CHECK_OK(qn_data_add(data, "labels", labels));
    CHECK_OK(qn_data_save(data, qn_test_temp_path(file)));
}

/* The channel 1 of "weak, odd" is `factor` times too large, and the layer after it makes up for that. */
static void write_job(float factor, bool with_labels) {
    const qn_model *model = qn_test_model(
        "input x[?,8,1,1]; a = Conv x a.w[8,8,1,1]; weak = Conv a weak.w[8,8,1,1]; next = Conv weak next.w[8,8,1,1];"
        "d = Conv next d.w[8,8,1,1]; f = Flatten d; y = Gemm f head[2,8] transB=1");
    scale_entries(model, "weak.w", 8, 1, 8, factor);
    scale_entries(model, "next.w", 1, 8, 8, 1 / factor);
    qn_test_node(model, "/weak")->name = "weak, \"odd\"";
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    write_samples("data.npz", "x[400,8,1,1]", model, with_labels);
    write_samples("held.npz", "x[300,8,1,1]", model, with_labels);
}

QN_TEST(Gate, HoldsTopOneToAPointByDefault) {
    write_job(1000, true);
    const qn_result *failed = qn_test_quench_json(1, JOB);
    CHECK_NUMBER(failed, "gate.max_drop", 0.01);
    CHECK_TEXT(failed, "gate.measure", "top1");
    CHECK_NEAR(qn_result_number(failed, "gate.drop"), 1 - qn_result_number(failed, "int8.agreement"), 1e-8);
    CHECK_NUMBER(failed, "verify.ok", 1);
}

QN_TEST(Gate, WithoutLabelsJudgesByAgreementOrOutputError) {
    write_job(1000, false);
    CHECK(isnan(qn_result_number(qn_test_quench_json(0, JOB), "gate.ok")));
    CHECK_TEXT(qn_test_quench_json(1, JOB "--max-drop 0.05"), "gate.measure", "agreement");

    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,8,1,1]; y = ConvTranspose x w[8,2,2,2]; z = Conv y v[2,2,1,1]");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    const qn_result *result = qn_test_quench_json(1, JOB "--max-drop 0.001");
    const qn_data *held = qn_test_data("x[300,8,1,1]");
    const double error =
        qn_test_relative_gap(qn_test_read(context, qn_test_load(qn_test_temp_path("out.onnx")), held, "z"),
                             qn_test_read(context, model, held, "z"));
    CHECK_TEXT(result, "gate.measure", "output_error");
    CHECK_NEAR(qn_result_number(result, "gate.drop"), error, 1e-6);
    qn_test_quench(0, JOB "--max-drop 0.05");
}

QN_TEST(Sensitivity, RanksTheFragileLayerFirst) {
    write_job(1000, true);
    const qn_result *result = qn_test_quench_json(1, JOB "--report @report.html --save-prepared @prepared.onnx");
    CHECK_NUMBER(result, "sensitivity.layers", 5);
    CHECK_TEXT(result, "sensitivity.layers.0.name", "weak, \"odd\"");
    CHECK(qn_result_number(result, "sensitivity.layers.0.snr_alone") < 6);
    CHECK(qn_result_number(result, "sensitivity.layers.2.snr_alone") > 30);
    CHECK(qn_result_number(result, "sensitivity.layers.0.loss_in_float") <
          qn_result_number(result, "sensitivity.loss"));
    CHECK(qn_result_number(result, "sensitivity.layers.0.error_in_float") <
          qn_result_number(result, "int8.output_error") / 1.5);
    for (int i = 0; i < 5; i++) {
        const bool is_spoilt = qn_result_number(result, qn_test_format("sensitivity.layers.%d.order", i)) > 1;
        CHECK_EQ(qn_result_number(result, qn_test_format("sensitivity.layers.%d.snr_accumulated", i)) < 10, is_spoilt);
    }
    const char *verify = "@out.onnx --data @held.npz --device cpu --report @report.html";
    CHECK_TEXT(qn_test_quench_json(0, qn_test_format("verify @prepared.onnx %s", verify)), "sensitivity.layers.0.name",
               "weak, \"odd\"");
    CHECK_TEXT(qn_test_quench_json(0, qn_test_format("verify %s", verify)), "sensitivity.layers.0.name",
               "weak, \"odd\"");
}

QN_TEST(Sensitivity, CountsWhatARangeClips) {
    write_job(1, true);
    const qn_result *result = qn_test_quench_json(0, JOB "--report @report.html --percentile 90 --max-drop 1");
    double counted = qn_result_number(result, "sensitivity.tensors.0.zeros");
    for (int i = 0; i < 64; i++)
        counted += qn_result_number(result, qn_test_format("sensitivity.tensors.0.counts.%d", i));
    CHECK_EQ(counted, 300 * 8);
    CHECK_NEAR(qn_result_number(result, "sensitivity.tensors.0.high"), 0.9, 0.02);
    CHECK_NEAR(qn_result_number(result, "sensitivity.tensors.0.clipped"), 0.1, 0.02);
}

QN_TEST(Search, LeavesTheFewestLayersInFloatAndCanBeRepeated) {
    write_job(1000, true);
    const qn_result *result = qn_test_quench_json(0, JOB "--search --max-drop 0.03 --report @report.html");
    CHECK_NUMBER(result, "search.float_layers", 2);
    CHECK_TEXT(result, "search.float_layers.0", "weak, \"odd\"");
    CHECK_TEXT(result, "search.float_layers.1", "/next");
    CHECK_NUMBER(result, "search.samples", 400);
    CHECK_CONTAINS(qn_result_text(result, "search.trials.6.what"), "bias correction");
    CHECK_CONTAINS(qn_result_text(result, "search.trials.7.what"), "training");
    CHECK_TEXT(result, "sensitivity.layers.0.name", "weak, \"odd\"");
    qn_test_quench(0, "quantize --config @out.onnx.yaml -o @again.onnx");
    CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("again.onnx")));
}

QN_TEST(Search, ItsFileKeepsTheEvaluationsLabelsAndLimit) {
    write_job(1, false);
    CHECK_OK(qn_data_save(qn_test_data("labels:int64[300]{0,1,1}"), qn_test_temp_path("labels.npz")));
    const qn_result *first = qn_test_quench_json(
        0, JOB "--eval-labels @labels.npz --eval-limit 50 --max-drop 1 --save-config @settings.yaml");
    const qn_result *again = qn_test_quench_json(0, "quantize --config @settings.yaml -o @again.onnx");
    CHECK_NUMBER(again, "int8.samples", 50);
    CHECK_NUMBER(again, "int8.loss", qn_result_number(first, "int8.loss"));
}

QN_TEST(Search, StopsAtOnceWhereNothingIsWrong) {
    write_job(1, false);
    const qn_result *result = qn_test_quench_json(0, JOB "--search --max-drop 0.05");
    CHECK_NUMBER(result, "search.trials", 1);
    CHECK_TEXT(result, "search.chosen", "calibrator mse");
}

QN_TEST(Search, SaysSoWhenNothingHelps) {
    write_job(1, true);
    const qn_result *result = qn_test_quench_json(1, JOB "--search --max-drop -0.5 --steps 2");
    CHECK_NUMBER(result, "search.ok", 0);
    CHECK_NUMBER(result, "search.float_layers", 0);
    CHECK_NUMBER(result, "train.steps", 2);
    CHECK_CONTAINS(qn_test_quench(2, "quantize @net.onnx --data @data.npz -o @out.onnx --search").err, "samples apart");
}
