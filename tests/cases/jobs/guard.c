/* Training that does harm on held-out samples is undone, and distillation learns from the true float model. */
#include "harness/fragile_job.h"

QN_TEST(Guard, UndoesHarmfulTrainingAndSaysSo) {
    for (int with_labels = 0; with_labels < 2; with_labels++) {
        qn_test_write_fragile_job(1, with_labels);
        qn_test_quench(0, FRAGILE_JOB "--max-drop 1 -o @untrained.onnx");
        const qn_test_process run = qn_test_quench(0, FRAGILE_JOB "--max-drop 1 --steps 5 --lr 0.5");
        CHECK_CONTAINS(run.err, "on 300 held-out samples, so it is undone");
        CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("untrained.onnx")));
        qn_test_quench(0, FRAGILE_JOB "--max-drop 1 --steps 5 --lr 0.5 --validation-samples 0");
        CHECK(!qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("untrained.onnx")));
    }
}

QN_TEST(Guard, KeepsTrainingThatHelps) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_small_data(100);
    const qn_model *calibrated = qn_test_calibrated(context, qn_test_small_net(), data, "calibrator=minmax");
    qn_result *result = NULL;
    CHECK(!qn_test_same_model(calibrated, qn_test_trained(&result, context, calibrated, data, "steps=20 batch=8")));
    CHECK_NUMBER(result, "validation.samples", 20);
    CHECK_NUMBER(result, "validation.kept", 1);
    qn_test_trained(&result, context, calibrated, data, "steps=10 batch=8 lr=0.02 validation-samples=30");
    CHECK_TEXT(result, "validation.measure", "loss");
    CHECK(qn_result_number(result, "validation.after") < qn_result_number(result, "validation.before"));
}

/* With no step of any size, the loss is the squared error against the teacher. */
QN_TEST(Guard, TheTeacherHasTheWeightsFromBeforeReconstruction) {
    qn_test_write_fragile_job(1, false);
    const qn_result *result = qn_test_quench_json(
        0, FRAGILE_JOB
        "--max-drop 1 --weight-bits 3 --reconstruct layers --steps 1 --lr 0 --batch 400 --save-prepared @p.onnx");
    CHECK_NEAR(sqrt(qn_result_number(result, "train.first_loss")) / qn_result_number(result, "int8.output_error"), 1,
               0.3);
    CHECK_CONTAINS(qn_test_quench(2, "train @p.onnx --data @data.npz -o @t.onnx --device cpu").err,
                   "it has no teacher");
}
