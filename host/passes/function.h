/* Functions of one tensor: the elementwise nodes that read nothing else but constants of one element. Activations come
 * as single operators and in many spellings, so passes look for these, and not for names. Needs shapes. */
#ifndef QN_PASSES_FUNCTION_H
#define QN_PASSES_FUNCTION_H

#include "ops/ops.h"

enum { QN_LONGEST_FUNCTION = 32 };

typedef struct qn_function {
    qn_value *x;
    qn_node *node[QN_LONGEST_FUNCTION]; /* in an order in which they can run; quantizers count among them */
    int count;
} qn_function;

/* All that is computed from x in that way. */
qn_function qn_function_of(qn_value *x);
/* Whether the value is x, or the result of one of the nodes. */
bool qn_function_has_value(const qn_function *function, const qn_value *value);
/* Whether the value is an output, or a node that is not the function's reads its contents. */
bool qn_leaves_function(const qn_function *function, const qn_value *value);
/* The literal that the value is, perhaps behind a quantizer; or NULL. `value` may be NULL. */
qn_value *qn_literal_behind(qn_value *value);

#endif
