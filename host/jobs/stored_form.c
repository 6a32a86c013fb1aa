#include "jobs/stored_form.h"

#include "base/path.h"
#include "base/scratch.h"
#include "io/model_format.h"
#include "passes/canonicalize/spelling.h"
#include "passes/halves/halves.h"
#include "passes/tail/tail.h"
#include "quant/stage.h"

qn_status qn_write_with_tail(const qn_graph *graph, const char *path) {
    qn_graph *whole = NULL;
    QN_TRY(qn_clone_whole(&whole, graph));
    qn_status status = qn_narrow_halves(whole);
    if (status == QN_OK) status = qn_write_model_file(whole, path);
    qn_graph_destroy(whole);
    return status;
}

/* Not every format keeps the names of intermediate values. */
qn_status qn_read_back(qn_graph **out, const char *path, const qn_graph *written) {
    QN_TRY(qn_read_model_file(out, path));
    QN_TRY(qn_unpack_stored_halves(*out));
    if (qn_keeps_halves(*out) && qn_stage_of(*out) == QN_STAGE_QDQ) QN_TRY(qn_widen_halves(*out));
    for (size_t i = 0; written->tail && i < written->outputs.count; i++)
        if (!qn_graph_find(*out, written->outputs.port[i].value->name)) return qn_cut_tail(*out, NULL);
    return qn_cut_tail_like(*out, written);
}

/* The first of a model's files whose name chooses a format. */
static qn_status note_name(const char *file, const void *state) {
    char *name = (char *)state;
    return !name[0] && qn_writer_for(file) ? qn_path_format(name, "%s", qn_path_name(file)) : QN_OK;
}

qn_status qn_restate_as_stored(qn_graph **graph, const char *source) {
    char name[PATH_MAX] = "", path[PATH_MAX];
    qn_scratch_folder folder = {0};
    qn_graph *stored = NULL;
    if (source) QN_TRY(qn_each_model_file(source, note_name, name));
    if (!name[0]) return QN_OK;
    QN_TRY(qn_scratch_folder_create(&folder));
    qn_scratch_path(path, &folder, name);
    qn_status status = qn_write_with_tail(*graph, path);
    if (status == QN_OK) status = qn_read_back(&stored, path, *graph);
    qn_scratch_folder_remove(&folder);
    qn_graph_destroy(*graph);
    *graph = stored;
    return status;
}
