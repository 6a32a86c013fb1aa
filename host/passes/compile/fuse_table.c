/* Dequantize, elementwise functions of that one tensor, quantize: there are only 256 results, so the chain becomes a
 * table. The device builds it by running the chain on every code, so that it follows scales that change. */
#include "passes/compile/fusion.h"

enum { LONGEST_CHAIN = 64 };

/* The nodes that compute a value from one tensor of codes, in an order in which they can run. */
typedef struct chain {
    qn_value *codes;
    const qn_node *node[LONGEST_CHAIN];
    qn_value *twin[LONGEST_CHAIN]; /* each node's result for every code */
    int count, entered;
} chain;

static int position_of(const chain *c, const qn_value *value) {
    for (int i = 0; i < c->count; i++)
        if (c->node[i]->out[0] == value) return i;
    return -1;
}

static bool is_setting(const qn_node *node, int slot) {
    const qn_value *value = node->in[slot];
    return !value || qn_slot_in(node->op->on_host, slot) || (value->data && qn_shape_count(&value->shape) == 1);
}

static bool collect(chain *c, const qn_value *value) {
    const qn_node *node = value->producer;
    if (position_of(c, value) >= 0) return true;
    if (!node || c->entered++ == LONGEST_CHAIN) return false;
    if (qn_activation_dequantizer(value)) {
        if (c->codes && c->codes != node->in[QN_IN_X]) return false;
        c->codes = node->in[QN_IN_X];
    } else {
        if (!(node->op->flags & QN_OP_ELEMENTWISE)) return false;
        for (int i = 0; i < node->input_count; i++)
            if (!is_setting(node, i) && !collect(c, node->in[i])) return false;
    }
    c->node[c->count++] = node;
    return true;
}

static qn_value *add_every_code(qn_cursor at) {
    uint8_t bytes[UINT8_MAX + 1];
    for (int code = 0; code <= UINT8_MAX; code++) bytes[code] = (uint8_t)code;
    return qn_graph_add_array(at.graph, at.stem, ".every_code", QN_U8, (qn_shape){1, {QN_COUNTOF(bytes)}}, bytes);
}

qn_value *qn_codes_behind(const qn_value *value) {
    chain c = {0};
    if (!collect(&c, value) || !c.codes || c.codes->data) return NULL;
    return qn_shape_equal(&c.codes->shape, &value->shape) ? c.codes : NULL;
}

qn_value *qn_emit_for_every_code(qn_cursor at, const qn_value *value) {
    chain c = {0};
    qn_value *every_code = add_every_code(at);
    if (!collect(&c, value)) return every_code; /* only if the graph has failed */
    for (int i = 0; i < c.count; i++) {
        const qn_node *node = c.node[i];
        c.twin[i] = qn_emit_twin(at, node, node->op == &qn_op_dequantize ? every_code : node->in[0]);
        for (int slot = 0; slot < node->input_count; slot++) {
            const int source = position_of(&c, node->in[slot]);
            if (source >= 0) qn_node_set_input(c.twin[i]->producer, slot, c.twin[source]);
        }
    }
    return c.twin[position_of(&c, value)];
}

static qn_node *emit_table(qn_cursor at, const qn_node *quantize) {
    qn_node *table = qn_emit_twin(at, quantize, qn_emit_for_every_code(at, quantize->in[QN_IN_X]))->producer;
    const qn_own_kernels *own = qn_quantizer_get(quantize).formula->kernels;
    if (own) qn_set_text(table, "formula", own->for_tables->name);
    return table;
}

/* `table` computes for every code what `node` computes for `codes`. */
static void replace_by_lookups(qn_node *node, qn_node *table, qn_value *codes, const char *name) {
    const qn_cursor at = qn_before(node);
    qn_node_set_output(table, QN_OUT_SEEN, node->out[QN_OUT_SEEN]);
    for (int slot = QN_OUT_MASK; slot >= QN_OUT_Y; slot--) {
        if (!node->out[slot]) continue;
        qn_node *lookup = QN_EMIT_NODE(at, lookup, codes, qn_node_need_output(table, slot, ".pass"));
        lookup->name = name;
        qn_node_set_output(lookup, 0, node->out[slot]);
    }
    qn_node_remove(node);
}

void qn_fuse_table(qn_node *quantize) {
    const qn_value *x = quantize->in[QN_IN_X];
    qn_value *codes = qn_codes_behind(x);
    if (!codes) return;
    const char *name = qn_node_label(x->producer->op == &qn_op_dequantize ? quantize : x->producer);
    replace_by_lookups(quantize, emit_table(qn_before(quantize), quantize), codes, name);
}

void qn_fuse_joined_tables(qn_node *join) {
    const qn_node *a = qn_value_made_by(join->in[QN_INT_A], &qn_op_lookup);
    const qn_node *b = qn_value_made_by(join->in[QN_INT_B], &qn_op_lookup);
    qn_value *codes = a ? a->in[0] : join->in[QN_INT_A];
    if ((!a && !b) || codes != (b ? b->in[0] : join->in[QN_INT_B])) return;
    const qn_cursor at = qn_before(join);
    qn_node *table = qn_emit_twin(at, join, join->in[0])->producer;
    qn_node_set_input(table, QN_INT_A, a ? a->in[1] : add_every_code(at));
    qn_node_set_input(table, QN_INT_B, b ? b->in[1] : add_every_code(at));
    replace_by_lookups(join, table, codes, qn_node_label(join));
}
