/* The placement rule that quantizes a tensor for all its readers. The tensor keeps its name; what its operator computed
 * before rounding gets another. */
#include <math.h>

#include "ops/spatial.h"
#include "passes/clamps.h"
#include "passes/layer.h"
#include "passes/quantize/constant_maps.h"
#include "passes/quantize/fence.h"
#include "passes/quantize/hard_activations.h"
#include "passes/quantize/op_types.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/quantizers.h"
#include "passes/quantize/safe_pairs.h"
#include "passes/quantize/survey.h"
#include "quant/stage.h"

typedef struct placer {
    qn_graph *graph;
    const qn_target *target;
    const qn_options *options;
    qn_survey survey;
    int layers;
} placer;

static qn_role role_of(const placer *p, const qn_node *node) { return qn_role_of(p->target, node); }

static bool feeds_layer(const placer *p, const qn_value *value) { return qn_facts_of(&p->survey, value).feeds_layer; }

static qn_node *quantizer_of(const qn_value *value) { return qn_value_made_by(value, &qn_op_fake_quant); }

/* Puts a FakeQuant, still without scale, between `value` and everything that reads it. */
static qn_node *insert_quantizer(const placer *p, qn_value *value) {
    qn_node *producer = value->producer;
    qn_node *node = qn_emit_node((qn_cursor){p->graph, producer ? producer->next : p->graph->first, ""},
                                 &qn_op_fake_quant, NULL, 0);
    int slot = 0;
    while (producer && producer->out[slot] != value) slot++;
    qn_value *fresh = qn_graph_add_value(p->graph, value->name, producer ? ".unquantized" : ".quantized");
    fresh->type = value->type;
    fresh->shape = value->shape;
    if (producer)
        qn_node_set_output(producer, slot, fresh);
    else
        qn_value_replace_uses(value, fresh);
    qn_node_set_input(node, QN_IN_X, producer ? fresh : value);
    qn_node_set_output(node, 0, producer ? value : fresh);
    return node;
}

static qn_quantizer activation_quantizer(const placer *p, qn_width width) {
    qn_quantizer quantizer = qn_quantizer_of_formula(p->target->formula, QN_FULL_WIDTH);
    quantizer.is_signed = p->target->is_signed;
    quantizer.learned = width.learned;
    qn_quantizer_narrow(&quantizer, width.bits);
    return quantizer;
}

/* Gives a new FakeQuant its quantizer, and with it the work of each Relu or Clip just before it. */
static void set_quantizer(const placer *p, qn_node *node, qn_quantizer quantizer) {
    for (const qn_node *clamp = NULL; p->graph->status == QN_OK && (clamp = qn_clamp_before(node));) {
        if (role_of(p, clamp) != QN_ROLE_CLAMP) break;
        if (!node->name) node->name = clamp->name;
        quantizer.masked = true;
        qn_absorb_clamp(&quantizer.bounds, node);
    }
    qn_quantizer_set(node, &quantizer);
}

static void give_own_range(const placer *p, qn_node *node, const char *name, int bits) {
    static const float initial_scale = 1;
    const int32_t initial_zero = p->target->is_signed ? QN_SIGNED_OFFSET : 0;
    qn_quantizer quantizer = activation_quantizer(p, qn_activation_width(bits, p->options));
    quantizer.masked = true;
    qn_node_set_input(node, QN_IN_SCALE,
                      qn_graph_add_array(p->graph, name, ".scale", QN_F32, (qn_shape){0}, &initial_scale));
    qn_node_set_input(node, QN_IN_ZERO,
                      qn_graph_add_array(p->graph, name, ".zero_point", QN_I32, (qn_shape){0}, &initial_zero));
    qn_node_set_input(node, QN_IN_RANGE,
                      qn_graph_add_array(p->graph, name, ".range", QN_F32, (qn_shape){1, {2}}, NULL));
    set_quantizer(p, node, quantizer);
}

/* Returns the FakeQuant of `value`, giving it one with a range of its own if it has none. */
static qn_node *observe(const placer *p, qn_value *value) {
    if (quantizer_of(value)) return value->producer;
    const int bits = qn_facts_of(&p->survey, value).bits;
    qn_node *node = insert_quantizer(p, value);
    give_own_range(p, node, value->name, bits ? bits : QN_FULL_WIDTH);
    return node;
}

/* Quantizes `value` with the scale and zero point of the FakeQuant `source`. */
static void borrow_range(const placer *p, qn_value *value, const qn_node *source) {
    qn_node *node = insert_quantizer(p, value);
    qn_node_set_input(node, QN_IN_SCALE, source->in[QN_IN_SCALE]);
    qn_node_set_input(node, QN_IN_ZERO, source->in[QN_IN_ZERO]);
    set_quantizer(p, node, activation_quantizer(p, (qn_width){QN_FULL_WIDTH, false}));
}

