/* GEMM on cuBLAS. */
#include "session.h"

/* What NVIDIA recommends. With a workspace of ours, a GEMM never allocates. */
enum { HOPPER = 9, WORKSPACE_BYTES_FROM_HOPPER = 32 << 20, WORKSPACE_BYTES_BEFORE = 4 << 20 };

static qn_status blas_status(cublasStatus_t status, const char *doing) {
    if (status == CUBLAS_STATUS_SUCCESS) return QN_OK;
    return qn_fail(status == CUBLAS_STATUS_ALLOC_FAILED ? QN_ERR_NO_MEMORY : QN_ERR_DEVICE, "%s: %s", doing,
                   cublasGetStatusName(status));
}

qn_status qn_cuda_start_blas(qn_gpu_session *session, int major_capability) {
    const size_t bytes = major_capability >= HOPPER ? WORKSPACE_BYTES_FROM_HOPPER : WORKSPACE_BYTES_BEFORE;
    QN_TRY(
        qn_cuda_status(cuMemAlloc(&session->blas_workspace, bytes + sizeof(float)), "allocating cuBLAS's workspace"));
    static const float zero = 0;
    session->zero = session->blas_workspace + bytes;
    QN_TRY(
        qn_cuda_status(cuMemcpyHtoDAsync(session->zero, &zero, sizeof zero, session->stream), "writing to the device"));
    cublasHandle_t blas = NULL;
    QN_TRY(blas_status(cublasCreate(&blas), "cublasCreate"));
    session->blas = blas;
    /* Setting the stream discards the workspace, so it comes first. The default math mode keeps full float precision.
     */
    QN_TRY(blas_status(cublasSetStream(blas, session->stream), "cublasSetStream"));
    return blas_status(cublasSetWorkspace(blas, qn_cuda_pointer(session->blas_workspace), bytes), "cublasSetWorkspace");
}

void qn_cuda_stop_blas(qn_gpu_session *session) {
    if (session->blas) cublasDestroy(session->blas);
    if (session->blas_workspace) cuMemFree(session->blas_workspace);
}

static const struct {
    cudaDataType operand, result;
    cublasComputeType_t sums;
} types[] = {[QN_GEMM_FLOAT] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
             [QN_GEMM_INT8] = {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I},
             [QN_GEMM_TF32] = {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
             [QN_GEMM_BF16] = {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F}};

static void *pointer_to(qn_mem mem) { return qn_cuda_pointer(qn_cuda_address(mem)); }

/* cuBLAS is column-major, so it computes the transpose: c' = b' a'. With only b transposed, that is its TN form, the
 * one that int8 tensor cores take. */
static qn_status multiply(cublasHandle_t blas, const qn_gpu_gemm *gemm, const void *alpha, const void *beta) {
    const qn_gemm_params *s = &gemm->shape;
    const cublasOperation_t a_form = s->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t b_form = s->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int a_pitch = s->transpose_a ? s->m : s->k, b_pitch = s->transpose_b ? s->k : s->n;
    const void *a = pointer_to(gemm->a), *b = pointer_to(gemm->b);
    const cudaDataType operand = types[gemm->type].operand, result = types[gemm->type].result;
    if (gemm->later_products == 0)
        return blas_status(cublasGemmEx(blas, b_form, a_form, s->n, s->m, s->k, alpha, b, operand, b_pitch, a, operand,
                                        a_pitch, beta, pointer_to(gemm->c), result, s->n, types[gemm->type].sums,
                                        CUBLAS_GEMM_DEFAULT),
                           "cublasGemmEx");
    const long long m = s->m, n = s->n, k = s->k;
    return blas_status(cublasGemmStridedBatchedEx(blas, b_form, a_form, s->n, s->m, s->k, alpha, b, operand, b_pitch,
                                                  k * n, a, operand, a_pitch, m * k, beta, pointer_to(gemm->c), result,
                                                  s->n, m * n, gemm->later_products + 1, types[gemm->type].sums,
                                                  CUBLAS_GEMM_DEFAULT),
                       "cublasGemmStridedBatchedEx");
}

static qn_status scale_and_multiply(const qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    const cublasPointerMode_t mode = gemm->factor.buffer ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST;
    QN_TRY(blas_status(cublasSetPointerMode(session->blas, mode), "cublasSetPointerMode"));
    if (gemm->factor.buffer)
        return multiply(session->blas, gemm, pointer_to(gemm->factor), qn_cuda_pointer(session->zero));
    if (gemm->type == QN_GEMM_INT8) return multiply(session->blas, gemm, &(int32_t){1}, &(int32_t){gemm->accumulate});
    return multiply(session->blas, gemm, &gemm->shape.alpha, &(float){gemm->accumulate});
}

qn_status qn_cuda_gemm(qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    QN_TRY(qn_cuda_enter(session));
    return qn_cuda_leave(scale_and_multiply(session, gemm));
}
