#include "device/describe.h"
#include "gpu/lower.h"

static qn_gemm_job job_of(const qn_gemm_stack_params *p) {
    const qn_index m = (qn_index)p->gemm.m, n = (qn_index)p->gemm.n, k = (qn_index)p->gemm.k;
    return (qn_gemm_job){.tiles = qn_gpu_tiles(m, n, k, (size_t)p->products, 1),
                         .a = p->gemm.transpose_a ? (qn_strides){1, m} : (qn_strides){k, 1},
                         .b = p->gemm.transpose_b ? (qn_strides){k, 1} : (qn_strides){1, n},
                         .a_step = p->shares_a ? 0 : m * k,
                         .b_step = p->shares_b ? 0 : k * n,
                         .alpha = p->gemm.alpha};
}

void qn_gpu_portable_gemm(qn_script *script, const qn_gpu_gemm *gemm, qn_mem bias) {
    const qn_gemm_job job = job_of(&(qn_gemm_stack_params){.gemm = gemm->shape, .products = gemm->later_products + 1});
    QN_LAUNCH(script, gemm, qn_groups_for_tasks(script, job.tiles.tasks), .y = gemm->c, .a = gemm->a, .b = gemm->b,
              .bias = bias, .p = job);
}

qn_gemm_type qn_gpu_float_type(const qn_script *script, const qn_call *call) {
    const qn_device *device = &script->gpu->base;
    const bool may_round = call->precision != QN_PRECISION_FLOAT && device->has_bf16 && device->config.bf16_backward;
    return may_round ? QN_GEMM_TF32 : QN_GEMM_FLOAT;
}

void qn_gpu_lower_gemm_stack(qn_script *script, const qn_call *call) {
    const qn_gemm_stack_params *p = &call->params.gemm_stack;
    const qn_mem y = call->arg[QN_GEMM_STACK_Y], a = call->arg[QN_GEMM_STACK_A], b = call->arg[QN_GEMM_STACK_B];
    if (script->path != QN_PATH_PORTABLE) {
        qn_gpu_gemm_on_tensor_cores(script, p, y, (qn_operand){.items = a}, (qn_operand){.items = b});
        return;
    }
    if (script->may_use_library && script->gpu->traits.library_convolves && !p->shares_a && !p->shares_b) {
        qn_script_add_checked_gemm(script, &(qn_gpu_gemm){.shape = p->gemm,
                                                          .type = qn_gpu_float_type(script, call),
                                                          .a = a,
                                                          .b = b,
                                                          .c = y,
                                                          .later_products = p->products - 1});
        return;
    }
    const qn_gemm_job job = job_of(p);
    QN_LAUNCH(script, gemm, qn_groups_for_tasks(script, job.tiles.tasks), .y = y, .a = a, .b = b, .p = job);
}

static qn_mem narrow_operand(qn_script *script, qn_mem items, int rows, int columns, bool transposed) {
    return qn_gpu_narrow_to_scratch(script, (qn_matrix){(size_t)(transposed ? columns : rows),
                                                        (size_t)(transposed ? rows : columns), .items = items});
}

/* The library has no padding, so the operands' rows must be whole quads. */
static void multiply_in_bf16(qn_script *script, qn_gpu_gemm gemm) {
    const qn_gemm_params *s = &gemm.shape;
    const qn_conv_params dense =
        s->transpose_a ? qn_pointwise_conv(s->k, s->m, s->n) : qn_pointwise_conv(s->m, s->k, s->n);
    if (!qn_gpu_suits_bf16_library(script, &dense) || (s->transpose_b && s->k % QN_BF16_PER_QUAD != 0)) {
        qn_gpu_gemm_on_tensor_cores(script, &(qn_gemm_stack_params){.gemm = *s, .products = 1}, gemm.c,
                                    (qn_operand){.items = gemm.a}, (qn_operand){.items = gemm.b});
        return;
    }
    gemm.type = QN_GEMM_BF16;
    gemm.a = narrow_operand(script, gemm.a, s->m, s->k, s->transpose_a);
    gemm.b = narrow_operand(script, gemm.b, s->k, s->n, s->transpose_b);
    qn_script_add_checked_gemm(script, &gemm);
}

void qn_gpu_lower_gemm(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    const qn_gpu_gemm gemm = {.shape = call->params.gemm,
                              .type = qn_gpu_float_type(script, call),
                              .a = arg[QN_GEMM_A],
                              .b = arg[QN_GEMM_B],
                              .c = arg[QN_GEMM_Y]};
    const size_t largest_buffer = QN_MAX(QN_MAX(gemm.a.buffer->bytes, gemm.b.buffer->bytes), gemm.c.buffer->bytes);
    if (script->path != QN_PATH_PORTABLE) {
        multiply_in_bf16(script, gemm);
    } else if (script->may_use_library && largest_buffer <= script->gpu->traits.library_buffer_bytes) {
        qn_script_add_checked_gemm(script, &gemm);
    } else {
        qn_gpu_portable_gemm(script, &gemm, arg[QN_GEMM_BIAS]);
        return;
    }
    qn_gpu_add_bias(script, gemm.c, arg[QN_GEMM_BIAS], (size_t)gemm.shape.m, (size_t)gemm.shape.n);
}