static int bits_of(const qn_node *node) {
    const qn_quantizer quantizer = qn_quantizer_get(qn_range_holder(node));
    return qn_quantizer_bits(&quantizer);
}

/* If x is an elementwise function's result, reshaped, the quantizer goes before the Reshape: only a function that is
 * directly followed by one can become a table. */
static void observe_before_reshape(const placer *p, qn_value *x) {
    const qn_node *reshape = qn_value_made_by(x, &qn_op_reshape);
    qn_value *result = reshape ? reshape->in[0] : NULL;
    if (result && result->producer && result->producer->op->flags & QN_OP_ELEMENTWISE && qn_sole_data_reader(result))
        borrow_range(p, x, observe(p, result));
}

/* If x is a float tensor enlarged by copying, as by a Resize or a Pad, the quantizer goes before that: the values are
 * the same, and there are fewer. */
static void observe_before_copies(const placer *p, qn_value *x) {
    const qn_node *copier = x->producer;
    if (!copier || qn_kind_of(copier) != QN_KIND_COPIER || role_of(p, copier) != QN_ROLE_MOVER) return;
    qn_value *source = copier->in[0];
    if (copier->op == &qn_op_gather || qn_property_get(copier->metadata, QN_KEY_SKIPPED) || source->data ||
        !qn_sole_data_reader(source) || qn_shape_count(&source->shape) >= qn_shape_count(&x->shape))
        return;
    observe_before_copies(p, source);
    qn_node *quantizer = observe(p, source);
    borrow_range(p, x, quantizer);
}

/* Returns the FakeQuant of input 0. If others want that tensor wider, `reader` gets a narrow one after theirs. */
static qn_node *observe_input(const placer *p, qn_node *reader, int bits) {
    observe_before_reshape(p, reader->in[0]);
    observe_before_copies(p, reader->in[0]);
    qn_node *wide = observe(p, reader->in[0]), *narrow = NULL;
    if (bits_of(wide) <= bits) return wide;
    QN_EACH_USE (use, wide->out[0])
        if (qn_has_own_range(use->node) && bits_of(use->node) == bits) narrow = use->node;
    if (!narrow) {
        narrow = QN_EMIT_NODE(qn_before(reader), fake_quant, wide->out[0]);
        qn_value *y = qn_graph_add_value(p->graph, wide->out[0]->name, ".narrow");
        y->type = QN_F32;
        y->shape = wide->out[0]->shape;
        qn_node_set_output(narrow, 0, y);
        give_own_range(p, narrow, y->name, bits);
    }
    qn_node_set_input(reader, 0, narrow->out[0]);
    return narrow;
}

/* The tensor that an operator's integer form ends in: after a Relu or Clip, if one alone reads `value`. */
static qn_value *past_clamp(const placer *p, qn_value *value) {
    const qn_node *reader = qn_value_sole_reader(value);
    return reader && role_of(p, reader) == QN_ROLE_CLAMP ? reader->out[0] : value;
}

static bool wants_codes(const placer *p, const qn_value *result) {
    return !p->target->has_float_results && feeds_layer(p, result);
}

static void quantize_layer(const placer *p, qn_node *layer, bool output_may_stay_float) {
    const qn_layer_widths widths = p->survey.widths[layer->out[0]->id];
    qn_node *norm_before = qn_hosted_norm(layer, layer->in[QN_LAYER_X]->producer);
    const qn_node *norm_after = qn_hosted_norm(layer, qn_value_sole_reader(layer->out[0]));
    if ((norm_before || norm_after) && !layer->in[QN_LAYER_BIAS]) {
        const qn_shape channels = {1, {layer->in[QN_LAYER_WEIGHTS]->shape.dim[0]}};
        qn_node_set_input(layer, QN_LAYER_BIAS,
                          qn_graph_add_array(p->graph, layer->name, ".zeros", QN_F32, channels, NULL));
    }
    const qn_node *input = observe_input(p, norm_before ? norm_before : layer, widths.input.bits);
    qn_quantize_parameters(layer, p->target, widths.weights, input->in[QN_IN_SCALE]);
    qn_value *y = past_clamp(p, (norm_after ? norm_after : layer)->out[0]);
    if (!output_may_stay_float || wants_codes(p, y)) observe(p, y);
}

/* Some runtimes multiply an operand that is never negative by a symmetric one as uint8 by int8, adding the products
 * in pairs that can saturate. Weights get scales that rule this out, but an activation is not known beforehand, so the
 * second operand gets 7 bits. */
static void observe_pair_operand(const placer *p, qn_value *value) {
    qn_target symmetric = *p->target;
    placer with_signs = *p;
    symmetric.is_signed = true;
    with_signs.target = &symmetric;
    give_own_range(&with_signs, insert_quantizer(p, value), value->name, QN_FULL_WIDTH - 1);
}

