/* The weights of a large model are spilled, and its plans get them layer by layer. Here every model counts as large. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spill.h"
#include "harness/onnx_bytes.h"
#include "harness/program.h"

#define ALL_ARE_LARGE "QUENCH_LARGE_MODEL=0 "

static void forget_variable(void *name) { unsetenv(name); }

static qn_model *load_as_large(const char *path) {
    CHECK(setenv(qn_test_own("QUENCH_LARGE_MODEL", forget_variable), "0", 1) == 0);
    qn_model *model = qn_test_load(path);
    unsetenv("QUENCH_LARGE_MODEL");
    return model;
}

static bool is_spilled(const qn_model *model, const char *name) {
    const qn_tensor *tensor = qn_test_initializer(model, name);
    return qn_is_spilled(tensor->values, qn_tensor_bytes(tensor));
}

static const char *saved(const qn_model *model) {
    const char *path = qn_test_temp_path("net.onnx");
    CHECK_OK(qn_model_save(model, path));
    return path;
}

static qn_test_process run_on(const char *variables, const char *line, const char *output) {
    return qn_test_quench(0, qn_test_format("%s%s --device cpu -o @%s", variables, line, output));
}

static void check_same_file_either_way(const char *line) {
    run_on("", line, "kept.onnx");
    run_on(ALL_ARE_LARGE, line, "spilled.onnx");
    CHECK(qn_test_same_file(qn_test_temp_path("kept.onnx"), qn_test_temp_path("spilled.onnx")));
}

QN_TEST(LargeModels, GiveTheSameFiles) {
    saved(qn_test_model("input x[?,256]; a = MatMul x w[256,256]; r = Relu a; y = Gemm r v[256,3]"));
    CHECK_OK(qn_data_save(qn_test_data("x[16,256]"), qn_test_temp_path("data.npz")));
    check_same_file_either_way("quantize @net.onnx --data @data.npz --eval-data @data.npz --max-drop 1 --steps 1");
}

/* Two transients meet in one node, one is read twice, and one is asked for after the run. */
QN_DEVICE_TEST(LargeModels, ComputeWhatFollowsFromTheirWeightsForEachReader) {
    const qn_model *model = qn_test_model("input x[?,128]; t = Transpose w[128,128]; n = Neg v[128,128]; s = Add t n;"
                                          "a = MatMul x s; m = Abs u[128,128]; b = MatMul a m; y = MatMul b s");
    const qn_data *data = qn_test_data("x[2,128]");
    qn_context *context = qn_test_context(device_name);
    const qn_tensor *y = qn_test_read(context, model, data, "y"), *s = qn_test_read(context, model, data, "s");
    const qn_model *large = load_as_large(saved(model));
    CHECK(is_spilled(large, "w") && !is_spilled(model, "w"));
    CHECK(qn_tensor_equal(qn_test_read(context, large, data, "y"), y));
    CHECK(qn_tensor_equal(qn_test_read(context, large, data, "s"), s));
}

/* The sum takes 16 MiB, and so is given back once it is spent; but not where the next result has taken its place. */
QN_TEST(LargeModels, GiveBackOnlyWhatNoLaterNodeReads) {
    const qn_model *model = qn_test_model("input x[256,1,1]; s = Add x w[128,128]; r = Relu s; n = Neg r;"
                                          "y = ReduceMax n axes{2}");
    const qn_data *data = qn_test_data("x[256,1,1]+");
    qn_context *context = qn_test_context("cpu");
    const qn_tensor *y = qn_test_read(context, model, data, "y");
    CHECK(qn_tensor_equal(qn_test_read(context, load_as_large(saved(model)), data, "y"), y));
}

QN_TEST(LargeModels, DoNotDependOnTheirFileOnceRead) {
    const qn_model *model = qn_test_model("input x[?,128]; y = MatMul x w[128,128]");
    const qn_model *large = load_as_large(saved(model));
    CHECK(truncate(qn_test_temp_path("net.onnx"), 0) == 0);
    qn_evict_all();
    CHECK(qn_test_same_model(large, model));
}

