#include "passes/function.h"

#include "ops/if.h"
#include "passes/quantize/quantizers.h"

qn_value *qn_literal_behind(qn_value *value) {
    const qn_node *quantizer = qn_value_made_by(value, &qn_op_fake_quant);
    if (quantizer) value = quantizer->in[QN_IN_X];
    return value && qn_value_is_literal(value) && value->data ? value : NULL;
}

bool qn_function_has_value(const qn_function *function, const qn_value *value) {
    for (int i = 0; i < function->count; i++)
        if (function->node[i]->out[0] == value) return true;
    return value == function->x;
}

bool qn_leaves_function(const qn_function *function, const qn_value *value) {
    QN_EACH_USE (use, value) {
        const qn_value *result = use->node->out[0];
        if (use->node->op != &qn_op_shape && !(result && qn_function_has_value(function, result))) return true;
    }
    return value->is_output;
}

static bool extends(const qn_function *function, const qn_node *node) {
    if (!node->op || qn_is_dormant(node) || !node->out[0] || qn_function_has_value(function, node->out[0]))
        return false;
    if (qn_has_dynamic_range(node)) return false; /* it depends on all of the tensor */
    if (qn_can_bypass(node))
        return !qn_attribute_find(node, QN_CEILINGS) && qn_function_has_value(function, node->in[QN_IN_X]);
    if (!(node->op->flags & QN_OP_ELEMENTWISE) || !qn_shape_equal(&node->out[0]->shape, &function->x->shape))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i] || qn_function_has_value(function, node->in[i])) continue;
        const qn_value *constant = qn_literal_behind(node->in[i]);
        if (!constant || qn_shape_count(&constant->shape) != 1) return false;
    }
    return true;
}

qn_function qn_function_of(qn_value *x) {
    qn_function function = {.x = x};
    for (int i = -1; i < function.count; i++)
        QN_EACH_USE (use, i < 0 ? x : function.node[i]->out[0])
            if (function.count < QN_LONGEST_FUNCTION && extends(&function, use->node))
                function.node[function.count++] = use->node;
    return function;
}