static void quantize_product(const placer *p, const qn_node *node) {
    const bool is_paired = p->target->pairing == QN_PAIRING_ONEDNN && qn_is_never_negative(node->in[0]) &&
                           !qn_is_never_negative(node->in[1]);
    observe(p, node->in[0]);
    if (is_paired && !quantizer_of(node->in[1])) observe_pair_operand(p, node->in[1]);
    observe(p, node->in[1]);
    if (wants_codes(p, past_clamp(p, node->out[0]))) observe(p, past_clamp(p, node->out[0]));
}

/* Whether an operand may be an attention mask, whose huge values no 8-bit range can hold, so that the operator must
 * stay in float. An operand that is quantized already is no mask. */
static bool may_apply_mask(const placer *p, const qn_node *node) {
    for (int i = 0; node->in[1] && i < 2; i++)
        if (!quantizer_of(node->in[i]) && qn_facts_of(&p->survey, node->in[i]).may_hold_mask) return true;
    return false;
}

/* For a runtime that wants quantizers on an operator's inputs, whatever comes before them. */
static void quantize_inputs(const placer *p, const qn_node *node, qn_role role) {
    qn_value *a = node->in[0], *b = node->in[1];
    if (!feeds_layer(p, node->out[0]) || a->data || (b && (b->data || !qn_shape_equal(&a->shape, &b->shape)))) return;
    if (may_apply_mask(p, node)) return;
    if (role == QN_ROLE_SHORTCUT && b) {
        const bool is_a_shorter = qn_facts_of(&p->survey, a).depth < qn_facts_of(&p->survey, b).depth;
        if (!quantizer_of(a) && !quantizer_of(b)) observe(p, is_a_shorter ? a : b);
        return;
    }
    observe(p, a);
    if (b) observe(p, node->in[1]);
    if (role == QN_ROLE_ENCLOSED) observe(p, past_clamp(p, node->out[0]));
}

/* Whether one operand is an elementwise function of the other, as in the product that ends a GELU spelled out. With no
 * quantizer inside it, the whole function becomes one table. */
static bool joins_float_function(const qn_node *node) {
    for (int i = 0; i < 2; i++)
        if (!quantizer_of(node->in[i]) && qn_is_function_of(node->in[i], node->in[!i])) return true;
    return false;
}

/* Exporters merge initializers that happen to be equal, so a constant operand may be some layer's bias too. It then
 * gets a copy, since a quantizer serves all readers. */
static void observe_operand(const placer *p, qn_node *node, int slot) {
    const qn_value *x = node->in[slot];
    bool has_other_use = false;
    QN_EACH_USE (use, x) has_other_use |= qn_target_role(p->target, qn_kind_of(use->node)) != QN_ROLE_FOLLOWER;
    if (has_other_use && qn_value_is_initializer(x))
        qn_node_set_input(node, slot, qn_graph_add_tensor(p->graph, x->name, "", x->data));
    observe(p, node->in[slot]);
}

static void quantize_follower(const placer *p, qn_node *node) {
    const bool binary = node->in[1] != NULL;
    /* A runtime's integer Add is not symmetric, and swaps its operands if the first is the one broadcast. */
    if (binary && qn_shape_count(&node->in[0]->shape) < qn_shape_count(&node->in[1]->shape)) {
        qn_value *smaller = node->in[0];
        qn_node_set_input(node, 0, node->in[1]);
        qn_node_set_input(node, 1, smaller);
    }
    if (!feeds_layer(p, node->out[0]) || !(quantizer_of(node->in[0]) || quantizer_of(node->in[1]))) return;
    if (binary && (joins_float_function(node) || may_apply_mask(p, node))) return;
    for (int i = 0; i < 1 + binary; i++) observe_operand(p, node, i);
    observe(p, past_clamp(p, node->out[0]));
}

/* Gives an image's batch norm that has no layer to fold into a depthwise 1 x 1 Conv of ones. */
static void host_batch_norm(qn_node *norm) {
    const qn_shape *x = &norm->in[0]->shape;
    if (qn_batch_norm_host(norm) || x->rank < 3 || x->rank > 5) return;
    const qn_cursor at = qn_before(norm);
    qn_value *ones =
        qn_graph_add_array(norm->graph, at.stem, ".ones", QN_F32, (qn_shape){x->rank, {x->dim[1], 1, 1, 1, 1}}, NULL);
    for (int64_t c = 0; ones->data && c < x->dim[1]; c++) ((float *)ones->data->values)[c] = 1;
    qn_value *y = QN_EMIT(at, conv, norm->in[0], ones);
    qn_set_int(y->producer, "group", x->dim[1]);
    y->producer->name = y->name;
    qn_node_set_input(norm, 0, y);
}

