/* The vector operations of types.h on AVX-512 F, BW, DQ, VL and VNNI. */
#ifndef QN_CPU_VECTOR_AVX512_H
#define QN_CPU_VECTOR_AVX512_H

#include <immintrin.h>

#define LANES 16
#define CODES_PER_WORD 4
#define VECTOR_REGISTERS 32
#include "cpu/vector/types.h"

INLINE vfloat v_min(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat v_multiply_add(vfloat a, vfloat b, vfloat c) { return v_fma(a, b, c); }
INLINE vfloat v_sqrt(vfloat x) { return _mm512_sqrt_ps(x); }

INLINE vfloat v_round_half_even(vfloat x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE uint16_t first_lanes(int n) { return (uint16_t)((1U << n) - 1); }
INLINE vfloat v_load_part(const void *from, int n) { return _mm512_maskz_loadu_ps(first_lanes(n), from); }
INLINE void v_store_part(void *to, vfloat x, int n) { _mm512_mask_storeu_ps(to, first_lanes(n), x); }
INLINE vint v_load_u8(const uint8_t *from) { return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)); }

INLINE vint v_load_u8_part(const uint8_t *from, int n) {
    return (vint)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(n), from));
}

/* Packing works within 128-bit quarters, so the words are put back in order afterwards. */
INLINE void v_store_u8x4(uint8_t *to, const vint x[4]) {
    const __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                              _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
    const vint order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    v_store(to, (vfloat)_mm512_permutexvar_epi32((__m512i)order, bytes));
}

INLINE vword v_dot_halves(vword sum, vword a, vword b) {
    return (vword)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vword v_dot_bytes(vword sum, vword a, vword b) {
    return (vword)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#endif
