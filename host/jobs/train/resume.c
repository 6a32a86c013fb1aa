/* What a run of training records in its checkpoints, and which checkpoints it may go on from. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "jobs/train/checkpoint.h"
#include "jobs/train/training.h"
#include "passes/quantize/safe_pairs.h"
#include "session/fingerprint.h"

/* What the data set itself was loaded with, which a caller of the API need not repeat in the job's options. Earlier
 * checkpoints lack it. */
#define KEY_PREPROCESSING "data_preprocessing"
/* The version of the rules that give the default rate, warm-up and teacher. Checkpoints of the first lack it. */
#define KEY_DEFAULTS "defaults"

/* A setting that others follow from comes before them, so that a refusal names the cause. */
static const char *const chosen_settings[] = {"batch",      "steps",      "optimizer",    "lr",
                                              "momentum",   "seed",       "weight_decay", "schedule",
                                              "arithmetic", "batch_norm", "distill"};

/* What bounds scales and ranges is left out: it changes no state, so a run of format 1 gains it on the way. */
static qn_status fingerprint_placement(uint32_t *out, const qn_graph *model) {
    qn_graph *copy = NULL;
    QN_TRY(qn_graph_clone(&copy, model));
    QN_EACH_NODE (node, copy) {
        qn_attribute_remove(node, QN_PAIR_STEP);
        qn_quantizer_drop_notes(node);
    }
    *out = qn_fingerprint_nodes(copy);
    qn_graph_destroy(copy);
    return QN_OK;
}

qn_status qn_training_identify(qn_training *t, const json_t *settings, uint32_t origin) {
    const qn_samples *samples = &t->job->samples;
    QN_TRY(
        qn_json_give(&t->identity, json_pack("{s:I, s:I, s:b}", "model", (json_int_t)origin, "samples",
                                             (json_int_t)samples->count, "labels", qn_data_has_labels(samples->data))));
    for (int i = 0; i < QN_COUNTOF(chosen_settings); i++)
        QN_TRY(
            qn_json_set(t->identity, chosen_settings[i], json_incref(json_object_get(settings, chosen_settings[i]))));
    for (int i = 0; qn_option_key(i); i++)
        if (qn_option_is_in_checkpoint(qn_option_key(i)))
            QN_TRY(qn_json_set(t->identity, qn_option_key(i),
                               qn_json_text(qn_option_given(t->job->options, qn_option_key(i)))));
    if (!t->trainer.has_fixed_defaults) QN_TRY(qn_json_set(t->identity, KEY_DEFAULTS, json_integer(2)));
    if (samples->data->callbacks.loss) QN_TRY(qn_json_set(t->identity, "loss", json_string("callback")));
    QN_TRY(qn_json_set(t->identity, KEY_PREPROCESSING,
                       json_integer(qn_fingerprint_preprocessing(&samples->data->preprocessing))));
    QN_TRY(qn_fingerprint_data(&t->data_fingerprint, samples->data));
    uint32_t nodes = 0;
    QN_TRY(fingerprint_placement(&nodes, t->model));
    return qn_json_set(t->identity, "nodes", json_integer(nodes));
}

static qn_short_text spell(const json_t *value) {
    qn_short_text out;
    if (json_is_number(value))
        snprintf(out.text, sizeof out.text, "%.15g", json_number_value(value));
    else if (json_is_boolean(value))
        snprintf(out.text, sizeof out.text, "%s", json_is_true(value) ? "true" : "false");
    else
        snprintf(out.text, sizeof out.text, "%s", json_is_string(value) ? json_string_value(value) : "not given");
    return out;
}

static qn_status refuse_difference(const char *key, const json_t *theirs, const json_t *ours) {
    if (strcmp(key, "model") == 0) return qn_fail(QN_ERR_INVALID, "the checkpoint is of another model");
    if (strcmp(key, KEY_PREPROCESSING) == 0)
        return qn_fail(QN_ERR_INVALID, "the checkpoint is of a run whose data was loaded with other preprocessing");
    if (strcmp(key, "nodes") == 0)
        return qn_fail(QN_ERR_INVALID, "the checkpoint's model was prepared or calibrated with other settings");
    return qn_fail(QN_ERR_INVALID, "the checkpoint is of a run with %s %s, and this one has %s", key,
                   spell(theirs).text, spell(ours).text);
}

/* A run of format 1 scaled pixels without being told to. To resume it, `preprocess` must now name that scale, although
 * the checkpoint has none. */
