#include "ref/ref.h"

void qn_ref_gemm(const qn_gemm_params *p, void *const *arg) {
    float *y = arg[QN_GEMM_Y];
    const float *a = arg[QN_GEMM_A], *b = arg[QN_GEMM_B], *bias = arg[QN_GEMM_BIAS];
    for (int row = 0; row < p->m; row++) {
        for (int column = 0; column < p->n; column++) {
            double sum = 0;
            for (int i = 0; i < p->k; i++) {
                const double left = a[p->transpose_a ? i * p->m + row : row * p->k + i];
                sum += left * b[p->transpose_b ? column * p->k + i : i * p->n + column];
            }
            y[row * p->n + column] = (float)(p->alpha * sum + (bias ? bias[column] : 0));
        }
    }
}

void qn_ref_gemm_stack(const qn_gemm_stack_params *p, void *const *arg) {
    const qn_gemm_params *g = &p->gemm;
    for (int64_t i = 0; i < p->products; i++)
        qn_ref_gemm(g, (void *[]){[QN_GEMM_Y] = (float *)arg[QN_GEMM_Y] + i * g->m * g->n,
                                  [QN_GEMM_A] = (float *)arg[QN_GEMM_A] + (p->shares_a ? 0 : i) * g->m * g->k,
                                  [QN_GEMM_B] = (float *)arg[QN_GEMM_B] + (p->shares_b ? 0 : i) * g->k * g->n,
                                  [QN_GEMM_BIAS] = NULL});
}
