/* Routines that turn codes into wider integers, floats or other codes. */
#ifndef QN_CPU_ROUTINES_FROM_CODES_H
#define QN_CPU_ROUTINES_FROM_CODES_H

#include "cpu/routines/common.h"

INLINE void center_halves(int16_t *restrict y, const uint8_t *restrict x, int count, int32_t zero) {
    for (int i = 0; i < count; i++) y[i] = (int16_t)(x[i] - zero);
}

/* The compiler vectorizes runs of a fixed length. The last run overlaps the one before it. */
static void center_int16(int16_t *y, const uint8_t *x, int count, int32_t zero) {
    enum { RUN = 16 };
    if (count < RUN) {
        center_halves(y, x, count, zero);
        return;
    }
    for (int i = 0; i < count - RUN; i += RUN) center_halves(y + i, x + i, RUN, zero);
    center_halves(y + count - RUN, x + count - RUN, RUN, zero);
}

static void center_int32(int32_t *y, const uint8_t *x, int count, int32_t zero) {
    EACH_VECTOR(count, store(y + i, (vfloat)(load_u8(x + i, n) - zero), n));
}

INLINE vfloat load_codes(const void *x, ptrdiff_t i, int n, int code_type) {
    switch (code_type) {
    case QN_CODE_U8: return v_to_float(load_u8((const uint8_t *)x + i, n));
    case QN_CODE_I8: return v_to_float((load_u8((const uint8_t *)x + i, n) ^ 128) - 128);
    case QN_CODE_I32: return v_to_float(load_ints((const int32_t *)x + i, n));
    default: return load((const float *)x + i, n);
    }
}

static void dequantize(float *y, const void *x, int code_type, int count, float scale, int32_t zero) {
    if (code_type == QN_CODE_U8)
        EACH_VECTOR(count, store(y + i, (load_codes(x, i, n, QN_CODE_U8) - (float)zero) * scale, n));
    else
        EACH_VECTOR(count, store(y + i, (load_codes(x, i, n, code_type) - (float)zero) * scale, n));
}

INLINE vfloat load_zeros(const int32_t *zeros, ptrdiff_t i, int n) {
    return zeros ? v_to_float(load_ints(zeros + i, n)) : v_splat(0);
}

static void dequantize_each(float *y, const void *x, int code_type, int count, const float *scales,
                            const int32_t *zeros) {
    EACH_VECTOR(count,
                store(y + i, (load_codes(x, i, n, code_type) - load_zeros(zeros, i, n)) * load(scales + i, n), n));
}

static void scale_sums(float *y, const int32_t *sums, int count, qn_cpu_cycle units) {
    for (ptrdiff_t first = 0; first < count; first += units.period) {
        const int length = (int)QN_MIN(units.period, count - first);
        EACH_VECTOR(length,
                    store(y + first + i, v_to_float(load_ints(sums + first + i, n)) * v_load(units.values + i), n));
    }
}

#if LANES >= 8
/* A byte shuffle looks up 16 entries, and gives 0 for a negative index. Lowering the index by 16 at a time, a code
 * reads the slices of its half of the table up to its own. Each is stored XORed with the one before, so that all but
 * the last cancel. Returns how many codes it has done. */
static int lookup_by_shuffles(uint8_t *y, const uint8_t *x, int count, const uint8_t *table) {
    __m256i slice[16];
    for (ptrdiff_t k = 0; k < 16; k++)
        slice[k] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * k)));
    for (int k = 15; k > 0; k--)
        if (k != 8) slice[k] ^= slice[k - 1];
    int done = 0;
    for (; count - done >= 32; done += 32) {
        __m256i lower = _mm256_loadu_si256((const void *)(x + done)), upper = lower ^ _mm256_set1_epi8(-128);
        __m256i found = _mm256_setzero_si256();
        UNROLLED for (int k = 0; k < 8; k++) {
            found ^= _mm256_shuffle_epi8(slice[k], lower) ^ _mm256_shuffle_epi8(slice[8 + k], upper);
            lower = _mm256_subs_epi8(lower, _mm256_set1_epi8(16));
            upper = _mm256_subs_epi8(upper, _mm256_set1_epi8(16));
        }
        _mm256_storeu_si256((void *)(y + done), found);
    }
    return done;
}
#endif

static void lookup(uint8_t *y, const uint8_t *x, int count, const uint8_t *table) {
    int i = 0;
#if LANES >= 8
    i = lookup_by_shuffles(y, x, count, table);
#endif
    for (; i < count; i++) y[i] = table[x[i]];
}

#endif
