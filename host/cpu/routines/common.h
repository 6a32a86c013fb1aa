/* What the routines share. Like them, it follows one of the headers in vector/. */
#ifndef QN_CPU_ROUTINES_COMMON_H
#define QN_CPU_ROUTINES_COMMON_H

#include "base/status.h"

/* For loops whose counts become constants by inlining. Given a factor, Clang would apply it before they do. */
#if defined(QN_CPU_NO_UNROLLING) || !defined(__OPTIMIZE__) || defined(__NO_INLINE__)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

/* Runs `statement` for each vector of `count` elements, with `i` its first element and `n` its length. The statement
 * is compiled twice, so that whole vectors pay nothing for the last one. */
#define EACH_VECTOR(count, statement)                                                                                  \
    do {                                                                                                               \
        ptrdiff_t i = 0;                                                                                               \
        for (; i + LANES <= (count); i += LANES) {                                                                     \
            const int n = LANES;                                                                                       \
            statement;                                                                                                 \
        }                                                                                                              \
        if (i < (count)) {                                                                                             \
            const int n = (int)((count)-i) % LANES;                                                                    \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)

/* These move n <= LANES elements. */
INLINE vfloat load(const void *from, int n) { return n == LANES ? v_load(from) : v_load_part(from, n); }
INLINE vint load_ints(const int32_t *from, int n) { return (vint)load(from, n); }
INLINE vint load_u8(const uint8_t *from, int n) { return n == LANES ? v_load_u8(from) : v_load_u8_part(from, n); }

INLINE void store(void *to, vfloat x, int n) {
    if (n == LANES)
        v_store(to, x);
    else
        v_store_part(to, x, n);
}

/* Keeps the low byte of each lane. */
static inline void store_bytes(uint8_t *to, vint x, int n) {
    for (int i = 0; i < n; i++) to[i] = (uint8_t)x[i];
}

/* Passes NaN through. */
INLINE vfloat clamp(vfloat x, vfloat low, vfloat high) { return v_min(high, v_max(low, x)); }

#endif
