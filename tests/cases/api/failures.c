/* Jobs when memory or the device fails at any one point: each must say so, and give back all that it took. */
#include <unistd.h>

#include "cli/config.h"
#include "harness/allocations.h"
#include "harness/files.h"
#include "harness/jobs.h"

typedef struct small_job {
    qn_status (*run)(const struct small_job *job);
    qn_context *context;
    qn_model *model;
    qn_data *data;
    qn_options *options;
    const char *path;
} small_job;

static qn_status quantize(const small_job *job) {
    return qn_quantize(NULL, job->context, job->model, job->data, NULL, job->path, job->options);
}

static small_job tiny_job(const char *device_name) {
    return (small_job){quantize,
                       qn_test_context(device_name),
                       qn_test_model("input x[?,1,3,3]; c = Conv x w[2,1,2,2]; n = BatchNormalization c" NORM_OPERANDS(
                           "n", 2) "; s = Sigmoid n; f = Flatten s; y = Gemm f v[8,2]"),
                       qn_test_classes("x[2,1,3,3]", 2),
                       qn_test_options("batch=2 steps=1 batch-norm=live calibrator=minmax"),
                       qn_test_temp_path("out.onnx")};
}

/* The time to try every allocation grows with the square of their number, so this has one layer. */
static small_job tinier_job(qn_status (*run)(const small_job *job), const char *options) {
    return (small_job){run,
                       qn_test_context("ref"),
                       qn_test_model("input x[?,3]; y = Gemm x w[3,2] b[2]"),
                       qn_test_classes("x[2,3]", 2),
                       qn_test_options(qn_test_format("batch=2 calibrator=minmax %s", options)),
                       qn_test_temp_path("out.onnx")};
}

static void check_failure(const small_job *job, long point, qn_status status, qn_status expected, const char *cause) {
    CHECK_THAT(status == expected && strstr(qn_last_error(), cause), "failure %ld gave status %d: %s", point, status,
               qn_last_error());
    CHECK_THAT(job->context->device->bytes_in_use == 0, "failure %ld left device memory in use", point);
}

static void fail_each_allocation(small_job job, bool may_recover) {
    CHECK_OK(job.run(&job)); /* the device keeps some memory from its first job */
    const long before = qn_test_allocations();
    CHECK_OK(job.run(&job));
    const long total = qn_test_allocations() - before;
    CHECK(total > 5);
    for (long point = 1; point <= total; point++) {
        qn_set_error("no message");
        qn_test_refuse_allocation(qn_test_allocations() + point);
        const qn_status status = job.run(&job);
        qn_test_refuse_allocation(0);
        if (status != QN_OK || !may_recover) check_failure(&job, point, status, QN_ERR_NO_MEMORY, "memory");
    }
}

QN_TEST(Failure, OfAnyHostAllocationIsReported) { fail_each_allocation(tiny_job("cpu"), false); }
QN_TEST(Failure, OfAnyAllocationOnRefIsReported) { fail_each_allocation(tiny_job("ref"), false); }

static qn_status on_a_copy(const small_job *job, qn_status (*change)(qn_result **, qn_context *, qn_model *,
                                                                     const qn_data *, const qn_options *)) {
    qn_model *copy = NULL;
    QN_TRY(qn_model_clone(&copy, job->model));
    const qn_status status = change(NULL, job->context, copy, job->data, job->options);
    qn_model_destroy(copy);
    return status;
}

static qn_status calibrate(const small_job *job) { return on_a_copy(job, qn_calibrate); }

QN_TEST(Failure, OfAnyAllocationOfGptqIsReported) {
    small_job job = tinier_job(calibrate, "");
    job.model = qn_test_apply(qn_test_model("input x[?,3]; s = Mul x gain[3]; y = Gemm s w[3,2] b[2]"), "prepare",
                              "activations=float");
    job.options = qn_test_options("");
    fail_each_allocation(job, false);
}

QN_TEST(Failure, OfAnyAllocationOfACalibratorIsReported) {
    for (char **name = qn_test_split("minmax kl percentile mse avg emd", " "); *name; name++) {
        const char *correction = strcmp(*name, "minmax") == 0 ? "true" : "false";
        small_job job = tinier_job(calibrate, qn_test_format("calibrator=%s bias-correction=%s", *name, correction));
        job.model = qn_test_apply(job.model, "prepare", "");
        fail_each_allocation(job, false);
    }
}

QN_TEST(Failure, OfAnyAllocationWhileDistillingIsReported) {
    fail_each_allocation(tinier_job(quantize, "steps=1 distill=true act-bits=4 weight-bits=4"), false);
}

