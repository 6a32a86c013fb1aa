/* Runs the checks, and names the first layer that any of them faults. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "jobs/verify/pass.h"
#include "jobs/verify/shapes.h"
#include "ops/contrib/packed_weights.h"
#include "passes/halves/halves.h"
#include "quant/stage.h"

static const qn_check *const checks[] = {&qn_check_freeze, &qn_check_kernels, &qn_check_simulation,
                                         &qn_check_layers, &qn_check_float16, &qn_check_runtime};

enum { CHECK_COUNT = QN_COUNTOF(checks) };

void qn_finding_set(qn_finding *finding, const qn_node *layer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(finding->cause, sizeof finding->cause, format, args);
    va_end(args);
    snprintf(finding->layer, sizeof finding->layer, "%s", layer ? qn_node_label(layer) : "");
    finding->failed = true;
}

static const char *first_difference(const qn_checking *all, const qn_graph *deployed) {
    const char *unplaced = NULL; /* a layer that the int8 model lacks */
    QN_EACH_NODE (node, deployed)
        for (const qn_checking *c = all; c < all + CHECK_COUNT; c++)
            if (c->finding.layer[0] && strcmp(c->finding.layer, qn_node_label(node)) == 0) return c->finding.layer;
    for (int i = CHECK_COUNT - 1; i >= 0; i--)
        if (all[i].finding.layer[0]) unplaced = all[i].finding.layer;
    return unplaced;
}

/* Gives each check that applies its place in the result. The others are left without details. */
static qn_status list_checks(qn_checking *all, json_t *result, const qn_verification *v) {
    for (int i = 0; i < CHECK_COUNT; i++) {
        const bool is_left_out =
            (checks[i] == &qn_check_freeze && !v->prepared) || (checks[i] == &qn_check_runtime && v->why_no_runtime) ||
            (checks[i] == &qn_check_float16 && !(qn_keeps_halves(v->int8) && qn_stage_of(v->int8) == QN_STAGE_QDQ));
        json_t *details = is_left_out ? json_null() : json_pack("{s:b}", "ok", true);
        QN_TRY(qn_json_set(result, checks[i]->key, details));
        all[i] = (qn_checking){.check = checks[i], .verification = v, .details = is_left_out ? NULL : details};
    }
    return QN_OK;
}

static void release_check(qn_checking *c) {
    if (c->state && c->check->release) c->check->release(c->state);
    qn_free(c->state);
    c->state = NULL;
    qn_arrays_release(&c->finding.evidence);
}

static qn_status begin_check(qn_checking *c) {
    c->finding = (qn_finding){.wants_evidence = qn_option_text(c->verification->job->options, "dump") != NULL};
    c->state = qn_alloc(1, c->check->state_size);
    if (!c->state) return QN_ERR_NO_MEMORY;
    return c->check->begin ? c->check->begin(c) : QN_OK;
}

static qn_status finish_check(qn_checking *c) {
    const qn_finding *finding = &c->finding;
    const char *folder = qn_option_text(c->verification->job->options, "dump");
    QN_TRY(c->check->finish(c));
    QN_TRY(qn_evidence_write(c->details, &finding->evidence, folder, c->check->key));
    release_check(c);
    QN_TRY(qn_json_set(c->details, "ok", json_boolean(!finding->failed)));
    QN_TRY(qn_json_set(c->details, "layer", qn_json_text(finding->layer[0] ? finding->layer : NULL)));
    return qn_json_set(c->details, "cause", qn_json_text(finding->failed ? finding->cause : NULL));
}

static qn_status make_pass(const qn_verification *v, qn_checking *const *begun, int count) {
    QN_TRY(qn_verify_samples(v, begun, count));
    for (int i = 0; i < count; i++) QN_TRY(finish_check(begun[i]));
    return QN_OK;
}

/* The checks of samples share a pass, as far as a GPU has room for their plans together. */
static qn_status run_checks(qn_checking *all, const qn_verification *v) {
    const qn_context *context = v->job->context;
    qn_checking *begun[CHECK_COUNT];
    int count = 0;
    for (qn_checking *c = all; c < all + CHECK_COUNT; c++) {
        if (!c->details || !c->check->after_run) continue;
        qn_status status = begin_check(c);
        if (status == QN_ERR_NO_MEMORY && context->lacks_room && context->device->has_launcher && count > 0) {
            release_check(c);
            QN_TRY(make_pass(v, begun, count));
            count = 0;
            status = begin_check(c);
        }
        QN_TRY(status);
        begun[count++] = c;
    }
    QN_TRY(make_pass(v, begun, count));
    for (qn_checking *c = all; c < all + CHECK_COUNT; c++) {
        if (!c->details || c->check->after_run) continue;
        QN_TRY(begin_check(c));
        QN_TRY(finish_check(c));
    }
    return QN_OK;
}

qn_status qn_make_dump_folder(const qn_options *options) {
    const char *folder = qn_option_text(options, "dump");
    struct stat status;
    if (!folder || mkdir(folder, S_IRWXU | S_IRWXG | S_IRWXO) == 0) return QN_OK;
    const int error = errno == EEXIST ? ENOTDIR : errno;
    if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
        return qn_fail(QN_ERR_INVALID, "%s: cannot make the folder: %s", folder, strerror(error));
    char path[QN_MESSAGE_SIZE];
    snprintf(path, sizeof path, "%s/%s.npz", folder, checks[0]->key);
    return qn_file_check_writable(path);
}

