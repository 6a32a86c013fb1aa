/* Models as wholes: files and copies. */
#include "api/model.h"

#include <string.h>

#include "base/path.h"
#include "io/drawing.h"
#include "io/model_format.h"
#include "io/onnx/onnx.h"
#include "jobs/stored_form.h"
#include "passes/canonicalize/canonicalize.h"

enum { OLDEST_OPSET_TO_BUILD = 13 };

/* Takes the graph, whatever the status. */
static qn_status wrap(qn_model **out, qn_graph *graph, qn_status status) {
    *out = status == QN_OK ? qn_alloc(1, sizeof **out) : NULL;
    if (*out) {
        (*out)->graph = graph;
        return QN_OK;
    }
    qn_graph_destroy(graph);
    return status == QN_OK ? QN_ERR_NO_MEMORY : status;
}

qn_status qn_model_create(qn_model **out, int opset) {
    qn_graph *graph = NULL;
    const qn_status status = opset >= OLDEST_OPSET_TO_BUILD && opset <= QN_NEWEST_OPSET
                                 ? qn_graph_create(&graph, opset)
                                 : qn_fail(QN_ERR_UNSUPPORTED, "operator set %d is outside %d to %d", opset,
                                           OLDEST_OPSET_TO_BUILD, QN_NEWEST_OPSET);
    return wrap(out, graph, status);
}

qn_status qn_model_load(qn_model **out, const char *path) {
    qn_graph *graph = NULL;
    qn_status status = qn_read_model_file(&graph, path);
    if (status == QN_OK) status = qn_canonicalize(graph);
    return wrap(out, graph, status);
}

qn_status qn_model_clone(qn_model **out, const qn_model *model) {
    qn_graph *graph = NULL;
    const qn_status status = qn_graph_clone(&graph, model->graph);
    return wrap(out, graph, status);
}

static bool is_own_file(const qn_model *model, const char *path) {
    if (!model->graph->header.source) return false;
    const qn_file_id own = qn_file_id_of(model->graph->header.source), named = qn_file_id_of(path);
    return qn_file_id_equal(&own, &named);
}

/* Loading, changing and saving to the same path is how a caller edits a file, so only its other files are guarded. */
qn_status qn_model_save(const qn_model *model, const char *path) {
    if (!is_own_file(model, path))
        QN_TRY(qn_check_paths(path, NULL, (const qn_model *[]){model, NULL}, NULL, NULL, NULL));
    return qn_write_with_tail(model->graph, path);
}

void qn_model_destroy(qn_model *model) {
    if (model) qn_graph_destroy(model->graph);
    qn_free(model);
}

qn_status qn_model_draw(qn_result **out, const qn_model *model, const char *path, const qn_options *options) {
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = qn_check_paths(NULL, path, (const qn_model *[]){model, NULL}, NULL, NULL, NULL);
    if (status == QN_OK) status = qn_graph_clone(&graph, model->graph);
    /* A model that cannot run is drawn with the shapes that could be found. */
    if (status == QN_OK && qn_infer_shapes(graph) == QN_ERR_NO_MEMORY) status = QN_ERR_NO_MEMORY;
    if (status == QN_OK) status = qn_write_drawing(&result, graph, path, qn_option_text(options, "mark"));
    qn_graph_destroy(graph);
    return qn_result_finish(out, result, status);
}

qn_status qn_model_commit(qn_model *model, qn_graph *edited, qn_status status) {
    qn_graph_destroy(status == QN_OK ? model->graph : edited);
    if (status == QN_OK) model->graph = edited;
    return status;
}
