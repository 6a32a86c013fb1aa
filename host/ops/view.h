/* Reshaping to sizes that are computed. */
#ifndef QN_OPS_VIEW_H
#define QN_OPS_VIEW_H

#include "ops/op.h"

enum { QN_OPSET_OF_ALLOWZERO = 14 };

/* A 0 in `shape` is the size of an empty axis, if the graph's operator set can say so. */
qn_value *qn_emit_reshape_to(qn_cursor at, qn_value *x, qn_value *shape);

#endif
