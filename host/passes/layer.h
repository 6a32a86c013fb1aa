/* Layers are the nodes with weights: convolutions and fully connected layers. In a prepared model their weights and
 * bias lie behind quantizers. */
#ifndef QN_PASSES_LAYER_H
#define QN_PASSES_LAYER_H

#include "ops/ops.h"

enum { QN_LAYER_X, QN_LAYER_WEIGHTS, QN_LAYER_BIAS };

static inline bool qn_is_layer(const qn_node *node) {
    return node && (qn_kind_of(node) == QN_KIND_CONVOLUTION || qn_kind_of(node) == QN_KIND_DENSE);
}

/* Whether it is a layer, or a ConvTranspose, whose weights can be quantized. */
bool qn_has_weights(const qn_node *node);
/* The float weights or bias, from behind their quantizer if they have one. NULL for an absent bias. */
qn_value *qn_layer_parameter(const qn_node *layer, int slot);
/* Whether it is a layer whose parameters are initializers, with output channels on their first axis. */
bool qn_layer_is_plain(const qn_node *node);
/* Whether its weights are an embedding's table too, so that nothing may be folded into them. */
bool qn_layer_is_tied(const qn_node *layer);
/* `value` must be computed at or before qn_layer_start. A quantized layer can only get a bias if it had one. */
void qn_layer_set_parameter(qn_node *layer, int slot, qn_value *value);
/* Whether its weights are floats, or have scales that are computed from them, so that they can be changed. */
bool qn_layer_scales_follow_weights(const qn_node *layer);
/* Whether its weights lie behind a FakeQuant in groups. */
bool qn_has_groups(const qn_node *layer);
/* Before the layer and its parameters' quantizers. */
qn_cursor qn_layer_start(qn_node *layer);

/* The layer that a batch norm folds into: the one before it, else an unpadded one after it, else NULL. */
qn_node *qn_batch_norm_host(const qn_node *norm);
/* The batch norm that will fold into `layer` from the side where `neighbour` is, or NULL. */
qn_node *qn_hosted_norm(const qn_node *layer, qn_node *neighbour);
/* The only node that reads the value's contents, as Shape does not; NULL if there are others or it is an output. */
qn_node *qn_sole_data_reader(const qn_value *value);
/* The one node that reads a quantized parameter, apart from the embeddings of a tied table; or NULL. */
qn_node *qn_reader_besides_gathers(const qn_value *parameter);
/* Whether a Conv or a pool may read padding. */
bool qn_is_padded(const qn_node *layer);

#endif
