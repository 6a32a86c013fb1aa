/* Constants that a file holds in float16 behind a Cast, for a runtime that computes in float32. It folds those Casts
 * as it loads the model, before it fuses anything, and so does quench. */
#include <string.h>

#include "ops/branches.h"
#include "passes/halves/halves.h"
#include "passes/passes.h"

#define STORED_SUFFIX ".stored"

/* A smaller constant would save less than its Cast takes. */
enum { LEAST_ELEMENTS = 128 };

static bool is_worth_storing(const qn_value *value) {
    if (!qn_value_is_initializer(value) || value->is_input || value->is_output || !value->uses) return false;
    return value->data->type == QN_F32 && qn_tensor_count(value->data) >= LEAST_ELEMENTS && qn_fits_halves(value->data);
}

static qn_status store(qn_graph *graph, qn_value *value) {
    qn_tensor *narrow = NULL;
    QN_TRY(qn_tensor_convert(&narrow, value->data, QN_F16));
    qn_value *stored = qn_graph_add_tensor(graph, value->name, STORED_SUFFIX, narrow);
    qn_tensor_destroy(narrow);
    qn_node *cast = QN_EMIT_NODE(((qn_cursor){graph, graph->first, ""}), cast, stored);
    qn_set_int(cast, "to", QN_F32);
    qn_value_set_data(value, NULL);
    qn_node_set_output(cast, 0, value);
    return graph->status;
}

qn_status qn_store_halves(qn_graph *graph) {
    QN_EACH_VALUE (value, graph)
        if (is_worth_storing(value)) QN_TRY(store(graph, value));
    return qn_gather_branches(graph);
}

qn_status qn_unpack_stored_halves(qn_graph *graph) {
    if (qn_halves_form_of(graph) != QN_HALVES_STORED) return QN_OK;
    QN_EACH_NODE (node, graph) {
        const qn_value *stored = node->op == &qn_op_cast ? node->in[0] : NULL;
        if (!stored || !qn_value_is_initializer(stored) || !strstr(stored->name, STORED_SUFFIX) ||
            qn_get_int(node, "to", QN_TYPE_NONE) != QN_F32 || node->out[0]->is_output)
            continue;
        qn_value *value = node->out[0];
        qn_tensor *wide = NULL;
        QN_TRY(qn_tensor_convert(&wide, stored->data, QN_F32));
        qn_node_remove(node);
        qn_value_set_data(value, wide);
        qn_tensor_destroy(wide);
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}
