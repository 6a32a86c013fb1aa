/* The ref device: host memory, and kernels that run at once, with no state and no workspace. */
#include <stdio.h>

#include "base/cores.h"
#include "base/memory.h"
#include "ref/ref.h"
#include "ref/slices.h"

void qn_kernel_run_plain(qn_kernel kernel, const qn_params *params, const qn_arguments *arguments) {
#define RUN(id, name, member)                                                                                          \
    if (kernel == QN_KERNEL_##id) qn_ref_##name(&params->member, arguments->name);
    QN_KERNELS(RUN)
#undef RUN
}

static void ref_destroy(qn_device *device) { qn_free(device); }

static qn_status ref_prepare(qn_device *device, qn_call *call) {
    (void)device;
    call->workspace_bytes = 0;
    call->state = NULL;
    return QN_OK;
}

static qn_status ref_launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    (void)workspace;
    if (qn_ref_run_in_slices(device->team, call)) return QN_OK;
    const qn_arguments arguments = qn_call_addresses(call);
    qn_kernel_run_plain(call->kernel, &call->params, &arguments);
    return QN_OK;
}

static void ref_discard(qn_device *device, qn_call *call) {
    (void)device;
    (void)call;
}

static const qn_device_ops ref_ops = {
    .destroy = ref_destroy,
    .allocate = qn_host_allocate,
    .release = qn_host_release,
    .upload = qn_host_upload,
    .download = qn_host_download,
    .finish = qn_host_finish,
    .prepare = ref_prepare,
    .launch = ref_launch,
    .discard = ref_discard,
};

static qn_status ref_count(int *count) {
    *count = 1;
    return QN_OK;
}

static qn_status ref_open(qn_device **out, int index, const qn_device_config *config) {
    (void)index;
    qn_device *device = *out = qn_alloc(1, sizeof *device);
    if (!device) return QN_ERR_NO_MEMORY;
    device->ops = &ref_ops;
    device->max_buffer_bytes = SIZE_MAX;
    snprintf(device->description, sizeof device->description, "scalar reference kernels");
    const qn_status status = qn_team_create(&device->team, qn_thread_count(config->threads));
    if (status == QN_OK) return QN_OK;
    qn_free(device);
    *out = NULL;
    return status;
}

const qn_backend qn_backend_ref = {.name = "ref", .count = ref_count, .open = ref_open};
