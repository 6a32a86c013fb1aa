#include "jobs/files.h"

#include "base/file.h"
#include "base/options.h"
#include "io/model_format.h"
#include "io/onnx/external.h"

/* The checks that may write CHECK.npz in the folder of the option "dump". */
static const char *const dumping_checks[] = {"freeze", "kernels", "simulation", "layers", "float16", "runtime"};

static const char checkpoint_role[] = "the checkpoint";

static const qn_output *find(const qn_files *files, const qn_file_id *id) {
    for (size_t i = 0; i < files->count; i++)
        if (qn_file_id_equal(&files->output[i].id, id)) return &files->output[i];
    return NULL;
}

static qn_status refuse(const qn_output *output, const char *role, const char *path) {
    return qn_fail(QN_ERR_INVALID, "%s: %s would replace %s, %s", output->path, output->role, role, path);
}

static qn_status add(qn_files *files, const char *role, const char *path, bool needs_lock) {
    const qn_file_id id = qn_file_id_of(path);
    const qn_output *other = find(files, &id);
    if (other) return refuse(other, role, path);
    QN_TRY(qn_reserve(&files->output, &files->capacity, files->count + 1, sizeof *files->output));
    char *copy = qn_pool_alloc(&files->paths, strlen(path) + 1, 1);
    if (!copy) return QN_ERR_NO_MEMORY;
    memcpy(copy, path, strlen(path) + 1);
    files->output[files->count++] = (qn_output){.role = role, .path = copy, .id = id, .needs_lock = needs_lock};
    return QN_OK;
}

qn_status qn_files_add(qn_files *files, const char *role, const char *path) {
    return path ? add(files, role, path, true) : QN_OK;
}

typedef struct companions {
    qn_files *files;
    const char *role;
} companions;

static qn_status add_companion(const char *path, const void *state) {
    const companions *of = state;
    return add(of->files, of->role, path, true);
}

qn_status qn_files_add_model(qn_files *files, const char *role, const char *path) {
    const qn_model_writer *writer = qn_writer_for(path);
    QN_TRY(qn_files_add(files, role, path));
    return writer ? writer->each_companion(path, add_companion, &(companions){files, role}) : QN_OK;
}

/* The folder may not exist yet, so nothing in it is locked. One that exists is no file to be replaced. */
static qn_status add_dump(qn_files *files, const char *folder) {
    char path[PATH_MAX];
    if (qn_file_id_of(folder).state == QN_FILE_ABSENT) QN_TRY(add(files, "the dump's folder", folder, false));
    for (int i = 0; i < QN_COUNTOF(dumping_checks); i++) {
        QN_TRY(qn_path_format(path, "%s/%s.npz", folder, dumping_checks[i]));
        QN_TRY(add(files, "the dump", path, false));
    }
    return QN_OK;
}

static const char *named_by(const qn_options *options, const char *key, const char *keys) {
    return !keys || qn_list_matches(keys, key, false) ? qn_option_given(options, key) : NULL;
}

qn_status qn_files_add_options(qn_files *files, const qn_options *options, const char *keys) {
    static const struct {
        const char *key, *role;
        qn_status (*add)(qn_files *files, const char *role, const char *path);
    } outputs[] = {{"checkpoint", checkpoint_role, qn_files_add},
                   {"save-prepared", "the prepared model", qn_files_add_model},
                   {"report", "the report", qn_files_add}};
    for (int i = 0; i < QN_COUNTOF(outputs); i++)
        QN_TRY(outputs[i].add(files, outputs[i].role, named_by(options, outputs[i].key, keys)));
    const char *folder = named_by(options, "dump", keys);
    return folder ? add_dump(files, folder) : QN_OK;
}

qn_status qn_files_add_drawing(qn_files *files, const char *path) {
    static const char *const endings[] = {".dot", ".svg"};
    char drawn[PATH_MAX];
    if (!path) return QN_OK;
    const char *dot = strrchr(path, '.');
    const bool has_ending = dot && dot > path && (strcmp(dot, endings[0]) == 0 || strcmp(dot, endings[1]) == 0);
    const int stem = (int)(has_ending ? (size_t)(dot - path) : strlen(path));
    for (int i = 0; i < QN_COUNTOF(endings); i++) {
        QN_TRY(qn_path_format(drawn, "%.*s%s", stem, path, endings[i]));
        QN_TRY(add(files, "the drawing", drawn, false));
    }
    return QN_OK;
}

