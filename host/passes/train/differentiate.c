/* Reverse-mode differentiation. Gradients are ordinary nodes, which ask for shapes with Shape, so the result holds for
 * any batch size. */
#include "ops/branches.h"
#include "ops/contrib/packed_weights.h"
#include "ops/math.h"
#include "passes/train/objective.h"

/* Scalars are settings, such as a factor or a bound, not weights. Nor is a tensor that holds an infinity: it is a
 * mask, which optimizers turn from a Constant into an initializer, and which an update would turn into NaN. */
static bool can_train(const qn_value *value) {
    return qn_value_is_initializer(value) && value->type == QN_F32 && value->shape.rank > 0 &&
           qn_tensor_is_finite(value->data);
}

/* Statistics, scales and the like: read somewhere as state, where training must not move them by gradient. */
static bool is_state(const qn_value *value) {
    QN_EACH_USE (use, value)
        if (qn_decompresses(use->node) || (use->node->op == &qn_op_matmul_nbits && use->slot == QN_NBITS_SCALE))
            return true;
    return value->is_fixed || qn_value_is_updated(value);
}

static bool leaves_branch(const qn_gradients *g, const qn_branches *branches, const qn_node *node, int slot) {
    return qn_gradient_needed(g, node->in[slot]) &&
           qn_branch_of(branches, node->in[slot])->depth < qn_branch_of_node(branches, node)->depth;
}

/* A branch that is not taken gets a gradient of zeros, but may still give NaN, or be dormant. So what a node passes out
 * of its branch counts only if that is taken. */
static bool pass_back(qn_gradients *g, const qn_branches *branches, qn_node *node) {
    const qn_branch *branch = qn_branch_of_node(branches, node);
    if (!branch->owner) return qn_gradient_pass_back(g, node);
    qn_value **earlier = qn_graph_alloc(node->graph, (size_t)node->input_count, sizeof(qn_value *));
    if (!earlier) return true;
    for (int i = 0; i < node->input_count; i++) {
        if (!leaves_branch(g, branches, node, i)) continue;
        earlier[i] = g->of[node->in[i]->id];
        g->of[node->in[i]->id] = NULL;
    }
    const bool has_gradient = qn_gradient_pass_back(g, node);
    for (int i = node->input_count - 1; i >= 0; i--) {
        if (!leaves_branch(g, branches, node, i)) continue;
        qn_value *x = node->in[i], *term = g->of[x->id];
        g->of[x->id] = earlier[i];
        if (!term) continue;
        const int depth = qn_branch_of(branches, x)->depth;
        qn_gradient_add(g, x, qn_emit_if_taken(g->at, branch, depth, term, qn_emit_zeros_like(g->at, x)));
    }
    return has_gradient;
}

qn_status qn_differentiate(qn_parameter **parameters, qn_graph *graph, const qn_seed *seeds, int count) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_matmul) qn_expand_vector_product(node);
    const int known_values = graph->value_count;
    qn_gradients g = {.at = {graph, NULL, ""}};
    qn_branches branches;
    *parameters = NULL;
    QN_TRY(qn_graph_check_supported(graph));
    QN_TRY(qn_find_branches(&branches, &graph->pool, graph, QN_READERS_BEFORE_OUTPUTS));
    g.needed = qn_graph_alloc(graph, (size_t)known_values, sizeof(bool));
    g.of = qn_graph_alloc(graph, (size_t)known_values, sizeof(qn_value *));
    QN_TRY(graph->status);
    QN_EACH_VALUE (value, graph) g.needed[value->id] = can_train(value) && !is_state(value);
    QN_EACH_NODE (node, graph) qn_gradient_mark_needed(&g, node);
    for (int i = 0; i < count; i++) qn_gradient_add(&g, seeds[i].value, seeds[i].gradient);
    QN_EACH_NODE_REVERSED (node, graph) {
        g.at.stem = qn_node_label(node);
        const qn_node *last_before = graph->last;
        if (!pass_back(&g, &branches, node)) continue;
        for (qn_node *made = last_before->next; made; made = made->next)
            qn_property_set(graph, &made->metadata, QN_KEY_GRADIENT_OF, node->out[0]->name);
        QN_TRY(graph->status);
    }
    qn_parameter **last = parameters;
    for (qn_value *value = graph->first_value; value && value->id < known_values; value = value->next) {
        if (value->producer || !g.of[value->id]) continue;
        *last = qn_graph_alloc(graph, 1, sizeof **last);
        QN_TRY(graph->status);
        **last = (qn_parameter){value, g.of[value->id], NULL};
        last = &(*last)->next;
    }
    return *parameters ? QN_OK
                       : qn_fail(QN_ERR_INVALID, "'%s' depends on no parameter that can be trained",
                                 graph->outputs.port[0].value->name);
}
