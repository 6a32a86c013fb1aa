#include "jobs/delivery.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "io/model_format.h"
#include "io/onnx/external.h"
#include "jobs/analysis/config.h"
#include "jobs/stored_form.h"
#include "passes/tail/tail.h"
#include "quant/stage.h"

static const char *const result_keys[QN_ARTIFACTS] = {"prepared", "config", "output"};

static const char *path_of(const qn_delivery *d, qn_artifact artifact) {
    return d->path[artifact][0] ? d->path[artifact] : NULL;
}

static qn_status claim_paths(qn_delivery *d, const qn_job *job, const char *path) {
    const qn_options *options = job->options;
    QN_TRY(qn_path_format(d->path[QN_ARTIFACT_MODEL], "%s", path));
    QN_TRY(qn_path_format(d->path[QN_ARTIFACT_PREPARED], "%s", qn_option_text_or(options, "save-prepared", "")));
    QN_TRY(qn_config_path(d->path[QN_ARTIFACT_CONFIG], options, path));
    const char *config = path_of(d, QN_ARTIFACT_CONFIG);
    QN_TRY(qn_files_add_model(&d->files, "the output", path));
    QN_TRY(qn_files_add(&d->files, QN_CONFIG_ROLE, config));
    QN_TRY(qn_files_add_options(&d->files, options, NULL));
    QN_TRY(qn_files_protect_model(&d->files, d->model));
    QN_TRY(qn_files_protect_data(&d->files, job->samples.data));
    QN_TRY(qn_files_protect_data(&d->files, job->samples.data->calibration));
    QN_TRY(qn_files_protect_data(&d->files, d->eval_data));
    QN_TRY(qn_files_protect_runtime(&d->files, options));
    QN_TRY(qn_files_lock(&d->files));
    return config ? qn_config_check_replaceable(config) : QN_OK;
}

qn_status qn_delivery_begin(qn_delivery *d, const qn_job *job, const qn_graph *model, const qn_data *eval_data,
                            const char *path) {
    const bool writes = path && qn_rank_of(job->context->ranks) == 0;
    d->model = model;
    d->eval_data = eval_data;
    if (writes) QN_TRY(claim_paths(d, job, path));
    QN_TRY(qn_check_checkpoint(job));
    QN_TRY(qn_check_resumable(job, model));
    if (writes) QN_TRY(qn_make_dump_folder(job->options));
    return qn_ranks_agree(job->context->ranks, QN_OK);
}

qn_status qn_delivery_choose_options(qn_options **out, const qn_options *options, const qn_graph *model,
                                     const char *path) {
    const qn_model_writer *writer = qn_writer_for(path);
    QN_TRY(qn_options_copy(out, options));
    if (!writer || qn_option_is(options, "target", writer->target)) return QN_OK;
    if (qn_option_given(options, "target"))
        return qn_fail(QN_ERR_INVALID, "%s: this format holds only models for the target '%s', not '%s'", path,
                       writer->target, qn_option_text(options, "target"));
    for (const qn_option_setting *usual = writer->defaults; usual->key && qn_stage_of(model) == QN_STAGE_FLOAT; usual++)
        if (!qn_option_given(options, usual->key)) QN_TRY(qn_options_set(*out, usual->key, usual->value));
    return qn_options_set(*out, "target", writer->target);
}

qn_status qn_delivery_check(const qn_delivery *d, const qn_graph *model) {
    qn_graph *whole = NULL;
    qn_status status = QN_OK;
    for (int artifact = 0; artifact < QN_ARTIFACTS && status == QN_OK; artifact++) {
        const qn_model_writer *writer = artifact == QN_ARTIFACT_CONFIG ? NULL : qn_writer_for(path_of(d, artifact));
        if (writer && !whole) status = qn_clone_whole(&whole, model);
        if (writer && status == QN_OK) status = writer->check(whole, d->path[artifact]);
        if (status != QN_OK) status = qn_fail_in(status, "%s", d->path[artifact]);
    }
    qn_graph_destroy(whole);
    return status;
}

/* The message names the temporary file, but the user knows only its destination. */
static qn_status blame(const qn_staging *staging, qn_status status) {
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", staging->destination);
}

static qn_status stage_model(qn_delivery *d, qn_artifact artifact, const qn_graph *graph) {
    qn_staging *staging = &d->staging[artifact];
    QN_TRY(qn_staging_open(staging, d->path[artifact]));
    return blame(staging, qn_write_with_tail(graph, staging->path));
}

qn_status qn_delivery_stage(qn_graph **out, qn_delivery *d, const qn_graph *exported) {
    if (!path_of(d, QN_ARTIFACT_MODEL)) return qn_graph_clone(out, exported);
    QN_TRY(stage_model(d, QN_ARTIFACT_MODEL, exported));
    return qn_read_back(out, d->staging[QN_ARTIFACT_MODEL].path, exported);
}

/* "int8.onnx" gives "int8.failed.onnx", then "int8.failed-2.onnx". The output's own YAML follows the output, and a name
 * that chose a format without an ending gets that format's. */
