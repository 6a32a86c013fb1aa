/* The ref device: host memory, and kernels that run at once, with no state and no workspace. */
#include <stdio.h>

#include "base/memory.h"
#include "ref/ref.h"

#define DEFINE_LAUNCHER(id, name, member)                                                                              \
    static void launch_##name(const qn_params *params, void *const *arg) { qn_ref_##name(&params->member, arg); }
QN_KERNELS(DEFINE_LAUNCHER)

#define LAUNCHER_ROW(id, name, member) [QN_KERNEL_##id] = launch_##name,
static void (*const launchers[QN_KERNEL_COUNT])(const qn_params *, void *const *) = {QN_KERNELS(LAUNCHER_ROW)};

static void ref_destroy(qn_device *device) { qn_free(device); }

static qn_status ref_prepare(qn_device *device, qn_call *call) {
    (void)device;
    call->workspace_bytes = 0;
    call->state = NULL;
    return QN_OK;
}

static qn_status ref_launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    (void)device;
    (void)workspace;
    void *arg[QN_MAX_ARGS];
    for (int i = 0; i < QN_MAX_ARGS; i++) arg[i] = qn_mem_address(call->arg[i]);
    launchers[call->kernel](&call->params, arg);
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
    (void)config;
    qn_device *device = *out = qn_alloc(1, sizeof *device);
    if (!device) return QN_ERR_NO_MEMORY;
    device->ops = &ref_ops;
    device->max_buffer_bytes = SIZE_MAX;
    snprintf(device->description, sizeof device->description, "scalar reference kernels");
    return QN_OK;
}

const qn_backend qn_backend_ref = {.name = "ref", .count = ref_count, .open = ref_open};
