/* Float GEMM on CLBlast, with a temporary buffer of the caller's, so that a launch allocates nothing. */
#include "session.h"

#include <clblast_c.h>

static CLBlastTranspose transpose(int transposed) { return transposed ? CLBlastTransposeYes : CLBlastTransposeNo; }
static size_t first_item(qn_mem matrix) { return matrix.offset / sizeof(float); }
static size_t a_pitch(const qn_gemm_params *s) { return (size_t)(s->transpose_a ? s->m : s->k); }
static size_t b_pitch(const qn_gemm_params *s) { return (size_t)(s->transpose_b ? s->k : s->n); }

qn_status qn_opencl_gemm_temporary_bytes(qn_gpu_session *session, size_t *bytes, const qn_gpu_gemm *gemm) {
    const qn_gemm_params *s = &gemm->shape;
    const CLBlastStatusCode code = CLBlastSGemmTempBufferSize(
        CLBlastLayoutRowMajor, transpose(s->transpose_a), transpose(s->transpose_b), (size_t)s->m, (size_t)s->n,
        (size_t)s->k, first_item(gemm->a), a_pitch(s), first_item(gemm->b), b_pitch(s), first_item(gemm->c),
        (size_t)s->n, &session->queue, bytes);
    return qn_opencl_status(code, "CLBlastSGemmTempBufferSize");
}

qn_status qn_opencl_gemm(qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    const qn_gemm_params *s = &gemm->shape;
    const CLBlastStatusCode code = CLBlastSgemmWithTempBuffer(
        CLBlastLayoutRowMajor, transpose(s->transpose_a), transpose(s->transpose_b), (size_t)s->m, (size_t)s->n,
        (size_t)s->k, s->alpha, gemm->a.buffer->handle, first_item(gemm->a), a_pitch(s), gemm->b.buffer->handle,
        first_item(gemm->b), b_pitch(s), gemm->accumulate ? 1 : 0, gemm->c.buffer->handle, first_item(gemm->c),
        (size_t)s->n, &session->queue, NULL, gemm->temporary ? gemm->temporary->handle : NULL);
    return qn_opencl_status(code, "CLBlastSgemm");
}
