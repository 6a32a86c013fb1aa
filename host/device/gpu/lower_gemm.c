#include "device/gpu/lower.h"

void qn_gpu_portable_gemm(qn_script *script, const qn_gpu_gemm *gemm, qn_mem bias) {
    const qn_index m = (qn_index)gemm->shape.m, n = (qn_index)gemm->shape.n, k = (qn_index)gemm->shape.k;
    const qn_gemm_job job = {.tiles = qn_gpu_tiles(m, n, k, 1, 1),
                             .a = gemm->shape.transpose_a ? (qn_strides){1, m} : (qn_strides){k, 1},
                             .b = gemm->shape.transpose_b ? (qn_strides){k, 1} : (qn_strides){1, n},
                             .alpha = gemm->shape.alpha};
    QN_LAUNCH(script, gemm, qn_groups_for_tasks(script, job.tiles.tasks), .y = gemm->c, .a = gemm->a, .b = gemm->b,
              .bias = bias, .p = job);
}

void qn_gpu_lower_gemm(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    const qn_gpu_gemm gemm = {
        .shape = call->params.gemm, .a = arg[QN_GEMM_A], .b = arg[QN_GEMM_B], .c = arg[QN_GEMM_Y]};
    const size_t largest_buffer = QN_MAX(QN_MAX(gemm.a.buffer->bytes, gemm.b.buffer->bytes), gemm.c.buffer->bytes);
    if (!script->may_use_library || largest_buffer > script->gpu->traits.library_buffer_bytes) {
        qn_gpu_portable_gemm(script, &gemm, arg[QN_GEMM_BIAS]);
        return;
    }
    qn_script_add_checked_gemm(script, &gemm);
    qn_gpu_add_bias(script, gemm.c, arg[QN_GEMM_BIAS], (size_t)gemm.shape.m, (size_t)gemm.shape.n);
}
