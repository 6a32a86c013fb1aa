#ifndef QN_IO_DRAWING_H
#define QN_IO_DRAWING_H

#include "graph/graph.h"
#include "io/json.h"

/* Writes DOT, and beside it SVG if Graphviz's `dot` is on the PATH. Both are named after `path`, less an ending of
 * ".dot" or ".svg". */
qn_status qn_write_drawing(json_t **out, const qn_graph *graph, const char *path, const char *marks);

#endif
