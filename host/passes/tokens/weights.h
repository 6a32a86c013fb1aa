/* Keeping padding out of what a graph computes about its own tensors, such as ranges and losses. The nodes suit any
 * shape of the inputs. In a model without an attention mask, each of these gives x itself. */
#ifndef QN_PASSES_TOKENS_WEIGHTS_H
#define QN_PASSES_TOKENS_WEIGHTS_H

#include "ops/op.h"

/* x, which is float32, with zeros at padding. */
qn_value *qn_emit_zero_padding(qn_cursor at, qn_value *x);
/* The same with NaN or an infinity there, which a histogram does not count. */
qn_value *qn_emit_void_padding(qn_cursor at, qn_value *x);
/* Zeros at padding, and the rest scaled so that a mean over a sample's tokens is that of its real ones. */
qn_value *qn_emit_for_mean_of_tokens(qn_cursor at, qn_value *x);

/* 1 for real tokens and 0 for padding, in a shape that broadcasts to that of x. NULL without a mask. */
qn_value *qn_emit_token_weights(qn_cursor at, qn_value *x);
/* The attention mask as floats of 0 and 1, or NULL. */
qn_value *qn_emit_float_mask(qn_cursor at);

/* For compiling, once operators have been expanded: spells out the weights, and tells whether there were any. The new
 * nodes have no shapes yet. */
qn_status qn_expand_token_weights(bool *changed, qn_graph *graph);

#endif
