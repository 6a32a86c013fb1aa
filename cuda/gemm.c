/* Float and int8 GEMM on cuBLAS. */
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
    QN_TRY(qn_cuda_status(cuMemAlloc(&session->blas_workspace, bytes), "allocating cuBLAS's workspace"));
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

/* cuBLAS is column-major, so it computes the transpose: c' = b' a'. With only b transposed, that is its TN form, the
 * one that int8 tensor cores take. */
qn_status qn_cuda_gemm(qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    const qn_gemm_params *s = &gemm->shape;
    const cublasOperation_t a_form = s->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t b_form = s->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int a_pitch = s->transpose_a ? s->m : s->k, b_pitch = s->transpose_b ? s->k : s->n;
    const void *a = qn_cuda_pointer(qn_cuda_address(gemm->a)), *b = qn_cuda_pointer(qn_cuda_address(gemm->b));
    void *c = qn_cuda_pointer(qn_cuda_address(gemm->c));
    QN_TRY(qn_cuda_enter(session));
    if (gemm->int8) {
        const int32_t alpha = 1, beta = gemm->accumulate;
        return qn_cuda_leave(blas_status(cublasGemmEx(session->blas, b_form, a_form, s->n, s->m, s->k, &alpha, b,
                                                      CUDA_R_8I, b_pitch, a, CUDA_R_8I, a_pitch, &beta, c, CUDA_R_32I,
                                                      s->n, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT),
                                         "cublasGemmEx"));
    }
    const float beta = gemm->accumulate ? 1 : 0;
    const long long m = s->m, n = s->n, k = s->k;
    if (gemm->later_products > 0)
        return qn_cuda_leave(blas_status(cublasSgemmStridedBatched(session->blas, b_form, a_form, s->n, s->m, s->k,
                                                                   &s->alpha, b, b_pitch, k * n, a, a_pitch, m * k,
                                                                   &beta, c, s->n, m * n, gemm->later_products + 1),
                                         "cublasSgemmStridedBatched"));
    return qn_cuda_leave(blas_status(
        cublasSgemm(session->blas, b_form, a_form, s->n, s->m, s->k, &s->alpha, b, b_pitch, a, a_pitch, &beta, c, s->n),
        "cublasSgemm"));
}
