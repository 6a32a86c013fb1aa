#include "jobs/calibrate/statistics.h"

#include <math.h>

#include "ops/branches.h"
#include "passes/quantize/quantizers.h"
#include "passes/tokens/weights.h"

/* Also lists the activations, the first time. */
static qn_status read_ranges(qn_activation_list *out, const qn_graph *model) {
    size_t count = 0;
    QN_EACH_NODE (node, model) count += qn_has_own_range(node);
    if (!out->item) out->item = qn_alloc(count, sizeof *out->item);
    if (!out->item) return QN_ERR_NO_MEMORY;
    out->count = 0;
    QN_EACH_NODE (node, model) {
        if (!qn_has_own_range(node)) continue;
        const qn_tensor *range = node->in[QN_IN_RANGE]->data;
        out->item[out->count].name = node->out[0]->name;
        out->item[out->count++].seen.range =
            (qn_interval){(float)qn_tensor_get(range, 0), (float)qn_tensor_get(range, 1)};
    }
    return QN_OK;
}

/* Decoders join their cache to the new keys and values before they read it, so that one range serves both. */
static qn_status check_empty_cache(const qn_program *program) {
    bool is_implied = false;
    for (size_t i = 0; i < program->feed_count; i++) is_implied |= program->feeds[i].implied == QN_CACHE;
    QN_EACH_NODE (node, program->graph)
        if (is_implied && qn_has_own_range(node) && qn_shape_count(&node->out[0]->shape) == 0)
            return qn_fail(
                QN_ERR_INVALID,
                "%s: '%s' is empty while the cache is, and so would get no range; give the cache's arrays too",
                qn_data_name(program->samples.data), node->out[0]->name);
    return QN_OK;
}