/* A program that may also make the evaluation takes its samples, and no larger a batch. */
static qn_status plan_deployed(const qn_verification *v) {
    const qn_baseline *evaluation = v->baseline && v->baseline->int8 ? v->baseline : NULL;
    int batch = 0;
    QN_TRY(qn_job_choose_batch(&batch, v->job, v->int8));
    if (evaluation) batch = QN_MIN(batch, evaluation->results->batch);
    return qn_inference_create(v->deployed, evaluation ? evaluation->job : v->job, v->job->context->device, v->int8,
                               batch, (qn_compile_config){0});
}

static qn_status verify(json_t **out, qn_checking *all, const qn_verification *v) {
    const qn_job *job = v->job;
    qn_device *device = job->context->device;
    const unsigned quantized = QN_STAGE_BIT(FROZEN) | QN_STAGE_BIT(INT8) | QN_STAGE_BIT(MOBILE) | QN_STAGE_BIT(QDQ);
    if (v->prepared)
        QN_TRY(qn_graph_blame(v->prepared, qn_stage_require(v->prepared, QN_STAGE_BIT(CALIBRATED), "verify against")));
    if (qn_stage_of(v->int8) != QN_STAGE_FLOAT || !qn_has_packed_weights(v->int8))
        QN_TRY(qn_graph_blame(v->int8, qn_stage_require(v->int8, quantized, "verify")));
    QN_TRY(qn_make_dump_folder(job->options));
    QN_TRY(plan_deployed(v));
    QN_TRY(qn_json_give(out, json_pack("{s:b, s:s, s:I, s:n}", "ok", true, "device", device->name, "samples",
                                       (json_int_t)job->samples.count, "first_difference")));
    QN_TRY(qn_json_set(*out, "number_format", json_string(qn_number_format(qn_target_for(v->int8)))));
    QN_TRY(list_checks(all, *out, v));
    QN_TRY(run_checks(all, v));
    for (int i = 0; i < CHECK_COUNT; i++)
        if (all[i].finding.failed) QN_TRY(qn_json_set(*out, "ok", json_false()));
    QN_TRY(qn_json_set(*out, "first_difference", qn_json_text(first_difference(all, v->deployed->graph))));
    QN_TRY(qn_json_set(*out, "runtime_not_tried", qn_json_text(v->why_no_runtime)));
    json_t *in_float = NULL;
    const qn_status status = qn_list_layers(&in_float, v->deployed->graph, true);
    if (status == QN_OK) return qn_json_set(*out, "float", in_float);
    json_decref(in_float);
    return status;
}

static qn_status verify_stored(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8,
                               const qn_baseline *baseline, qn_across_shapes *across) {
    qn_program deployed = {0};
    qn_checking all[CHECK_COUNT] = {{0}};
    qn_verification v = {.job = job,
                         .prepared = prepared,
                         .int8 = int8,
                         .deployed = &deployed,
                         .tolerance = qn_option_real(job->options, "tolerance"),
                         .baseline = baseline,
                         .across = across};
    qn_status status = qn_load_runtime(&v);
    if (status == QN_OK) status = verify(out, all, &v);
    for (int i = 0; i < CHECK_COUNT; i++) release_check(&all[i]);
    qn_program_release(&deployed);
    if (v.library) v.runtime->unload(v.library);
    return status;
}

/* The details are those of the first shape that fails, or else of the last. */
static qn_status verify_each_shape(json_t **out, qn_shape_groups *groups, const qn_job *job, const qn_graph *prepared,
                                   const qn_graph *int8, const qn_baseline *baseline) {
    int64_t verified = 0;
    int shapes = 0;
    qn_across_shapes across = {0};
    QN_TRY(qn_group_by_shape(groups, &job->samples, int8));
    for (; shapes < groups->count && !json_is_false(json_object_get(*out, "ok")); shapes++) {
        qn_job part = *job;
        part.samples = groups->samples[shapes];
        json_decref(*out);
        *out = NULL;
        across.has_more = shapes + 1 < groups->count;
        QN_TRY(verify_stored(out, &part, prepared, int8, baseline, &across));
        verified += part.samples.count;
    }
    QN_TRY(qn_json_set(*out, "samples", json_integer(verified)));
    return qn_json_set(*out, "shapes", json_integer(shapes));
}

qn_status qn_job_verify_against(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8,
                                const qn_baseline *baseline) {
    if (!job->samples.data->ops->is_stream && !qn_data_is_grouped(job->samples.data))
        return verify_stored(out, job, prepared, int8, baseline, &(qn_across_shapes){0});
    qn_shape_groups groups = {0};
    qn_baseline to_judge_by = baseline ? *baseline : (qn_baseline){0};
    to_judge_by.int8 = NULL; /* the groups are not the evaluation's batches */
    const qn_status status = verify_each_shape(out, &groups, job, prepared, int8, baseline ? &to_judge_by : NULL);
    qn_shape_groups_release(&groups);
    return status;
}

qn_status qn_job_verify(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8) {
    return qn_job_verify_against(out, job, prepared, int8, NULL);
}
