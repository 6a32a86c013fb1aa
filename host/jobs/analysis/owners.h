/* A prepared model taken apart by layer: each quantizer belongs to the layer whose result it rounds or, after an
 * operator in float, to the first layer that reads it. */
#ifndef QN_JOBS_ANALYSIS_OWNERS_H
#define QN_JOBS_ANALYSIS_OWNERS_H

#include "jobs/jobs.h"

enum { QN_NO_LAYER = -1 };

typedef struct qn_owner {
    const qn_node *node;    /* with weights, or a product of two activations */
    const qn_value *result; /* its output, after its quantizer if it has one */
    double error_alone;     /* of the model's outputs, when only its quantizers apply, or only its group's */
} qn_owner;

/* Zero it first, and destroy its graph whatever happens. */
typedef struct qn_owners {
    qn_graph *graph; /* a copy of the model with batch norm folded, which holds the arrays below */
    qn_owner *layer;
    int count;
    int *of_value; /* by id: the layer that made the value, or whose quantizer did */
    /* Set by qn_rank_layers. The first `tried` were tried alone, and the rest only in one of the `groups`. */
    int *ranking; /* of the layers; either part runs from the greatest error_alone down */
    int tried, groups;
} qn_owners;

qn_status qn_find_owners(qn_owners *owners, const qn_job *job, const qn_graph *prepared);
/* Whether layer `reader` takes an input that layer `owner` has quantized. */
bool qn_reads_from(const qn_owners *owners, int reader, int owner);

typedef enum qn_variant { QN_ONLY_LAYERS, QN_ALL_BUT_LAYERS } qn_variant;

typedef struct qn_layer_span {
    int first, end;
} qn_layer_span;

#define QN_NO_LAYERS ((qn_layer_span){0, 0})
static inline qn_layer_span qn_one_layer(int layer) { return (qn_layer_span){layer, layer + 1}; }

/* A copy of the model with only some of its quantizers. The caller destroys *out, even after a failure. */
qn_status qn_make_variant(qn_graph **out, const qn_owners *owners, qn_variant variant, qn_layer_span layers);

#endif
