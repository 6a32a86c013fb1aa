/* The vector operations of types.h on AVX2 and FMA, and with CODES_PER_WORD 4 on AVX-VNNI. */
#ifndef QN_CPU_VECTOR_AVX2_H
#define QN_CPU_VECTOR_AVX2_H

#include <immintrin.h>

#define LANES 8
#define VECTOR_REGISTERS 16
#include "cpu/vector/types.h"

INLINE vfloat v_min(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat v_multiply_add(vfloat a, vfloat b, vfloat c) { return v_fma(a, b, c); }
INLINE vfloat v_round_half_even(vfloat x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
INLINE vfloat v_sqrt(vfloat x) { return _mm256_sqrt_ps(x); }

INLINE vfloat v_load_part(const void *from, int n) {
    return _mm256_maskload_ps(from, (__m256i)((vint){0, 1, 2, 3, 4, 5, 6, 7} < n));
}

/* In pieces, because a masked store is slow on AMD. */
INLINE void v_store_part(void *to, vfloat x, int n) {
    char *next = to;
    __m128 rest = _mm256_castps256_ps128(x);
    if (n & 4) {
        memcpy(next, &rest, 16);
        rest = _mm256_extractf128_ps(x, 1);
        next += 16;
    }
    if (n & 2) {
        memcpy(next, &rest, 8);
        rest = _mm_movehl_ps(rest, rest);
        next += 8;
    }
    if (n & 1) memcpy(next, &rest, 4);
}

INLINE vint widen_eight_bytes(uint64_t bytes) { return (vint)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)); }

INLINE vint v_load_u8(const uint8_t *from) { return (vint)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)); }

/* From two loads that may overlap. */
INLINE vint v_load_u8_part(const uint8_t *from, int n) {
    if (n < 4) return widen_eight_bytes(from[0] | from[n / 2] << (n / 2 * 8) | from[n - 1] << (n - 1) * 8);
    uint32_t first, last;
    memcpy(&first, from, 4);
    memcpy(&last, from + n - 4, 4);
    return widen_eight_bytes(first | (uint64_t)last << (n - 4) * 8);
}

/* Packing works within 128-bit halves, so the words are put back in order afterwards. */
INLINE void v_store_u8x4(uint8_t *to, const vint x[4]) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                              _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
    v_store(to, (vfloat)_mm256_permutevar8x32_epi32(bytes, (__m256i)(vint){0, 4, 1, 5, 2, 6, 3, 7}));
}

#define HAS_LANE_BITS

INLINE unsigned v_lane_bits(vint mask) { return (unsigned)_mm256_movemask_ps((__m256)mask); }

#if CODES_PER_WORD == 4
INLINE vword v_dot_halves(vword sum, vword a, vword b) {
    return (vword)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE vword v_dot_bytes(vword sum, vword a, vword b) {
    return (vword)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}
#else
INLINE vword v_dot_halves(vword sum, vword a, vword b) {
    return sum + (vword)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE vword v_load_u8_halves(const uint8_t *from) {
    return (vword)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}

#define HAS_NARROW_PRODUCTS

INLINE vword v_dot_narrow(vword sum, vword a, vword b) {
    return sum + (vword)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)a, (__m256i)b), _mm256_set1_epi16(1));
}
#endif

#endif
