/* Models as their files give them back. A format with operators of its own returns another graph that computes the
 * same. */
#ifndef QN_JOBS_STORED_FORM_H
#define QN_JOBS_STORED_FORM_H

#include "graph/graph.h"

/* Writes a job's graph with its tail, and in the types that its file is to have. */
qn_status qn_write_with_tail(const qn_graph *graph, const char *path);
/* Reads what that wrote, and cuts the tail off again. The caller destroys *out whatever happens. */
qn_status qn_read_back(qn_graph **out, const char *path, const qn_graph *written);
/* Replaces the graph by what it would be if it were read from a file like the one at `source`, which may be NULL. The
 * caller destroys *graph whatever happens. */
qn_status qn_restate_as_stored(qn_graph **graph, const char *source);

#endif