QN_TEST(LargeModels, StayInMemoryWithoutATemporaryFolder) {
    saved(qn_test_model("input x[?,128]; y = MatMul x w[128,128]"));
    qn_test_quench(0, "compress @net.onnx -o @kept.onnx");
    qn_test_quench(
        0, qn_test_format(ALL_ARE_LARGE "TMPDIR=%s compress @net.onnx -o @spilled.onnx", qn_test_temp_path("missing")));
    CHECK(qn_test_same_file(qn_test_temp_path("kept.onnx"), qn_test_temp_path("spilled.onnx")));
    CHECK_CONTAINS(qn_test_quench(2, "QUENCH_LARGE_MODEL=1G inspect @net.onnx").err, "'1G' is not a number of weights");
}

static qn_status load_bytes(blob file) {
    qn_model *model = NULL;
    CHECK_OK(qn_file_write(qn_test_temp_path("net.onnx"), file.bytes, file.size));
    const qn_status status = qn_model_load(&model, qn_test_temp_path("net.onnx"));
    qn_model_destroy(model);
    return status;
}

/* The bytes of such an initializer are read apart from the rest of the file. */
QN_TEST(LargeModels, AreRefusedIfAnInitializerIsCutShortOrMisshapen) {
    enum { COUNT = 20000 };
    const blob raw = field(RAW, repeat(varint(0), COUNT * sizeof(float)));
    const blob whole = model_of(JOIN(relu("w", "y"), weights(JOIN(number(DIM, COUNT), raw))));
    CHECK_OK(load_bytes(whole));
    CHECK_FAILS(load_bytes((blob){whole.bytes, whole.size - 1000}), QN_ERR_INVALID, "cut short");
    CHECK_FAILS(load_bytes(model_of(JOIN(relu("w", "y"), weights(JOIN(number(DIM, COUNT + 1), raw))))), QN_ERR_INVALID,
                "initializer 'w': its data does not match its shape [20001]");
}

/* A line of /proc/self/status. Resident memory includes the pages of mapped files. */
static double resident_bytes(const char *key) {
    uint8_t *text = NULL;
    size_t size = 0;
    CHECK_OK(qn_file_read(&text, &size, "/proc/self/status", SIZE_MAX));
    const char *line = strstr(qn_test_own(text, qn_free), key);
    CHECK(line);
    return 1024 * strtod(line + strlen(key), NULL);
}

static double restart_peak(void) {
    malloc_trim(0);
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (!file || (fputs("5", file) < 0) + (fclose(file) != 0)) qn_test_skip("the peak of memory cannot be reset here");
    return resident_bytes("VmHWM:");
}

enum { LAYERS = 24, WIDTH = 384 };

static const char *save_deep_model(void) {
    const char *text = qn_test_format("input h0[?,%d]", WIDTH);
    for (int i = 0; i < LAYERS; i++)
        text = qn_test_format("%s; h%d = MatMul h%d w%d[%d,%d]", text, i + 1, i, i, WIDTH, WIDTH);
    return saved(qn_test_model(text));
}

/* One copy of the weights more, at any time, would take it over the limit. */
QN_TEST(LargeModels, AreQuantizedInLessMemoryThanTheirWeightsTake) {
    if (qn_test_is_sanitized()) qn_test_skip("a sanitizer has memory of its own");
    const char *path = save_deep_model();
    const qn_data *data = qn_test_data(qn_test_format("h0[4,%d]", WIDTH));
    qn_context *context = qn_test_context("cpu");
    const double before = restart_peak();
    qn_result *result = NULL;
    CHECK_OK(qn_quantize(&result, context, load_as_large(path), data, data, qn_test_temp_path("int8.onnx"),
                         qn_test_options("max-drop=1")));
    const double part = (resident_bytes("VmHWM:") - before) / (sizeof(float) * LAYERS * WIDTH * WIDTH);
    if (qn_result_text(qn_test_own_result(result), "verify.runtime.name")) qn_test_skip("the runtime has run too");
    CHECK_THAT(part < 1, "the job took %.2f times the float model", part);
}
