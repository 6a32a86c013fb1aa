#include "ref/ref.h"

/* Each sum is taken in order. So many go side by side, since an addition has to wait for the one before. */
enum { ROWS = 8 };

static inline void multiply_rows(const qn_gemm_params *p, qn_gemm_arguments arg, int first, int count) {
    for (int column = 0; column < p->n; column++) {
        double sums[ROWS] = {0};
        for (int i = 0; i < p->k; i++) {
            const double b = arg.b[p->transpose_b ? column * p->k + i : i * p->n + column];
            for (int r = 0; r < count; r++)
                sums[r] += arg.a[p->transpose_a ? i * p->m + first + r : (first + r) * p->k + i] * b;
        }
        for (int r = 0; r < count; r++)
            arg.y[(first + r) * p->n + column] = (float)(p->alpha * sums[r] + (arg.bias ? arg.bias[column] : 0));
    }
}

void qn_ref_gemm(const qn_gemm_params *p, qn_gemm_arguments arg) {
    int row = 0;
    for (; row + ROWS <= p->m; row += ROWS) multiply_rows(p, arg, row, ROWS);
    for (; row < p->m; row++) multiply_rows(p, arg, row, 1);
}

void qn_ref_gemm_stack(const qn_gemm_stack_params *p, qn_gemm_stack_arguments arg) {
    const qn_gemm_params *g = &p->gemm;
    for (int64_t i = 0; i < p->products; i++)
        qn_ref_gemm(g, (qn_gemm_arguments){.y = arg.y + i * g->m * g->n,
                                           .a = arg.a + (p->shares_a ? 0 : i) * g->m * g->k,
                                           .b = arg.b + (p->shares_b ? 0 : i) * g->k * g->n});
}
