#include "passes/placement.h"

#include "quant/op_types.h"

enum { REDUCED_RANGE_BITS = 7 };

int qn_weight_bits(const qn_options *options) {
    const int bits = (int)qn_option_int(options, "weight-bits", 8);
    return qn_option_is(options, "reduce-range", "true") ? QN_MIN(bits, REDUCED_RANGE_BITS) : bits;
}

static bool has_name_scopes(const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (qn_property_get(node->metadata, QN_KEY_NAME_SCOPE)) return true;
    return false;
}

qn_status qn_place(qn_graph *graph, const qn_placement_rule *rule, const qn_options *options) {
    const char *op_types = qn_option_text(options, "op-types", rule->op_types);
    const char *skip = qn_option_text(options, "skip", rule->skip);
    const bool by_scope = has_name_scopes(graph);
    if (op_types) QN_TRY(qn_op_types_check(op_types, rule->kinds));
    QN_EACH_NODE (node, graph) {
        if (!node->name || !qn_op_type_of(node) || qn_property_get(node->metadata, QN_KEY_GRADIENT_OF)) continue;
        if (op_types && !qn_op_type_is_listed(node, op_types)) continue;
        const char *scope = by_scope ? qn_property_get(node->metadata, QN_KEY_NAME_SCOPE) : node->name;
        if (skip && scope && qn_list_matches(skip, scope, false))
            qn_property_set(graph, &node->metadata, QN_KEY_SKIPPED, "true");
        else
            rule->place(rule->state, node);
        QN_TRY(graph->status);
    }
    return QN_OK;
}
