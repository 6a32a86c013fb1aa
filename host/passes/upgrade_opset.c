/* The operators that we support changed in three ways before operator set 13, and in one more before 21. */
#include "passes/passes.h"

enum { UPGRADED_OPSET = 13, UPGRADED_IR_VERSION = 7, FIRST_OPSET_WITH_4_BIT = 21 };

static void move_bound_to_input(qn_node *clip, const char *name, int slot) {
    const qn_attribute *bound = qn_attribute_find(clip, name);
    if (!bound) return;
    qn_node_set_input(
        clip, slot,
        qn_graph_add_array(clip->graph, qn_node_label(clip), ".bound", QN_F32, (qn_shape){0}, &bound->real));
    qn_attribute_remove(clip, name);
}

static void move_axes_to_input(qn_node *node) {
    const qn_attribute *axes = qn_attribute_find(node, "axes");
    if (!axes) return;
    qn_node_set_input(node, 1, qn_emit_ints(qn_before(node), axes->integers, (int)axes->count));
    qn_attribute_remove(node, "axes");
}

/* The old Softmax worked on all axes from its own on, as one. */
static void flatten_softmax(qn_node *node) {
    const qn_cursor at = qn_before(node);
    const int64_t axis = qn_get_int(node, "axis", 1);
    if (axis == -1) return;
    qn_value *rows = QN_EMIT(at, flatten, node->in[0]);
    qn_set_int(rows->producer, "axis", axis);
    qn_value *normalized = QN_EMIT(at, softmax, rows);
    qn_replace_node(node, QN_EMIT(at, reshape, normalized, QN_EMIT(at, shape, node->in[0])));
}

qn_status qn_upgrade_opset(qn_graph *graph) {
    if (graph->header.opset >= UPGRADED_OPSET) return QN_OK;
    QN_EACH_NODE (node, graph) {
        if (node->op == &qn_op_clip) {
            move_bound_to_input(node, "min", 1);
            move_bound_to_input(node, "max", 2);
        } else if (node->op == &qn_op_squeeze || node->op == &qn_op_unsqueeze || node->op == &qn_op_reduce_sum) {
            move_axes_to_input(node);
        } else if (node->op == &qn_op_softmax) {
            flatten_softmax(node);
        }
    }
    graph->header.opset = UPGRADED_OPSET;
    graph->header.ir_version = QN_MAX(graph->header.ir_version, UPGRADED_IR_VERSION);
    return graph->status;
}

qn_status qn_upgrade_opset_for_4_bit(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_reduce_mean) move_axes_to_input(node);
    graph->header.opset = QN_MAX(graph->header.opset, FIRST_OPSET_WITH_4_BIT);
    return graph->status;
}
