/* What the passes that rewrite quantizers share. */
#ifndef QN_PASSES_QUANTIZE_QUANTIZERS_H
#define QN_PASSES_QUANTIZE_QUANTIZERS_H

#include "ops/dynamic_range.h"
#include "quant/quantizer.h"

/* Codes have the same name at every stage, so that verification can pair them. */
#define QN_CODES_SUFFIX ".codes"

/* Metadata of a FakeQuant from a QDQ file. Tools drop a Relu or Clip that the range of the codes makes needless, so a
 * run without rounding must still clamp to that range. */
#define QN_KEY_RANGE_CLAMPS "quench.range_clamps"

/* Turns a FakeQuant into a Quantize, and adds the Dequantize after it. */
void qn_split_quantizer(qn_node *node);

/* Adds a Quantize of `x` to any code, with the scale and zero point of the node `like`, and its Dequantize. */
qn_value *qn_emit_rounded(qn_cursor at, qn_value *x, const qn_node *like);

/* Whether two quantizing or dequantizing nodes have the same scale and zero point, now and after any training. */
bool qn_have_same_scale(const qn_node *a, const qn_node *b);
/* Whether the Quantize gives back the very codes that the Dequantize read. */
bool qn_restores_codes(const qn_node *dequantize, const qn_node *quantize);

/* Whether it is a FakeQuant of activations whose range calibration finds. */
static inline bool qn_has_own_range(const qn_node *node) {
    return node->op == &qn_op_fake_quant && node->in[QN_IN_RANGE];
}
/* Whether it is a FakeQuant of activations whose range follows their values, by calibration or in each run. */
static inline bool qn_fits_its_input(const qn_node *node) {
    return qn_has_own_range(node) || (node->op == &qn_op_fake_quant && qn_has_dynamic_range(node));
}
/* The FakeQuant whose range this one shares, or else itself. */
static inline const qn_node *qn_range_holder(const qn_node *node) {
    for (const qn_use *use = node->in[QN_IN_SCALE] ? node->in[QN_IN_SCALE]->uses : NULL; use; use = use->next)
        if (qn_has_own_range(use->node)) return use->node;
    return node;
}
/* Whether it is a FakeQuant that a float run can do without. Those with thresholds must stay, because these are
 * found from what the quantized model computes. */
bool qn_can_bypass(const qn_node *node);
/* Replaces a FakeQuant by the clamp that it has absorbed, if any. That of a bias takes its correction with it. */
void qn_bypass_quantizer(qn_node *node);
/* Does that for each one that can be bypassed. */
qn_status qn_bypass_quantizers(qn_graph *graph);
/* Gives a FakeQuant with its own range that one, and the scale and zero point that follow from it. */
qn_status qn_set_range(qn_node *node, qn_interval range);

#endif
