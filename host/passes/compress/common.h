/* What the compression passes share. */
#ifndef QN_PASSES_COMPRESS_COMMON_H
#define QN_PASSES_COMPRESS_COMMON_H

#include <math.h>

#include "graph/patterns.h"
#include "ops/rules.h"
#include "passes/compress/compress.h"

/* Refuses a model that is not at the float stage, and leaves contents on initializers and Constant nodes only. */
qn_status qn_compression_begin(qn_graph *graph);
/* Drops what is no longer read. */
qn_status qn_compression_end(qn_graph *graph);
/* Sets the type and shape of the output of a node whose inputs have theirs. */
qn_status qn_infer_locally(qn_node *node);
/* Gives the value its contents, if it is a Cast of a constant. */
qn_status qn_see_through_cast(qn_value *value);
/* Whether it is a Cast of a float16 constant to float32. */
bool qn_widens_half_constant(const qn_node *node);
/* Whether the rule gives other than 0 for all elements of the operands. */
qn_status qn_holds_everywhere(bool *holds, const qn_tensor *const *operands, int count, qn_element_rule *rule,
                              const void *context);
void qn_outcomes_add(qn_outcomes *outcomes, qn_graph *graph, qn_outcome outcome);

/* Sums of squares: of the weights, and of their changes. */
typedef struct qn_weight_error {
    double signal, noise;
} qn_weight_error;

static inline void qn_weight_error_add(qn_weight_error *error, double exact, double rounded) {
    error->signal += exact * exact;
    error->noise += (rounded - exact) * (rounded - exact);
}

static inline double qn_relative_error(qn_weight_error error) {
    return error.signal > 0 ? sqrt(error.noise / error.signal) : 0;
}

/* Whether a pattern of the option "skip" matches the node. */
static inline bool qn_compression_skips(const qn_node *node, const qn_options *options) {
    return qn_any_pattern_matches(qn_option_text(options, "skip"), qn_node_label(node));
}
/* The option "model-type", else `own`. */
qn_type qn_model_type(const qn_options *options, qn_type own);

#endif
