/* The vector operations of types.h in plain C, for any CPU. */
#ifndef QN_CPU_VECTOR_PORTABLE_H
#define QN_CPU_VECTOR_PORTABLE_H

#define LANES 4
#define CODES_PER_WORD 2
#define VECTOR_REGISTERS 16
#include "cpu/vector/types.h"

INLINE vfloat v_min(vfloat a, vfloat b) { return v_select(a < b, a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return v_select(a > b, a, b); }

static inline vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

INLINE vfloat v_multiply_add(vfloat a, vfloat b, vfloat c) {
#ifdef __FP_FAST_FMAF
    return v_fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* From 2^23 up, floats are whole numbers: adding that much drops the fraction. */
INLINE vfloat v_round_half_even(vfloat x) {
    const vint sign = (vint)x & INT32_MIN;
    const vfloat size = (vfloat)((vint)x ^ sign), whole = (size + 0x1p23F) - 0x1p23F;
    return v_select(size < 0x1p23F, (vfloat)((vint)whole | sign), x);
}

static inline vfloat v_sqrt(vfloat x) {
    for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
    return x;
}

static inline vfloat v_load_part(const void *from, int n) {
    vfloat x = {0};
    memcpy(&x, from, (size_t)n * sizeof(float));
    return x;
}

static inline void v_store_part(void *to, vfloat x, int n) { memcpy(to, &x, (size_t)n * sizeof(float)); }

INLINE vint v_load_u8(const uint8_t *from) { return (vint){from[0], from[1], from[2], from[3]}; }

INLINE vint v_load_u8_part(const uint8_t *from, int n) {
    return (vint){from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
}

INLINE void v_store_u8x4(uint8_t *to, const vint x[4]) {
    int32_t values[4 * LANES];
    memcpy(values, x, sizeof values);
    for (int i = 0; i < 4 * LANES; i++) to[i] = (uint8_t)values[i];
}

INLINE vword v_load_u8_halves(const uint8_t *from) {
    uint16_t halves[2 * LANES];
    for (int i = 0; i < 2 * LANES; i++) halves[i] = from[i];
    return (vword)v_load(halves);
}

INLINE vint lower_halves(vword x) { return (vint)(x << 16) >> 16; }
INLINE vint upper_halves(vword x) { return (vint)x >> 16; }

INLINE vword v_dot_halves(vword sum, vword a, vword b) {
    return sum + (vword)(lower_halves(a) * lower_halves(b)) + (vword)(upper_halves(a) * upper_halves(b));
}

#endif
