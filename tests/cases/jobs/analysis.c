/* Sensitivity and the search, on a model with one fragile layer. */
#include "harness/fragile_job.h"

QN_TEST(Sensitivity, RanksTheFragileLayerFirst) {
    qn_test_write_fragile_job(1000, true);
    const qn_result *result =
        qn_test_quench_json(1, FRAGILE_JOB "--report @report.html --save-prepared @prepared.onnx");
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
    const char *verify = "@out.failed.onnx --data @held.npz --device cpu --report @report.html";
    CHECK_TEXT(qn_test_quench_json(0, qn_test_format("verify @prepared.failed.onnx %s", verify)),
               "sensitivity.layers.0.name", "weak, \"odd\"");
    CHECK_TEXT(qn_test_quench_json(0, qn_test_format("verify %s", verify)), "sensitivity.layers.0.name",
               "weak, \"odd\"");
}

QN_TEST(Sensitivity, CountsWhatARangeClips) {
    qn_test_write_fragile_job(1, true);
    const qn_result *result = qn_test_quench_json(0, FRAGILE_JOB "--report @report.html --percentile 90 --max-drop 1");
    double counted = qn_result_number(result, "sensitivity.tensors.0.zeros");
    for (int i = 0; i < 64; i++)
        counted += qn_result_number(result, qn_test_format("sensitivity.tensors.0.counts.%d", i));
    CHECK_EQ(counted, 300 * 8);
    CHECK_NEAR(qn_result_number(result, "sensitivity.tensors.0.high"), 0.9, 0.02);
    CHECK_NEAR(qn_result_number(result, "sensitivity.tensors.0.clipped"), 0.1, 0.02);
}

QN_TEST(Search, LeavesTheFewestLayersInFloatAndCanBeRepeated) {
    qn_test_write_fragile_job(1000, true);
    const qn_result *result = qn_test_quench_json(0, FRAGILE_JOB "--search --max-drop 0.03 --report @report.html");
    CHECK_NUMBER(result, "search.float_layers", 2);
    CHECK_TEXT(result, "search.float_layers.0", "weak, \"odd\"");
    CHECK_TEXT(result, "search.float_layers.1", "/next");
    CHECK_NUMBER(result, "search.samples", 400);
    CHECK_NEAR(qn_result_number(result, "integer_share"), (2 * 64 + 16) / (4 * 64 + 16.0), 1e-6);
    CHECK_CONTAINS(qn_result_text(result, "search.trials.6.what"), "reconstruction by layers");
    CHECK_CONTAINS(qn_result_text(result, "search.trials.7.what"), "training");
    CHECK_TEXT(result, "sensitivity.layers.0.name", "weak, \"odd\"");
    qn_test_quench(0, "quantize --config @out.onnx.yaml -o @again.onnx");
    CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("again.onnx")));
}

QN_TEST(Search, ItsFileKeepsTheEvaluationsLabelsAndLimit) {
    qn_test_write_fragile_job(1, false);
    CHECK_OK(qn_data_save(qn_test_data("labels:int64[300]{0,1,1}"), qn_test_temp_path("labels.npz")));
    const qn_result *first = qn_test_quench_json(
        0, FRAGILE_JOB "--eval-labels @labels.npz --eval-limit 50 --max-drop 1 --save-config @settings.yaml");
    const qn_result *again = qn_test_quench_json(0, "quantize --config @settings.yaml -o @again.onnx");
    CHECK_NUMBER(again, "int8.samples", 50);
    CHECK_NUMBER(again, "int8.loss", qn_result_number(first, "int8.loss"));
}

QN_TEST(Search, StopsAtOnceWhereNothingIsWrong) {
    qn_test_write_fragile_job(1, false);
    const qn_result *result = qn_test_quench_json(0, FRAGILE_JOB "--search --max-drop 0.05");
    CHECK_NUMBER(result, "search.trials", 1);
    CHECK_TEXT(result, "search.chosen", "calibrator mse");
}

QN_TEST(Search, SaysSoWhenNothingHelps) {
    qn_test_write_fragile_job(1, true);
    const qn_result *result = qn_test_quench_json(1, FRAGILE_JOB "--search --max-drop -0.5 --steps 2");
    CHECK_NUMBER(result, "search.ok", 0);
    CHECK_NUMBER(result, "search.float_layers", 0);
    CHECK_NUMBER(result, "train.steps", 2);
}

QN_TEST(Search, TrainsOnceAndIsJudgedOnSamplesThatItLeftOut) {
    qn_test_write_fragile_job(1, false);
    const qn_test_process run = qn_test_quench(0, FRAGILE_JOB "--search --steps 3 --quiet=false --json");
    const char *first = strstr(run.err, "adam, lr");
    CHECK(first && !strstr(first + 1, "adam, lr"));
    const qn_result *result = qn_test_quench_json(0, FRAGILE_JOB "--search --steps 3");
    const int last = (int)qn_result_number(result, "search.trials") - 1;
    CHECK_NUMBER(result, qn_test_format("search.trials.%d.samples", last), 100);
    CHECK_NUMBER(result, "calibrate.samples", 300);
    qn_test_quench(0, "quantize --config @out.onnx.yaml -o @again.onnx");
    CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("again.onnx")));
}

/* Labels that are noise can be learnt by heart, which looks like a gain on the samples that were trained on. */
QN_TEST(Search, IsNotFooledByWhatTrainingLearnsByHeart) {
    const qn_model *model = qn_test_model("input x[?,64]; h = Gemm x w[64,64]; r = Relu h; y = Gemm r v[64,2]");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[200,64] labels:int64[200]{0,1}"), qn_test_temp_path("data.npz")));
    const qn_result *result = qn_test_quench_json(
        0, "quantize @net.onnx --data @data.npz -o @out.onnx --device cpu --search --steps 200 --lr 0.01 --max-drop 1");
    const int last = (int)qn_result_number(result, "search.trials") - 1;
    CHECK(qn_result_number(result, "train.last_loss") < 0.05);
    CHECK(qn_result_number(result, qn_test_format("search.trials.%d.drop", last)) > -0.25);
    CHECK(qn_result_number(result, "int8.top1") < 0.75);
}
