/* Products of bytes on AVX2, through vpmaddubsw. It saturates where two neighbouring products exceed 16 bits, so it
 * gets only codes within a band; the few that stick out are listed, and their excess is multiplied on its own. */
#ifndef QN_CPU_ROUTINES_NARROW_H
#define QN_CPU_ROUTINES_NARROW_H

#include "cpu/conv_routines.h"
#include "cpu/routines/product.h"

#ifdef HAS_NARROW_PRODUCTS

static void multiply_narrow(const qn_cpu_product *product) { multiply(product, NARROW_CODES); }

static void clamp_to_band(uint8_t *y, const uint8_t *x, size_t count, int low) {
    const __m256i least = _mm256_set1_epi8((char)low), width = _mm256_set1_epi8((char)QN_CPU_BAND_WIDTH);
    for (size_t i = 0; i < count; i += sizeof(vfloat))
        v_store(y + i, (vfloat)_mm256_min_epu8(_mm256_subs_epu8((__m256i)v_load(x + i), least), width));
}

/* Rows vary fastest, so that neighbours in the list seldom wait for the same sums. */
static int find_excess(qn_cpu_excess *list, const qn_cpu_product *product, int run_steps, int low) {
    const qn_cpu_product p = *product;
    const __m256i least = _mm256_set1_epi8((char)low), greatest = _mm256_set1_epi8((char)(low + QN_CPU_BAND_WIDTH));
    qn_cpu_excess *next = list;
    for (int step = 0, words = 0; step < p.steps; step += words) {
        words = QN_MIN(LANES, run_steps - step % run_steps);
        const uint8_t *codes = (const uint8_t *)p.a + p.step_at[step];
        const unsigned wanted = (1U << words) - 1;
        for (int row = 0; row < p.rows; row++) {
            const __m256i x = (__m256i)v_load(codes + p.row_at[row]);
            const vword above = (vword)_mm256_subs_epu8(x, greatest), below = (vword)_mm256_subs_epu8(least, x);
            unsigned found = wanted & ~(unsigned)_mm256_movemask_ps((__m256)((above | below) == 0));
            for (; found; found &= found - 1) {
                const int word = __builtin_ctz(found);
                *next++ = (qn_cpu_excess){row * p.c_stride, step + word, above[word], below[word]};
            }
        }
    }
    return (int)(next - list);
}

/* An excess is at most 127, and lies on one side only, so neither the pairs nor their difference saturate. */
INLINE void add_excess_vectors(const qn_cpu_product *product, const qn_cpu_excess *list, int count, int vectors,
                               int last_width) {
    const qn_cpu_product p = *product;
    for (const qn_cpu_excess *e = list; e < list + count; e++) {
        const __m256i above = _mm256_set1_epi32((int)e->above), below = _mm256_set1_epi32((int)e->below);
        const int32_t *b = (const int32_t *)p.b + (ptrdiff_t)e->step * vectors * LANES;
        int32_t *c = (int32_t *)p.c + e->sums_at;
        UNROLLED for (int j = 0; j < vectors; j++, b += LANES, c += LANES) {
            const int n = j == vectors - 1 ? last_width : LANES;
            const __m256i w = (__m256i)v_load(b);
            const __m256i pairs = _mm256_sub_epi16(_mm256_maddubs_epi16(above, w), _mm256_maddubs_epi16(below, w));
            store(c, (vfloat)((vword)load(c, n) + (vword)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))), n);
        }
    }
}

static void add_excess(const qn_cpu_product *product, const qn_cpu_excess *list, int count) {
    const int vectors = (product->width + LANES - 1) / LANES;
    if (product->width == 2 * LANES)
        add_excess_vectors(product, list, count, 2, LANES);
    else
        add_excess_vectors(product, list, count, vectors, product->width - (vectors - 1) * LANES);
}

#endif
#endif
