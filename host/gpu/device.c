/* The device interface, on top of a driver. */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "gpu/chain.h"
#include "gpu/host_call.h"
#include "gpu/lower.h"
#include "gpu/sequence.h"

enum { CHUNK_BYTES = 64 << 20, FEWEST_LIBRARY_WEIGHTS = 1 << 17, FEWEST_CHAINED = 1 << 16 };

static qn_gpu *gpu_of(qn_device *device) { return (qn_gpu *)device; }

static void destroy(qn_device *device) {
    qn_gpu *gpu = gpu_of(device);
    gpu->driver->finish(gpu->session);
    qn_gpu_release_uploads(gpu);
    gpu->driver->close(gpu->session);
    qn_free(gpu->verdicts);
    qn_free(gpu->path_verdicts);
    qn_free(gpu->races);
    qn_free(gpu);
}

static qn_status allocate(qn_device *device, qn_buffer *buffer) {
    return gpu_of(device)->driver->allocate(gpu_of(device)->session, buffer);
}

static void release(qn_device *device, qn_buffer *buffer) {
    gpu_of(device)->driver->release(gpu_of(device)->session, buffer);
}

static qn_status upload(qn_device *device, qn_mem to, const void *host, size_t bytes) {
    return qn_gpu_upload(gpu_of(device), to, host, bytes);
}

static qn_status download(qn_device *device, void *host, qn_mem from, size_t bytes) {
    return gpu_of(device)->driver->download(gpu_of(device)->session, host, from, bytes);
}

static qn_status finish(qn_device *device) { return gpu_of(device)->driver->finish(gpu_of(device)->session); }

/* Where the driver cannot tell, the largest buffer is a part of the memory that is sure to exist. */
static qn_status free_memory(qn_device *device, size_t *bytes) {
    const qn_gpu *gpu = gpu_of(device);
    *bytes = device->max_buffer_bytes - QN_MIN(device->bytes_in_use, device->max_buffer_bytes);
    return gpu->driver->free_memory ? gpu->driver->free_memory(gpu->session, bytes) : QN_OK;
}

static void discard(qn_device *device, qn_call *call) {
    if (!device->has_fast_form[call->kernel]) {
        qn_gpu_discard_on_host(call);
        return;
    }
    if (call->state) qn_script_clear(call->state);
    qn_free(call->state);
    call->state = NULL;
}

#define LOWER_FUNCTION(id, name, member) qn_gpu_lower_##name,
static qn_gpu_lower_fn *const lower[QN_KERNEL_COUNT] = {QN_KERNELS(LOWER_FUNCTION)};

void qn_gpu_lower(qn_script *script, const qn_call *call) {
    /* Alone, these three choose for themselves: the first two have kernels that are as fast, and can be merged. */
    const qn_kernel kernel = call->kernel;
    const bool chooses = kernel == QN_KERNEL_QUANTIZE || kernel == QN_KERNEL_DEQUANTIZE || kernel == QN_KERNEL_COPY;
    if (chooses || !qn_gpu_lower_as_chain(script, call)) lower[call->kernel](script, call);
}

static qn_status prepare(qn_device *device, qn_call *call) {
    if (!device->has_fast_form[call->kernel]) return qn_gpu_prepare_on_host(gpu_of(device), call);
    QN_TRY(qn_gpu_check_reductions(gpu_of(device)));
    qn_script *script = call->state = qn_alloc(1, sizeof *script);
    if (!script) return QN_ERR_NO_MEMORY;
    script->gpu = gpu_of(device);
    script->may_use_library = script->gpu->traits.library != NULL;
    script->status = qn_gpu_choose_path(&script->path, script->gpu, call);
    if (script->status == QN_OK) script->status = qn_gpu_race_library(&script->path, script->gpu, call);
    qn_gpu_lower(script, call);
    if (script->status == QN_OK && script->library_failed) {
        device->fallbacks++;
        qn_script_clear(script);
        qn_gpu_lower(script, call);
    }
    call->workspace_bytes = script->workspace_bytes;
    const qn_status status = script->status;
    if (status != QN_OK) discard(device, call);
    return status;
}

static qn_status launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    return device->has_fast_form[call->kernel] ? qn_script_run(call->state, workspace) : qn_gpu_run_on_host(call);
}

qn_status qn_gpu_open(qn_device **out, const qn_gpu_driver *driver, int index) {
    static const qn_device_ops ops = {destroy,       allocate,      release,      upload,      download,
                                      finish,        prepare,       launch,       discard,     qn_gpu_record,
                                      qn_gpu_replay, qn_gpu_forget, qn_gpu_stage, qn_gpu_send, free_memory};
    *out = NULL;
    qn_gpu *gpu = qn_alloc(1, sizeof *gpu);
    if (!gpu) return QN_ERR_NO_MEMORY;
    const qn_status status = driver->open(&gpu->session, &gpu->traits, index);
    if (status != QN_OK) {
        qn_free(gpu);
        return status;
    }
    gpu->driver = driver;
    gpu->clock = gpu->traits.is_simulated ? NULL : qn_seconds;
    gpu->chunk_bytes = CHUNK_BYTES;
    gpu->fewest_library_weights = FEWEST_LIBRARY_WEIGHTS;
    gpu->fewest_chained = FEWEST_CHAINED;
    gpu->base.ops = &ops;
    _Static_assert(sizeof gpu->base.description == sizeof gpu->traits.description, "descriptions are copied whole");
    memcpy(gpu->base.description, gpu->traits.description, sizeof gpu->base.description);
    gpu->base.max_buffer_bytes = gpu->traits.max_buffer_bytes;
    gpu->base.is_gpu = gpu->traits.is_gpu;
    gpu->base.is_simulated = gpu->traits.is_simulated;
    gpu->base.separate_buffers = gpu->traits.separate_buffers;
    gpu->base.has_launcher = true;
    gpu->base.session = gpu->session;
    gpu->base.merges_calls = driver->address != NULL;
    gpu->base.has_bf16 = gpu->traits.best_path >= QN_PATH_MMA;
    for (int k = 0; k < QN_KERNEL_COUNT; k++) gpu->base.has_fast_form[k] = lower[k] != NULL;
    *out = &gpu->base;
    return QN_OK;
}
