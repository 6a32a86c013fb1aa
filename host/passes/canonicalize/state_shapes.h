#ifndef QN_PASSES_CANONICALIZE_STATE_SHAPES_H
#define QN_PASSES_CANONICALIZE_STATE_SHAPES_H

#include "graph/graph.h"

/* Exporters have a Reshape compute sizes that its input has on the same axes already. This gives it a constant shape
 * instead, with a 0 for each of those, which spares a runtime several nodes in every run. Needs shapes. */
void qn_state_shapes(qn_graph *graph);

#endif
