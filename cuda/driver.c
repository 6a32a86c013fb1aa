/* The CUDA driver: memory, the stream and launches. */
#include "gpu/module_entry.h"
#include "session.h"

static qn_status leave_with(CUresult result, const char *doing) { return qn_cuda_leave(qn_cuda_status(result, doing)); }

static qn_status allocate(qn_gpu_session *session, qn_buffer *buffer) {
    QN_TRY(qn_cuda_enter(session));
    CUdeviceptr address = 0;
    const qn_status status = leave_with(cuMemAlloc(&address, buffer->bytes), "allocating device memory");
    buffer->handle = qn_cuda_pointer(address);
    if (status != QN_ERR_NO_MEMORY) return status;
    return qn_fail(status, "out of device memory: cannot allocate %zu bytes", buffer->bytes);
}

/* cuMemFree does not promise to wait for work that still uses the memory. */
static void release(qn_gpu_session *session, qn_buffer *buffer) {
    if (qn_cuda_enter(session) != QN_OK) return;
    cuStreamSynchronize(session->stream);
    cuMemFree(qn_cuda_address((qn_mem){buffer, 0}));
    qn_cuda_leave(QN_OK);
}

static qn_status download(qn_gpu_session *session, void *host, qn_mem from, size_t bytes) {
    QN_TRY(qn_cuda_enter(session));
    CUresult result = cuMemcpyDtoHAsync(host, qn_cuda_address(from), bytes, session->stream);
    if (result == CUDA_SUCCESS) result = cuStreamSynchronize(session->stream);
    return leave_with(result, "reading from the device");
}

static qn_status finish(qn_gpu_session *session) {
    QN_TRY(qn_cuda_enter(session));
    return leave_with(cuStreamSynchronize(session->stream), "waiting for the device");
}

static qn_status free_memory(qn_gpu_session *session, size_t *bytes) {
    QN_TRY(qn_cuda_enter(session));
    size_t total = 0;
    return leave_with(cuMemGetInfo(bytes, &total), "asking for the free memory");
}

static qn_status create_staging(qn_gpu_session *session, qn_gpu_staging *staging, size_t bytes) {
    QN_TRY(qn_cuda_enter(session));
    CUevent marker = NULL;
    CUresult result = cuEventCreate(&marker, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        result = cuMemHostAlloc(&staging->bytes, bytes, 0);
        if (result != CUDA_SUCCESS) cuEventDestroy(marker);
    }
    staging->marker = marker;
    return leave_with(result, "allocating pinned memory");
}

static void destroy_staging(qn_gpu_session *session, qn_gpu_staging *staging) {
    if (qn_cuda_enter(session) != QN_OK) return;
    cuEventDestroy(staging->marker);
    cuMemFreeHost(staging->bytes);
    qn_cuda_leave(QN_OK);
}

static qn_status upload(qn_gpu_session *session, qn_mem to, qn_gpu_staging *staging, size_t offset, size_t bytes) {
    QN_TRY(qn_cuda_enter(session));
    CUresult result = cuMemcpyHtoDAsync(qn_cuda_address(to), (char *)staging->bytes + offset, bytes, session->stream);
    if (result == CUDA_SUCCESS) result = cuEventRecord(staging->marker, session->stream);
    return leave_with(result, "writing to the device");
}

static qn_status relay(qn_gpu_session *session, qn_mem to, qn_gpu_staging *staging, size_t offset, size_t bytes) {
    const CUdeviceptr halfway = qn_cuda_address((qn_mem){staging->relay, offset});
    QN_TRY(qn_cuda_enter(session));
    CUresult result = cuMemcpyHtoDAsync(halfway, (char *)staging->bytes + offset, bytes, session->copy_stream);
    if (result == CUDA_SUCCESS) result = cuEventRecord(session->relayed, session->copy_stream);
    if (result == CUDA_SUCCESS) result = cuStreamWaitEvent(session->stream, session->relayed, 0);
    if (result == CUDA_SUCCESS) result = cuMemcpyDtoDAsync(qn_cuda_address(to), halfway, bytes, session->stream);
    if (result == CUDA_SUCCESS) result = cuEventRecord(staging->marker, session->stream);
    return leave_with(result, "writing to the device");
}

static qn_status poll_staging(qn_gpu_session *session, bool *passed, const qn_gpu_staging *staging, bool wait) {
    QN_TRY(qn_cuda_enter(session));
    const CUresult result = wait ? cuEventSynchronize(staging->marker) : cuEventQuery(staging->marker);
    *passed = result == CUDA_SUCCESS;
    return leave_with(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "writing to the device");
}

/* Only these kernels leave their local memory to the launch. */
static bool is_tensor_entry(const qn_entry_info *entry) { return (int)entry->id >= QN_FIRST_TENSOR_ENTRY; }

static CUresult allow_dynamic_bytes(CUfunction function, unsigned bytes) {
    const CUresult result = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes);
    if (result != CUDA_SUCCESS) return result;
    /* So that as many groups as possible fit a multiprocessor. */
    return cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                              CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
}

/* Getting a function also loads its code, so that its first launch does not. */
static qn_status load(qn_gpu_session *session, const qn_entry_info *entry) {
    if (session->function[entry->id]) return QN_OK;
    QN_TRY(qn_cuda_enter(session));
    CUfunction function = NULL;
    CUresult result = cuModuleGetFunction(&function, is_tensor_entry(entry) ? session->tensor_module : session->module,
                                          entry->symbol);
    if (result == CUDA_SUCCESS && is_tensor_entry(entry))
        result = allow_dynamic_bytes(function, (unsigned)entry->local_bytes);
    QN_TRY(leave_with(result, entry->symbol));
    session->function[entry->id] = function;
    return QN_OK;
}

static qn_status enqueue(qn_gpu_session *session, const qn_gpu_launch *launch) {
    const qn_entry_info *entry = launch->entry;
    CUdeviceptr addresses[QN_MAX_PLACES];
    void *arguments[QN_MAX_PLACES + 1];
    for (int i = 0; i < entry->places; i++) {
        addresses[i] = qn_cuda_address(launch->place[i]);
        arguments[i] = &addresses[i];
    }
    arguments[entry->places] = (void *)launch->params;
    QN_TRY(qn_cuda_enter(session));
    return leave_with(cuLaunchKernel(session->function[entry->id], launch->groups, launch->layers, 1, QN_GROUP, 1, 1,
                                     (unsigned)launch->local_bytes, session->stream, arguments, NULL),
                      entry->symbol);
}

static qn_u64 address_of(qn_mem mem) { return qn_cuda_address(mem); }

const qn_gpu_driver qn_module_driver = {
    .count = qn_cuda_count,
    .open = qn_cuda_open,
    .close = qn_cuda_close,
    .allocate = allocate,
    .release = release,
    .download = download,
    .finish = finish,
    .free_memory = free_memory,
    .create_staging = create_staging,
    .destroy_staging = destroy_staging,
    .upload = upload,
    .relay = relay,
    .poll_staging = poll_staging,
    .load = load,
    .enqueue = enqueue,
    .address = address_of,
    .begin_graph = qn_cuda_begin_graph,
    .end_graph = qn_cuda_end_graph,
    .launch_graph = qn_cuda_launch_graph,
    .destroy_graph = qn_cuda_destroy_graph,
    .gemm = qn_cuda_gemm,
};
