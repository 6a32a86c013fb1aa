#include "ref/epilogue.h"

/* This many neighbouring columns are summed at a time, which keeps the reads contiguous. */
enum { COLUMN_BLOCK = 64 };

/* The results from `index` on in one row, modulo 2^32. A code less its zero point fits 16 bits. */
static void sum_products(uint32_t *sums, const qn_qmatmul_params *p, const qn_qmatmul_arguments *arg, int64_t index,
                         int count) {
    const int64_t column = index % p->n, row = index / p->n % p->m, product = index / p->n / p->m;
    const uint8_t *a = arg->a + ((p->shares_a ? 0 : product) * p->m + row) * p->k;
    const uint8_t *b = arg->b + (p->shares_b ? 0 : product) * p->k * p->n + column;
    const int16_t a_zero = (int16_t)*arg->a_zero, b_zero = (int16_t)*arg->b_zero;
    for (int j = 0; j < count; j++) sums[j] = 0;
    for (int64_t i = 0; i < p->k; i++) {
        const int16_t left = (int16_t)(a[i] - a_zero);
        for (int j = 0; j < count; j++) sums[j] += (uint32_t)(left * (int16_t)(b[i * p->n + j] - b_zero));
    }
}

void qn_ref_qmatmul(const qn_qmatmul_params *p, qn_qmatmul_arguments arg) {
    uint32_t sums[COLUMN_BLOCK] = {0};
    const float unit = *arg.a_scale * *arg.b_scale;
    const bool to_codes = arg.epilogue.scale != NULL;
    const ref_epilogue epilogue =
        to_codes ? qn_ref_epilogue_begin(arg.epilogue, p->bounds, QN_CODE_U8) : (ref_epilogue){0};
    for (int64_t index = 0; index < (int64_t)p->products * p->m * p->n; index++) {
        const int column = (int)(index % p->n);
        if (column % COLUMN_BLOCK == 0) sum_products(sums, p, &arg, index, QN_MIN(COLUMN_BLOCK, p->n - column));
        const int32_t sum = (int32_t)sums[column % COLUMN_BLOCK];
        if (arg.sums) arg.sums[index] = sum;
        if (to_codes)
            qn_ref_epilogue_zero_after(&epilogue, index, (float)sum * (unit / epilogue.scale));
        else
            ((float *)arg.epilogue.y)[index] = (float)sum * unit;
    }
    qn_ref_epilogue_end(&epilogue);
}
