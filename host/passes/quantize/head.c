#include "passes/quantize/head.h"

#include <string.h>

#include "ops/decomposition.h"
#include "passes/embedding.h"
#include "passes/layer.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantizers.h"
#include "passes/quantize/weight_only.h"
#include "passes/tokens/ports.h"
#include "quant/groups.h"
#include "quant/stage.h"

/* Outliers are at most one channel in so many, and stand out if their mean square is so many times the others'. */
enum { CHANNELS_FOR_EACH_OUTLIER = 8, LEAST_CONTRAST = 8 };
/* A last layer with fewer results gives classes or features. */
enum { LEAST_WORDS_FOR_EACH_CHANNEL = 2 };

static bool is_product(const qn_node *node) { return node->op == &qn_op_gemm || node->op == &qn_op_matmul; }

/* The output of the model that the value becomes without passing another layer, or NULL. */
static const qn_port *output_after(const qn_value *value, const qn_graph *graph) {
    while (value && !value->is_output) {
        const qn_node *reader = qn_sole_data_reader(value);
        const bool multiplies =
            reader && (is_product(reader) || qn_is_layer(reader)) && reader->in[QN_LAYER_BIAS] != value;
        value = reader && !multiplies ? reader->out[0] : NULL;
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.port[i].value == value) return &graph->outputs.port[i];
    return NULL;
}

/* The axis of a product's stored weights that it sums over. */
static int channel_axis(const qn_node *product) {
    return (qn_get_int(product, "transB", 0) != 0) != (qn_transposed_table(product->in[QN_LAYER_WEIGHTS]) != NULL);
}

qn_value *qn_head_weights(const qn_node *node) {
    if (!is_product(node) || qn_get_int(node, "transA", 0) || qn_get_float(node, "alpha", 1) != 1) return NULL;
    qn_value *w = qn_transposed_table(node->in[QN_LAYER_WEIGHTS]);
    if (!w) w = qn_layer_parameter(node, QN_LAYER_WEIGHTS);
    if (!w->data || w->shape.rank != 2 || qn_property_get(node->metadata, QN_KEY_WHY_FLOAT)) return NULL;
    const int axis = channel_axis(node);
    const qn_port *y = w->shape.dim[!axis] >= LEAST_WORDS_FOR_EACH_CHANNEL * w->shape.dim[axis]
                           ? output_after(node->out[0], node->graph)
                           : NULL;
    if (!y) return NULL;
    const bool is_of_text = qn_token_input(node->graph, QN_TOKEN_IDS) || strcmp(y->value->name, "logits") == 0;
    return qn_is_embedding_table(w) || (y->shape.rank == 3 && is_of_text) ? w : NULL;
}

static int64_t width_of(const qn_node *head) { return qn_head_weights(head)->shape.dim[channel_axis(head)]; }

static qn_node *quantizer_of_head(const qn_node *node) {
    return qn_head_weights(node) ? qn_value_made_by(node->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant) : NULL;
}

/* The next node back along a chain of quantizers and movers that serves nothing but what follows it, or NULL. */
static qn_node *private_producer(const qn_value *value) {
    qn_node *node = value->producer;
    if (!node || !qn_sole_data_reader(value)) return NULL;
    return node->op == &qn_op_fake_quant || node->op->flags & QN_OP_MOVES_CODES ? node : NULL;
}

qn_value *qn_quantized_head_input(const qn_node *node) {
    if (!quantizer_of_head(node)) return NULL;
    const qn_node *quantizer = qn_value_made_by(node->in[QN_LAYER_X], &qn_op_fake_quant);
    if (!quantizer) return node->in[QN_LAYER_X];
    const qn_node *holder = qn_range_holder(quantizer), *before = private_producer(node->in[QN_LAYER_X]);
    while (before && before != holder) before = private_producer(before->in[0]);
    return before ? quantizer->in[QN_IN_X] : NULL;
}

static bool is_outlier(const qn_outliers *outliers, int64_t channel) {
    for (int i = 0; i < outliers->count; i++)
        if (outliers->channel[i] == channel) return true;
    return false;
}

qn_outliers qn_find_outliers(const double *squares, int64_t width) {
    qn_outliers greatest = {0}, found = {0};
    double of_outliers = 0, of_others = 0;
    while (greatest.count < QN_MIN(width / CHANNELS_FOR_EACH_OUTLIER, QN_MOST_OUTLIERS)) {
        int64_t best = -1;
        for (int64_t c = 0; c < width; c++)
            if ((best < 0 || squares[c] > squares[best]) && !is_outlier(&greatest, c)) best = c;
        greatest.channel[greatest.count++] = best;
    }
    for (int64_t c = 0; c < width; c++) {
        if (is_outlier(&greatest, c)) found.channel[found.count++] = c;
        *(is_outlier(&greatest, c) ? &of_outliers : &of_others) += squares[c];
    }
    found.stand_out = of_outliers * (double)(width - found.count) > LEAST_CONTRAST * of_others * found.count;
    return found;
}

