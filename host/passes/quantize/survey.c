#include "passes/quantize/survey.h"

#include <math.h>

#include "passes/layer.h"

enum { LONGEST_FUNCTION = 12, FURTHEST_DIVISION = 4 };

static bool lists_other_than(const qn_node *node, const char *name, int64_t usual) {
    const qn_attribute *list = qn_attribute_find(node, name);
    for (size_t i = 0; list && i < list->count; i++)
        if (list->integers[i] != usual) return true;
    return false;
}

/* A runtime's integer pooling has no dilations, and counts as padding what ceil_mode adds beyond the padding. Ours
 * takes a volume only if every window has as many taps. */
static bool is_float_pool(const qn_node *node) {
    const bool overhangs = qn_get_int(node, "ceil_mode", 0), counts_padding = qn_get_int(node, "count_include_pad", 0);
    if (node->in[0]->shape.rank == 5 && (overhangs || (qn_is_padded(node) && !counts_padding))) return true;
    return lists_other_than(node, "dilations", 1) || (overhangs && counts_padding && qn_is_padded(node));
}

/* Where both operands broadcast, a runtime's integer sum may swap them, and its formula is not symmetric. */
static bool is_float_sum(const qn_node *node) {
    const int64_t count = qn_shape_count(&node->out[0]->shape);
    return qn_shape_count(&node->in[0]->shape) < count && qn_shape_count(&node->in[1]->shape) < count;
}

bool qn_must_stay_float(const qn_target *target, const qn_node *node) {
    const qn_role role = qn_target_role(target, qn_kind_of(node));
    if (qn_kind_of(node) == QN_KIND_AVERAGE_POOL) return role != QN_ROLE_FLOAT && is_float_pool(node);
    return qn_kind_of(node) == QN_KIND_SUM && role == QN_ROLE_FOLLOWER && node->out[0]->type == QN_F32 &&
           is_float_sum(node);
}

static bool multiplies_activations(const qn_node *node) {
    return !node->in[0]->data && !node->in[1]->data && node->in[0]->shape.rank >= 2 && node->in[1]->shape.rank >= 2;
}

/* Whether it divides, perhaps after moving, gaining a constant or being multiplied by an activation, as the sums in
 * linear attention do. Rounding would take its small values to 0, and with them the constant that guards the division.
 */
static bool is_divisor(const qn_value *value, int steps_left) {
    QN_EACH_USE (use, value) {
        const qn_node *node = use->node;
        if ((node->op == &qn_op_div && use->slot == 1) || node->op == &qn_op_reciprocal) return true;
        const bool passes_on = node->op == &qn_op_add      ? node->in[!use->slot]->data != NULL
                               : node->op == &qn_op_matmul ? multiplies_activations(node)
                                                           : use->slot == 0 && node->op->flags & QN_OP_MOVES_CODES;
        for (int o = 0; passes_on && steps_left > 0 && o < node->output_count; o++)
            if (node->out[o] && is_divisor(node->out[o], steps_left - 1)) return true;
    }
    return false;
}

qn_role qn_role_of(const qn_target *target, const qn_node *node) {
    const qn_role role = qn_target_role(target, qn_kind_of(node));
    if (role == QN_ROLE_FLOAT || qn_must_stay_float(target, node) || node->out[0]->type != QN_F32) return QN_ROLE_FLOAT;
    if (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD) return qn_has_weights(node) ? role : QN_ROLE_FLOAT;
    if (role != QN_ROLE_PRODUCT) return role;
    return multiplies_activations(node) && !is_divisor(node->out[0], FURTHEST_DIVISION) ? role : QN_ROLE_FLOAT;
}

static bool is_function_of(const qn_value *value, const qn_value *x, int *steps_left) {
    if (value == x || value->data) return true;
    const qn_node *node = value->producer;
    if (!node || !(node->op->flags & QN_OP_ELEMENTWISE) || --*steps_left < 0) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !is_function_of(node->in[i], x, steps_left)) return false;
    return true;
}

bool qn_is_function_of(const qn_value *value, const qn_value *x) {
    int steps_left = LONGEST_FUNCTION;
    return value != x && !value->data && is_function_of(value, x, &steps_left);
}

static bool has_float_reader(const qn_value *value) {
    QN_EACH_USE (use, value)
        if (use->node->op->flags & QN_OP_NEEDS_FLOATS) return true;
    return false;
}

