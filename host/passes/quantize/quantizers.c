#include "passes/quantize/quantizers.h"

/* Two initializers with equal contents are the same only if training cannot part them. */
static bool is_same_scalar(const qn_value *a, const qn_value *b) {
    if (a == b) return true;
    if (!a || !b || !a->data || !b->data || qn_tensor_count(a->data) != 1 || qn_tensor_count(b->data) != 1)
        return false;
    return qn_tensor_get(a->data, 0) == qn_tensor_get(b->data, 0) && !qn_value_is_updated(a) && !qn_value_is_updated(b);
}

bool qn_have_same_scale(const qn_node *a, const qn_node *b) {
    return is_same_scalar(a->in[QN_IN_SCALE], b->in[QN_IN_SCALE]) &&
           is_same_scalar(a->in[QN_IN_ZERO], b->in[QN_IN_ZERO]);
}

bool qn_restores_codes(const qn_node *dequantize, const qn_node *quantize) {
    const qn_quantizer quantizer = qn_quantizer_get(quantize);
    return !qn_quantizer_is_narrowed(&quantizer) && qn_have_same_scale(dequantize, quantize);
}

qn_value *qn_emit_rounded(qn_cursor at, qn_value *x, const qn_node *like) {
    qn_node *pair = QN_EMIT_NODE(at, fake_quant, x, like->in[QN_IN_SCALE], like->in[QN_IN_ZERO]);
    qn_value *y = qn_emit_output(at, pair);
    qn_quantizer quantizer = qn_quantizer_get(like);
    quantizer.bounds = qn_quantizer_of_type(quantizer.type).bounds;
    qn_quantizer_set(pair, &quantizer);
    if (at.graph->status == QN_OK) qn_split_quantizer(pair);
    return y;
}
