/* Each layer's part in the error, against the same model in float. */
#include <math.h>

#include "jobs/analysis/analysis.h"
#include "passes/quantize/quantizers.h"

/* A layer is tried alone, and left out. */
enum { RUNS_FOR_EACH_LAYER = 2 };

static double decibels(double error) { return -20 * log10(error); }

typedef struct analysis {
    qn_owners owners;
    qn_reference outputs, results; /* the latter has each layer's result as a further output */
    qn_graph *exposed[2];
    double *errors, *clipped;
} analysis;

static qn_status expose_results(qn_graph **out, const qn_owners *o, qn_variant variant) {
    QN_TRY(qn_make_variant(out, o, variant, QN_NO_LAYERS));
    for (int layer = 0; layer < o->count; layer++)
        qn_graph_add_output(*out,
                            (qn_port){.value = qn_graph_find(*out, o->layer[layer].result->name), .type = QN_F32});
    return (*out)->status;
}

static qn_status find_accumulated_errors(analysis *a) {
    qn_score whole;
    QN_TRY(expose_results(&a->exposed[0], &a->owners, QN_ONLY_LAYERS));
    QN_TRY(expose_results(&a->exposed[1], &a->owners, QN_ALL_BUT_LAYERS));
    QN_TRY(qn_reference_create(&a->results, &a->outputs.job, a->exposed[0], "reading each layer"));
    a->results.errors = a->errors;
    QN_TRY(qn_reference_compare(&whole, &a->results, a->exposed[1], NULL));
    qn_reference_release(&a->results);
    return QN_OK;
}

static json_t *width_of(const qn_value *operand) {
    const qn_node *node = qn_value_made_by(operand, &qn_op_fake_quant);
    if (!node) return json_null();
    const qn_quantizer quantizer = qn_quantizer_get(qn_range_holder(node));
    return json_integer(qn_quantizer_bits(&quantizer));
}

static json_t *mean_loss(const qn_score *score) { return qn_json_real(score->of[QN_METRIC_LOSS].value); }

static qn_status describe_layer(json_t *layers, const analysis *a, int index) {
    const qn_node *node = a->owners.layer[index].node;
    json_t *entry = json_pack("{s:o, s:s, s:i, s:o, s:o, s:n, s:o, s:o, s:n, s:n}", "name",
                              qn_json_text(qn_node_label(node)), "op", node->op_type, "order", index, "weight_bits",
                              width_of(node->in[1]), "act_bits", width_of(node->in[0]), "snr_alone", "snr_accumulated",
                              qn_json_real(decibels(a->errors[a->owners.graph->outputs.count + (size_t)index])),
                              "clipped", qn_json_real(a->clipped[index]), "loss_in_float", "error_in_float");
    return qn_json_append(layers, entry);
}

static qn_status add_trials(json_t *entry, analysis *a, int index) {
    qn_score in_float;
    QN_TRY(qn_try_variant(&in_float, &a->outputs, &a->owners, QN_ALL_BUT_LAYERS, qn_one_layer(index)));
    QN_TRY(qn_json_set(entry, "snr_alone", qn_json_real(decibels(a->owners.layer[index].error_alone))));
    QN_TRY(qn_json_set(entry, "loss_in_float", mean_loss(&in_float)));
    return qn_json_set(entry, "error_in_float", qn_json_real(in_float.of[QN_METRIC_OUTPUT_ERROR].value));
}

static qn_status analyse(json_t **out, analysis *a, const qn_job *job, const qn_graph *prepared) {
    qn_owners *o = &a->owners;
    const qn_job *few = &a->outputs.job;
    qn_score whole;
    QN_TRY(qn_rank_layers_against(o, &a->outputs, job, prepared, job->options, RUNS_FOR_EACH_LAYER));
    a->errors = qn_graph_alloc(o->graph, o->graph->outputs.count + (size_t)o->count, sizeof(double));
    a->clipped = qn_graph_alloc(o->graph, (size_t)o->count, sizeof(double));
    QN_TRY(o->graph->status);
    QN_TRY(find_accumulated_errors(a));
    QN_TRY(qn_try_variant(&whole, &a->outputs, o, QN_ALL_BUT_LAYERS, QN_NO_LAYERS));
    QN_TRY(
        qn_json_give(out, json_pack("{s:I, s:o, s:o, s:i, s:i, s:[], s:[]}", "samples", (json_int_t)few->samples.count,
                                    "loss", mean_loss(&whole), "float_loss", mean_loss(&a->outputs.score), "tried",
                                    o->tried, "groups", o->groups, "layers", "tensors")));
    QN_TRY(qn_list_histograms(json_object_get(*out, "tensors"), a->clipped, few, o));
    json_t *layers = json_object_get(*out, "layers");
    for (int place = 0; place < o->count; place++) QN_TRY(describe_layer(layers, a, o->ranking[place]));
    qn_progress progress = qn_progress_begin(job->context, "leaving each layer in float", "layers", o->tried);
    for (int place = 0; place < o->tried; place++) {
        QN_TRY(add_trials(json_array_get(layers, (size_t)place), a, o->ranking[place]));
        qn_progress_update(&progress, place + 1, NAN);
    }
    return QN_OK;
}

qn_status qn_job_sensitivity(json_t **out, const qn_job *job, const qn_graph *prepared) {
    analysis a = {0};
    const qn_status status = analyse(out, &a, job, prepared);
    qn_reference_release(&a.outputs);
    qn_reference_release(&a.results);
    for (int i = 0; i < QN_COUNTOF(a.exposed); i++) qn_graph_destroy(a.exposed[i]);
    qn_graph_destroy(a.owners.graph);
    return status;
}
