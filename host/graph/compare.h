#ifndef QN_GRAPH_COMPARE_H
#define QN_GRAPH_COMPARE_H

#include "graph/graph.h"

typedef struct qn_difference {
    const qn_node *node; /* of the first graph, or NULL if the other only has more nodes */
    char what[QN_MESSAGE_SIZE];
} qn_difference;

/* Compares node by node, in order: operators, attributes, operands' names and initializers' contents. Returns whether
 * the graphs differ, and then describes the first place, as what `actual` has against what is `expected`. */
bool qn_graphs_differ(qn_difference *difference, const qn_graph *expected, const qn_graph *actual);

#endif
