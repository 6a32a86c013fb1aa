/* The paired product of cpu/paired.h, for vectors of eight lanes. */
#ifndef QN_CPU_ROUTINES_PAIRED_H
#define QN_CPU_ROUTINES_PAIRED_H

#include "cpu/paired.h"
#include "cpu/routines/functions.h"

enum {
    ROWS = QN_CPU_PAIRED_ROWS,
    COLUMNS = QN_CPU_PAIRED_COLUMNS,
    RUN_STEPS = QN_CPU_PAIRED_RUN,
    GROUP_STEPS = QN_CPU_PAIRED_GROUP
};

_Static_assert(COLUMNS == 2 * LANES && 2 * ROWS == LANES, "a pair of vectors holds one step of b, or four of a");

/* Something of each line, repeated to fill two vectors. */
typedef struct by_line {
    vfloat half[2];
} by_line;

INLINE vfloat combine(vfloat a, vfloat b, bool by_maximum) { return by_maximum ? v_max(a, b) : a + b; }

/* From four vectors that have each seen every fourth of a strip. */
INLINE by_line fold(const vfloat part[4], int lines, bool by_maximum) {
    const by_line folded = {{combine(part[0], part[2], by_maximum), combine(part[1], part[3], by_maximum)}};
    if (lines == COLUMNS) return folded;
    const vfloat both = combine(folded.half[0], folded.half[1], by_maximum);
    const vfloat all = combine(both, _mm256_permute2f128_ps(both, both, 1), by_maximum);
    return (by_line){{all, all}};
}

/* The power of two at or below the geometric mean of the greatest and the mean magnitude, which is near the root mean
 * square but cannot overflow or underflow. It is 0 for a line of zeros, whose results are then exactly 0. */
INLINE by_line find_scales(const float *strip, int steps, int lines) {
    vfloat greatest[4] = {{0}}, total[4] = {{0}};
    for (const float *x = strip; x < strip + (ptrdiff_t)steps * lines;) {
        UNROLLED for (int j = 0; j < 4; j++, x += LANES) {
            greatest[j] = v_max(magnitude(v_load(x)), greatest[j]);
            total[j] += magnitude(v_load(x));
        }
    }
    by_line scales = fold(greatest, lines, true);
    const by_line totals = fold(total, lines, false);
    UNROLLED for (int j = 0; j < 2; j++) {
        const vfloat peak = scales.half[j], size = v_min(v_sqrt(peak) * v_sqrt(totals.half[j] / (float)steps), peak);
        const vfloat normal = clamp(size, v_splat(0x1p-126F), v_splat(0x1p126F));
        scales.half[j] = v_keep(totals.half[j] != 0, (vfloat)((vint)normal & 0x7F800000));
    }
    return scales;
}

INLINE vfloat scale_in_place(float *x, vfloat factor) {
    const vfloat scaled = v_load(x) * factor;
    v_store(x, scaled);
    return scaled;
}

INLINE void balance_lines(float *strip, int steps, int lines) {
    const ptrdiff_t run = (ptrdiff_t)RUN_STEPS * lines;
    const by_line scales = find_scales(strip, steps, lines);
    vfloat inverse[2], products[4] = {{0}};
    UNROLLED for (int j = 0; j < 2; j++) inverse[j] = v_keep(scales.half[j] > 0, 1 / scales.half[j]);
    float *const end = strip + (ptrdiff_t)steps * lines;
    for (float *group = strip; group < end; group += 4 * run) {
        UNROLLED for (ptrdiff_t j = 0; j < run / LANES; j++) {
            vfloat scaled[4];
            UNROLLED for (int i = 0; i < 4; i++) scaled[i] =
                scale_in_place(group + i * run + j * LANES, inverse[j % 2]);
            products[j % 4] = v_fma(-scaled[0], scaled[1], products[j % 4]);
        }
    }
    const by_line corrections = fold(products, lines, false);
    memcpy(end, &scales, lines * sizeof *end);
    memcpy(end + lines, &corrections, lines * sizeof *end);
}

static void balance(float *strip, int steps, int lines) {
    if (lines == ROWS)
        balance_lines(strip, steps, ROWS);
    else
        balance_lines(strip, steps, COLUMNS);
}

/* The tile takes every register, and every spare instruction shows in the time. Left to itself, the compiler reorders
 * them and moves sums from one register to another. */
