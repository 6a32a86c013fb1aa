/* Finding, describing, opening and closing CUDA devices. */
#include "session.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { GROUPS_PER_PROCESSOR = 16, AMPERE = 8, HOPPER = 9 };

extern const unsigned long long qn_cuda_fat_binary[], qn_cuda_tensor_fat_binary[];

void qn_cuda_set_error(CUresult result, const char *doing) {
    const char *name = NULL, *meaning = NULL;
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &meaning);
    qn_set_error("%s: %s (%s %d)", doing, meaning ? meaning : "failed", name ? name : "CUDA error", (int)result);
}

qn_status qn_cuda_count(int *count) {
    *count = 0;
    const CUresult started = cuInit(0);
    if (started == CUDA_ERROR_STUB_LIBRARY)
        return qn_fail(QN_ERR_DEVICE, "no NVIDIA driver is installed: libcuda is the toolkit's stub");
    if (started != CUDA_ERROR_NO_DEVICE) {
        QN_TRY(qn_cuda_status(started, "starting the NVIDIA driver"));
        QN_TRY(qn_cuda_status(cuDeviceGetCount(count), "counting devices"));
    }
    if (*count == 0) return qn_fail(QN_ERR_DEVICE, "the NVIDIA driver sees no device");

    /* Within a major version, any driver runs the cubins of any toolkit. */
    int version = 0;
    QN_TRY(qn_cuda_status(cuDriverGetVersion(&version), "asking the driver's version"));
    if (version / 1000 >= CUDA_VERSION / 1000) return QN_OK;
    *count = 0;
    return qn_fail(QN_ERR_DEVICE, "the NVIDIA driver is for CUDA %d.%d, and this build needs %d.0 or later",
                   version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
}

static qn_status attribute(int *value, CUdevice device, CUdevice_attribute which) {
    return qn_cuda_status(cuDeviceGetAttribute(value, which, device), "describing the device");
}

static qn_status describe(qn_gpu_traits *traits, int *major, CUdevice device) {
    char name[96] = "";
    int minor = 0, processors = 0, local_bytes = 0;
    QN_TRY(qn_cuda_status(cuDeviceGetName(name, sizeof name - 1, device), "describing the device"));
    QN_TRY(qn_cuda_status(cuDeviceTotalMem(&traits->max_buffer_bytes, device), "describing the device"));
    QN_TRY(attribute(major, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
    QN_TRY(attribute(&minor, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    QN_TRY(attribute(&processors, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    QN_TRY(attribute(&local_bytes, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
    snprintf(traits->description, sizeof traits->description, "%s (compute capability %d.%d, %u MiB)", name, *major,
             minor, (unsigned)(traits->max_buffer_bytes >> 20));
    /* Software that imitates a device has no clock. A driver that does not answer is taken to have one. */
    int kilohertz = 0;
    traits->is_simulated =
        cuDeviceGetAttribute(&kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device) == CUDA_SUCCESS && kilohertz == 0;
    traits->is_gpu = !traits->is_simulated;
    traits->max_groups = (qn_index)processors * GROUPS_PER_PROCESSOR;
    traits->processors = (size_t)processors;
    traits->local_bytes_per_processor = (size_t)local_bytes;
    traits->library = "cuBLAS";
    traits->library_convolves = true;
    traits->library_buffer_bytes = SIZE_MAX;
    return QN_OK;
}

static qn_status load_kernels(CUmodule *module, const void *fat_binary, const qn_gpu_traits *traits) {
    const CUresult result = cuModuleLoadData(module, fat_binary);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return qn_fail(QN_ERR_DEVICE, "this build has no kernels for %s: see QUENCH_CUDA_ARCHITECTURES",
                       traits->description);
    return qn_cuda_status(result, "loading the kernels");
}

/* Only the code that was compiled for 9.0 has wgmma. Another build runs there too, from its PTX. */
static qn_status find_best_path(qn_gpu_session *session, qn_gpu_traits *traits, int major) {
    traits->best_path = QN_PATH_DOT;
    if (major < AMPERE) return QN_OK;
    QN_TRY(load_kernels(&session->tensor_module, qn_cuda_tensor_fat_binary, traits));
    CUfunction function = NULL;
    int compiled_for = 0;
    QN_TRY(qn_cuda_status(cuModuleGetFunction(&function, session->tensor_module, "quench_qconv_tensor_64"),
                          "loading the kernels"));
    QN_TRY(qn_cuda_status(cuFuncGetAttribute(&compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, function),
                          "loading the kernels"));
    traits->best_path = major == HOPPER && compiled_for == 10 * HOPPER ? QN_PATH_WGMMA : QN_PATH_MMA;
    return QN_OK;
}

static qn_status create_streams(qn_gpu_session *session) {
    QN_TRY(qn_cuda_status(cuStreamCreate(&session->stream, CU_STREAM_NON_BLOCKING), "creating a stream"));
    QN_TRY(qn_cuda_status(cuStreamCreate(&session->copy_stream, CU_STREAM_NON_BLOCKING), "creating a stream"));
    return qn_cuda_status(cuEventCreate(&session->relayed, CU_EVENT_DISABLE_TIMING), "creating an event");
}

static qn_status start(qn_gpu_session *session, qn_gpu_traits *traits, int index) {
    CUdevice device = 0;
    int major = 0;
    QN_TRY(qn_cuda_status(cuInit(0), "starting the NVIDIA driver"));
    QN_TRY(qn_cuda_status(cuDeviceGet(&device, index), "finding the device"));
    QN_TRY(describe(traits, &major, device));
    /* As under the CUDA runtime, the context is never released: it is slow to create, and cuBLAS keeps state that
     * belongs to it for as long as the process lives. */
    CUcontext context = NULL;
    QN_TRY(qn_cuda_status(cuDevicePrimaryCtxRetain(&context, device), "creating a context"));
    session->context = context;
    QN_TRY(qn_cuda_enter(session));
    qn_status status = create_streams(session);
    if (status == QN_OK) status = load_kernels(&session->module, qn_cuda_fat_binary, traits);
    if (status == QN_OK) status = find_best_path(session, traits, major);
    if (status == QN_OK) status = qn_cuda_start_blas(session, major);
    return qn_cuda_leave(status);
}

qn_status qn_cuda_open(qn_gpu_session **out, qn_gpu_traits *traits, int index) {
    qn_gpu_session *session = qn_alloc(1, sizeof *session);
    if (!session) return QN_ERR_NO_MEMORY;
    const qn_status status = start(session, traits, index);
    if (status == QN_OK)
        *out = session;
    else
        qn_cuda_close(session);
    return status;
}

void qn_cuda_close(qn_gpu_session *session) {
    if (session->context && qn_cuda_enter(session) == QN_OK) {
        qn_cuda_stop_blas(session);
        if (session->module) cuModuleUnload(session->module);
        if (session->tensor_module) cuModuleUnload(session->tensor_module);
        if (session->relayed) cuEventDestroy(session->relayed);
        if (session->copy_stream) cuStreamDestroy(session->copy_stream);
        if (session->stream) cuStreamDestroy(session->stream);
        qn_cuda_leave(QN_OK);
    }
    qn_free(session);
}
