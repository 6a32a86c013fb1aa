/* Weights in groups: each run of `group_size` elements along a matrix's rows has a scale and a zero point, and codes
 * from 0 to 2^bits - 1. Scales and zero points are float32 matrices, with a column for each group. A product with such
 * weights first rounds the rows of its input to int8, in the same groups: see passes/compile/grouped_weights.h. */
#ifndef QN_QUANT_GROUPS_H
#define QN_QUANT_GROUPS_H

#include "quant/quantizer.h"

enum { QN_USUAL_GROUP_SIZE = 32, QN_LEAST_GROUP_SIZE = 16, QN_MOST_GROUP_SIZE = 256 };

extern const qn_formula qn_grouped_formula;

qn_quantizer qn_quantizer_of_groups(int bits, int64_t group_size);
/* Whether it is a FakeQuant, Quantize or Dequantize of weights in groups. `node` may be NULL. */
bool qn_is_grouped(const qn_node *node);

/* The last group of a row may be shorter than the others. */
static inline int64_t qn_count_groups(int64_t length, int64_t group_size) {
    return length / group_size + (length % group_size != 0);
}
/* Whether packed weights can have groups of that size: see ops/contrib/packed_weights.h. */
static inline bool qn_is_packed_group_size(int64_t size) {
    return size >= QN_LEAST_GROUP_SIZE && size <= QN_MOST_GROUP_SIZE && (size & (size - 1)) == 0;
}

typedef struct qn_group_grid {
    float scale, zero;
} qn_group_grid;

/* The grid whose codes, from 0 to qmax, span 0 and these finite values. */
qn_group_grid qn_fit_group(const float *values, int64_t count, float qmax);

#endif