QN_TEST(Failure, OfAnyAllocationForTheReportIsReported) {
    fail_each_allocation(
        tinier_job(quantize, qn_test_format("report=%s save-config=%s", qn_test_temp_path("report.html"),
                                            qn_test_temp_path("job.yaml"))),
        false);
}

static qn_status evaluate_files(const small_job *job) {
    qn_data *data = NULL;
    QN_TRY(qn_data_load(&data, job->path, job->options));
    const qn_status status = qn_evaluate(NULL, job->context, job->model, data, job->options);
    qn_data_destroy(data);
    return status;
}

/* An image that a worker lacked the memory for is tried again. */
QN_TEST(Failure, OfAnyAllocationForDataFilesIsReported) {
    small_job job = tinier_job(evaluate_files, "threads=2");
    job.path = qn_test_temp_path("data.npz");
    CHECK_OK(qn_data_save(job.data, job.path));
    fail_each_allocation(job, false);
    CHECK_OK(qn_options_set(job.options, "resize", "1x1"));
    CHECK_OK(qn_options_set(job.options, "preprocess", "0-1"));
    qn_test_write_jpeg("a.jpg", (uint8_t[]){200, 30, 0}, 3, true);
    job.path = qn_test_write_text("list.txt", "a.jpg 0\na.jpg 1\na.jpg 1\n");
    fail_each_allocation(job, true);
}

/* The program prints its complaint, so that is taken from standard error. */
static qn_status read_configuration(const small_job *job) {
    char complaint[QN_MESSAGE_SIZE] = "";
    invocation call = {.config_path = job->path, .options = job->options, .eval_options = job->options};
    const int standard_error = dup(STDERR_FILENO);
    int ends[2];
    CHECK(standard_error >= 0 && pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[1]) == 0);
    const bool is_read =
        apply_config(&call, &(command){.name = "quantize", .most_files = 1, .flags = ~0U}, &(flag_set){{false}});
    release_kept_text(&call);
    CHECK(dup2(standard_error, STDERR_FILENO) >= 0 && close(standard_error) == 0);
    CHECK(read(ends[0], complaint, sizeof complaint - 1) >= 0 && close(ends[0]) == 0);
    return is_read ? QN_OK : qn_fail(QN_ERR_NO_MEMORY, "%s", complaint);
}

QN_TEST(Failure, OfAnyAllocationForAConfigurationIsReported) {
    small_job job = tinier_job(read_configuration, "");
    job.path = qn_test_write_text("job.yaml", "model: a.onnx\nint8_model_save_path: out\nskip: [a, b]\nsteps: 3\n"
                                              "layer-act-bits: {a: 4}\neval-limit: 2\n");
    fail_each_allocation(job, false);
}

static const qn_device_ops *sound_ops;
static long calls_left;

#define FAILING(name, parameters, arguments)                                                                           \
    static qn_status failing_##name parameters {                                                                       \
        return --calls_left == 0 ? qn_fail(QN_ERR_DEVICE, "the device broke") : sound_ops->name arguments;             \
    }
// clang-format off
FAILING(allocate, (qn_device *device, qn_buffer *buffer), (device, buffer))
FAILING(upload, (qn_device *device, qn_mem to, const void *host, size_t bytes), (device, to, host, bytes))
FAILING(download, (qn_device *device, void *host, qn_mem from, size_t bytes), (device, host, from, bytes))
FAILING(finish, (qn_device *device), (device))
FAILING(prepare, (qn_device *device, qn_call *call), (device, call))
FAILING(launch, (qn_device *device, const qn_call *call, qn_mem workspace), (device, call, workspace))
// clang-format on

QN_TEST(Failure, OfAnyDeviceCallIsReported) {
    static qn_device_ops failing_ops;
    const small_job job = tiny_job("cpu");
    sound_ops = job.context->device->ops;
    failing_ops = (qn_device_ops){.destroy = sound_ops->destroy,
                                  .allocate = failing_allocate,
                                  .release = sound_ops->release,
                                  .upload = failing_upload,
                                  .download = failing_download,
                                  .finish = failing_finish,
                                  .prepare = failing_prepare,
                                  .launch = failing_launch,
                                  .discard = sound_ops->discard};
    job.context->device->ops = &failing_ops;
    calls_left = 0;
    CHECK_OK(quantize(&job));
    const long total = -calls_left;
    CHECK(total > 100);
    for (long point = 1; point <= total; point++) {
        calls_left = point;
        check_failure(&job, point, quantize(&job), QN_ERR_DEVICE, "the device broke");
    }
}
