/* What the files of the CUDA module share. */
#ifndef QN_CUDA_SESSION_H
#define QN_CUDA_SESSION_H

#include <cublas_v2.h>
#include <cuda.h>

#include "gpu/driver.h"

struct qn_gpu_session {
    CUcontext context; /* the device's primary context, which is the one that cuBLAS and other libraries expect */
    CUstream stream;
    CUstream copy_stream; /* fills relays */
    CUevent relayed;      /* after its latest copy */
    CUmodule module, tensor_module;
    CUfunction function[QN_ENTRY_COUNT];
    cublasHandle_t blas;
    CUdeviceptr blas_workspace;
    CUdeviceptr zero; /* a float: cuBLAS wants both of its factors on the host, or both on the device */
};

qn_status qn_cuda_count(int *count);
qn_status qn_cuda_open(qn_gpu_session **out, qn_gpu_traits *traits, int index);
void qn_cuda_close(qn_gpu_session *session);

/* These two need the context to be current. */
qn_status qn_cuda_start_blas(qn_gpu_session *session, int major_capability);
void qn_cuda_stop_blas(qn_gpu_session *session);
qn_status qn_cuda_gemm(qn_gpu_session *session, const qn_gpu_gemm *gemm);

qn_status qn_cuda_begin_graph(qn_gpu_session *session);
qn_status qn_cuda_end_graph(qn_gpu_session *session, void **graph, qn_status so_far);
qn_status qn_cuda_launch_graph(qn_gpu_session *session, void *graph);
void qn_cuda_destroy_graph(qn_gpu_session *session, void *graph);

void qn_cuda_set_error(CUresult result, const char *doing);

static inline qn_status qn_cuda_status(CUresult result, const char *doing) {
    if (result == CUDA_SUCCESS) return QN_OK;
    qn_cuda_set_error(result, doing);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? QN_ERR_NO_MEMORY : QN_ERR_DEVICE;
}

/* Every call into CUDA lies between these two. The context is pushed and popped, so a session works on any thread, and
 * the thread's own context, if it has one, is left as it was. */
static inline qn_status qn_cuda_enter(const qn_gpu_session *session) {
    return qn_cuda_status(cuCtxPushCurrent(session->context), "making the context current");
}

static inline qn_status qn_cuda_leave(qn_status status) {
    CUcontext popped = NULL;
    cuCtxPopCurrent(&popped);
    return status;
}

/* 0 for an argument left out. */
static inline CUdeviceptr qn_cuda_address(qn_mem mem) {
    return mem.buffer ? (CUdeviceptr)(uintptr_t)mem.buffer->handle + mem.offset : 0;
}

static inline void *qn_cuda_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): never dereferenced on the host */
}

#endif
