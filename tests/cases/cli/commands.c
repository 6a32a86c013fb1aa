/* The program's commands, one by one and together. */
#include "harness/program.h"

#define DATA " --data @data.npz --device cpu --batch 8"
/* The net is untrained. */
#define ANY_ACCURACY " --max-drop 1"

static bool same_files(const char *name, const char *other) {
    return qn_test_same_file(qn_test_temp_path(name), qn_test_temp_path(other));
}

static void check_numbers(const qn_result *result, const char *prefix, const char *keys) {
    for (char **key = qn_test_split(keys, " "); *key; key++)
        CHECK_THAT(isfinite(qn_result_number(result, qn_test_format("%s%s", prefix, *key))), "%s%s is no number in %s",
                   prefix, *key, qn_result_json(result));
}

static void check_nulls(const qn_result *result, const char *keys) {
    for (char **key = qn_test_split(keys, " "); *key; key++)
        CHECK_CONTAINS(qn_result_json(result), qn_test_format("\"%s\": null", *key));
}

static void check_steps_equal_quantize(const char *preparing, const char *training) {
    qn_test_write_small_job(24);
    CHECK_OK(qn_data_save(qn_test_small_data(8), qn_test_temp_path("held.npz")));
    qn_test_quench(
        0, qn_test_format(
               "quantize @net.onnx -o @whole.onnx --save-prepared @kept.onnx --eval-data @held.npz" DATA ANY_ACCURACY
               " %s %s",
               preparing, training));
    qn_test_quench(0, qn_test_format("prepare @net.onnx -o @prepared.onnx %s", preparing));
    qn_test_quench(0,
                   qn_test_format("calibrate @prepared.onnx -o @%s.onnx" DATA, training[0] ? "calibrated" : "model"));
    if (training[0]) qn_test_quench(0, qn_test_format("train @calibrated.onnx -o @model.onnx" DATA " %s", training));
    qn_test_quench(0, "freeze @model.onnx -o @frozen.onnx");
    qn_test_quench(0, "export @frozen.onnx -o @qdq.onnx");
    CHECK(same_files("model.onnx", "kept.onnx"));
    CHECK(same_files("qdq.onnx", "whole.onnx"));
}

/* By default the two judge their training on other samples, so one may undo it where the other does not. */
QN_TEST(Commands, StepByStepGiveTheFileThatQuantizeGives) {
    check_steps_equal_quantize("", "");
    check_steps_equal_quantize("--weight-bits 4", "--steps 5 --seed 3 --validation-samples 0");
    check_steps_equal_quantize(
        "--reduce-range", "--epochs 2 --batch-norm live --arithmetic simulated --optimizer sgd --validation-samples 0");
}

QN_TEST(Commands, EveryQuantizedFormScoresRunsAndVerifiesAlike) {
    qn_test_write_small_job(24);
    const qn_result *whole =
        qn_test_quench_json(0, "quantize @net.onnx -o @qdq.onnx --save-prepared @kept.onnx" DATA ANY_ACCURACY);
    qn_test_quench(0, "freeze @kept.onnx -o @frozen.onnx");
    qn_test_quench(0, "export @frozen.onnx -o @int8.onnx --format int8");
    qn_test_quench(0, "export @int8.onnx -o @again.onnx --format qdq");
    CHECK(same_files("again.onnx", "qdq.onnx"));
    qn_test_quench(0, "run @qdq.onnx --inputs @data.npz -o @expected.npz --device ref");
    for (char **form = qn_test_split("kept frozen int8 qdq", " "); *form; form++) {
        const qn_result *score = qn_test_quench_json(0, qn_test_format("eval @%s.onnx" DATA, *form));
        CHECK_NUMBER(score, "loss", qn_result_number(whole, "int8.loss"));
        qn_test_quench(0, qn_test_format("run @%s.onnx --inputs @data.npz -o @actual.npz --device cpu", *form));
        CHECK(same_files("actual.npz", "expected.npz"));
        if (strcmp(*form, "kept") != 0) qn_test_quench(0, qn_test_format("verify @kept.onnx @%s.onnx" DATA, *form));
    }
}

QN_TEST(Commands, RunWritesWhatTheLibraryComputes) {
    qn_test_write_small_job(5);
    qn_test_quench(0, "run @net.onnx --inputs @data.npz -o @out.npz --device ref");
    qn_data *written = NULL;
    CHECK_OK(qn_data_load(&written, qn_test_temp_path("out.npz"), NULL));
    const qn_tensor *expected =
        qn_test_read(qn_test_context("ref"), qn_test_small_net(), qn_test_small_data(5), "logits");
    CHECK_EQ(qn_test_largest_gap(qn_data_find(qn_test_own_data(written), "logits"), expected), 0);
}

QN_TEST(Commands, JsonHasThePromisedKeys) {
    const char *eval_keys = "samples loss top1 top5";
    const char *verify_keys = "ok freeze.ok freeze.loss_gap kernels.ok kernels.values kernels.mismatches "
                              "simulation.ok simulation.loss_gap";
    qn_test_write_small_job(24);
    const qn_result *quantize =
        qn_test_quench_json(0, "quantize @net.onnx -o @qdq.onnx --save-prepared @kept.onnx" DATA ANY_ACCURACY);
    check_numbers(quantize, "float.", eval_keys);
    check_numbers(quantize, "int8.", eval_keys);
    check_numbers(quantize, "verify.", verify_keys);
    for (char **key = qn_test_split("device float.device int8.device verify.device", " "); *key; key++)
        CHECK_TEXT(quantize, *key, "cpu");
    check_numbers(qn_test_quench_json(0, "eval @net.onnx" DATA), "", eval_keys);
    check_numbers(qn_test_quench_json(0, "verify @kept.onnx @qdq.onnx" DATA), "", verify_keys);
    check_nulls(qn_test_quench_json(0, "verify @qdq.onnx" DATA), "freeze first_difference");
}

