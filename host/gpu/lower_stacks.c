/* Products of two stacks of matrices on tensor cores. */
#include "base/memory.h"
#include "gpu/lower.h"

static qn_stack stack_of(qn_mem items, bool is_codes, int across, int depth, bool transposed, bool is_shared) {
    const qn_index lines = (qn_index)(transposed ? depth : across), length = (qn_index)(transposed ? across : depth);
    return (qn_stack){lines, length, is_shared ? 0 : lines * length, transposed,
                      length % 4 == 0 && items.offset % (is_codes ? 4 : sizeof(qn_quad)) == 0};
}

static qn_stacks_job job_of(const qn_gemm_stack_params *p, const qn_operand *a, const qn_operand *b) {
    const qn_gemm_params *s = &p->gemm;
    const qn_index row_tiles = (qn_index)qn_parts((size_t)s->m, QN_SLAB),
                   column_tiles = (qn_index)qn_parts((size_t)s->n, QN_SLAB);
    return (qn_stacks_job){.a = stack_of(a->items, a->scale.buffer, s->m, s->k, s->transpose_a, p->shares_a),
                           .b = stack_of(b->items, b->scale.buffer, s->n, s->k, !s->transpose_b, p->shares_b),
                           .rows = (qn_index)s->m,
                           .columns = (qn_index)s->n,
                           .depth = (qn_index)s->k,
                           .tasks = (qn_index)p->products * row_tiles * column_tiles,
                           .row_tiles = qn_gpu_divisor(row_tiles),
                           .column_tiles = qn_gpu_divisor(column_tiles),
                           .alpha = s->alpha};
}

#define OPERANDS(a, b)                                                                                                 \
    .a = (a).items, .a_scale = (a).scale, .a_zero = (a).zero, .b = (b).items, .b_scale = (b).scale, .b_zero = (b).zero

void qn_gpu_gemm_on_tensor_cores(qn_script *script, const qn_gemm_stack_params *p, qn_mem y, qn_operand a,
                                 qn_operand b) {
    qn_stacks_job job = job_of(p, &a, &b);
    job.in_words = job.columns % 4 == 0 && y.offset % sizeof(qn_quad) == 0;
    QN_LAUNCH(script, gemm_tensor, qn_groups_for_tasks(script, job.tasks), .y = y, OPERANDS(a, b), .p = job);
}

void qn_gpu_qmatmul_on_tensor_cores(qn_script *script, const qn_call *call) {
    const qn_qmatmul_params *p = &call->params.qmatmul;
    const qn_mem *arg = call->arg;
    const qn_operand a = {arg[QN_QMATMUL_A], arg[QN_QMATMUL_A_SCALE], arg[QN_QMATMUL_A_ZERO]};
    const qn_operand b = {arg[QN_QMATMUL_B], arg[QN_QMATMUL_B_SCALE], arg[QN_QMATMUL_B_ZERO]};
    qn_stacks_job job =
        job_of(&(qn_gemm_stack_params){{p->m, p->n, p->k, .alpha = 1}, p->products, p->shares_a, p->shares_b}, &a, &b);
    job.bounds = p->bounds;
    job.in_words = qn_gpu_gives_words(call, job.columns, arg[QN_QMATMUL_SUMS]);
    const qn_index groups = qn_groups_for_tasks(script, job.tasks);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, qmatmul_tensor, groups, QN_EPILOGUE_OF(call, ranges), .sums = arg[QN_QMATMUL_SUMS],
              OPERANDS(a, b), .p = job);
    qn_gpu_join_ranges(script, call, ranges, groups);
}
