/* Weight compression: a float model's weights are stored as 8-bit or 4-bit codes, which Cast, Sub and Mul turn back
 * into floats, or which MatMulNBits reads. No pass here infers the shapes of activations, so they also suit a model
 * that cannot run in quench. */
#ifndef QN_PASSES_COMPRESS_COMPRESS_H
#define QN_PASSES_COMPRESS_COMPRESS_H

#include "passes/passes.h"

/* What became of one tensor of weights. It lives as long as the graph. */
typedef struct qn_outcome {
    const char *name;
    const char *reason; /* why it was left alone; NULL if it was compressed */
    qn_type type;       /* of its codes */
    int64_t levels;
    int64_t group_size; /* 0 unless it was split into groups */
    bool is_packed;     /* for the operators of ops/contrib/packed_weights.h */
    double error;       /* the norm of what compressing changed, over that of the weights */
    struct qn_outcome *next;
} qn_outcome;

/* A zeroed list is empty. */
typedef struct qn_outcomes {
    qn_outcome *first, *last;
} qn_outcomes;

/* The whole job: the steps below, and those of the targets' hooks. */
qn_status qn_compress(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options);

/* Fails for a pattern of the option "skip" that matches no node. */
qn_status qn_compression_check_skip(const qn_graph *graph, const qn_options *options);
/* Makes MatMulNBits of each product whose float32 weights allow it. The group size must be one for packed weights. */
qn_status qn_compress_to_packed(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options);
/* Compresses the float weights of layers and embeddings, each channel or group between its own least and greatest
 * value. */
qn_status qn_compress_float_weights(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options);
/* Folds constants, apart from quantizers, compressed weights and casts from float16 to float32. */
qn_status qn_fold_uncompressed(qn_graph *graph);
/* Folds those too. */
qn_status qn_fold_everything(qn_graph *graph);
/* Removes the Sub from compressed weights, where the zero point is zero or can move into the codes. */
qn_status qn_optimize_zero_points(qn_graph *graph);

#endif
