/* The paired product, for processors whose adders would idle beside their multipliers. By Winograd's identity
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1,
 * two steps take one multiplication and two additions, since the last terms belong to a row or a column alone. Half of
 * the steps go that way, which keeps both kinds of unit busy.
 *
 * The sums a + b would lose the digits of a small operand, so each row and column is first scaled to a size near 1, by
 * a power of two. The error of a result is then relative to the norms of its row and column, not to its own terms. */
#ifndef QN_CPU_PAIRED_H
#define QN_CPU_PAIRED_H

#include <stdbool.h>
#include <stddef.h>

/* A strip holds `lines` rows of a or columns of b, as [step][line]. The steps come in groups, each of four runs: the
 * first run is paired with the second, and the others are multiplied plainly. After the steps come a scale for each
 * line, and then the sum that corrects it. */
enum {
    QN_CPU_PAIRED_ROWS = 4,
    QN_CPU_PAIRED_COLUMNS = 16,
    QN_CPU_PAIRED_RUN = 4,
    QN_CPU_PAIRED_GROUP = 4 * QN_CPU_PAIRED_RUN,
    QN_CPU_PAIRED_EXTRA_STEPS = 2,
};

/* c = a b, for strips of a that lie `strip_pitch` apart and one strip of b. */
typedef struct qn_cpu_paired_product {
    const float *a, *b;
    const float *next_b; /* fetched into the cache meanwhile */
    float *c;
    ptrdiff_t strip_pitch, c_stride;
    int rows, steps;
    bool accumulate;
} qn_cpu_paired_product;

typedef struct qn_cpu_paired_routines {
    /* Scales the lines of a strip, and writes what comes after its steps. */
    void (*balance)(float *strip, int steps, int lines);
    void (*multiply)(const qn_cpu_paired_product *product);
} qn_cpu_paired_routines;

#endif
