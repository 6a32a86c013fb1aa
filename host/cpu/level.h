/* A level: the inner loops of the kernels, compiled for one instruction set. The rest of the back end decides what to
 * run where, and is the same at every level. Routines run on one thread and touch only the elements that they name. */
#ifndef QN_CPU_LEVEL_H
#define QN_CPU_LEVEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/kernels.h"

enum {
    QN_CPU_CACHE_LINE = 64,
    QN_CPU_MAX_LANES = 16,
    QN_CPU_GROUP = 4 * QN_CPU_MAX_LANES, /* the most elements that a loop over codes handles at once */
    QN_CPU_PANEL_VECTORS = 3,            /* the widest panel */
    QN_CPU_TILE_MULTIPLE = 24,           /* a multiple of every tile's height */
};

/* c[out_at[i] * c_stride + j] = initial[j] + the sum over k of a[row_at[i] + step_at[k]] * b[k][j], for i < rows and
 * j < width. The two tables make this a GEMM, a convolution or either gradient of one.
 * b and c hold words of four bytes. Each step of b is `width` words, padded to whole vectors. */
typedef struct qn_cpu_product {
    const void *a, *b;
    const int *row_at, *step_at; /* in elements of a */
    const void *initial;         /* NULL for zeros */
    void *c;
    const int *out_at; /* NULL for i itself */
    int c_stride, rows, steps, width;
    bool accumulate; /* floats only: add to c, whose rows are then padded like those of b */
} qn_cpu_product;

typedef void qn_cpu_multiply(const qn_cpu_product *product);

/* Asks for some bytes to be brought into the second-level cache. */
static inline void qn_cpu_fetch(const void *first, size_t bytes) {
    for (size_t at = 0; at < bytes; at += QN_CPU_CACHE_LINE) __builtin_prefetch((const char *)first + at, 0, 2);
}

/* The least and the greatest finite value so far. */
typedef struct qn_cpu_extremes {
    float least, greatest;
} qn_cpu_extremes;

/* The epilogue of device/kernels/epilogue.h. A routine writes elements [first, first + count) of y and mask, from
 * inputs that start at their own element 0. */
typedef struct qn_cpu_epilogue {
    void *y;
    uint8_t *mask;             /* may be NULL */
    qn_cpu_extremes *extremes; /* of the steps; may be NULL */
    int code_type;
    float scale, zero;
    qn_bounds bounds;
} qn_cpu_epilogue;

/* Element i takes values[i % period]. period >= QN_CPU_GROUP, and the values go on for QN_CPU_GROUP more. */
typedef struct qn_cpu_cycle {
    const float *values;
    int period;
} qn_cpu_cycle;

/* The operand of a map. If it `repeats`, one value stands for all, and x holds a vector of copies of it. */
typedef struct qn_cpu_operand {
    const float *x; /* NULL if there is none */
    bool repeats;
} qn_cpu_operand;

/* add: t = fma(a, a_ratio, fma(b, b_ratio, offset)).  mul: t = (a - a_zero) * (b - b_zero) * ratio + z. */
typedef struct qn_cpu_binary {
    int op;
    float a_ratio, b_ratio, offset;
    float ratio;
    int32_t a_zero, b_zero;
} qn_cpu_binary;

/* The taps of one pooling window that lie inside the image. Steps are in elements. */
typedef struct qn_cpu_taps {
    int rows, columns, channels;
    ptrdiff_t row_step, column_step;
    float divisor; /* of a mean */
} qn_cpu_taps;

/* Some columns of a row-major matrix. */
typedef struct qn_cpu_matrix {
    int rows, columns;
    ptrdiff_t stride;
} qn_cpu_matrix;

/* By column: y = (x - center) * slope + offset, plus dy * gain where there is a dy. */
typedef struct qn_cpu_affine {
    const float *center, *slope, *offset, *gain;
} qn_cpu_affine;

typedef struct qn_cpu_row_moments {
    float mean, inv_std;
} qn_cpu_row_moments;

/* One row of layer_norm_grad, whose terms are added to dgamma and dbeta. */
typedef struct qn_cpu_row_gradient {
    float *dx, *dgamma, *dbeta;
    const float *dy, *x, *gamma;
    qn_cpu_row_moments moments;
} qn_cpu_row_gradient;