qn_status qn_files_protect(const qn_files *files, const char *role, const char *path) {
    if (!path) return QN_OK;
    const qn_file_id id = qn_file_id_of(path);
    const qn_output *output = find(files, &id);
    return output ? refuse(output, role, path) : QN_OK;
}

/* Inputs exist, so while no output does there is no need to read a model again, or to look at a million images. */
static bool replaces_any_file(const qn_files *files) {
    for (size_t i = 0; i < files->count; i++)
        if (files->output[i].id.state == QN_FILE_PRESENT) return true;
    return false;
}

/* Replacing an ONNX model deletes its external data, which a copy of that model still needs. */
static qn_status protect_model_file(const char *path, const void *state) {
    static const char role[] = "a file of the model";
    const qn_files *files = state;
    for (size_t i = 0; i < files->count; i++)
        if (files->output[i].id.state == QN_FILE_PRESENT && qn_external_is_named_after(path, files->output[i].path))
            return refuse(&files->output[i], role, path);
    return qn_files_protect(files, role, path);
}

qn_status qn_files_protect_model(const qn_files *files, const qn_graph *model) {
    if (!model || !model->header.source || !replaces_any_file(files)) return QN_OK;
    const qn_file_id id = qn_file_id_of(model->header.source);
    const qn_output *output = find(files, &id);
    if (output && output->role == checkpoint_role)
        return qn_fail(QN_ERR_INVALID,
                       "%s: %s would replace the model; to resume, give the model that the run began with",
                       output->path, output->role);
    if (output) return refuse(output, "the model", model->header.source);
    return qn_each_model_file(model->header.source, protect_model_file, files);
}

static qn_status protect_labels_beside(const qn_files *files, const char *images_path) {
    char *path = NULL;
    QN_TRY(qn_idx_find_labels(&path, images_path));
    const qn_status status = qn_files_protect(files, "the labels", path);
    qn_free(path);
    return status;
}

qn_status qn_files_protect_data(const qn_files *files, const qn_data *data) {
    if (!data || !data->source || !replaces_any_file(files)) return QN_OK;
    data = qn_data_root(data);
    QN_TRY(qn_files_protect(files, "the data", data->source));
    for (size_t i = 0; data->folder && i < data->folder->listed; i++)
        QN_TRY(qn_files_protect(files, "a file of the data", data->folder->file[i].path));
    QN_TRY(qn_files_protect(files, "the labels", data->labels_source));
    if (!data->images) return protect_labels_beside(files, data->source);
    /* The images that a limit left out are still listed, past the count. */
    for (size_t i = 0; i < data->images->capacity && data->images->file[i].path; i++) {
        QN_TRY(qn_files_protect(files, "an image of the data", data->images->file[i].path));
        QN_TRY(qn_files_protect(files, "a mask of the data", data->images->file[i].mask));
    }
    return QN_OK;
}

qn_status qn_files_protect_runtime(const qn_files *files, const qn_options *options) {
    return qn_files_protect(files, "the runtime's library", qn_option_text(options, "runtime-library"));
}

qn_status qn_files_lock(qn_files *files) {
    for (size_t i = 0; i < files->count; i++) {
        qn_output *output = &files->output[i];
        if (!output->needs_lock) continue;
        QN_TRY(qn_file_check_writable(output->path));
        QN_TRY(qn_file_write_status(qn_lock_take(&output->lock, output->path), output->path));
    }
    return QN_OK;
}

bool qn_files_include(const qn_files *files, const char *path) {
    const qn_file_id id = qn_file_id_of(path);
    return find(files, &id) != NULL;
}

void qn_files_release(qn_files *files) {
    for (size_t i = 0; i < files->count; i++) qn_lock_release(&files->output[i].lock);
    qn_free(files->output);
    qn_pool_release(&files->paths);
    *files = (qn_files){0};
}