/* The results keep the codes of the input, if that has any. Copying into an output of the model is cheaper so too. */
static void quantize_mover(const placer *p, const qn_node *node) {
    const bool is_copier = qn_kind_of(node) == QN_KIND_COPIER;
    bool wants_codes = false;
    for (int i = 0; i < node->output_count; i++)
        wants_codes |= node->out[i] && (feeds_layer(p, node->out[i]) || (is_copier && node->out[i]->is_output));
    if (!wants_codes) return;
    /* A runtime may move the next quantizer up through a mover, even onto an output of the model. */
    if (role_of(p, node) == QN_ROLE_MOVER && !is_copier && node->in[0]->is_output) observe(p, node->in[0]);
    for (int i = 0; i < node->output_count && quantizer_of(node->in[0]); i++)
        if (node->out[i] && node->out[i]->type == QN_F32 && qn_shape_count(&node->out[i]->shape) > 0)
            borrow_range(p, node->out[i], node->in[0]->producer);
}

/* One range for all the parts suits layers, which would round them so anyway. Any other reader keeps the floats: a
 * detector's boxes, in pixels, would leave its scores a single code. A part that a Resize has interpolated, as in a
 * U-Net's decoder, is rounded too, so that the parts can be joined as codes. */
static void quantize_join(const placer *p, const qn_node *node) {
    if (!feeds_layer(p, node->out[0]) || qn_facts_of(&p->survey, node->out[0]).is_read_as_floats) return;
    for (int i = 0; i < node->input_count; i++)
        if (!quantizer_of(node->in[i]) &&
            !(qn_value_made_by(node->in[i], &qn_op_resize) && qn_sole_data_reader(node->in[i])))
            return;
    for (int i = 0; i < node->input_count; i++) observe(p, node->in[i]);
    observe(p, past_clamp(p, node->out[0]));
}

static void place(void *state, qn_node *node) {
    placer *p = state;
    const qn_role role = role_of(p, node);
    if (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD) {
        quantize_layer(p, node, role == QN_ROLE_HEAD);
        p->layers++;
    } else if (role == QN_ROLE_PRODUCT) {
        quantize_product(p, node);
    } else if (role == QN_ROLE_OPERANDS || role == QN_ROLE_SHORTCUT || role == QN_ROLE_ENCLOSED) {
        quantize_inputs(p, node, role);
    } else if (role == QN_ROLE_FOLLOWER) {
        quantize_follower(p, node);
    } else if (role == QN_ROLE_MOVER || role == QN_ROLE_CLAMP) {
        quantize_mover(p, node);
    } else if (role == QN_ROLE_JOIN) {
        quantize_join(p, node);
    }
}

/* Each operator that goes is a kernel and a rounding less. A list of types names them as the model has them. */
static qn_status spare_operators(placer *p) {
    const char *skip = qn_option_text(p->options, "skip");
    QN_TRY(qn_survey_graph(&p->survey, p->graph, p->target, p->options));
    QN_TRY(qn_fold_constant_maps(p->graph, &p->survey, skip));
    if (qn_target_role(p->target, QN_KIND_SCALING) != QN_ROLE_FOLLOWER || qn_option_given(p->options, "op-types"))
        return QN_OK;
    QN_TRY(qn_survey_graph(&p->survey, p->graph, p->target, p->options));
    QN_TRY(qn_respell_hard_activations(p->graph, &p->survey, skip));
    QN_TRY(qn_survey_graph(&p->survey, p->graph, p->target, p->options));
    return qn_fold_maps_before_layers(p->graph, &p->survey, skip);
}

qn_status qn_quantize_tensors(qn_graph *graph, const qn_target *target, const qn_options *options) {
    placer p = {.graph = graph, .target = target, .options = options};
    QN_TRY(qn_normalize_layers(graph));
    QN_TRY(spare_operators(&p));
    QN_EACH_NODE (node, graph) {
        if (node->op == &qn_op_batch_norm && qn_target_role(target, QN_KIND_CONVOLUTION) != QN_ROLE_FLOAT)
            host_batch_norm(node);
        if (node->op == &qn_op_average_pool && qn_target_role(target, qn_kind_of(node)) != QN_ROLE_FLOAT &&
            !qn_is_padded(node))
            qn_attribute_remove(node, "count_include_pad");
        if (qn_must_stay_float(target, node)) qn_fence_output(node);
    }
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_survey_graph(&p.survey, graph, target, options));
    const qn_placement_rule rule = {.kinds = QN_WITH_WEIGHTS | QN_WITHOUT_WEIGHTS, .place = place, .state = &p};
    QN_TRY(qn_place(graph, &rule, options));
    if (!p.layers)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "nothing to quantize: no layer that the target takes has constant weights, or all are skipped");
    qn_bound_pairs_by_scales(graph, target);
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_PREPARED);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    return graph->status;
}
