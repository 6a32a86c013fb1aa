/* The gradient of a table. Going back through an elementwise function of codes multiplies dy by a slope that depends on
 * the code alone, however many nodes spell that out. The device runs those nodes on a dy of ones and on every code, and
 * one LookupGrad takes their place. The forward pass then keeps no float for them. */
#include "ops/math.h"
#include "passes/compile/fusion.h"

enum { CODES = UINT8_MAX + 1 };

/* What is known of a value. If it has codes, it is dy * slopes[codes]. */
typedef struct term {
    bool is_gradient;
    qn_value *dy, *codes, *slopes;
} term;

static term term_of(const term *terms, const qn_node *node, int slot) {
    return node->in[slot] ? terms[node->in[slot]->id] : (term){0};
}

static qn_value *emit_list(qn_cursor at, qn_value *table) { return qn_emit_reshape(at, table, (qn_shape){1, {CODES}}); }

static qn_value *emit_ones(qn_cursor at) {
    float ones[CODES];
    for (int code = 0; code < CODES; code++) ones[code] = 1;
    return qn_graph_add_array(at.graph, at.stem, ".ones", QN_F32, (qn_shape){1, {CODES}}, ones);
}

/* The node's result for every code, given that of its first two inputs. */
static qn_value *emit_on_tables(qn_node *node, qn_value *first, qn_value *second) {
    qn_value *twin = qn_emit_twin(qn_before(node), node, first);
    qn_node_set_input(twin->producer, 1, second);
    return emit_list(qn_before(node), twin);
}

/* Whether the node multiplies that input by some function of the other one. */
static bool scales_input(const qn_node *node, int slot) {
    static const qn_op *const of_first[] = {&qn_op_div,          &qn_op_clip_grad,         &qn_op_gelu_grad,
                                            &qn_op_sigmoid_grad, &qn_op_hard_sigmoid_grad, &qn_op_hard_swish_grad};
    for (int i = 0; slot == 0 && i < QN_COUNTOF(of_first); i++)
        if (node->op == of_first[i]) return true;
    return node->op == &qn_op_mul || (node->op == &qn_op_mask && slot == 1);
}

static term follow_product(const term *terms, qn_node *node, int slot) {
    const qn_cursor at = qn_before(node);
    qn_value *dy = node->in[slot], *factor = node->in[!slot];
    term t = term_of(terms, node, slot);
    if (!dy || !factor || !t.is_gradient || !qn_shape_equal(&dy->shape, &node->out[0]->shape)) return (term){0};
    if (node->op == &qn_op_mask || !factor->data || qn_shape_count(&factor->shape) != 1) {
        const qn_node *mask = node->op == &qn_op_mask ? qn_value_made_by(factor, &qn_op_lookup) : NULL;
        qn_value *codes = mask ? mask->in[0] : qn_codes_behind(factor);
        if (!codes || !qn_shape_equal(&factor->shape, &dy->shape)) return (term){0};
        if (codes != t.codes) t = (term){true, dy, codes, emit_ones(at)};
        factor = emit_list(at, mask ? mask->in[1] : qn_emit_for_every_code(at, factor));
    }
    if (t.codes) t.slopes = slot == 0 ? emit_on_tables(node, t.slopes, factor) : emit_on_tables(node, factor, t.slopes);
    return t;
}

static bool changes_nothing(const qn_node *node) {
    return node->op == &qn_op_identity ||
           (node->op == &qn_op_reduce_like && node->in[0] && qn_shape_equal(&node->in[0]->shape, &node->out[0]->shape));
}

static term follow(const term *terms, qn_node *node) {
    if (changes_nothing(node)) return term_of(terms, node, 0);
    if (node->op == &qn_op_neg || (node->op == &qn_op_affine && qn_get_float(node, "beta", 0) == 0)) {
        term t = term_of(terms, node, 0);
        if (t.codes) t.slopes = emit_on_tables(node, t.slopes, NULL);
        return t;
    }
    if (node->op == &qn_op_add || node->op == &qn_op_sub) {
        const term a = term_of(terms, node, 0), b = term_of(terms, node, 1);
        if (a.codes && a.codes == b.codes && a.dy == b.dy)
            return (term){true, a.dy, a.codes, emit_on_tables(node, a.slopes, b.slopes)};
    }
    for (int slot = 0; slot < 2; slot++) {
        const term t = scales_input(node, slot) ? follow_product(terms, node, slot) : (term){0};
        if (t.codes) return t;
    }
    return (term){0};
}

/* A mere product with dequantized values is faster as it is. */
static bool is_worth_a_table(const qn_node *node, const term *t) {
    for (int slot = 0; node->op == &qn_op_mul && slot < 2; slot++)
        if (node->in[slot] == t->dy && qn_activation_dequantizer(node->in[!slot])) return false;
    return !changes_nothing(node);
}

qn_status qn_fuse_slopes(qn_graph *graph) {
    term *terms = qn_alloc((size_t)graph->value_count, sizeof *terms);
    if (!terms) return QN_ERR_NO_MEMORY;
    for (qn_node *node = graph->first; node && graph->status == QN_OK; node = node->next) {
        bool is_gradient = qn_property_get(node->metadata, QN_KEY_GRADIENT_OF) != NULL;
        for (int i = 0; i < node->input_count; i++) is_gradient |= term_of(terms, node, i).is_gradient;
        if (!is_gradient || !node->out[0] || node->out[0]->type != QN_F32) continue;
        term *t = &terms[node->out[0]->id];
        *t = follow(terms, node);
        t->is_gradient = !qn_codes_behind(node->out[0]);
        if (!t->codes || !is_worth_a_table(node, t)) continue;
        qn_value *dx = QN_EMIT(qn_before(node), lookup_grad, t->codes, t->slopes, t->dy);
        qn_properties_copy(graph, &dx->producer->metadata, node->metadata);
        qn_replace_node(node, dx);
    }
    qn_free(terms);
    return graph->status;
}
