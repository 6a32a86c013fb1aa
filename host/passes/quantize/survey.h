/* What placement must know of a tensor's surroundings before it changes the graph. Needs shapes. */
#ifndef QN_PASSES_QUANTIZE_SURVEY_H
#define QN_PASSES_QUANTIZE_SURVEY_H

#include "passes/quantize/widths.h"
#include "quant/target.h"

/* A constant of this size is taken for an attention mask. BERT's -10000 is the mildest in common use. */
#define QN_LEAST_MASK 1e4

typedef struct qn_tensor_facts {
    bool feeds_layer;       /* and no softmax or normalization lies between them */
    bool is_read_as_floats; /* perhaps after moving, by the caller or by an operator that will not run on codes */
    int bits;               /* the widest that any reader wants; 0 if nothing reads its contents */
    bool may_hold_mask;     /* an attention mask, whose huge values no range can hold beside the others */
    int depth;              /* the most layers on a path that leads to it */
} qn_tensor_facts;

typedef struct qn_survey {
    const qn_target *target;
    const qn_layer_widths *widths;
    qn_tensor_facts *facts;
    int known_values;
} qn_survey;

/* Its memory is the graph's. */
qn_status qn_survey_graph(qn_survey *survey, qn_graph *graph, const qn_target *target, const qn_options *options);
/* A value that was added later feeds no layer, and has the full width. */
qn_tensor_facts qn_facts_of(const qn_survey *survey, const qn_value *value);

/* The target's role for the node, or QN_ROLE_FLOAT if its operands or attributes rule that out. */
qn_role qn_role_of(const qn_target *target, const qn_node *node);
/* Whether it is an average pool or a sum whose integer form in the target's runtime would compute something else. */
bool qn_must_stay_float(const qn_target *target, const qn_node *node);
/* Whether the value, perhaps after moving, comes from a function that is never negative. */
bool qn_is_never_negative(const qn_value *value);
/* Whether `value` comes from `x` by elementwise operators and constants. */
bool qn_is_function_of(const qn_value *value, const qn_value *x);

#endif
