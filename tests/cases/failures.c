/* The main job when memory or the device fails at any one point: it must say so, and give back all that it took. */
#include "harness/allocations.h"
#include "harness/jobs.h"

typedef struct main_job {
    qn_context *context;
    qn_model *model;
    qn_data *data;
    qn_options *options;
    const char *path;
} main_job;

static main_job tiny_job(void) {
    return (main_job){qn_test_context("cpu"),
                      qn_test_model("input x[?,1,3,3]; c = Conv x w[2,1,2,2]; n = BatchNormalization c" NORM_OPERANDS(
                          "n", 2) "; s = Sigmoid n; f = Flatten s; y = Gemm f v[8,2]"),
                      qn_test_classes("x[2,1,3,3]", 2), qn_test_options("batch=2 steps=1 batch-norm=live"),
                      qn_test_temp_path("out.onnx")};
}

static qn_status run(const main_job *job) {
    return qn_quantize(NULL, job->context, job->model, job->data, NULL, job->path, job->options);
}

static void check_failure(const main_job *job, long point, qn_status status, qn_status expected, const char *cause) {
    CHECK_THAT(status == expected && strstr(qn_last_error(), cause), "failure %ld gave status %d: %s", point, status,
               qn_last_error());
    CHECK_THAT(job->context->device->bytes_in_use == 0, "failure %ld left device memory in use", point);
}

QN_TEST(Failure, OfAnyHostAllocationIsReported) {
    const main_job job = tiny_job();
    CHECK_OK(run(&job)); /* the device keeps some memory from its first job */
    const long before = qn_test_allocations();
    CHECK_OK(run(&job));
    const long total = qn_test_allocations() - before;
    CHECK(total > 100);
    for (long point = 1; point <= total; point++) {
        qn_set_error("no message");
        qn_test_refuse_allocation(qn_test_allocations() + point);
        const qn_status status = run(&job);
        qn_test_refuse_allocation(0);
        check_failure(&job, point, status, QN_ERR_NO_MEMORY, "memory");
    }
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
    const main_job job = tiny_job();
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
    CHECK_OK(run(&job));
    const long total = -calls_left;
    CHECK(total > 100);
    for (long point = 1; point <= total; point++) {
        calls_left = point;
        check_failure(&job, point, run(&job), QN_ERR_DEVICE, "the device broke");
    }
}