typedef struct qn_cpu_level {
    const char *name;
    int lanes;
    /* 4: multiply_codes takes uint8 in a and int8 in b. 2: it takes int16 in both. A step reads one word of a. */
    int codes_per_word;

    qn_cpu_multiply *multiply_floats, *multiply_codes;
    /* Depthwise: column j reads a[... + j], and whole vectors of a must be readable. Codes are int32 in a, and in b
     * an int16 under a zero upper half. */
    qn_cpu_multiply *multiply_float_lanes, *multiply_code_lanes;

    /* y = x - zero */
    void (*center_int16)(int16_t *y, const uint8_t *x, int count, int32_t zero);
    void (*center_int32)(int32_t *y, const uint8_t *x, int count, int32_t zero);
    void (*dequantize)(float *y, const void *x, int code_type, int count, float scale, int32_t zero);
    /* With a scale and a [zero point] for each element. */
    void (*dequantize_each)(float *y, const void *x, int code_type, int count, const float *scales,
                            const int32_t *zeros);
    void (*scale_sums)(float *y, const int32_t *sums, int count, qn_cpu_cycle units);
    void (*lookup)(uint8_t *y, const uint8_t *x, int count, const uint8_t *table);

    void (*quantize)(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x);
    void (*quantize_each)(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x,
                          const float *scales, const int32_t *zeros);
    /* t = x / s + z, z before */
    void (*quantize_means)(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const float *x);
    void (*requantize)(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const int32_t *sums,
                       qn_cpu_cycle multipliers);
    void (*combine_codes)(const qn_cpu_epilogue *epilogue, ptrdiff_t first, int count, const uint8_t *a,
                          const uint8_t *b, const qn_cpu_binary *binary);
    void (*observe)(qn_cpu_extremes *extremes, const float *x, int count);
    /* The histogram bin of each value, or QN_HISTOGRAM_BINS for one that is not finite. */
    void (*find_bins)(int32_t *bins, const float *x, int count, qn_cpu_extremes range);
    /* scale_grad's sum over `count` elements of one row. */
    float (*sum_slopes)(const float *dy, const uint8_t *codes, const uint8_t *mask, int count, int32_t zero,
                        const qn_scale_grad_params *params);

    void (*map)(float *y, const qn_cpu_operand operand[3], int count, const qn_map_params *params);
    void (*apply_mask)(float *y, const float *x, const uint8_t *mask, int count);
    void (*apply_slopes)(float *dx, const float *dy, const uint8_t *x, int count, const float *slopes);
    void (*optimize)(float *w, float *m, float *v, const float *g, int count, const qn_optimizer_params *params,
                     const float *rates);

    float (*sum)(const float *x, int count);
    void (*sum_columns)(float *sums, const float *x, qn_cpu_matrix matrix);
    /* The greatest finite |x| of each column, or 0. */
    void (*abs_max_columns)(float *greatest, const float *x, qn_cpu_matrix matrix);
    /* Makes a panel of x the operand b of a product, and sums its columns. Both are padded to whole vectors. */
    void (*pack_rows)(float *packed, float *sums, const float *x, qn_cpu_matrix matrix);
    /* By column, with d = x - center, and e = dy or without it d: the sums of e and of e * d. */
    void (*column_moments)(float *sums, float *products, const float *x, const float *center, const float *dy,
                           qn_cpu_matrix matrix);
    void (*normalize)(float *y, const float *x, const float *dy, const qn_cpu_affine *affine, qn_cpu_matrix matrix);

    void (*softmax_row)(float *y, const float *x, int count, bool logarithm);
    qn_cpu_row_moments (*layer_norm_row)(float *y, const float *x, const float *gamma, const float *beta, int count,
                                         float epsilon);
    void (*layer_norm_grad_row)(const qn_cpu_row_gradient *row, int count);

    /* One output pixel each. x and dx point at the first tap; gradients are added to dx. */
    void (*pool_floats)(float *y, const float *x, const qn_cpu_taps *taps, bool is_max);
    void (*max_codes)(uint8_t *y, const uint8_t *x, const qn_cpu_taps *taps);
    void (*sum_codes)(int32_t *y, const uint8_t *x, const qn_cpu_taps *taps, int32_t zero);
    void (*mean_codes)(float *y, const uint8_t *x, const qn_cpu_taps *taps, float scale, int32_t zero);
    void (*spread_mean)(float *dx, const float *dy, const qn_cpu_taps *taps);
    void (*route_max)(float *dx, const float *dy, const void *x, const qn_cpu_taps *taps, bool on_codes);

    const struct qn_cpu_group_routines *groups;
    const struct qn_cpu_conv_routines *conv;
    const struct qn_cpu_paired_routines *paired; /* NULL where that would not pay */
    const struct qn_cpu_fixed_routines *fixed;   /* likewise */
} qn_cpu_level;

extern const qn_cpu_level qn_cpu_portable;
/* These exist in x86-64 builds. */
extern const qn_cpu_level qn_cpu_avx2, qn_cpu_avx2_zen3, qn_cpu_avx_vnni, qn_cpu_avx512_vnni;

#endif