static const qn_tensor *list_at(const qn_node *node, int slot, int64_t width) {
    const qn_node *cast = qn_value_made_by(node->in[slot], &qn_op_cast);
    const qn_tensor *list = qn_literal_contents(cast ? cast->in[0] : node->in[slot]);
    return list && qn_shape_equal(&list->shape, &(qn_shape){1, {width}}) ? list : NULL;
}

static void add_squares(double *squares, const qn_tensor *list) {
    for (int64_t c = 0; list && c < qn_tensor_count(list); c++) squares[c] += pow(qn_tensor_get(list, c), 2);
}

static bool keeps_channels(const qn_node *node) {
    if (node->op != &qn_op_mul && node->op != &qn_op_div)
        return node->op && (node->op->flags & (QN_OP_MOVES_CODES | QN_OP_QUANTIZATION) || node->op == &qn_op_cast);
    const qn_tensor *factor = qn_literal_contents(node->in[1]);
    return factor && qn_tensor_count(factor) == 1;
}

/* A normalization, as one operator or spelled out, ends in a factor for each channel, and perhaps a shift. */
static bool add_squares_of_norm(double *squares, const qn_value *x, int64_t width) {
    const qn_node *node = x->producer;
    if (!node) return false;
    if (keeps_channels(node)) return add_squares_of_norm(squares, node->in[0], width);
    if (node->op != &qn_op_add && node->op != &qn_op_mul && !strstr(node->op_type, "Normalization")) return false;
    int first = 0;
    while (first < node->input_count && !list_at(node, first, width)) first++;
    if (first == node->input_count) return false;
    add_squares(squares, list_at(node, first, width));
    if (first + 1 < node->input_count) add_squares(squares, list_at(node, first + 1, width));
    return node->op != &qn_op_add || add_squares_of_norm(squares, node->in[!first], width);
}

qn_outliers qn_guess_outliers(const qn_node *head) {
    const int64_t width = width_of(head);
    double *squares = qn_graph_alloc(head->graph, (size_t)width, sizeof *squares);
    const bool is_known = squares && add_squares_of_norm(squares, head->in[QN_LAYER_X], width);
    return is_known ? qn_find_outliers(squares, width) : (qn_outliers){0};
}

/* The last quantizer before the head takes over the range of the first, and the others go. */
static void keep_only_last(qn_node *last) {
    const qn_node *holder = qn_range_holder(last);
    if (holder == last) return;
    qn_quantizer quantizer = qn_quantizer_get(holder);
    quantizer.bounds.clip_min = -INFINITY;
    quantizer.bounds.clip_max = INFINITY;
    last->attributes = NULL;
    qn_quantizer_set(last, &quantizer);
    qn_node_set_input(last, QN_IN_RANGE, holder->in[QN_IN_RANGE]);
    for (bool is_first = false; !is_first && last->graph->status == QN_OK; last = last->in[0]->producer) {
        qn_node *node = last->in[0]->producer;
        is_first = node == holder;
        if (node->op == &qn_op_fake_quant) qn_bypass_quantizer(node);
    }
}

/* It is a Constant, which training leaves alone. */
static qn_value *emit_mask(qn_cursor at, const qn_outliers *outliers, int64_t width) {
    qn_value *mask = qn_graph_add_array(at.graph, at.stem, ".mask", QN_F32, (qn_shape){1, {width}}, NULL);
    for (int64_t c = 0; mask->data && c < width; c++) ((float *)mask->data->values)[c] = !is_outlier(outliers, c);
    qn_node *constant = qn_emit_node(at, &qn_op_constant, NULL, 0);
    qn_attribute_set(constant, (qn_attribute){.name = "value", .type = QN_ATTRIBUTE_TENSOR, .tensor = mask->data});
    qn_node_set_output(constant, 0, mask);
    return mask;
}

/* A dynamic quantizer is named after its input, so the head gets a new one. */
static void mask_input(qn_node *head, qn_value *x, const qn_outliers *outliers) {
    qn_node *quantizer = qn_value_made_by(head->in[QN_LAYER_X], &qn_op_fake_quant);
    const bool is_dynamic = quantizer && qn_has_dynamic_range(quantizer);
    qn_node *reader = quantizer && !is_dynamic ? quantizer : head;
    const qn_cursor at = {head->graph, reader, qn_node_label(head)};
    qn_value *masked = QN_EMIT(at, mul, x, emit_mask(at, outliers, width_of(head)));
    qn_node_set_input(reader, 0, is_dynamic ? qn_emit_dynamic_quantizer(at, masked) : masked);
}

static qn_status fold(qn_node *node) {
    QN_TRY(node->graph->status);
    QN_TRY(node->op->infer(node));
    return qn_fold_node(node);
}

/* The outliers' weights, as the head's operator takes them. In a prepared model, a tied table's stay a part of it, so
 * that training moves them together. */
static qn_status emit_outlier_weights(qn_value **out, qn_cursor at, const qn_node *head, qn_value *channels) {
    qn_value *w = qn_head_weights(head);
    *out = qn_emit_gather(at, w, channels, channel_axis(head));
    if (quantizer_of_head(head) && qn_is_embedding_table(w)) return QN_OK;
    QN_TRY(fold((*out)->producer));
    if (!qn_transposed_table(head->in[QN_LAYER_WEIGHTS])) return QN_OK;
    *out = QN_EMIT(at, transpose, *out);
    return fold((*out)->producer);
}

