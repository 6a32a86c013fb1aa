/* Weight-only quantization: the weights of products get quantizers in groups (quant/groups.h), and nothing else does.
 */
#ifndef QN_PASSES_QUANTIZE_WEIGHT_ONLY_H
#define QN_PASSES_QUANTIZE_WEIGHT_ONLY_H

#include "passes/quantize/widths.h"
#include "quant/target.h"

/* The placement for float activations. No range is left to find, so the model comes out calibrated. */
qn_status qn_place_weight_only(qn_graph *graph, const qn_target *target, const qn_options *options);

/* Puts a FakeQuant between a node and the float32 matrix in that slot, which is an initializer, and returns it. Readers
 * that ask for the same quantizer of one matrix share it. The width is 4 or 8. */
qn_node *qn_quantize_in_groups(qn_node *reader, int slot, qn_width width, int64_t group_size);
/* Gives such a FakeQuant the scales and zero points that span each group, after its weights or its qmax have changed.
 */
void qn_fit_groups(qn_node *node);

#endif
