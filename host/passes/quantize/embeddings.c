/* Which tables are quantized, and by which quantizer. */
#include "passes/quantize/embeddings.h"

#include "graph/compare.h"
#include "ops/if.h"
#include "passes/layer.h"
#include "passes/quantize/op_types.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/survey.h"
#include "passes/quantize/weight_only.h"
#include "quant/groups.h"
#include "quant/stage.h"

/* A smaller table saves less than its nodes take, and shorter rows little beside their scales. */
enum { LEAST_ELEMENTS = 4096, LEAST_WIDTH = 8 };
/* Rotary positions have a factor for each channel of one head, a few movers before their product. */
enum { WIDEST_ROTATION = 256, FURTHEST_ROTATION = 6 };
/* A table with so many times fewer rows than another holds positions or the like. */
enum { MINOR_TABLE_RATIO = 4 };

/* The FakeQuant that a layer, or an earlier embedding, has put on the table; or NULL. */
static qn_node *quantizer_of(const qn_value *table) {
    QN_EACH_USE (use, table) {
        if (use->node->op != &qn_op_fake_quant || use->slot != QN_IN_X) continue;
        const qn_quantizer quantizer = qn_quantizer_get(use->node);
        if (quantizer.axis != QN_PER_TENSOR && quantizer.type != QN_I32) return use->node;
    }
    return NULL;
}

static bool is_skipped(const qn_node *node, const qn_options *options) {
    return qn_any_pattern_matches(qn_option_text(options, "skip"), qn_node_label(node));
}

/* The file would then hold both the floats and the codes. */
static bool is_read_as_floats(const qn_value *table, const qn_options *options) {
    QN_EACH_USE (use, table)
        if (!qn_gathers_rows(use->node, table) || is_skipped(use->node, options)) return true;
    return table->is_output;
}

/* Unlike a mask of tokens, or a scalar. Without a shape, it may be. */
static bool may_differ_by_channel(const qn_value *x) {
    return !x->data && (x->type == QN_TYPE_NONE || (x->shape.rank > 2 && x->shape.dim[x->shape.rank - 1] > 1));
}

/* Whether the rows multiply activations element by element, as the cosines and sines of rotary positions do. */
static bool holds_factors(const qn_value *rows, int steps_left) {
    QN_EACH_USE (use, rows) {
        const qn_node *node = use->node;
        const qn_value *other = node->op == &qn_op_mul ? node->in[!use->slot] : NULL;
        if (strcmp(node->op_type, "RotaryEmbedding") == 0 && use->slot > 0) return true;
        if (other && may_differ_by_channel(other)) return true;
        const bool moves = (node->op && node->op->flags & QN_OP_MOVES_CODES) || qn_kind_of(node) == QN_KIND_JOIN;
        if (moves && steps_left > 0 && node->out[0] && holds_factors(node->out[0], steps_left - 1)) return true;
    }
    return false;
}

static bool holds_mask(const qn_tensor *table) {
    for (int64_t i = 0, count = qn_tensor_count(table); i < count; i++)
        if (!(fabs(table->type == QN_F32 ? ((const float *)table->values)[i] : qn_tensor_get(table, i)) <
              QN_LEAST_MASK))
            return true;
    return false;
}

const char *qn_why_table_stays_float(const qn_node *gather) {
    const qn_value *table = gather->in[QN_IN_TABLE];
    if (qn_shape_count(&table->shape) < LEAST_ELEMENTS || table->shape.dim[1] < LEAST_WIDTH)
        return "its table is too small to gain from codes";
    if (table->shape.dim[1] <= WIDEST_ROTATION && holds_factors(gather->out[0], FURTHEST_ROTATION))
        return "its rows are factors, as those of rotary positions are";
    return holds_mask(table->data) ? "its table holds values too large for codes, as a mask does" : NULL;
}

int64_t qn_most_table_rows(const qn_graph *graph) {
    int64_t most = 0;
    QN_EACH_NODE (node, graph)
        if (qn_embedding_table(node)) most = QN_MAX(most, qn_embedding_table(node)->shape.dim[0]);
    return most;
}

