/* Putting quantizers on a layer's weights and bias. Needs shapes. */
#ifndef QN_PASSES_QUANTIZE_QUANTIZE_PARAMETERS_H
#define QN_PASSES_QUANTIZE_QUANTIZE_PARAMETERS_H

#include "passes/quantize/widths.h"
#include "quant/target.h"

/* Inputs of WeightScale. The last is the clip ratio of each channel. */
enum { QN_RULE_WEIGHTS, QN_RULE_BIAS, QN_RULE_X_SCALE, QN_RULE_CLIP_RATIO };

/* Puts a FakeQuant between a layer and its input in that slot. `zero` may be NULL. */
void qn_quantize_parameter(qn_node *layer, int slot, qn_value *scale, qn_value *zero, const qn_quantizer *quantizer);
/* Gives `node`, which computes the scale of that input of the layer, an output 0 named after the input. */
qn_value *qn_name_scale(qn_node *layer, int slot, qn_node *node);

/* Quantizes the weights as the target wants them, and the bias. `x_scale` is the scale of the layer's input. If
 * that is dynamic, the bias stays a float, here and below. */
void qn_quantize_parameters(qn_node *layer, const qn_target *target, qn_width width, qn_value *x_scale);
/* Quantizes the matrix in that slot symmetrically, with a scale for each row. */
void qn_quantize_rows(qn_node *node, int slot, int bits);
/* Rounds the bias to the scale of the sums, if those are integers. The weights must have their FakeQuant. */
void qn_quantize_bias(qn_node *layer, qn_value *x_scale);
/* Chooses anew where learned scales start, after the weights have changed. */
void qn_renew_clip_ratios(const qn_node *layer);
/* Gives a quantized layer that has no bias one of zeros. */
void qn_add_quantized_bias(qn_node *layer, qn_value *x_scale);

#endif
