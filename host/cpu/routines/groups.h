/* Routines on a row that falls into groups. */
#ifndef QN_CPU_ROUTINES_GROUPS_H
#define QN_CPU_ROUTINES_GROUPS_H

#include "cpu/group_routines.h"
#include "cpu/routines/to_codes.h"

/* With `g` the group's number, `first` its first element, and `count` its length. */
#define EACH_GROUP(p)                                                                                                  \
    for (int g = 0, first = 0, count = 0; (count = QN_MIN((p)->group, (p)->length - first)) > 0; g++, first += count)

typedef struct group_codes {
    vint code, mask;
} group_codes;

INLINE group_codes round_to_group(vfloat x, float scale, float zero, float qmax) {
    const vfloat steps = x / scale, whole = v_round_half_even(steps);
    const vint is_inside = (steps > -zero - 0.5F) & (steps < qmax - zero + 0.5F);
    return (group_codes){v_to_int(saturate(whole + zero, v_splat(0), v_splat(qmax))),
                         v_to_int(v_keep(is_inside, (whole - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F)))};
}

INLINE void quantize_group(uint8_t *codes, uint8_t *mask, const float *x, int count, float scale, float zero,
                           float qmax) {
    int i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        vint code[4], pass[4];
        UNROLLED for (ptrdiff_t k = 0; k < 4; k++) {
            const group_codes rounded = round_to_group(v_load(x + i + k * LANES), scale, zero, qmax);
            code[k] = rounded.code;
            pass[k] = rounded.mask;
        }
        v_store_u8x4(codes + i, code);
        if (mask) v_store_u8x4(mask + i, pass);
    }
    for (; i < count; i += LANES) {
        const int n = QN_MIN(LANES, count - i);
        const group_codes rounded = round_to_group(load(x + i, n), scale, zero, qmax);
        store_bytes(codes + i, rounded.code, n);
        if (mask) store_bytes(mask + i, rounded.mask, n);
    }
}

static void quantize_groups(uint8_t *codes, uint8_t *mask, const float *x, const float *scales, const float *zeros,
                            const qn_groups_params *p) {
    EACH_GROUP (p)
        quantize_group(codes + first, mask ? mask + first : NULL, x + first, count, scales[g], zeros[g], p->qmax);
}

static void dequantize_groups(float *y, const uint8_t *codes, const float *scales, const float *zeros,
                              const qn_groups_params *p) {
    EACH_GROUP (p) {
        const float scale = scales ? scales[g] : 1, zero = zeros ? zeros[g] : p->usual_zero;
        EACH_VECTOR(count, store(y + first + i, (v_to_float(load_u8(codes + first + i, n)) - zero) * scale, n));
    }
}

static void sum_group_slopes(float *y, const float *dy, const uint8_t *codes, const float *zeros,
                             const qn_groups_params *p) {
    EACH_GROUP (p) {
        vfloat sums = {0};
        float sum = 0;
        EACH_VECTOR(count, sums = v_multiply_add(load(dy + first + i, n),
                                                 v_to_float(load_u8(codes + first + i, n)) - zeros[g], sums));
        for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
        y[g] = sum;
    }
}

static void round_groups(float *y, const float *x, const qn_groups_params *p) {
    EACH_GROUP (p) {
        vfloat magnitudes = {0};
        float greatest = 0;
        EACH_VECTOR(count, magnitudes = v_max((vfloat)((vint)load(x + first + i, n) & INT32_MAX), magnitudes));
        for (int lane = 0; lane < LANES; lane++) greatest = QN_MAX(magnitudes[lane], greatest);
        const float factor = greatest < QN_LEAST_INPUT_MAGNITUDE ? 0 : QN_GREATEST_INPUT_CODE / greatest;
        const float step = greatest / QN_GREATEST_INPUT_CODE;
        EACH_VECTOR(count, store(y + first + i, v_round_half_even(load(x + first + i, n) * factor) * step, n));
    }
}

static const qn_cpu_group_routines group_routines = {quantize_groups, dequantize_groups, sum_group_slopes,
                                                     round_groups};

#endif
