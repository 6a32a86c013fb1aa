/* Ranks layers by the error that each causes alone. That takes a run of the model for each, so the runs have a budget:
 * a deeper model is first tried in groups of neighbouring layers, and then layer by layer in the worst groups. */
#include <math.h>
#include <stdlib.h>

#include "jobs/analysis/analysis.h"
#include "jobs/gate.h"

#define MULTIPLY_BUDGET 2e11

enum { LEAST_SAMPLES = 2, MOST_SAMPLES = 512 };

static void spend_runs(qn_owners *o, const qn_options *options, int runs_for_each) {
    const int64_t runs =
        qn_option_is(options, "sensitivity-runs", "all") ? INT64_MAX : qn_option_int(options, "sensitivity-runs");
    const bool affords_all = (int64_t)o->count * runs_for_each <= runs;
    o->tried = affords_all ? o->count : (int)(runs / (runs_for_each + 1));
    o->groups = affords_all ? 0 : o->tried;
}

static qn_status begin_reference(qn_reference *reference, const qn_job *job, const qn_owners *o) {
    qn_graph *exact = NULL;
    qn_job few;
    QN_TRY(qn_job_within_budget(&few, job, o->graph, MULTIPLY_BUDGET / QN_MAX(o->tried + o->groups, 1), LEAST_SAMPLES,
                                MOST_SAMPLES));
    qn_status status = qn_make_variant(&exact, o, QN_ONLY_LAYERS, QN_NO_LAYERS);
    if (status == QN_OK) status = qn_reference_create(reference, &few, exact, "running in float");
    qn_graph_destroy(exact);
    return status;
}

qn_status qn_try_variant(qn_score *out, qn_reference *reference, const qn_owners *o, qn_variant variant,
                         qn_layer_span layers) {
    qn_graph *model = NULL;
    qn_status status = qn_make_variant(&model, o, variant, layers);
    if (status == QN_OK) status = qn_reference_compare(out, reference, model, NULL);
    qn_graph_destroy(model);
    return status;
}

static qn_status try_alone(const qn_owners *o, qn_reference *reference, qn_layer_span layers) {
    qn_score alone;
    QN_TRY(qn_try_variant(&alone, reference, o, QN_ONLY_LAYERS, layers));
    for (int i = layers.first; i < layers.end; i++) o->layer[i].error_alone = qn_distance_of(&alone);
    return QN_OK;
}

static int worst_first(const void *first, const void *second) {
    const qn_owner *a = *(const qn_owner *const *)first, *b = *(const qn_owner *const *)second;
    if (a->error_alone > b->error_alone) return -1;
    return a->error_alone < b->error_alone ? 1 : (a > b) - (a < b);
}

/* Of the first `count` places. */
static qn_status sort_ranking(const qn_owners *o, int count) {
    const qn_owner **sorted = qn_alloc((size_t)count, sizeof(qn_owner *));
    if (!sorted) return QN_ERR_NO_MEMORY;
    for (int place = 0; place < count; place++) sorted[place] = &o->layer[o->ranking[place]];
    qsort(sorted, (size_t)count, sizeof(qn_owner *), worst_first);
    for (int place = 0; place < count; place++) o->ranking[place] = (int)(sorted[place] - o->layer);
    qn_free(sorted);
    return QN_OK;
}

static qn_status rank_groups(const qn_owners *o, qn_reference *reference, const qn_context *context) {
    qn_note(context, "the budget of runs allows trying %d of the %d layers alone: those in the worst of %d groups",
            o->tried, o->count, o->groups);
    qn_progress progress = qn_progress_begin(context, "quantizing each group alone", "groups", o->groups);
    for (int64_t group = 0; group < o->groups; group++) {
        const qn_layer_span layers = {(int)(group * o->count / o->groups), (int)((group + 1) * o->count / o->groups)};
        QN_TRY(try_alone(o, reference, layers));
        qn_progress_update(&progress, group + 1, NAN);
    }
    return sort_ranking(o, o->count);
}

qn_status qn_rank_layers_against(qn_owners *o, qn_reference *reference, const qn_job *job, const qn_graph *prepared,
                                 const qn_options *budget, int runs_for_each) {
    QN_TRY(qn_find_owners(o, job, prepared));
    spend_runs(o, budget, runs_for_each);
    QN_TRY(begin_reference(reference, job, o));
    for (int layer = 0; layer < o->count; layer++) o->ranking[layer] = layer;
    if (o->groups) QN_TRY(rank_groups(o, reference, job->context));
    qn_progress progress = qn_progress_begin(job->context, "quantizing each layer alone", "layers", o->tried);
    for (int place = 0; place < o->tried; place++) {
        QN_TRY(try_alone(o, reference, qn_one_layer(o->ranking[place])));
        qn_progress_update(&progress, place + 1, NAN);
    }
    return sort_ranking(o, o->tried);
}

/* The option is the report's, and must not change the model that a search chooses. */
qn_status qn_rank_layers(qn_owners *owners, const qn_job *job, const qn_graph *prepared) {
    qn_reference reference = {0};
    const qn_status status = qn_rank_layers_against(owners, &reference, job, prepared, NULL, 1);
    qn_reference_release(&reference);
    return status;
}
