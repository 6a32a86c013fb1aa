/* What the rules of fusion share. */
#ifndef QN_PASSES_COMPILE_FUSION_H
#define QN_PASSES_COMPILE_FUSION_H

#include "ops/ops.h"
#include "quant/quantizer.h"

/* The Dequantize of uint8 activations that makes `value`, or NULL. */
qn_node *qn_activation_dequantizer(const qn_value *value);
/* A copy of `node` that reads `x` as its first input, with a new output 0. */
qn_value *qn_emit_twin(qn_cursor at, const qn_node *node, qn_value *x);

/* Adds the integer form of `node`, with its first operand, in place of `quantize`; or, without one, of the node. */
qn_node *qn_emit_fused(const qn_op *op, qn_node *node, qn_node *quantize);
/* Gives an integer node the codes, scale and zero point that `dequantize` reads, as its inputs from `slot` on. */
void qn_set_operand(qn_node *fused, int slot, const qn_node *dequantize);
/* Gives an integer layer the codes and scales behind the Dequantize `weights`, and those of the bias, if any. */
void qn_set_parameters(qn_node *fused, const qn_node *weights, qn_value *bias);

/* Whether the Dequantize of 8-bit weights has constant zero points, each one a code. */
bool qn_can_split_weights(const qn_node *weights);
/* Makes an integer layer that was given such weights' codes take their zero points into account. */
void qn_split_weights(qn_node *fused, const qn_node *weights);

/* Replaces a Quantize to uint8 by operators on codes, if its input is only moved from codes. Tells whether it did. */
bool qn_fuse_movers(qn_node *quantize);
/* The tensor of codes that `value` is an elementwise function of, or NULL. */
qn_value *qn_codes_behind(const qn_value *value);
/* That function's 256 results. */
qn_value *qn_emit_for_every_code(qn_cursor at, const qn_value *value);
/* Replaces a Quantize to uint8 by a Lookup, if its input is an elementwise function of one tensor of codes. */
void qn_fuse_table(qn_node *quantize);
/* Replaces an integer Add or Mul by a Lookup, if its operands are one tensor of codes and a table of it, or two tables.
 */
void qn_fuse_joined_tables(qn_node *join);
/* Replaces the gradient of each elementwise function of codes by a LookupGrad. */
qn_status qn_fuse_slopes(qn_graph *graph);

#endif
