/* The device against ref. The device runs the job's own plan at its full batch, for the codes, and beside it one that
 * also writes the int32 sums, which may take another path through a kernel. One run of ref serves both. */
#include <math.h>
#include <string.h>

#include "jobs/verify/lockstep.h"
#include "ops/dynamic_range.h"
#include "quant/stage.h"

enum { LEAST_SAMPLES = 2 };
enum { CODES, SUMS, SUBJECTS };
/* What ref gets through in some seconds. */
#define REF_MULTIPLY_BUDGET 2e10

typedef struct kernel_check {
    qn_device *ref;
    qn_program reference, with_sums;
    qn_lockstep lockstep[SUBJECTS];
    qn_finding of_sums;
    qn_view batch;
    int *places;
    int64_t samples;
} kernel_check;

/* Only reshaping changes the length of the first axis and leaves each sample's rows together. */
static bool keeps_rows(const qn_node *node) {
    bool keeps = node->op->lower == qn_op_reshape.lower;
    for (int i = 0; i < node->input_count; i++)
        keeps |= node->in[i] && node->in[i]->shape.rank > 0 && node->in[i]->shape.dim[0] == node->out[0]->shape.dim[0];
    return keeps;
}

/* Whether each tensor holds one part for each sample, so that ref can take only some of the batch. An AbsMax or
 * a DynamicRange is over the whole batch, but that does no harm: the lockstep run copies ref's result to the device. */
static bool keeps_samples_apart(const qn_program *whole, const qn_program *part) {
    for (size_t n = 0; n < qn_plan_node_count(whole->plan); n++) {
        const qn_node *node = qn_plan_node(whole->plan, n);
        if (!node->out[0] || node->op == &qn_op_abs_max || node->op == &qn_op_dynamic_range) continue;
        if (node->op->flags & QN_OP_EACH_RUN) continue; /* weights */
        const qn_value *twin = qn_graph_find(part->graph, node->out[0]->name);
        if (!keeps_rows(node)) return false;
        if (twin && !qn_follows_batch(&node->out[0]->shape, whole->batch, &twin->shape, part->batch)) return false;
    }
    return true;
}

static int64_t samples_to_check(const qn_verification *v) {
    const int64_t available = v->job->samples.count;
    if (qn_option_is(v->job->options, "ref-samples", "all")) return available;
    const double multiplies = qn_count_multiplies(v->deployed->graph) / v->deployed->batch;
    const double affordable =
        fmax(fmin(REF_MULTIPLY_BUDGET / multiplies, (double)qn_option_int(NULL, "ref-samples")), LEAST_SAMPLES);
    return QN_MIN(qn_option_int_or(v->job->options, "ref-samples", (int64_t)affordable), available);
}

/* The i-th of `count` positions that run evenly from 0 to size - 1. */
static int64_t spread(int64_t i, int64_t count, int64_t size) {
    return count > 1 ? (int64_t)((double)i * (double)(size - 1) / (double)(count - 1) + 0.5) : 0;
}

/* Spreads the chosen samples over the device's batch, first and last place included, among other samples. */
static qn_status load_chosen(kernel_check *check, const qn_verification *v, int64_t first, int count) {
    const qn_samples *samples = &v->job->samples;
    qn_program *subject = v->deployed;
    for (int i = 0; i < subject->batch; i++) subject->rows[i] = qn_samples_row(samples, (first + i) % samples->count);
    for (int i = 0; i < check->reference.batch; i++) {
        const int chosen = QN_MIN(i, count - 1);
        check->places[i] = (int)spread(chosen, count, subject->batch);
        check->reference.rows[i] = qn_samples_row(samples, spread(first + chosen, check->samples, samples->count));
        subject->rows[check->places[i]] = check->reference.rows[i];
    }
    if (check->reference.batch == subject->batch)
        memcpy(subject->rows, check->reference.rows, (size_t)subject->batch * sizeof(int64_t));
    QN_TRY(qn_program_load(subject));
    QN_TRY(qn_program_load(&check->reference));
    return qn_share_batch(&check->with_sums, check->with_sums.batch == subject->batch ? subject : &check->reference,
                          &check->batch);
}