INLINE void add_product(vfloat *sum, vfloat a, vfloat b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(*sum) : "x"(a), "x"(b));
}

INLINE vfloat add_now(vfloat a, vfloat b) {
    vfloat sum;
    __asm__ volatile("vaddps %2, %1, %0" : "=x"(sum) : "x"(a), "x"(b));
    return sum;
}

INLINE vfloat splat_now(const float *x) {
    vfloat copies;
    __asm__ volatile("vbroadcastss %1, %0" : "=x"(copies) : "m"(*x));
    return copies;
}

INLINE void add_pair(vfloat sums[ROWS][2], const float *a, const float *b) {
    const float *a1 = a + (ptrdiff_t)RUN_STEPS * ROWS, *b1 = b + (ptrdiff_t)RUN_STEPS * COLUMNS;
    const vfloat first[2] = {v_load(b), v_load(b + LANES)}, second[2] = {v_load(b1), v_load(b1 + LANES)};
    UNROLLED for (int i = 0; i < ROWS; i++) {
        const vfloat x0 = splat_now(a + i), x1 = splat_now(a1 + i);
        UNROLLED for (int j = 0; j < 2; j++) add_product(&sums[i][j], add_now(x0, second[j]), add_now(x1, first[j]));
    }
}

INLINE void add_single(vfloat sums[ROWS][2], const float *a, const float *b) {
    const vfloat w[2] = {v_load(b), v_load(b + LANES)};
    UNROLLED for (int i = 0; i < ROWS; i++) {
        const vfloat x = splat_now(a + i);
        UNROLLED for (int j = 0; j < 2; j++) add_product(&sums[i][j], x, w[j]);
    }
}

INLINE void add_group(vfloat sums[ROWS][2], const float *a, const float *b) {
    UNROLLED for (ptrdiff_t step = 0; step < RUN_STEPS; step++) {
        add_pair(sums, a + step * ROWS, b + step * COLUMNS);
        UNROLLED for (ptrdiff_t later = step + 2 * (ptrdiff_t)RUN_STEPS; later < GROUP_STEPS; later += RUN_STEPS)
            add_single(sums, a + later * ROWS, b + later * COLUMNS);
    }
}

static void multiply_paired(const qn_cpu_paired_product *product) {
    const qn_cpu_paired_product p = *product;
    const float *const b_scales = p.b + (ptrdiff_t)p.steps * COLUMNS, *const b_corrections = b_scales + COLUMNS;
    const float *ahead = p.next_b;
    for (ptrdiff_t first = 0; first < p.rows; first += ROWS) {
        const float *a = p.a + first / ROWS * p.strip_pitch;
        const float *const a_scales = a + (ptrdiff_t)p.steps * ROWS, *const a_corrections = a_scales + ROWS;
        float *const c = p.c + first * p.c_stride;
        vfloat sums[ROWS][2];
        UNROLLED for (ptrdiff_t i = 0; i < ROWS; i++) {
            if (first + i < p.rows) __builtin_prefetch(c + i * p.c_stride, 1);
            UNROLLED for (ptrdiff_t j = 0; j < 2; j++) sums[i][j] =
                v_load(b_corrections + j * LANES) + a_corrections[i];
        }
        const ptrdiff_t advance = first / ROWS < GROUP_STEPS ? COLUMNS : 0;
        /* Tokens that the loss does not depend on have no gradient. */
        const bool is_zero = _mm_movemask_ps(_mm_cmpgt_ps(_mm_loadu_ps(a_scales), _mm_setzero_ps())) == 0;
        for (const float *b = is_zero ? b_scales : p.b; b < b_scales; b += (ptrdiff_t)GROUP_STEPS * COLUMNS) {
            __builtin_prefetch(ahead, 0, 2);
            add_group(sums, a, b);
            a += (ptrdiff_t)GROUP_STEPS * ROWS;
            ahead += advance;
        }
        UNROLLED for (ptrdiff_t i = 0; i < ROWS; i++) {
            if (first + i >= p.rows) break;
            UNROLLED for (ptrdiff_t j = 0; j < 2; j++) {
                float *to = c + i * p.c_stride + j * LANES;
                const vfloat scale = v_load(b_scales + j * LANES) * a_scales[i];
                v_store(to, v_fma(sums[i][j], scale, p.accumulate ? v_load(to) : v_splat(0)));
            }
        }
    }
}

static const qn_cpu_paired_routines paired_routines = {balance, multiply_paired};

#endif