int qn_table_bits(const qn_value *table, int64_t most_rows, int bits) {
    return table->shape.dim[0] * MINOR_TABLE_RATIO <= most_rows ? QN_FULL_WIDTH : bits;
}

static const char *why_float(const qn_node *gather, const qn_target *target, const qn_options *options) {
    const qn_value *table = gather->in[QN_IN_TABLE];
    const char *types = qn_option_text_or(options, "op-types", NULL);
    if (is_skipped(gather, options)) return "it matches a skip pattern";
    if (!target->gathers_codes) return "the target cannot gather the codes of a table";
    if (quantizer_of(table)) return NULL;
    if (types && !qn_op_type_is_listed(gather, types)) return "its type is not among those chosen";
    return is_read_as_floats(table, options) ? "another node reads its table in float"
                                             : qn_why_table_stays_float(gather);
}

/* A layer's quantizer stands just before it, and depends on nothing but parameters. */
static void move_to_top(qn_node *node) {
    qn_node_move(node, node->graph->first);
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->producer) move_to_top(node->in[i]->producer);
}

/* A bias may widen the scales. */
static bool follows_table_alone(const qn_node *quantizer) {
    const qn_node *rule = qn_value_made_by(quantizer->in[QN_IN_SCALE], &qn_op_weight_scale);
    return !rule || !rule->in[QN_RULE_BIAS];
}

/* Several layers may have the table, as the heads in the two branches of a merged decoder do. */
static void absorb_equal_quantizers(const qn_node *kept) {
    QN_EACH_USE (use, kept->in[QN_IN_X]) {
        const qn_node *other = use->node;
        if (other != kept && other->op == &qn_op_fake_quant && qn_attributes_equal(kept, other) &&
            follows_table_alone(kept) && follows_table_alone(other))
            qn_value_replace_uses(other->out[0], kept->out[0]);
    }
}

static void add_quantizer(qn_node *gather, const qn_options *options) {
    if (qn_activations_of(gather->graph) != QN_ACTIVATIONS_FLOAT) {
        qn_quantize_rows(gather, QN_IN_TABLE, QN_FULL_WIDTH);
        return;
    }
    const int bits = qn_table_bits(gather->in[QN_IN_TABLE], qn_most_table_rows(gather->graph), qn_weight_bits(options));
    qn_quantize_in_groups(gather, QN_IN_TABLE, (qn_width){.bits = bits},
                          qn_option_int_or(options, "group-size", QN_USUAL_GROUP_SIZE));
}

static void quantize_embedding(qn_node *gather, const qn_options *options) {
    qn_value *table = gather->in[QN_IN_TABLE];
    if (!quantizer_of(table)) add_quantizer(gather, options);
    qn_node *quantizer = quantizer_of(table);
    if (!quantizer) return;
    move_to_top(quantizer);
    absorb_equal_quantizers(quantizer);
    for (const qn_use *use = table->uses, *next = NULL; use; use = next) {
        next = use->next;
        if (qn_gathers_rows(use->node, table) && !qn_property_get(use->node->metadata, QN_KEY_WHY_FLOAT))
            qn_node_set_input(use->node, QN_IN_TABLE, quantizer->out[0]);
    }
}

static bool has_float_table(const qn_node *node) {
    const qn_value *table = qn_embedding_table(node);
    return table && table == node->in[QN_IN_TABLE] && table->type == QN_F32 && !qn_is_dormant(node);
}

qn_status qn_quantize_embeddings(qn_graph *graph, const qn_target *target, const qn_options *options) {
    bool has_any = false;
    QN_EACH_NODE (node, graph) has_any |= has_float_table(node);
    if (!has_any) return QN_OK;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph)
        if (has_float_table(node))
            qn_property_set(graph, &node->metadata, QN_KEY_WHY_FLOAT, why_float(node, target, options));
    QN_EACH_NODE (node, graph)
        if (has_float_table(node) && !qn_property_get(node->metadata, QN_KEY_WHY_FLOAT))
            quantize_embedding(node, options);
    qn_graph_drop_dead(graph);
    return qn_infer_shapes(graph);
}
