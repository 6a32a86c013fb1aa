/* The way of a batch to the device: whichever it takes, the input gets the bits that ref converts on the host. */
#include <math.h>
#include <png.h>

#include "harness/compiled.h"
#include "harness/files.h"
#include "jobs/inference.h"

enum { THREADS = 3, SAMPLES = 7, BATCH = 3 };

#define CONV(channels, side) "input x[?," #channels "," #side "," #side "]; y = Conv x w[2," #channels ",1,1]"
#define NORMALIZED "mean=0.4,0.5,0.6 std=0.2,0.3,0.7"

static qn_context *threaded_context(const char *device_name) {
    qn_context *context = qn_test_context(device_name);
    context->device->config.threads = THREADS;
    return context;
}

static qn_context *gpu_context(const char *device_name) {
    qn_context *context = threaded_context(device_name);
    if (!context->device->has_launcher) qn_test_skip("only a GPU keeps samples");
    return context;
}

static qn_program *plan(qn_context *context, const char *model, const qn_data *data, int batch) {
    qn_program *program = qn_test_program();
    qn_samples samples;
    CHECK_OK(qn_samples_all(&samples, data));
    CHECK_OK(qn_program_begin(program, qn_test_model(model)->graph, &samples, batch));
    CHECK_OK(qn_program_plan(program, context->device, (qn_compile_config){0}));
    return program;
}

static qn_status load(qn_program *program, const int64_t *rows) {
    memcpy(program->rows, rows, (size_t)program->batch * sizeof *rows);
    return qn_program_load(program);
}

static void check_same_input(qn_program *program, qn_program *reference) {
    const qn_tensor *actual = qn_test_program_tensor(program, "x"), *expected = qn_test_program_tensor(reference, "x");
    CHECK(memcmp(actual->values, expected->values, (size_t)qn_tensor_count(expected) * qn_type_size(expected->type)) ==
          0);
}

/* Samples that are new, repeated, partly seen and all seen. Returns the bytes that the first batch sends a sample. */
static size_t check_batches(qn_context *context, const char *model, const qn_data *data) {
    static const int64_t batches[][BATCH] = {{4, 0, 6}, {2, 2, 2}, {6, 1, 4}, {5, 3, 5}, {1, 6, 0}};
    qn_program *program = plan(context, model, data, BATCH),
               *reference = plan(qn_test_context("ref"), model, data, BATCH);
    const bool keeps = context->device->has_launcher && context->device->config.resident_share > 0;
    size_t first_bytes = 0;
    for (int i = 0; i < QN_COUNTOF(batches); i++) {
        CHECK_OK(load(program, batches[i]));
        if (i == 0) first_bytes = program->uploads->sent_bytes - (keeps ? BATCH * sizeof(int32_t) : 0);
        memcpy(program->later_rows, batches[(i + 1) % QN_COUNTOF(batches)], sizeof batches[0]);
        qn_program_read_ahead(program);
        CHECK_OK(load(reference, batches[i]));
        check_same_input(program, reference);
    }
    CHECK_EQ(program->uploads->was_resident, keeps);
    if (keeps) CHECK_EQ(program->uploads->sent_bytes, BATCH * sizeof(int32_t));
    return first_bytes / BATCH;
}

static qn_data *load_data(const char *name, const char *options) {
    qn_data *data = NULL;
    CHECK_OK(qn_data_load(&data, qn_test_temp_path(name), qn_test_options(options)));
    return qn_test_own_data(data);
}

/* Every sample differs from the others at every place. */
static qn_data *stored_array(qn_type type, qn_shape shape, const char *options) {
    qn_tensor *tensor = NULL;
    CHECK_OK(qn_tensor_zeros(&tensor, type, &shape));
    qn_test_own_tensor(tensor);
    const int64_t length = qn_shape_span(&shape, 1, shape.rank);
    for (int64_t i = 0; i < shape.dim[0] * length; i++)
        CHECK_OK(qn_element_set(type, tensor->values, i, (double)((i % length * 7 + i / length * 31) % 251)));
    qn_data *data = qn_test_data("");
    CHECK_OK(qn_data_add(data, "x", tensor));
    CHECK_OK(qn_data_save(data, qn_test_temp_path("data.npz")));
    return load_data("data.npz", options);
}

