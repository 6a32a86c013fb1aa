/* A JSON string is also a YAML one, so the file is a key and such a string on each line. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "jobs/analysis/analysis.h"

typedef struct lines {
    char *text;
    size_t used, capacity;
} lines;

bool qn_option_shapes_result(const char *key) {
    static const char *const others[] = {"search", "report",     "save-config",      "save-prepared",
                                         "dump",   "checkpoint", "checkpoint-every", "resume"};
    for (int i = 0; i < QN_COUNTOF(others); i++)
        if (strcmp(key, others[i]) == 0) return false;
    return true;
}

/* Adds nothing without a value. */
static qn_status add_line(lines *file, const char *key, const char *value) {
    if (!value) return QN_OK;
    json_t *string = qn_json_text(value);
    const size_t length = string ? json_dumpb(string, NULL, 0, JSON_ENCODE_ANY) : 0;
    const size_t needed = file->used + strlen(key) + sizeof ": \n" + length;
    const qn_status status = length ? qn_reserve(&file->text, &file->capacity, needed, 1) : qn_fail_no_memory();
    if (status == QN_OK) {
        file->used += (size_t)snprintf(file->text + file->used, needed - file->used, "%s: ", key);
        file->used += json_dumpb(string, file->text + file->used, length, JSON_ENCODE_ANY);
        file->text[file->used++] = '\n';
    }
    json_decref(string);
    return status;
}

static qn_status add_eval_data(lines *file, const qn_data *data) {
    char limit[sizeof "-9223372036854775807"];
    snprintf(limit, sizeof limit, "%lld", (long long)data->limit);
    QN_TRY(add_line(file, "eval-data", data->source));
    QN_TRY(add_line(file, "eval-labels", data->labels_source));
    return add_line(file, "eval-limit", data->limit ? limit : NULL);
}

static qn_status compose(lines *file, const qn_job *job, const qn_graph *model, const qn_data *eval_data) {
    QN_TRY(add_line(file, "model", model->header.source));
    QN_TRY(add_line(file, "data", job->samples.data->source));
    if (eval_data) QN_TRY(add_eval_data(file, eval_data));
    for (int i = 0; qn_option_key(i); i++)
        if (qn_option_shapes_result(qn_option_key(i)))
            QN_TRY(add_line(file, qn_option_key(i), qn_option_text(job->options, qn_option_key(i), NULL)));
    return QN_OK;
}

qn_status qn_write_config(const char *path, const qn_job *job, const qn_graph *model, const qn_data *eval_data) {
    lines file = {0};
    qn_status status = compose(&file, job, model, eval_data);
    if (status == QN_OK) status = qn_file_write(path, file.text ? file.text : "", file.used);
    qn_free(file.text);
    return status;
}
