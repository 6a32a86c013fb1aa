/* Sites: the layers with grouped weights that read one tensor, and so share its statistics. */
#ifndef QN_JOBS_CALIBRATE_GPTQ_SITE_H
#define QN_JOBS_CALIBRATE_GPTQ_SITE_H

#include "jobs/calibrate/reconstruct/matrix.h"
#include "jobs/calibrate/reconstruct/partition.h"
#include "passes/layer.h"
#include "quant/quantizer.h"

enum { QN_MOST_SITE_LAYERS = 64 };

typedef struct qn_site {
    qn_value *x;
    qn_node *layers[QN_MOST_SITE_LAYERS];
    int layer_count;
    int64_t length, group_size; /* of each sum, and of its groups */
    /* What should come out as it does in float. That is the residual sum that a single layer adds to, with its other
     * term in `rest`; else the layer's own result, or `x` if that is narrower or has several readers. */
    qn_value *target, *rest;
} qn_site;

/* Whether it is a dense layer behind a grouped quantizer that serves nothing else, as that of a tied head does. */
bool qn_has_own_groups(const qn_node *node);
/* The site that begins with that layer of the block. False if the layer belongs to an earlier one. */
bool qn_find_site(qn_site *out, const qn_model_block *block, int first);

static inline qn_node *qn_group_quantizer(const qn_node *layer) { return layer->in[QN_LAYER_WEIGHTS]->producer; }

/* A row for each output. It lasts until the weights are replaced. */
static inline qn_matrix qn_weights_of(const qn_node *layer) {
    return qn_matrix_of(qn_layer_parameter(layer, QN_LAYER_WEIGHTS)->data);
}

#endif