/* As an array is that is too large to hold. */
static qn_data *leave_in_file(qn_data *data) {
    qn_arrays_release(&data->arrays);
    CHECK_OK(qn_arrays_open(&data->arrays, NULL, data->source, (qn_array_budget){0, INT64_MAX}));
    CHECK(data->arrays.item->store);
    return data;
}

static void check_both_ways(qn_context *context, const char *model, const qn_data *data, size_t sample_bytes) {
    for (int keeps = 0; keeps < 2; keeps++) {
        context->device->config.resident_share = 0.25 * keeps;
        const size_t sent = check_batches(context, model, data);
        if (strcmp(context->device->name, "ref") != 0) CHECK_EQ(sent, sample_bytes);
    }
}

QN_DEVICE_TEST(BatchUpload, ArraysArriveAsTheHostConvertsThem) {
    static const struct {
        const char *model, *options;
        qn_type type;
        qn_shape shape;
        size_t sample_bytes;
    } cases[] = {
        {CONV(3, 5), "", QN_F32, {4, {SAMPLES, 3, 5, 5}}, 300},
        {CONV(3, 5), "", QN_F64, {4, {SAMPLES, 3, 5, 5}}, 300},
        {"input x[?,9]; y = Relu x", "", QN_F32, {2, {SAMPLES, 9}}, 36},
        {CONV(3, 5), NORMALIZED, QN_U8, {4, {SAMPLES, 3, 5, 5}}, 75},
        {CONV(3, 5), NORMALIZED, QN_U8, {4, {SAMPLES, 5, 5, 3}}, 75},
        {CONV(3, 5), NORMALIZED " resize=6 bgr=true", QN_U8, {4, {SAMPLES, 9, 8, 3}}, 75},
        {CONV(3, 5), "preprocess=0-255", QN_F32, {4, {SAMPLES, 3, 5, 5}}, 300},
        {CONV(4, 5), "preprocess=0-1", QN_U8, {4, {SAMPLES, 4, 5, 5}}, 100},
        {"input x[?,5,5,3]; y = Relu x", NORMALIZED, QN_U8, {4, {SAMPLES, 3, 5, 5}}, 75},
        {"input x:float16[?,3,5,5]; y = Cast x to=1", NORMALIZED, QN_U8, {4, {SAMPLES, 5, 5, 3}}, 75},
        {"input x[?,5,5,3]; y = Conv x w[2,5,1,1]", NORMALIZED, QN_U8, {4, {SAMPLES, 3, 5, 5}}, 75},
    };
    qn_context *context = threaded_context(device_name);
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        qn_data *data = stored_array(cases[i].type, cases[i].shape, cases[i].options);
        check_both_ways(context, cases[i].model, data, cases[i].sample_bytes);
        check_both_ways(context, cases[i].model, leave_in_file(data), cases[i].sample_bytes);
    }
}

QN_DEVICE_TEST(BatchUpload, ImagesTravelAsBytes) {
    for (int i = 0; i < SAMPLES; i++) {
        uint8_t pixels[6 * 7 * 3];
        for (int k = 0; k < QN_COUNTOF(pixels); k++) pixels[k] = (uint8_t)(k * 5 + i * 37);
        qn_test_write_png(qn_test_format("set/%d.png", i), (qn_test_png){6, 7, PNG_COLOR_TYPE_RGB, 8, pixels, false});
    }
    check_both_ways(threaded_context(device_name), CONV(3, 5), load_data("set", NORMALIZED " resize=5"), 75);
}

/* Samples of 256 KiB or more, which get a thread each. */
QN_DEVICE_TEST(BatchUpload, ThreadsShareTheGathering) {
    const char *model = "input x[?,66000]; y = Relu x";
    qn_context *context = threaded_context(device_name);
    check_both_ways(context, model, stored_array(QN_F32, (qn_shape){2, {SAMPLES, 66000}}, ""), 264000);
    check_both_ways(context, model, leave_in_file(stored_array(QN_I16, (qn_shape){2, {SAMPLES, 66000}}, "")), 264000);
}

