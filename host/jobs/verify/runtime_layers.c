/* Float parts round differently in each runtime, and a code that flips changes all that follows. So the model is cut at
 * every tensor of codes and after every integer layer: the runtime's result there becomes an output, and its readers
 * get quench's as an input. Each layer keeps its quantizers around it, and so is fused as in the whole model. A
 * dynamic layer is cut at its float input instead, so that the runtime finds the range and the codes too. So is a
 * product with packed weights. */
#include <math.h>
#include <string.h>

#include "jobs/verify/runtime.h"
#include "ops/contrib/packed_weights.h"
#include "ops/dynamic_range.h"

/* Groups are summed on integers, but the sums of a row are added in float, in any order. */
#define GROUPS_TOLERANCE 1e-4

typedef struct cut {
    const qn_node *node;          /* of the program */
    bool is_exact, is_float_part; /* the result of a float part is not compared */
    bool adds_groups;
} cut;

typedef struct cutting {
    const qn_program *program;
    qn_graph *graph;
    cut *cuts;
    size_t count, inputs; /* the model's own inputs come first */
    qn_tensor **given, **results;
} cutting;

static bool is_integer_product(const qn_node *node) { return qn_is_integer_layer(node) || node->op == &qn_op_qmatmul; }

/* A table stands for float functions, which the runtime may approximate in its own way. */
static bool is_exact(const qn_node *node) {
    const bool moves_codes =
        node->op->flags & QN_OP_MOVES_CODES || node->op->kind == QN_KIND_COPIER || node->op->kind == QN_KIND_JOIN;
    return moves_codes || (node->op->flags & QN_OP_EXACT && node->op != &qn_op_quantize && node->op != &qn_op_lookup);
}

static qn_port port_of(qn_value *value, const qn_tensor *tensor) {
    return (qn_port){.value = value, .type = tensor->type, .has_shape = true, .shape = tensor->shape};
}

/* quench holds the file's int8 codes as uint8, 128 higher. */
static qn_status read_as_stored(qn_tensor **out, qn_plan *plan, const qn_value *ours, qn_type stored) {
    QN_TRY(qn_plan_read_tensor(out, plan, ours));
    if (ours->type != QN_U8 || stored != QN_I8) return QN_OK;
    for (int64_t i = 0; i < qn_tensor_count(*out); i++) ((uint8_t *)(*out)->values)[i] ^= 0x80;
    (*out)->type = QN_I8;
    return QN_OK;
}

static qn_status add_cut(cutting *c, cut at, qn_value *theirs, const qn_value *ours) {
    qn_tensor **given = &c->given[c->inputs + c->count];
    c->cuts[c->count++] = at;
    QN_TRY(read_as_stored(given, c->program->plan, ours, theirs->type));
    qn_value *input = qn_graph_add_value(c->graph, theirs->name, ".given");
    qn_value_replace_uses(theirs, input);
    qn_graph_add_input(c->graph, port_of(input, *given));
    qn_graph_add_output(c->graph, port_of(theirs, *given));
    return c->graph->status;
}

/* The file gives a dynamic layer its input as it is, and not in rows. */
static qn_status cut_before_range(cutting *c, const qn_node *node) {
    const qn_value *ours = node->in[0];
    qn_value *theirs = qn_graph_find(c->graph, ours->name);
    const bool is_quantized_there = theirs && qn_value_first_reader(theirs, &qn_op_dynamic_quantize_linear);
    if (!is_quantized_there && qn_value_made_by(ours, &qn_op_reshape)) {
        ours = ours->producer->in[0];
        theirs = qn_graph_find(c->graph, ours->name);
    }
    if (!theirs || !theirs->producer || theirs->is_output) return QN_OK;
    return add_cut(c, (cut){.node = node, .is_float_part = true}, theirs, ours);
}

/* The dynamic layer whose result a Reshape takes out of rows, or NULL. */
static const qn_node *layer_in_rows(const cutting *c, const qn_node *node) {
    const qn_node *layer = node->op == &qn_op_reshape ? qn_value_made_by(node->in[0], &qn_op_qgemm) : NULL;
    return layer && qn_is_dynamic_scale(layer->in[QN_INT_A_SCALE]) && !qn_graph_find(c->graph, node->in[0]->name)
               ? layer
               : NULL;
}

