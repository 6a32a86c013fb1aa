#include "ref/stage.h"

/* `a` is a row, and `b` the top of a column. */
static int32_t sum_products(const qn_qmatmul_params *p, const uint8_t *a, int32_t a_zero, const uint8_t *b,
                            int32_t b_zero) {
    int64_t sum = 0;
    for (int64_t i = 0; i < p->k; i++) sum += ((int64_t)a[i] - a_zero) * (b[i * p->n] - b_zero);
    return (int32_t)(uint32_t)sum;
}

void qn_ref_qmatmul(const qn_qmatmul_params *p, void *const *arg) {
    const int32_t a_zero = *(const int32_t *)arg[QN_QMATMUL_A_ZERO], b_zero = *(const int32_t *)arg[QN_QMATMUL_B_ZERO];
    const float unit = *(const float *)arg[QN_QMATMUL_A_SCALE] * *(const float *)arg[QN_QMATMUL_B_SCALE];
    int32_t *sums = arg[QN_QMATMUL_SUMS];
    const bool to_codes = arg[QN_STAGE_SCALE] != NULL;
    const ref_stage stage = to_codes ? qn_ref_stage_begin(arg, p->bounds, QN_CODE_U8) : (ref_stage){0};
    for (int64_t index = 0; index < (int64_t)p->products * p->m * p->n; index++) {
        const int64_t column = index % p->n, row = index / p->n % p->m, product = index / p->n / p->m;
        const uint8_t *a = (const uint8_t *)arg[QN_QMATMUL_A] + ((p->shares_a ? 0 : product) * p->m + row) * p->k;
        const uint8_t *b = (const uint8_t *)arg[QN_QMATMUL_B] + (p->shares_b ? 0 : product) * p->k * p->n + column;
        const int32_t sum = sum_products(p, a, a_zero, b, b_zero);
        if (sums) sums[index] = sum;
        if (to_codes)
            qn_ref_stage_zero_after(&stage, index, (float)sum * (unit / stage.scale));
        else
            ((float *)arg[QN_STAGE_Y])[index] = (float)sum * unit;
    }
    qn_ref_stage_end(&stage);
}