/* 36 MiB, which is more than one piece. */
QN_DEVICE_TEST(BatchUpload, ALargeBatchGoesInPieces) {
    enum { LENGTH = 3 << 20 };
    qn_context *context = threaded_context(device_name);
    qn_tensor *x = NULL;
    CHECK_OK(qn_tensor_zeros(&x, QN_F32, &(qn_shape){2, {BATCH, LENGTH}}));
    float *values = qn_test_own_tensor(x)->values;
    for (int i = 0; i < BATCH * LENGTH; i += 1021) values[i] = (float)i;
    qn_data *data = qn_test_data("");
    CHECK_OK(qn_data_add(data, "x", x));
    context->device->config.resident_share = 0;
    qn_program *program = plan(context, "input x[?,3145728]; y = Identity x", data, BATCH);
    CHECK_OK(load(program, (int64_t[]){2, 0, 1}));
    const float *loaded = qn_test_program_tensor(program, "x")->values;
    for (int64_t i = 0; i < BATCH; i++)
        CHECK(memcmp((const char *)(loaded + i * LENGTH), (const char *)(values + (i + 2) % BATCH * LENGTH),
                     LENGTH * sizeof(float)) == 0);
}

QN_DEVICE_TEST(BatchUpload, ThreadsShareTheLabelsOfPixels) {
    enum { PIXELS = 200 * 200 };
    CHECK_OK(qn_data_save(qn_test_data("x[3,1,200,200] labels:uint8[3,200,200]{0,1,1,255,0,1,0}"),
                          qn_test_temp_path("data.npz")));
    qn_job job = {.context = threaded_context(device_name), .options = qn_test_options("")};
    CHECK_OK(qn_samples_all(&job.samples, leave_in_file(load_data("data.npz", ""))));
    qn_program *program = qn_test_program();
    CHECK_OK(qn_inference_create_sharded(program, &job,
                                         qn_test_model("input x[?,1,200,200]; y = Concat x x axis=1")->graph, BATCH));
    CHECK_OK(load(program, (int64_t[]){2, 0, 1}));
    for (int i = 0; i < BATCH * PIXELS; i++) {
        const int phase = (i + 2 * PIXELS) % (BATCH * PIXELS) % 7;
        CHECK(program->pixel_labels.classes[i] == (phase == 1 || phase == 2 || phase == 5));
        CHECK(program->pixel_labels.weights[i] == (float)(phase != 3));
    }
}

QN_DEVICE_TEST(BatchUpload, TheFirstNaNInOrderIsReportedEachTimeItIsMet) {
    const char *model = "input x[?,66000]; y = Relu x";
    const qn_data *data = stored_array(QN_F32, (qn_shape){2, {SAMPLES, 66000}}, "");
    float *values = data->arrays.item->tensor->values;
    values[3 * 66000 - 1] = values[5 * 66000] = NAN;
    qn_program *program = plan(threaded_context(device_name), model, data, BATCH);
    qn_program *reference = plan(qn_test_context("ref"), model, data, BATCH);
    CHECK_OK(load(program, (int64_t[]){0, 1, 3}));
    CHECK_FAILS(load(program, (int64_t[]){4, 2, 5}), QN_ERR_INVALID, "data.npz: input 'x': sample 2 holds NaN");
    CHECK_FAILS(load(program, (int64_t[]){6, 5, 2}), QN_ERR_INVALID, "data.npz: input 'x': sample 5 holds NaN");
    CHECK_OK(load(program, (int64_t[]){6, 4, 1}));
    CHECK_OK(load(reference, (int64_t[]){6, 4, 1}));
    check_same_input(program, reference);
}

QN_DEVICE_TEST(BatchUpload, ProgramsShareSamplesThatTheyReadAlike) {
    qn_context *context = gpu_context(device_name);
    qn_data *data = stored_array(QN_U8, (qn_shape){4, {SAMPLES, 3, 5, 5}}, NORMALIZED);
    check_batches(context, CONV(3, 5), data);
    CHECK_EQ(check_batches(context, "input x[?,3,5,5]; y = Relu x", data), 0);
    CHECK_EQ(context->device->resident_bytes, SAMPLES * 75);
    CHECK_EQ(check_batches(context, "input x[?,3,?,?]; y = Relu x", data), 0);
    data->preprocessing.is_bgr = true;
    data->preprocessing.geometry_key = "bgr";
    CHECK_EQ(check_batches(context, CONV(3, 5), data), 75);
    CHECK_EQ(check_batches(context, CONV(3, 5), stored_array(QN_U8, (qn_shape){4, {SAMPLES, 3, 5, 5}}, NORMALIZED)),
             75);
}

