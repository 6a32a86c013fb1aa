#include "jobs/verify/sum_units.h"

#include <math.h>

#include "jobs/verify/checks.h"

/* Multiplies by the greatest entry of a scale, or by 0 if that is not a constant. */
static qn_status multiply_by_scale(double *unit, qn_plan *plan, const qn_value *scale) {
    qn_tensor *entries = NULL;
    double greatest = 0;
    if (qn_plan_is_constant(plan, scale)) QN_TRY(qn_plan_read_tensor(&entries, plan, scale));
    for (int64_t i = 0; entries && i < qn_tensor_count(entries); i++)
        greatest = fmax(greatest, qn_tensor_get(entries, i));
    qn_tensor_destroy(entries);
    *unit *= greatest;
    return QN_OK;
}

static bool passes_floats_on(const bool *reaches_output, const qn_node *node) {
    bool passes = false;
    for (int i = 0; i < node->output_count; i++)
        passes |= node->out[i] && (node->out[i]->is_output || reaches_output[node->out[i]->id]);
    return passes && node->op != &qn_op_quantize;
}

qn_status qn_find_sum_units(const double **out, const qn_program *program) {
    qn_graph *graph = program->graph;
    double *units = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof *units);
    bool *reaches_output = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    QN_TRY(graph->status);
    *out = units;
    QN_EACH_NODE_REVERSED (node, graph) {
        if (!passes_floats_on(reaches_output, node)) continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i]) reaches_output[node->in[i]->id] |= qn_type_is_float(node->in[i]->type);
        if (!(qn_is_integer_layer(node) || node->op == &qn_op_qmatmul) || node->out[0]->type != QN_F32) continue;
        double *unit = &units[node->out[0]->id];
        *unit = 1;
        QN_TRY(multiply_by_scale(unit, program->plan, node->in[QN_INT_A_SCALE]));
        QN_TRY(multiply_by_scale(unit, program->plan, node->in[QN_INT_B_SCALE]));
    }
    return QN_OK;
}