static int bits_wanted(const qn_survey *survey, const qn_node *node, int slot) {
    const qn_role role = qn_role_of(survey->target, node);
    const bool is_folded = node->op == &qn_op_batch_norm && qn_batch_norm_host(node);
    if (slot == 0 && (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD))
        return survey->widths[node->out[0]->id].input.bits;
    if (slot > 0 || !(role == QN_ROLE_MOVER || role == QN_ROLE_CLAMP || is_folded)) return QN_FULL_WIDTH;
    int bits = 0;
    for (int o = 0; o < node->output_count; o++)
        if (node->out[o]) bits = QN_MAX(bits, survey->facts[node->out[o]->id].bits);
    return bits;
}

static bool reads_floats(const qn_survey *survey, const qn_node *node) {
    const qn_role role = qn_role_of(survey->target, node);
    if (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD || role == QN_ROLE_PRODUCT) return false;
    if (role == QN_ROLE_FOLLOWER) return !survey->facts[node->out[0]->id].feeds_layer;
    if (role != QN_ROLE_MOVER && role != QN_ROLE_JOIN && role != QN_ROLE_CLAMP) return true;
    for (int o = 0; o < node->output_count; o++)
        if (node->out[o] && survey->facts[node->out[o]->id].is_read_as_floats) return true;
    return false;
}

static void look_forward(const qn_survey *survey, const qn_node *node) {
    bool feeds_layer = qn_has_weights(node) || qn_role_of(survey->target, node) == QN_ROLE_PRODUCT;
    for (int o = 0; o < node->output_count; o++) {
        if (!node->out[o]) continue;
        qn_tensor_facts *facts = &survey->facts[node->out[o]->id];
        if (node->out[o]->is_output) facts->bits = QN_FULL_WIDTH;
        facts->is_read_as_floats |= node->out[o]->is_output;
        if (has_float_reader(node->out[o]) || is_divisor(node->out[o], FURTHEST_DIVISION)) facts->feeds_layer = false;
        feeds_layer |= facts->feeds_layer;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i]) continue;
        qn_tensor_facts *facts = &survey->facts[node->in[i]->id];
        facts->feeds_layer |= feeds_layer;
        facts->is_read_as_floats |= reads_floats(survey, node);
        facts->bits = QN_MAX(facts->bits, bits_wanted(survey, node, i));
    }
}

bool qn_is_never_negative(const qn_value *value) {
    while (value->producer && value->producer->op->flags & (QN_OP_MOVES_CODES | QN_OP_QUANTIZATION))
        value = value->producer->in[0];
    return value->producer && value->producer->op->flags & QN_OP_NEVER_NEGATIVE;
}

/* Any float input counts, since the model cannot show whether the caller passes a mask in it. */
static bool is_source_of_mask(const qn_value *value) {
    for (int64_t i = 0; value->data && qn_type_is_float(value->type) && i < qn_tensor_count(value->data); i++)
        if (!(fabs(qn_tensor_get(value->data, i)) < QN_LEAST_MASK)) return true;
    return value->is_input && qn_type_is_float(value->type);
}

static void look_back(const qn_survey *survey, const qn_node *node) {
    const bool ends_masks = qn_has_weights(node) || node->op->flags & QN_OP_ENDS_MASK || node->op == &qn_op_shape;
    bool may_hold_mask = false;
    int depth = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->in[i]) continue;
        qn_tensor_facts *facts = &survey->facts[node->in[i]->id];
        facts->may_hold_mask |= !ends_masks && is_source_of_mask(node->in[i]);
        may_hold_mask |= facts->may_hold_mask && !ends_masks;
        depth = QN_MAX(depth, facts->depth);
    }
    for (int o = 0; o < node->output_count; o++) {
        if (!node->out[o]) continue;
        survey->facts[node->out[o]->id].depth = depth + qn_has_weights(node);
        survey->facts[node->out[o]->id].may_hold_mask = may_hold_mask;
    }
}

qn_status qn_survey_graph(qn_survey *survey, qn_graph *graph, const qn_target *target, const qn_options *options) {
    *survey = (qn_survey){.target = target, .known_values = graph->value_count};
    QN_TRY(qn_choose_widths(&survey->widths, graph, options));
    survey->facts = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof *survey->facts);
    QN_TRY(graph->status);
    QN_EACH_NODE_REVERSED (node, graph)
        if (node->op != &qn_op_shape) look_forward(survey, node);
    QN_EACH_NODE (node, graph) look_back(survey, node);
    return QN_OK;
}

qn_tensor_facts qn_facts_of(const qn_survey *survey, const qn_value *value) {
    return value->id < survey->known_values ? survey->facts[value->id] : (qn_tensor_facts){.bits = QN_FULL_WIDTH};
}