QN_DEVICE_TEST(BatchUpload, ASetBeyondTheShareIsStreamed) {
    qn_context *context = gpu_context(device_name);
    const qn_data *data = qn_test_data("x[7,3,5,5]");
    size_t free_bytes = 0;
    CHECK_OK(context->device->ops->free_memory(context->device, &free_bytes));
    context->device->config.resident_share = 0.5 * SAMPLES * 300 / (double)free_bytes;
    plan(context, CONV(3, 5), data, BATCH);
    CHECK_EQ(context->device->resident_bytes, 0);
    context->device->config.resident_share *= 4;
    plan(context, CONV(3, 5), data, BATCH);
    CHECK_EQ(context->device->resident_bytes, SAMPLES * 300);
}

static const qn_device_ops *roomy_ops;

static qn_status allocate_unless_samples_stay(qn_device *device, qn_buffer *buffer) {
    return device->residents ? qn_fail(QN_ERR_NO_MEMORY, "full") : roomy_ops->allocate(device, buffer);
}

QN_DEVICE_TEST(BatchUpload, ResidentSamplesGiveWayToWhatLacksRoom) {
    static qn_device_ops ops;
    qn_context *context = gpu_context(device_name);
    const qn_data *data = qn_test_data("x[7,3,5,5]");
    qn_program *program = plan(context, CONV(3, 5), data, BATCH);
    qn_program *reference = plan(qn_test_context("ref"), CONV(3, 5), data, BATCH);
    CHECK_OK(load(program, (int64_t[]){2, 1, 0}));
    CHECK_OK(load(reference, (int64_t[]){2, 1, 0}));
    roomy_ops = context->device->ops;
    ops = *roomy_ops;
    ops.allocate = allocate_unless_samples_stay;
    context->device->ops = &ops;
    qn_buffer *other = NULL;
    CHECK_OK(qn_buffer_create(&other, context->device, 1));
    qn_buffer_destroy(other);
    CHECK_EQ(context->device->resident_bytes, 0);
    check_same_input(program, reference);
    CHECK_OK(load(program, (int64_t[]){1, 5, 2}));
    CHECK_OK(load(reference, (int64_t[]){1, 5, 2}));
    check_same_input(program, reference);
}

QN_DEVICE_TEST(BatchUpload, TrainingDoesNotDependOnTheWay) {
    qn_context *context = gpu_context(device_name);
    const qn_model *model = qn_test_model("input x[?,2,3,3]; c = Conv x w[4,2,3,3]; y = Flatten c");
    const qn_data *data = qn_test_classes("x[10,2,3,3]", 4);
    const qn_model *resident = qn_test_trained(NULL, context, model, data, "steps=7 batch=4");
    CHECK_EQ(context->device->resident_bytes, 0);
    context->device->config.resident_share = 0;
    CHECK(qn_test_same_model(resident, qn_test_trained(NULL, context, model, data, "steps=7 batch=4")));
}

/* Each step sends 4 samples of 75 elements or their 4 indices, and 4 labels. */
QN_DEVICE_TEST(BatchUpload, BenchSaysWhichWayItMeasured) {
    qn_context *context = threaded_context(device_name);
    if (context->device->is_simulated || strcmp(device_name, "ref") == 0) qn_test_skip("it has no way to measure");
    const qn_model *model = qn_test_model(CONV(3, 5) "; g = GlobalAveragePool y; f = Flatten g");
    for (int i = 0; i < 4; i++) {
        const bool as_bytes = i % 2, keeps = i / 2 && context->device->has_launcher;
        qn_result *result = NULL;
        context->device->config.resident_share = i / 2 ? 0.25 : 0;
        CHECK_OK(qn_bench(&result, context, model,
                          qn_test_options(qn_test_format("mode=float steps=1 batch=4 samples=30 bytes=%s",
                                                         as_bytes ? "true" : "false"))));
        qn_test_own_result(result);
        CHECK_TEXT(result, "loading.way", keeps ? "resident" : "streamed");
        CHECK_NUMBER(result, "loading.samples", 30);
        CHECK_NUMBER(result, "loading.as_bytes", as_bytes);
        CHECK_NUMBER(result, "loading.bytes_per_step", 16 + (keeps ? 16 : as_bytes ? 300 : 1200));
    }
}
