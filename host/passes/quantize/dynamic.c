/* When dynamic quantization is chosen, and where its quantizers go. */
#include "passes/quantize/dynamic.h"

#include "passes/canonicalize/rows.h"
#include "passes/layer.h"
#include "passes/quantize/op_types.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/safe_pairs.h"
#include "passes/tokens/ports.h"

static const char *first_given(const qn_options *options, const char *const *keys) {
    while (*keys && !qn_option_given(options, *keys)) keys++;
    return *keys;
}

static const char *const static_options[] = {"act-bits",   "layer-act-bits",  "act-range", "calibrator",
                                             "percentile", "float-attention", NULL};

qn_status qn_refuse_static_options(const qn_options *options) {
    const char *key = first_given(options, static_options);
    return key ? qn_fail(QN_ERR_INVALID, "%s needs static activations", key) : QN_OK;
}

/* Runtimes are slower on a dynamic convolution than on a float one. */
static bool is_mostly_convolutions(const qn_graph *graph) {
    int64_t lead = 0;
    QN_EACH_NODE (node, graph) {
        const qn_op_kind kind = qn_kind_of(node);
        const qn_tensor *weights = qn_literal_contents(node->in[QN_LAYER_WEIGHTS]);
        if (weights && kind == QN_KIND_CONVOLUTION) lead += qn_tensor_count(weights);
        if (weights && (kind == QN_KIND_DENSE || kind == QN_KIND_PRODUCT)) lead -= qn_tensor_count(weights);
    }
    return lead > 0;
}

qn_activations qn_usual_activations(const qn_graph *graph, const qn_target *target, const qn_options *options) {
    static const char *const other_recipes[] = {"op-types", "reconstruct", NULL};
    if (qn_option_given(options, "group-size") && target->features & QN_FEATURE_WEIGHT_ONLY)
        return QN_ACTIVATIONS_FLOAT;
    const bool is_allowed = target->features & QN_FEATURE_DYNAMIC && !first_given(options, static_options) &&
                            !first_given(options, other_recipes);
    return is_allowed && qn_token_input(graph, QN_TOKEN_IDS) && !is_mostly_convolutions(graph) ? QN_ACTIVATIONS_DYNAMIC
                                                                                               : QN_ACTIVATIONS_STATIC;
}

/* Nothing is clipped, so the gradient passes straight through. */
qn_value *qn_emit_dynamic_quantizer(qn_cursor at, qn_value *x) {
    QN_EACH_USE (use, x)
        if (use->node->op == &qn_op_fake_quant && qn_has_dynamic_range(use->node)) return use->node->out[0];
    const qn_quantizer quantizer = qn_quantizer_of_type(QN_U8);
    qn_value *y = qn_graph_add_value(at.graph, x->name, ".dynamic");
    qn_value *scale = qn_graph_add_value(at.graph, y->name, ".scale");
    qn_value *zero = qn_graph_add_value(at.graph, y->name, ".zero_point");
    qn_node *range = QN_EMIT_NODE(at, dynamic_range, x), *node = QN_EMIT_NODE(at, fake_quant, x, scale, zero);
    qn_node_set_output(range, QN_RANGE_SCALE, scale);
    qn_node_set_output(range, QN_RANGE_ZERO, zero);
    qn_quantizer_set(node, &quantizer);
    qn_node_set_output(node, 0, y);
    return y;
}

typedef struct placer {
    const qn_target *target;
    const qn_layer_widths *widths;
    int layers;
} placer;

/* A file has no rows, so the name of the layer's result must follow from one that it does have. */
static void name_rows(const qn_node *layer) {
    const qn_value *y = qn_look_around_rows(layer->in[QN_LAYER_X], layer->out[0]).y;
    if (y != layer->out[0]) qn_value_rename(layer->graph, layer->out[0], y->name, QN_PRODUCT_SUFFIX);
}

static void place(void *state, qn_node *node) {
    placer *p = state;
    if (!qn_layer_is_plain(node) || node->out[0]->type != QN_F32 || node->in[QN_LAYER_X]->data) return;
    name_rows(node);
    qn_value *x = qn_emit_dynamic_quantizer(qn_before(node), node->in[QN_LAYER_X]);
    qn_node_set_input(node, QN_LAYER_X, x);
    qn_quantize_parameters(node, p->target, p->widths[node->out[0]->id].weights, x->producer->in[QN_IN_SCALE]);
    p->layers++;
}

qn_status qn_place_dynamic(qn_graph *graph, const qn_target *target, const qn_options *options) {
    placer p = {.target = target};
    const qn_placement_rule rule = {.kinds = QN_WITH_WEIGHTS, .place = place, .state = &p};
    if (qn_option_given(options, "group-size")) return qn_fail(QN_ERR_INVALID, "group-size needs float activations");
    QN_TRY(qn_refuse_static_options(options));
    QN_TRY(qn_normalize_layers(graph));
    QN_TRY(qn_choose_widths(&p.widths, graph, options));
    QN_TRY(qn_place(graph, &rule, options));
    if (!p.layers)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "nothing to quantize: no Conv, Gemm or MatMul has constant weights, or all are skipped");
    qn_bound_pairs_by_scales(graph, target);
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_CALIBRATED);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    return qn_infer_shapes(graph);
}
