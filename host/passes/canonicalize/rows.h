/* A Gemm multiplies matrices. So a layer on a tensor of higher rank stands between two Reshapes: one makes a row of
 * each token, and the other gives the result its axes back. */
#ifndef QN_PASSES_CANONICALIZE_ROWS_H
#define QN_PASSES_CANONICALIZE_ROWS_H

#include "ops/ops.h"

/* A tensor's rows are named after it. */
#define QN_ROWS_SUFFIX ".rows"

/* `x` as a matrix, made once for all the layers that read it. Needs the shape of x. */
qn_value *qn_emit_rows(qn_cursor at, qn_value *x);
/* The matrix `y` with the axes of `x`, whatever their sizes turn out to be, but for the last, which has `columns`. */
qn_value *qn_emit_from_rows(qn_cursor at, qn_value *y, qn_value *x, int64_t columns);

typedef struct qn_around_rows {
    qn_value *x, *y;
} qn_around_rows;

/* If a layer turns `rows` into `result` between those two Reshapes, gives the input of the first and the output of the
 * second. Otherwise it gives `rows` and `result`. */
qn_around_rows qn_look_around_rows(qn_value *rows, qn_value *result);

#endif
