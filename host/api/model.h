#ifndef QN_API_MODEL_H
#define QN_API_MODEL_H

#include "graph/graph.h"

struct qn_model {
    qn_graph *graph;
};

/* Ends an edit made on a copy of the graph: on success the copy becomes the model's, otherwise it is dropped. */
qn_status qn_model_commit(qn_model *model, qn_graph *edited, qn_status status);

#endif