static qn_status run_for_ranges(qn_program *program, const qn_job *job, qn_graph *model, qn_observers which) {
    QN_TRY(qn_job_begin_folded(program, job, model));
    QN_TRY(check_empty_cache(program));
    QN_TRY(qn_graph_blame(model, qn_observe_ranges(program->graph, which)));
    QN_TRY(qn_program_plan(program, job->context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(program, job, "calibrating", NULL, NULL));
    return qn_program_store_state(program, model);
}

static qn_status observe(qn_activation_list *out, const qn_job *job, qn_graph *model, qn_observers which) {
    qn_program program = {0};
    const qn_status status = run_for_ranges(&program, job, model, which);
    qn_program_release(&program);
    return status == QN_OK ? read_ranges(out, model) : status;
}

/* Marks the activations in branches that saw nothing, and gives the If of the last one, or NULL. */
static const qn_node *find_untaken(qn_activation_list *activations, const qn_graph *model,
                                   const qn_branches *branches) {
    const qn_node *owner = NULL;
    for (qn_activation *a = activations->item; a < activations->item + activations->count; a++) {
        const qn_value *value = qn_graph_find(model, a->name);
        a->is_never_taken = qn_branch_of(branches, value)->owner && qn_has_empty_range(value->producer);
        if (a->is_never_taken) owner = qn_branch_of(branches, value)->owner;
    }
    return owner;
}

/* A branch that no sample takes still needs ranges, so it is then run on all of them. */
qn_status qn_find_ranges(qn_activation_list *out, const qn_job *job, qn_graph *model) {
    qn_branches branches;
    *out = (qn_activation_list){0};
    QN_TRY(observe(out, job, model, QN_OBSERVE_TAKEN_BRANCHES));
    QN_TRY(qn_find_branches(&branches, &model->pool, model, QN_READERS_BEFORE_OUTPUTS));
    const qn_node *owner = find_untaken(out, model, &branches);
    if (!owner) return QN_OK;
    const qn_status status = observe(out, job, model, QN_OBSERVE_EMPTY_RANGES);
    if (status == QN_ERR_INVALID || status == QN_ERR_UNSUPPORTED)
        return qn_fail_in(status, "no sample takes a branch of If '%s': add some that do, or skip its layers",
                          qn_node_label(owner));
    qn_device_note(job->context->device,
                   "no sample takes a branch of If '%s': its ranges come from samples that take the other, and later "
                   "ranges may not cover its results",
                   qn_node_label(owner));
    return status;
}

typedef struct counter {
    const qn_value *counts, *peaks; /* the peaks may be NULL */
    int parts;
    bool is_in_branch;
    int64_t samples; /* that were counted */
} counter;

typedef struct counting {
    qn_activation_list *activations;
    qn_program program;
    qn_branches branches;
    counter *counters;
    int32_t *counts;
    bool with_peaks;
} counting;

/* Keeps what was counted in a branch, or zeros if the run does not take that. */
static qn_value *keep_if_taken(qn_graph *graph, const qn_branch *branch, qn_value *counted, qn_type type,
                               qn_shape shape) {
    if (branch->owner)
        counted = qn_emit_if_taken((qn_cursor){graph, NULL, counted->name}, branch, 0, counted,
                                   qn_graph_add_array(graph, counted->name, ".zeros", type, shape, NULL));
    counted->is_kept = true;
    return counted;
}

static counter emit_counter(const counting *c, const qn_activation *activation, qn_value *used) {
    qn_graph *graph = c->program.graph;
    qn_value *x = qn_graph_find(graph, activation->name);
    const qn_cursor after = {graph, x->producer->next, x->name};
    const float ends[] = {activation->seen.range.low, activation->seen.range.high};
    const int parts = qn_sample_parts(x, c->program.batch);
    qn_value *counts = QN_EMIT(after, histogram, qn_emit_void_padding(after, x),
                               qn_graph_add_array(graph, x->name, ".seen", QN_F32, (qn_shape){1, {2}}, ends), used);
    qn_set_int(counts->producer, "samples", parts);
    const qn_branch *branch = qn_branch_of(&c->branches, activation->is_never_taken ? NULL : x);
    counter made = {.parts = parts, .is_in_branch = branch->owner != NULL};
    made.counts = keep_if_taken(graph, branch, counts, QN_I32, (qn_shape){1, {QN_HISTOGRAM_BINS}});
    if (!c->with_peaks) return made;
    qn_value *peaks = QN_EMIT(after, abs_max, qn_emit_zero_padding(after, x));
    if (parts > 1) qn_set_int(peaks->producer, "axis", 0);
    made.peaks =
        keep_if_taken(graph, branch, peaks, QN_F32, parts > 1 ? (qn_shape){1, {x->shape.dim[0]}} : (qn_shape){1, {1}});
    return made;
}

static qn_status add_peaks(double *sum, qn_plan *plan, const counter *c, int samples) {
    qn_tensor *peaks = NULL;
    QN_TRY(qn_plan_read_tensor(&peaks, plan, c->peaks));
    const int64_t rows = qn_tensor_count(peaks) / c->parts;
    for (int sample = 0; sample < samples; sample++) {
        double peak = 0;
        for (int64_t row = 0; row < rows; row++)
            peak = fmax(peak, qn_tensor_get(peaks, sample % c->parts * rows + row));
        *sum += peak;
    }
    qn_tensor_destroy(peaks);
    return QN_OK;
}

static qn_status add_batch(void *state, int samples) {
    const counting *c = state;
    for (size_t i = 0; i < c->activations->count; i++) {
        qn_distribution *seen = &c->activations->item[i].seen;
        QN_TRY(qn_plan_read(c->counts, c->program.plan, c->counters[i].counts, QN_PLAIN));
        bool is_taken = !c->counters[i].is_in_branch;
        for (int bin = 0; bin < QN_HISTOGRAM_BINS; bin++) {
            seen->counts[bin] += c->counts[bin];
            is_taken |= c->counts[bin] > 0;
        }
        if (!is_taken) continue;
        c->counters[i].samples += samples;
        if (c->with_peaks) QN_TRY(add_peaks(&seen->mean_peak, c->program.plan, &c->counters[i], samples));
    }
    return QN_OK;
}

static qn_status count_values(counting *c, const qn_job *job, const qn_graph *model) {
    qn_program *program = &c->program;
    if (!c->counters || !c->counts) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_job_begin_folded(program, job, model));
    qn_graph *graph = program->graph;
    QN_TRY(qn_bypass_quantizers(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_find_branches(&c->branches, &graph->pool, graph, QN_READERS_BEFORE_OUTPUTS));
    qn_value *used = qn_graph_add_value(graph, QN_SAMPLES_USED, "");
    qn_graph_add_input(graph, (qn_port){.value = used, .type = QN_I32, .has_shape = true});
    for (size_t i = 0; i < c->activations->count; i++) c->counters[i] = emit_counter(c, &c->activations->item[i], used);
    QN_TRY(qn_program_plan(program, job->context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(program, job, "counting values", add_batch, c));
    for (size_t i = 0; i < c->activations->count; i++) {
        qn_distribution *seen = &c->activations->item[i].seen;
        QN_TRY(qn_ranks_reduce(program->ranks, seen->counts, QN_HISTOGRAM_BINS, QN_SUM_I64));
        QN_TRY(qn_ranks_reduce(program->ranks, &seen->mean_peak, 1, QN_SUM_F64));
        QN_TRY(qn_ranks_reduce(program->ranks, &c->counters[i].samples, 1, QN_SUM_I64));
        seen->mean_peak /= (double)QN_MAX(c->counters[i].samples, 1);
    }
    return QN_OK;
}

qn_status qn_count_values(qn_activation_list *activations, const qn_job *job, const qn_graph *model, bool with_peaks) {
    counting c = {.activations = activations,
                  .with_peaks = with_peaks,
                  .counters = qn_alloc(activations->count, sizeof(counter)),
                  .counts = qn_alloc(QN_HISTOGRAM_BINS, sizeof(int32_t))};
    const qn_status status = count_values(&c, job, model);
    qn_program_release(&c.program);
    qn_free(c.counters);
    qn_free(c.counts);
    return status;
}
