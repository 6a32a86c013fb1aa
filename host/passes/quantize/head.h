/* A head is the last layer of a language model, which scores every word of the vocabulary. It bears quantizing worse
 * than other layers, and there are two cures.
 *
 * A few channels of its input can be a hundred times as large as the rest. They leave the others hardly any codes, and
 * magnify the rounding of their own weights. Splitting takes them out of the quantized product:
 *     y = HEAD(x * mask) + x[..., outliers] @ weights[outliers]
 * Widening gives 4-bit weights 8 bits.
 *
 * The model is a float one, or a prepared one without ranges. Nothing here needs the shapes of activations. */
#ifndef QN_PASSES_QUANTIZE_HEAD_H
#define QN_PASSES_QUANTIZE_HEAD_H

#include "base/options.h"
#include "ops/ops.h"

enum { QN_MOST_OUTLIERS = 16 };

typedef struct qn_outliers {
    int count;
    int64_t channel[QN_MOST_OUTLIERS]; /* ascending */
    bool stand_out;                    /* far enough from the other channels to do harm */
} qn_outliers;

/* A head's float weights, from behind any quantizer or Transpose; NULL for any other node. */
qn_value *qn_head_weights(const qn_node *node);
/* The floats that a head with quantized weights reads, before any rounding. NULL for any other node, or if other nodes
 * depend on that rounding. */
qn_value *qn_quantized_head_input(const qn_node *node);

/* The channels with the greatest mean squares. */
qn_outliers qn_find_outliers(const double *squares, int64_t width);
/* The same without data, from the factors and shifts of the normalization before the head; without one, none. */
qn_outliers qn_guess_outliers(const qn_node *head);
/* For a float head, or one that has a qn_quantized_head_input. The new nodes have no shapes yet. */
qn_status qn_split_outliers(qn_node *head, const qn_outliers *outliers);
/* Splits the head by its guessed outliers, if they stand out or the option "head-outliers" says so. */
qn_status qn_split_by_rule(int *channels, qn_node *head, const qn_options *options);

/* The rest are for all the heads of a prepared model, which records what was done. */
bool qn_can_split_heads(const qn_graph *graph, const qn_options *options);
qn_status qn_split_heads_by_rule(int *channels, qn_graph *graph, const qn_options *options);
/* A head keeps the width that the option "layer-weight-bits" gives it. */
bool qn_can_widen_heads(const qn_graph *graph, const qn_options *options);
qn_status qn_widen_heads(qn_graph *graph, const qn_options *options);
/* Both, unless the options say otherwise, if the model needs no calibration and so may never meet data. */
qn_status qn_protect_heads(qn_graph *graph, const qn_options *options);

#endif
