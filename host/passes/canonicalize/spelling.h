/* Passes that say the same with other operators. */
#ifndef QN_PASSES_CANONICALIZE_SPELLING_H
#define QN_PASSES_CANONICALIZE_SPELLING_H

#include "passes/passes.h"

/* Makes each operator on float16, bfloat16 or float64 compute in float32. Inputs, outputs, initializers, arithmetic on
 * constants, the model's own Casts, and all that follows an unknown operator keep their types. Does not need shapes. */
qn_status qn_widen_halves(qn_graph *graph);
/* Applies the operators' `expand` rules until none is left to apply. Needs shapes, and keeps them. */
qn_status qn_expand_operators(qn_graph *graph);

/* A Transpose of constant weights that constant folding will take. */
qn_value *qn_emit_transposed_weights(qn_cursor at, qn_value *w);
/* Two steps of qn_normalize_layers, which leave a node that does not suit them as it is. */
/* Turns a MatMul by constant weights, with the Add of its bias, into a Gemm. */
void qn_normalize_matmul(qn_node *node);
/* Moves a scalar factor on an operand of a MatMul into the weights of the layer that made the operand. */
void qn_fold_operand_factor(qn_node *node);
/* Replaces the sequences whose elements can be told by the tensors themselves. The operator set is 13 or later. */
qn_status qn_dissolve_sequences(qn_graph *graph);

#endif
