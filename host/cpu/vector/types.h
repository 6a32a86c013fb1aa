/* Vectors of LANES lanes, and what the compiler's vector extension does well on any of them.
 *
 * An instruction set's header defines LANES, CODES_PER_WORD and VECTOR_REGISTERS, includes this, and adds:
 *     v_min(a, b), v_max(a, b)    a < b ? a : b and a > b ? a : b, so that a NaN in a gives b
 *     v_fma, v_multiply_add       a * b + c, rounded once; and the same, rounded as is fastest
 *     v_round_half_even, v_sqrt
 *     v_load_part, v_store_part   the first n < LANES words; other lanes load as 0
 *     v_load_u8, v_load_u8_part   bytes, widened
 *     v_store_u8x4                four vectors of values from 0 to 255, as bytes
 *     v_dot_halves(sum, a, b)     sum + the two products of each word's int16 halves
 *     v_dot_bytes(sum, a, b)      with CODES_PER_WORD 4: sum + the four products of a's uint8 and b's int8
 *     v_dot_narrow(sum, a, b)     with HAS_NARROW_PRODUCTS: the same, if each two products add up within 16 bits
 *     v_load_u8_halves            with CODES_PER_WORD 2: bytes, widened to 16 bits */
#ifndef QN_CPU_VECTOR_TYPES_H
#define QN_CPU_VECTOR_TYPES_H

#include <math.h>
#include <string.h>

#include "cpu/level.h"

/* Loops are specialized by inlining them with constant arguments, which an unoptimized build cannot exploit. */
#if defined(__OPTIMIZE__) && !defined(__NO_INLINE__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vword __attribute__((vector_size(4 * LANES))); /* wraps around */

/* Subtracting +0 changes no float, not even -0. */
INLINE vfloat v_splat(float x) { return x - (vfloat){0}; }
INLINE vint v_splat_int(int32_t x) { return x + (vint){0}; }
INLINE vfloat v_to_float(vint x) { return __builtin_convertvector(x, vfloat); }
/* x holds whole numbers that fit. */
INLINE vint v_to_int(vfloat x) { return __builtin_convertvector(x, vint); }

/* `mask` is the result of a comparison. */
INLINE vfloat v_keep(vint mask, vfloat x) { return (vfloat)(mask & (vint)x); }
INLINE vfloat v_select(vint mask, vfloat a, vfloat b) { return (vfloat)((mask & (vint)a) | (~mask & (vint)b)); }

INLINE vfloat v_load(const void *from) {
    vfloat x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void v_store(void *to, vfloat x) { memcpy(to, &x, sizeof x); }

#endif