static bool names_former_default(const qn_checkpoint *checkpoint, const char *key, const json_t *ours,
                                 const json_t *theirs) {
    return json_integer_value(json_object_get(checkpoint->record, "format")) == 1 && strcmp(key, "preprocess") == 0 &&
           json_is_null(theirs) && strncmp(spell(ours).text, "0-", 2) == 0;
}

/* A short run of format 1 began at the full rate, and goes on at it. */
static qn_status keep_full_rate(qn_training *t, json_t *saved) {
    qn_training_settings *settings = &t->trainer.settings;
    if (!t->trainer.has_fixed_defaults || json_number_value(saved) != settings->full_rate) return QN_OK;
    settings->learning_rate = settings->full_rate;
    return qn_json_set(t->identity, "lr", json_incref(saved));
}

/* At a constant rate no step depends on how many follow, so a run can be made longer. */
static qn_status check_identity(qn_training *t, const qn_checkpoint *checkpoint) {
    const qn_training_settings *settings = &t->trainer.settings;
    const json_t *saved = json_object_get(checkpoint->record, "run");
    QN_TRY(keep_full_rate(t, json_object_get(saved, "lr")));
    for (void *at = json_object_iter(t->identity); at; at = json_object_iter_next(t->identity, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *ours = json_object_iter_value(at), *theirs = json_object_get(saved, key);
        if (!theirs && (strcmp(key, KEY_PREPROCESSING) == 0 || json_is_null(ours))) continue; /* or a later option */
        if (names_former_default(checkpoint, key, ours, theirs)) continue;
        if (!json_equal(ours, theirs) && (settings->cosine || strcmp(key, "steps") != 0))
            return refuse_difference(key, theirs, ours);
    }
    if (checkpoint->step <= settings->steps) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "the checkpoint is at step %" PRId64 ", past this run's %" PRId64, checkpoint->step,
                   settings->steps);
}

static qn_status take_readings(qn_readings *readings, const qn_checkpoint *checkpoint) {
    const json_t *record = checkpoint->record, *first = json_object_get(record, "first_loss");
    json_t *curve = json_object_get(record, "curve");
    readings->step = json_integer_value(json_object_get(record, "read_at"));
    if (readings->step < 0 || readings->step > checkpoint->step || !json_is_array(curve))
        return qn_fail(QN_ERR_INVALID, "the checkpoint is damaged: it has no readings of the loss");
    readings->first = json_is_number(first) ? json_number_value(first) : NAN;
    readings->latest = json_is_number(first) ? json_number_value(json_object_get(record, "last_loss")) : NAN;
    return json_array_extend(readings->curve, curve) == 0 ? QN_OK : qn_fail_no_memory();
}

/* `known` is the data's fingerprint, or NULL if that is yet to be found. */
static qn_status check_data(const qn_checkpoint *checkpoint, const qn_data *data, const uint32_t *known) {
    const json_t *whole = json_object_get(checkpoint->record, "whole_data");
    const json_t *saved = whole ? whole : json_object_get(checkpoint->record, "data");
    uint32_t ours = known ? *known : 0;
    if (!saved) return QN_OK;
    if (!whole) QN_TRY(qn_fingerprint_some_data(&ours, data));
    if (whole && !known) QN_TRY(qn_fingerprint_data(&ours, data));
    if (json_integer_value(saved) == ours) return QN_OK;
    return qn_fail(QN_ERR_INVALID,
                   "%s: %s is not the data that the checkpoint was trained on, or has changed; to train on with it, "
                   "start a new run with the checkpoint as the model",
                   checkpoint->graph->header.source, qn_data_name(data));
}

static qn_status resume_from(qn_training *t, qn_checkpoint *checkpoint) {
    QN_TRY(qn_checkpoint_read(checkpoint, t->checkpoint_path));
    QN_TRY(qn_graph_blame(checkpoint->graph, check_identity(t, checkpoint)));
    QN_TRY(check_data(checkpoint, t->job->samples.data, &t->data_fingerprint));
    QN_TRY(qn_graph_blame(checkpoint->graph, take_readings(&t->readings, checkpoint)));
    QN_TRY(qn_checkpoint_fill(&t->snapshot, &t->trainer.program, checkpoint));
    t->saved_step = checkpoint->step;
    qn_note(t->job->context, "resuming from %s after step %" PRId64, t->checkpoint_path, checkpoint->step);
    return QN_OK;
}

static bool is_absent(const char *path) {
    struct stat info;
    return stat(path, &info) != 0 && errno == ENOENT;
}

