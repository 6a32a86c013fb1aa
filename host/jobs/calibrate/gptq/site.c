#include "jobs/calibrate/gptq/site.h"

/* A layer with longer sums keeps its rounding, since memory grows with the square of their length. */
enum { LONGEST_SUM = 1 << 15 };

static int64_t group_size_of(const qn_node *layer) { return qn_quantizer_get(qn_group_quantizer(layer)).block_size; }

bool qn_has_own_groups(const qn_node *node) {
    if (!qn_layer_is_plain(node) || !qn_has_groups(node)) return false;
    const qn_node *quantizer = qn_group_quantizer(node);
    const qn_value *w = quantizer->in[QN_IN_X];
    if (node->op != &qn_op_gemm || !qn_value_sole_reader(quantizer->out[0])) return false;
    return w->type == QN_F32 && qn_shape_count(&w->shape) > 0 && w->shape.dim[1] <= LONGEST_SUM &&
           qn_value_is_initializer(quantizer->in[QN_IN_SCALE]) && qn_value_is_initializer(quantizer->in[QN_IN_ZERO]);
}

static bool share_site(const qn_node *a, const qn_node *b) {
    return a->in[QN_LAYER_X] == b->in[QN_LAYER_X] && group_size_of(a) == group_size_of(b);
}

/* The other term must come first, since otherwise it may follow from layers that are still to change. */
static void find_residual_sum(qn_site *site) {
    const qn_node *layer = site->layers[0];
    const qn_value *y = layer->out[0];
    const qn_node *reader = qn_sole_data_reader(y);
    while (reader && reader->in[0] == y && reader->op->lower == qn_op_reshape.lower)
        reader = qn_sole_data_reader(y = reader->out[0]);
    if (!reader || reader->op != &qn_op_add) return;
    qn_value *rest = reader->in[reader->in[0] == y];
    if (rest->data || !qn_shape_equal(&rest->shape, &y->shape)) return;
    for (const qn_node *node = layer; node != reader; node = node->next)
        if (node == rest->producer) return;
    site->target = reader->out[0];
    site->rest = rest;
}

bool qn_find_site(qn_site *out, const qn_model_block *block, int first) {
    const qn_node *layer = block->layers[first];
    const qn_matrix w = qn_weights_of(layer);
    int earlier = 0;
    for (int i = 0; i < first; i++) earlier += share_site(block->layers[i], layer);
    if (earlier % QN_MOST_SITE_LAYERS) return false;
    *out = (qn_site){.x = layer->in[QN_LAYER_X], .length = w.columns, .group_size = group_size_of(layer)};
    for (int i = first; i < block->layer_count && out->layer_count < QN_MOST_SITE_LAYERS; i++)
        if (share_site(block->layers[i], layer)) out->layers[out->layer_count++] = block->layers[i];
    out->target = out->layer_count == 1 && w.rows < w.columns ? layer->out[0] : out->x;
    if (out->layer_count == 1) find_residual_sum(out);
    return true;
}
