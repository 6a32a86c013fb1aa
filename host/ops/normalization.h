/* Normalizing each row of a tensor, which is all its axes from one on. */
#ifndef QN_OPS_NORMALIZATION_H
#define QN_OPS_NORMALIZATION_H

#include "ops/decomposition.h"
#include "ops/math.h"
#include "ops/rules.h"

extern const qn_op qn_op_instance_norm, qn_op_group_norm, qn_op_rms_norm;

typedef struct qn_row_norm {
    qn_value *scale, *bias; /* only a centred one may have a bias */
    int64_t axis;
    float epsilon;
    bool is_centred; /* layer normalization, as opposed to RMS normalization */
} qn_row_norm;

/* For rewrites: ONNX's own operator if the graph's operator set has it, and else the nodes that exporters write for it,
 * which runtimes fuse again. Does not need shapes. */
qn_value *qn_emit_row_norm(qn_cursor at, qn_value *x, qn_row_norm norm);
/* Whether the graph's operator set has that operator. */
bool qn_has_row_norm(const qn_graph *graph, bool is_centred);

/* For decompositions: each row with mean 0 and variance 1, from the kernel of layer normalization. */
qn_value *qn_emit_standardized(qn_cursor at, qn_value *x, int64_t axis, float epsilon);

/* The rule of an operator that normalizes from its attribute "axis" on, and whose other inputs broadcast. */
qn_sample_rule qn_follow_rows;

#endif