static qn_status plan_programs(kernel_check *check, const qn_verification *v) {
    const qn_compile_config sums = {.with_sums = true};
    qn_device *device = v->job->context->device;
    const int batch = v->deployed->batch;
    QN_TRY(qn_device_open(&check->ref, "ref", &(qn_device_config){.threads = device->config.threads}));
    QN_TRY(
        qn_inference_create(&check->reference, v->job, check->ref, v->int8, (int)QN_MIN(check->samples, batch), sums));
    if (check->reference.batch != batch && !keeps_samples_apart(v->deployed, &check->reference)) {
        qn_program_release(&check->reference);
        QN_TRY(qn_inference_create(&check->reference, v->job, check->ref, v->int8, batch, sums));
    }
    /* A dynamic range can be compared only on ref's own batch. */
    const bool is_dynamic = qn_activations_of(v->deployed->graph) == QN_ACTIVATIONS_DYNAMIC;
    return qn_inference_create(&check->with_sums, v->job, device, v->int8, is_dynamic ? check->reference.batch : batch,
                               sums);
}

static qn_status compare_with_ref(qn_finding *finding, kernel_check *check, const qn_verification *v) {
    const qn_context *context = v->job->context;
    qn_lockstep_rules rules = {.every_tensor = true, .subject = context->device->name, .reference = "ref"};
    const bool is_same_batch = check->reference.batch == v->deployed->batch;
    check->of_sums.wants_evidence = finding->wants_evidence;
    QN_TRY(qn_lockstep_begin(&check->lockstep[CODES], v->deployed, &check->reference, rules, finding));
    rules.skips_weights = true;
    QN_TRY(qn_lockstep_begin(&check->lockstep[SUMS], &check->with_sums, &check->reference, rules, &check->of_sums));
    check->places = qn_alloc((size_t)check->reference.batch, sizeof(int));
    if (!check->places) return QN_ERR_NO_MEMORY;
    for (qn_lockstep *l = check->lockstep; l < check->lockstep + SUBJECTS; l++)
        l->places = l->subject->batch == check->reference.batch ? NULL : check->places;
    qn_progress progress = qn_progress_begin(context, "verifying kernels", "samples", check->samples);
    for (int64_t done = 0; done < check->samples;) {
        const int count = (int)QN_MIN(check->reference.batch, check->samples - done);
        QN_TRY(load_chosen(check, v, done, count));
        QN_TRY(qn_lockstep_run(check->lockstep, SUBJECTS, is_same_batch ? v->deployed->batch : count));
        qn_progress_update(&progress, done += count, NAN);
    }
    if (finding->failed) return QN_OK; /* a fault of the job's own plan comes first */
    *finding = check->of_sums;
    check->of_sums = (qn_finding){0};
    return QN_OK;
}

static qn_status check_kernels(qn_checking *c) {
    const qn_verification *v = c->verification;
    kernel_check *check = c->state;
    const qn_lockstep *codes = &check->lockstep[CODES], *sums = &check->lockstep[SUMS];
    const bool skipped = strcmp(v->job->context->device->name, "ref") == 0;
    if (!skipped) {
        check->samples = samples_to_check(v);
        QN_TRY(plan_programs(check, v));
        QN_TRY(compare_with_ref(&c->finding, check, v));
    }
    QN_TRY(qn_json_set(c->details, "skipped", json_boolean(skipped)));
    QN_TRY(qn_json_set(c->details, "samples", json_integer(check->samples)));
    QN_TRY(qn_json_set(c->details, "values", json_integer(codes->values + sums->values)));
    return qn_json_set(c->details, "mismatches", json_integer(codes->mismatches + sums->mismatches));
}

static void release(void *state) {
    kernel_check *check = state;
    for (int i = 0; i < SUBJECTS; i++) qn_lockstep_release(&check->lockstep[i]);
    qn_program_release(&check->reference);
    qn_program_release(&check->with_sums);
    qn_device_close(check->ref);
    qn_arrays_release(&check->of_sums.evidence);
    qn_free(check->batch.room);
    qn_free(check->places);
}

const qn_check qn_check_kernels = {
    .key = "kernels", .state_size = sizeof(kernel_check), .finish = check_kernels, .release = release};