static qn_status name_as_failed(char out[PATH_MAX], const qn_delivery *d, qn_artifact artifact, int attempt) {
    const char *path = d->path[artifact], *output = d->path[QN_ARTIFACT_MODEL];
    const bool follows = strncmp(path, output, strlen(output)) == 0 && strcmp(path + strlen(output), ".yaml") == 0;
    const char *name = qn_path_name(follows ? output : path), *dot = strrchr(name, '.');
    const int stem = qn_path_folder_length(path) + (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    const char *ending = !path[stem] && qn_writer_for(path) ? qn_writer_for(path)->ending : path + stem;
    if (attempt == 1) return qn_path_format(out, "%.*s.failed%s", stem, path, ending);
    return qn_path_format(out, "%.*s.failed-%d%s", stem, path, attempt, ending);
}

static qn_status refuse_if_taken(const char *path, const void *files) {
    struct stat info;
    return lstat(path, &info) != 0 && !qn_files_include(files, path) ? QN_OK : QN_ERR_INVALID;
}

static bool is_free(const qn_delivery *d, const char *path) {
    const qn_model_writer *writer = qn_writer_for(path);
    return refuse_if_taken(path, &d->files) == QN_OK &&
           (!writer || writer->each_companion(path, refuse_if_taken, &d->files) == QN_OK);
}

/* An earlier failed result may have taken hours too, so not even that is replaced. */
static qn_status choose_failed_paths(qn_delivery *d) {
    char path[PATH_MAX];
    int attempt = 1;
    for (int artifact = 0; artifact < QN_ARTIFACTS; artifact++) {
        if (!path_of(d, artifact)) continue;
        QN_TRY(name_as_failed(path, d, artifact, attempt));
        if (is_free(d, path)) continue;
        attempt++;
        artifact = -1; /* the whole set gets one number */
    }
    for (int artifact = 0; artifact < QN_ARTIFACTS; artifact++) {
        if (!path_of(d, artifact)) continue;
        QN_TRY(name_as_failed(path, d, artifact, attempt));
        QN_TRY(qn_files_add(&d->files, "the failed result", path));
        QN_TRY(qn_path_format(d->path[artifact], "%s", path));
    }
    return QN_OK;
}

qn_status qn_delivery_decide(qn_delivery *d, json_t *result, bool has_passed) {
    json_t *search = json_object_get(result, "search");
    d->has_failed = !has_passed;
    if (d->has_failed) QN_TRY(choose_failed_paths(d));
    QN_TRY(qn_json_set(result, "ok", json_boolean(has_passed)));
    for (int artifact = 0; artifact < QN_ARTIFACTS; artifact++)
        QN_TRY(qn_json_set(result, result_keys[artifact], qn_json_text(path_of(d, artifact))));
    return json_is_object(search) ? qn_json_set(search, "config", qn_json_text(path_of(d, QN_ARTIFACT_CONFIG))) : QN_OK;
}

static qn_status stage_config(qn_delivery *d, const qn_job *job) {
    qn_staging *staging = &d->staging[QN_ARTIFACT_CONFIG];
    char *text = NULL;
    QN_TRY(qn_staging_open(staging, d->path[QN_ARTIFACT_CONFIG]));
    QN_TRY(qn_config_compose(&text, staging->destination, job, d->model, d->eval_data));
    const qn_status status = blame(staging, qn_file_write(staging->path, text, strlen(text)));
    qn_free(text);
    return status;
}

static qn_status commit(const qn_staging *staging, qn_artifact artifact) {
    const qn_model_writer *writer = artifact == QN_ARTIFACT_CONFIG ? NULL : qn_writer_for(staging->destination);
    qn_external_earlier earlier = {0};
    if (writer) return writer->commit(staging);
    qn_status status = qn_external_find_earlier(&earlier, staging->destination, staging->path);
    if (status == QN_OK) status = qn_staging_commit(staging);
    qn_external_drop_earlier(&earlier, status == QN_OK);
    return status;
}

/* All are on the disk before the first is renamed, so that a full disk cannot part an earlier set. */
qn_status qn_delivery_finish(qn_delivery *d, const qn_job *job, const qn_graph *prepared, const qn_graph *exported) {
    bool stops = false;
    if (!path_of(d, QN_ARTIFACT_MODEL)) return QN_OK;
    if (d->has_failed) { /* written anew, since external data is named after its model */
        qn_staging_release(&d->staging[QN_ARTIFACT_MODEL]);
        QN_TRY(stage_model(d, QN_ARTIFACT_MODEL, exported));
    }
    if (path_of(d, QN_ARTIFACT_PREPARED)) QN_TRY(stage_model(d, QN_ARTIFACT_PREPARED, prepared));
    if (path_of(d, QN_ARTIFACT_CONFIG)) QN_TRY(stage_config(d, job));
    QN_TRY(qn_context_poll_stop(&stops, job->context));
    if (stops) return qn_fail(QN_ERR_STOPPED, "stopped on request");
    for (int artifact = 0; artifact < QN_ARTIFACTS; artifact++)
        if (path_of(d, artifact)) QN_TRY(commit(&d->staging[artifact], artifact));
    return QN_OK;
}

void qn_delivery_release(qn_delivery *d) {
    for (int artifact = 0; artifact < QN_ARTIFACTS; artifact++) qn_staging_release(&d->staging[artifact]);
    qn_files_release(&d->files);
}