/* A run that was killed before its first checkpoint is resumed by the same command as any other. */
qn_status qn_training_resume(qn_training *t) {
    const qn_context *context = t->job->context;
    const char *path = t->checkpoint_path;
    const bool resumes = qn_option_is(t->job->options, "resume", "true"), has_file = path && !is_absent(path);
    qn_checkpoint checkpoint = {0};
    if (resumes && !has_file)
        qn_device_note(context->device, "%s does not exist yet, so training starts at step 0", path);
    const qn_status status = resumes && has_file ? resume_from(t, &checkpoint) : QN_OK;
    qn_checkpoint_release(&checkpoint);
    return status == QN_OK ? qn_ranks_check_same(context->ranks, (uint32_t)t->snapshot.step) : status;
}

static qn_status check_inputs(qn_checkpoint *checkpoint, const char *path, const qn_graph *origin,
                              const qn_data *data) {
    QN_TRY(qn_checkpoint_read(checkpoint, path));
    const json_t *saved = json_object_get(json_object_get(checkpoint->record, "run"), "model");
    if (json_integer_value(saved) == qn_fingerprint_model(origin)) return check_data(checkpoint, data, NULL);
    return qn_graph_blame(checkpoint->graph, refuse_difference("model", NULL, NULL));
}

/* The checkpoint that the job goes on from, or NULL. */
static const char *resumed_path(const qn_job *job) {
    const char *path = qn_option_text(job->options, "checkpoint");
    return path && qn_option_is(job->options, "resume", "true") && !is_absent(path) ? path : NULL;
}

qn_status qn_resumed_model_has(bool *resumes, bool *has_key, const qn_job *job, const char *key) {
    const char *path = resumed_path(job);
    qn_checkpoint checkpoint = {0};
    const qn_status status = path ? qn_checkpoint_read(&checkpoint, path) : QN_OK;
    *resumes = path != NULL;
    *has_key = path && status == QN_OK && qn_property_get(checkpoint.graph->header.metadata, key);
    qn_checkpoint_release(&checkpoint);
    return status;
}

qn_status qn_check_resumable(const qn_job *job, const qn_graph *origin) {
    const char *path = resumed_path(job);
    qn_checkpoint checkpoint = {0};
    if (!path) return QN_OK;
    const qn_status status = check_inputs(&checkpoint, path, origin, job->samples.data);
    qn_checkpoint_release(&checkpoint);
    return status;
}

qn_status qn_resumes_with_fixed_defaults(bool *out, const qn_job *job) {
    const char *path = resumed_path(job);
    qn_checkpoint checkpoint = {0};
    const qn_status status = path ? qn_checkpoint_read(&checkpoint, path) : QN_OK;
    *out = path && !json_object_get(json_object_get(checkpoint.record, "run"), KEY_DEFAULTS);
    qn_checkpoint_release(&checkpoint);
    return status;
}

static qn_status write_checkpoint(json_t **unused, void *training) {
    const qn_training *t = training;
    const qn_readings *readings = &t->readings;
    json_t *record = NULL;
    (void)unused;
    QN_TRY(qn_json_give(&record, json_pack("{s:O, s:I, s:I, s:o, s:o, s:O}", "run", t->identity, "whole_data",
                                           (json_int_t)t->data_fingerprint, "read_at", (json_int_t)readings->step,
                                           "first_loss", qn_json_real(readings->first), "last_loss",
                                           qn_json_real(readings->latest), "curve", readings->curve)));
    const qn_status status = qn_checkpoint_write(t->checkpoint_path, t->model, &t->snapshot, record);
    json_decref(record);
    return status;
}

qn_status qn_training_save(qn_training *t) {
    QN_TRY(qn_ranks_delegate(NULL, t->job->context->ranks, write_checkpoint, t));
    t->saved_step = t->snapshot.step;
    qn_note(t->job->context, "saved %s after step %" PRId64, t->checkpoint_path, t->saved_step);
    return QN_OK;
}

qn_status qn_check_checkpoint(const qn_job *job) {
    const char *path = qn_option_text(job->options, "checkpoint");
    if (!path && qn_option_is(job->options, "resume", "true"))
        return qn_fail(QN_ERR_INVALID, "resume needs the checkpoint to be named");
    if (!path && qn_option_given(job->options, "checkpoint-every"))
        return qn_fail(QN_ERR_INVALID, "checkpoint-every needs the checkpoint to be named");
    if (!path || qn_option_is(job->options, "resume", "true") || is_absent(path)) return QN_OK;
    return qn_fail(QN_ERR_INVALID,
                   "%s: the checkpoint exists; give resume to go on from it, or remove it to start anew", path);
}