qn_status qn_split_outliers(qn_node *head, const qn_outliers *outliers) {
    qn_graph *graph = head->graph;
    const qn_cursor after = {graph, head->next, qn_graph_format(graph, "%s.outliers", qn_node_label(head))};
    qn_node *quantizer = qn_value_made_by(head->in[QN_LAYER_X], &qn_op_fake_quant);
    qn_value *x = (quantizer ? quantizer : head)->in[0], *y = head->out[0], *w = NULL;
    qn_value *channels = qn_emit_ints(after, outliers->channel, outliers->count);
    if (quantizer) keep_only_last(quantizer);
    mask_input(head, x, outliers);
    QN_TRY(emit_outlier_weights(&w, after, head, channels));
    qn_value *others = qn_graph_add_value(graph, y->name, ".without_outliers");
    qn_node *product = qn_emit_node(after, head->op, QN_INPUTS(qn_emit_gather(after, x, channels, -1), w));
    product->name = after.stem;
    qn_property_set(graph, &product->metadata, QN_KEY_WHY_FLOAT, "it has the head's outlier channels");
    if (head->op == &qn_op_gemm) {
        qn_set_int(product, "transB", qn_get_int(head, "transB", 0));
        qn_node_set_input(product, QN_LAYER_BIAS, others);
    }
    qn_node_set_output(
        head->op == &qn_op_gemm ? product : QN_EMIT_NODE(after, add, others, qn_emit_output(after, product)), 0, y);
    qn_node_set_output(head, 0, others);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_HEAD_OUTLIERS, "true");
    qn_graph_drop_dead(graph);
    return graph->status;
}

qn_status qn_split_by_rule(int *channels, qn_node *head, const qn_options *options) {
    const qn_outliers outliers = qn_guess_outliers(head);
    const bool is_wanted =
        qn_option_given(options, "head-outliers") ? qn_option_is(options, "head-outliers", "true") : outliers.stand_out;
    if (!is_wanted || outliers.count == 0) return head->graph->status;
    *channels = outliers.count;
    return qn_split_outliers(head, &outliers);
}

bool qn_can_split_heads(const qn_graph *graph, const qn_options *options) {
    const bool has_ranges =
        qn_stage_of(graph) != QN_STAGE_PREPARED && qn_activations_of(graph) == QN_ACTIVATIONS_STATIC;
    (void)options;
    if (has_ranges || !(qn_target_for(graph)->features & QN_FEATURE_EQUALIZATION) ||
        qn_property_get(graph->header.metadata, QN_KEY_HEAD_OUTLIERS))
        return false;
    QN_EACH_NODE (node, graph)
        if (qn_quantized_head_input(node)) return true;
    return false;
}

qn_status qn_split_heads_by_rule(int *channels, qn_graph *graph, const qn_options *options) {
    *channels = 0;
    QN_EACH_NODE (node, graph)
        if (qn_quantized_head_input(node)) QN_TRY(qn_split_by_rule(channels, node, options));
    return qn_infer_shapes(graph);
}

/* Other kinds of quantizer give a last layer 8 bits from the start. */
static qn_node *narrow_quantizer_of(const qn_node *node, const qn_options *options) {
    qn_node *quantizer = quantizer_of_head(node);
    if (!qn_is_grouped(quantizer) || qn_has_named_weight_bits(node, options)) return NULL;
    const qn_quantizer groups = qn_quantizer_get(quantizer);
    return qn_quantizer_bits(&groups) < QN_FULL_WIDTH ? quantizer : NULL;
}

bool qn_can_widen_heads(const qn_graph *graph, const qn_options *options) {
    QN_EACH_NODE (node, graph)
        if (narrow_quantizer_of(node, options)) return true;
    return false;
}

qn_status qn_widen_heads(qn_graph *graph, const qn_options *options) {
    QN_EACH_NODE (node, graph) {
        qn_node *quantizer = narrow_quantizer_of(node, options);
        if (!quantizer) continue;
        const qn_quantizer wide = qn_quantizer_of_groups(QN_FULL_WIDTH, qn_quantizer_get(quantizer).block_size);
        quantizer->attributes = NULL;
        qn_quantizer_set(quantizer, &wide);
        QN_TRY(graph->status);
        qn_fit_groups(quantizer);
        qn_property_set(graph, &graph->header.metadata, QN_KEY_WIDE_HEAD, "true");
    }
    return graph->status;
}

qn_status qn_protect_heads(qn_graph *graph, const qn_options *options) {
    int channels = 0;
    if (qn_activations_of(graph) == QN_ACTIVATIONS_STATIC) return QN_OK;
    if (qn_can_split_heads(graph, options)) QN_TRY(qn_split_heads_by_rule(&channels, graph, options));
    return qn_option_is(options, "wide-head", "false") ? QN_OK : qn_widen_heads(graph, options);
}
