#include "passes/placement.h"

#include "quant/op_types.h"

enum { REDUCED_RANGE_BITS = 7 };

int qn_reduced_bits(int bits, const qn_options *options) {
    return qn_option_is(options, "reduce-range", "true") ? QN_MIN(bits, REDUCED_RANGE_BITS) : bits;
}

int qn_weight_bits(const qn_options *options) {
    return qn_reduced_bits((int)qn_option_int(options, "weight-bits", 8), options);
}

bool qn_pattern_matches(qn_list_item pattern, const char *name) {
    const bool at_start = pattern.length > 0 && pattern.text[0] == '^';
    const bool at_end = pattern.length > at_start && pattern.text[pattern.length - 1] == '$';
    const size_t length = pattern.length - at_start - at_end;
    for (const char *at = name; *at; at++) {
        size_t same = 0;
        while (same < length && at[same] &&
               (pattern.text[at_start + same] == at[same] || pattern.text[at_start + same] == '?'))
            same++;
        if (same == length && !(at_end && at[same])) return true;
        if (at_start) break;
    }
    return false;
}

static bool is_listed(const char *patterns, const char *name) {
    for (qn_list_item pattern; qn_list_next(&pattern, &patterns);)
        if (qn_pattern_matches(pattern, name)) return true;
    return false;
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
        if (skip && scope && is_listed(skip, scope))
            qn_property_set(graph, &node->metadata, QN_KEY_SKIPPED, "true");
        else
            rule->place(rule->state, node);
        QN_TRY(graph->status);
    }
    return QN_OK;
}