static qn_status cut_after(cutting *c, const qn_node *node, const qn_value *ours) {
    qn_value *theirs = qn_graph_find(c->graph, ours->name);
    if (!theirs || !theirs->producer) return QN_OK;
    if (qn_reads_packed_weights(theirs->producer))
        return add_cut(
            c, (cut){.node = node, .is_exact = true, .adds_groups = theirs->producer->op == &qn_op_matmul_nbits},
            theirs, ours);
    if (ours->type == QN_F32 && qn_value_first_reader(theirs, &qn_op_matmul_nbits))
        return add_cut(c, (cut){.node = node, .is_float_part = true}, theirs, ours);
    if (layer_in_rows(c, node)) node = layer_in_rows(c, node);
    const bool holds_sums =
        theirs->producer->op == &qn_op_conv_integer || theirs->producer->op == &qn_op_matmul_integer;
    if (ours->type != QN_U8 && ours->type != QN_I8 && !holds_sums && !is_integer_product(node)) return QN_OK;
    return add_cut(c, (cut){.node = node, .is_exact = holds_sums || is_exact(node)}, theirs, ours);
}

static qn_status cut_model(cutting *c) {
    qn_plan *plan = c->program->plan;
    for (size_t i = 0; i < c->inputs; i++) {
        qn_port *port = &c->graph->inputs.port[i];
        QN_TRY(qn_plan_read_tensor(&c->given[i], plan, c->program->feeds[i].input));
        *port = port_of(port->value, c->given[i]);
    }
    QN_TRY(qn_infer_shapes(c->graph));
    qn_graph_clear_outputs(c->graph);
    for (size_t n = 0; n < qn_plan_node_count(plan); n++) {
        const qn_node *node = qn_plan_node(plan, n);
        if (node->op == &qn_op_dynamic_range) QN_TRY(cut_before_range(c, node));
        QN_TRY(qn_plan_run_node(plan, n));
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) QN_TRY(cut_after(c, node, node->out[i]));
    }
    c->graph->header.source = NULL;
    qn_graph_drop_dead(c->graph);
    return c->graph->status;
}

static double allowed_difference(const cut *at, const qn_tensor *ours) {
    double greatest = 0;
    for (int64_t i = at->adds_groups ? qn_tensor_count(ours) : 0; i-- > 0;)
        greatest = fmax(greatest, fabs(qn_tensor_get(ours, i)));
    return at->is_exact ? GROUPS_TOLERANCE * greatest : 1;
}

static qn_status compare(qn_finding *finding, const cut *at, const qn_tensor *ours, const qn_tensor *theirs) {
    if (at->is_float_part || qn_tensor_equal(ours, theirs)) return QN_OK;
    if (qn_tensor_count(ours) != qn_tensor_count(theirs)) {
        qn_finding_set(finding, at->node, "the runtime gives it the shape %s", qn_shape_text(&theirs->shape).text);
        return QN_OK;
    }
    const double allowed = allowed_difference(at, ours);
    int64_t count = 0, first = 0;
    for (int64_t i = qn_tensor_count(ours); i-- > 0;)
        if (!(fabs(qn_tensor_get(ours, i) - qn_tensor_get(theirs, i)) <= allowed)) count++, first = i;
    if (count == 0) return QN_OK;
    qn_finding_set(finding, at->node,
                   "on the same input, %lld of %lld values differ; the first is %.9g in the runtime and %.9g in quench",
                   (long long)count, (long long)qn_tensor_count(ours), qn_tensor_get(theirs, first),
                   qn_tensor_get(ours, first));
    return finding->wants_evidence ? qn_evidence_compare(&finding->evidence, theirs, ours) : QN_OK;
}

static qn_status run_and_compare(qn_finding *finding, int64_t *values, cutting *c, const qn_verification *v) {
    qn_runtime_model *session = NULL;
    QN_TRY(cut_model(c));
    if (c->count == 0) return QN_OK;
    QN_TRY(v->runtime->open(&session, v->library, c->graph));
    qn_status status = v->runtime->run(c->results, session, c->given);
    v->runtime->close(session);
    for (size_t i = 0; status == QN_OK && i < c->count && !finding->failed; i++) {
        status = compare(finding, &c->cuts[i], c->given[c->inputs + i], c->results[i]);
        if (c->cuts[i].is_exact) *values += qn_tensor_count(c->results[i]);
    }
    return status;
}

qn_status qn_runtime_compare_layers(qn_finding *finding, int64_t *values, const qn_verification *v) {
    const qn_graph *model = v->int8;
    const size_t most = (size_t)model->value_count;
    cutting c = {.program = v->deployed, .inputs = model->inputs.count};
    QN_TRY(qn_graph_clone(&c.graph, model));
    c.cuts = qn_graph_alloc(c.graph, most, sizeof(cut));
    c.given = qn_graph_alloc(c.graph, most, sizeof(qn_tensor *));
    c.results = qn_graph_alloc(c.graph, most, sizeof(qn_tensor *));
    const qn_status status = c.graph->status == QN_OK ? run_and_compare(finding, values, &c, v) : c.graph->status;
    for (size_t i = 0; c.given && c.results && i < most; i++) {
        qn_tensor_destroy(c.given[i]);
        qn_tensor_destroy(c.results[i]);
    }
    qn_graph_destroy(c.graph);
    return status;
}
