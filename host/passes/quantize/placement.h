/* The placement pass: one walk that offers each chosen node to a rule, which puts quantizers around it. */
#ifndef QN_PASSES_QUANTIZE_PLACEMENT_H
#define QN_PASSES_QUANTIZE_PLACEMENT_H

#include "graph/patterns.h"
#include "passes/passes.h"
#include "quant/target.h"

/* Metadata of nodes: the scope that the model's author put it in, and whether a skip pattern matched it. */
#define QN_KEY_NAME_SCOPE "op_namescope"
#define QN_KEY_SKIPPED "skip_quant"
/* Of a node that a pass has left in float on purpose: the reason, for inspection. */
#define QN_KEY_WHY_FLOAT "quench.why_float"

typedef struct qn_placement_rule {
    /* Lists that the options "op-types" and "skip" replace. Without `op_types`, every type is chosen. */
    const char *op_types, *skip;
    bool prefers_scopes; /* in a model with name scopes, patterns ignore the nodes' names */
    unsigned kinds;      /* that "op-types" may name */
    void (*place)(void *state, qn_node *node);
    void *state;
} qn_placement_rule;

/* A node is chosen only if it has a type (see op_types.h), is no gradient, and has a name, which simplifying gives to
 * all of the model's own nodes. A skip pattern is looked for in a node's name and in its name scope, and one that
 * matches no node is an error. Needs shapes. */
qn_status qn_place(qn_graph *graph, const qn_placement_rule *rule, const qn_options *options);

/* Refuses the options that the target would have to ignore. */
qn_status qn_check_target_options(const qn_target *target, const qn_options *options);
/* The width that the options ask for. */
int qn_weight_bits(const qn_options *options);
/* That width of weights, or less if the options reduce the range. */
int qn_reduced_bits(int bits, const qn_options *options);

/* Places quantizers in a simplified float model, by the roles that the target gives to operators. */
qn_status qn_quantize_tensors(qn_graph *graph, const qn_target *target, const qn_options *options);

#endif