QN_TEST(Commands, KeysThatNeedLabelsAreNullWithoutThem) {
    qn_test_write_small_job(8);
    CHECK_OK(qn_data_save(qn_test_data("x[8,2,6,6]"), qn_test_temp_path("data.npz")));
    const qn_result *result = qn_test_quench_json(0, "quantize @net.onnx -o @qdq.onnx" DATA);
    CHECK_NUMBER(result, "verify.ok", 1);
    check_nulls(result, "loss top1 top5 loss_gap");
    CHECK_CONTAINS(qn_test_quench(0, "eval @qdq.onnx" DATA).out, "no labels");
}

QN_TEST(Commands, ResultsAndProgressGoToTheirOwnStreams) {
    qn_test_write_small_job(8);
    const qn_test_process loud = qn_test_quench(0, "quantize @net.onnx -o @qdq.onnx --steps 2" DATA);
    CHECK_CONTAINS(loud.err, "adam, lr 2e-06 (cosine)");
    CHECK_CONTAINS(loud.out, "verify passed on cpu");
    CHECK_CONTAINS(loud.out, "held out from --data");
    /* Steps that do harm would bring a warning. */
    const char *harmless = "quantize @net.onnx -o @qdq.onnx --steps 2 --lr 0" DATA;
    const qn_test_process quiet = qn_test_quench(0, qn_test_format("%s --quiet", harmless));
    CHECK_THAT(!quiet.err[0], "%s", quiet.err);
    CHECK(strcmp(quiet.out, qn_test_quench(0, harmless).out) == 0);
}

QN_TEST(Commands, InspectListsLayersQuantizersAndWhatStaysInFloat) {
    CHECK_OK(qn_model_save(qn_test_model("input x[?,3]; g = Gemm x w[3,2] b[2]; y = Softmax g"),
                           qn_test_temp_path("net.onnx")));
    const qn_result *result = qn_test_quench_json(0, "inspect @net.onnx");
    CHECK_TEXT(result, "stage", "float");
    CHECK_NUMBER(result, "layers", 2);
    CHECK_TEXT(result, "layers.0.name", "/g");
    CHECK_TEXT(result, "layers.0.arithmetic", "int8");
    CHECK_TEXT(result, "layers.1.arithmetic", "float");
    CHECK_NUMBER(result, "quantizers", 3);
    CHECK_NUMBER(result, "quantizers.1.scales", 2);
    const char *text = qn_test_quench(0, "inspect @net.onnx").out;
    CHECK_CONTAINS(text, "x: float32 [N, 3]");
    CHECK_CONTAINS(text, "/y: the target has no integer form of it");
}

QN_TEST(Commands, BenchReportsEachMode) {
    qn_test_write_small_job(1);
    double peak[3];
    char **modes = qn_test_split("int8 qat float", " ");
    for (int i = 0; i < 3; i++) {
        const qn_result *result = qn_test_quench_json(
            0, qn_test_format("bench @net.onnx --device ref --batch 16 --steps 2 --mode %s", modes[i]));
        CHECK_TEXT(result, "device", "ref");
        CHECK_TEXT(result, "mode", modes[i]);
        CHECK_NUMBER(result, "batch", 16);
        CHECK_NUMBER(result, "steps", 2);
        check_numbers(result, "", "ms_per_step peak_bytes");
        peak[i] = qn_result_number(result, "peak_bytes");
    }
    CHECK(0 < peak[0] && peak[0] < peak[1] && peak[0] < peak[2]);
}

QN_TEST(Commands, DevicesAccountsForEveryBackEnd) {
    const qn_result *result = qn_test_quench_json(0, "devices");
    for (const qn_backend *const *backend = qn_backends; *backend; backend++)
        CHECK_CONTAINS(qn_result_json(result), qn_test_format("\"name\": \"%s", (*backend)->name));
    CHECK_CONTAINS(qn_test_quench(0, "devices").out, qn_test_format("auto takes %s\n", qn_result_text(result, "auto")));
}

QN_TEST(Commands, SelftestReportsEveryKernel) {
    const qn_result *result = qn_test_quench_json(0, "selftest --device cpu");
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "kernels", QN_KERNEL_COUNT);
    for (int i = 0; i < QN_KERNEL_COUNT; i++)
        CHECK(qn_result_number(result, qn_test_format("kernels.%d.values", i)) > 0);
}

QN_TEST(Commands, EachHasHelp) {
    const char *overview = qn_test_quench(0, "--help").out;
    const char *names =
        "quantize prepare calibrate train freeze export compress eval run verify inspect bench devices selftest";
    for (char **name = qn_test_split(names, " "); *name; name++) {
        CHECK_CONTAINS(overview, qn_test_format("\n  %s ", *name));
        CHECK_CONTAINS(qn_test_quench(0, qn_test_format("%s --help", *name)).out,
                       qn_test_format("usage: quench %s", *name));
    }
    CHECK_CONTAINS(qn_test_quench(0, "--version").out, qn_version());
}
