/* Multiplying by a constant, or adding one, costs a kernel and a rounding of its own on codes. Exporters leave such
 * maps after layers for a bias, a frozen batch norm or a learned scale. */
#ifndef QN_PASSES_QUANTIZE_CONSTANT_MAPS_H
#define QN_PASSES_QUANTIZE_CONSTANT_MAPS_H

#include "passes/quantize/survey.h"

/* Moves each one that treats a layer's channels alike at every position into that layer's parameters, joins a
 * division and a multiplication by scalars, and drops a factor of 1. One that a `skip` pattern matches stays. The graph
 * has shapes, and keeps them; the survey is then out of date. */
qn_status qn_fold_constant_maps(qn_graph *graph, const qn_survey *survey, const char *skip);
/* Likewise moves those by scalars that stand between an operator on codes and a layer into that layer. A shift stays
 * before a padded layer, whose padding it does not reach. */
qn_status qn_fold_maps_before_layers(qn_graph *graph, const qn_survey *survey, const char *skip);

/* Whether the node adds a scalar constant to x, or multiplies or divides x by one, and x keeps its shape. */
bool qn_scalar_map(double *constant, const qn_node *node, const qn_value *x);
/* Gives a layer weights or a bias that are computed from its own. They keep their name, unless they were shared. */
void qn_replace_parameter(qn_node *layer, int slot, qn_value *value);
/* Computes such parameters, drops what they have made dead, and sets shapes. */
qn_status qn_settle_parameters(qn_graph *graph);

#endif
