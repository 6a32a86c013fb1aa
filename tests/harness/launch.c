#include "harness/launch.h"

#include "device/describe.h"

static void destroy_buffer(void *buffer) { qn_buffer_destroy(buffer); }

static qn_mem allocate(qn_device *device, size_t bytes) {
    qn_buffer *buffer = NULL;
    CHECK_OK(qn_buffer_create(&buffer, device, bytes));
    return (qn_mem){qn_test_own(buffer, destroy_buffer), 0};
}

static void discard_call(void *object) {
    qn_call *call = object;
    qn_device *device = call->arg[0].buffer->device;
    device->ops->discard(device, call);
}

void qn_test_launch(qn_device *device, qn_kernel kernel, qn_params params, qn_test_args args) {
    uint32_t omitted = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (!args[i]) omitted |= QN_ARG_BIT(i);
    const qn_call_info info = qn_kernel_describe(kernel, &params, omitted);
    qn_call *call = qn_test_alloc(1, sizeof *call);
    *call = (qn_call){.kernel = kernel, .params = params};
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const qn_arg_info *arg = &info.arg[i];
        CHECK_THAT(args[i] || !arg->name || arg->optional, "%s needs %s", qn_kernel_name(kernel), arg->name);
        if (args[i]) call->arg[i] = allocate(device, qn_arg_bytes(arg));
    }
    CHECK_OK(device->ops->prepare(device, call));
    qn_test_own(call, discard_call);
    const qn_mem workspace = call->workspace_bytes ? allocate(device, call->workspace_bytes) : (qn_mem){0};
    for (int i = 0; i < QN_MAX_ARGS; i++) CHECK_OK(qn_mem_upload(call->arg[i], args[i], qn_arg_bytes(&info.arg[i])));
    CHECK_OK(device->ops->launch(device, call, workspace));
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (info.arg[i].written) CHECK_OK(qn_mem_download(args[i], call->arg[i], qn_arg_bytes(&info.arg[i])));
}

void qn_test_check_values(const char *file, int line, qn_type type, const void *actual, const double *expected,
                          int count, double tolerance) {
    for (int i = 0; i < count; i++) {
        const double got = qn_element_get(type, actual, i), wanted = type == QN_F32 ? (float)expected[i] : expected[i];
        if (got == wanted || fabs(got - wanted) <= tolerance || (isnan(got) && isnan(wanted))) continue;
        qn_test_fail(file, line, "element %d is %.10g, not %.10g", i, got, wanted);
    }
}
