/* How wide each layer's codes are, and how their ranges are found. */
#ifndef QN_PASSES_QUANTIZE_WIDTHS_H
#define QN_PASSES_QUANTIZE_WIDTHS_H

#include "passes/passes.h"

enum { QN_FULL_WIDTH = 8 };

typedef struct qn_width {
    int bits;
    bool learned;
} qn_width;

typedef struct qn_layer_widths {
    qn_width weights, input;
} qn_layer_widths;

/* Gives each node with weights its widths, by the id of its output, in memory of the graph. The first and the last
 * layers keep the full width, unless a pattern names them, there are no others, or activations stay in float. */
qn_status qn_choose_widths(const qn_layer_widths **out, qn_graph *graph, const qn_options *options);
/* Whether a pattern of the option "layer-weight-bits" names the layer. */
bool qn_has_named_weight_bits(const qn_node *layer, const qn_options *options);
qn_width qn_activation_width(int bits, const qn_options *options);

#endif
