/* The passes that callers apply by name: the common ones, and those that targets bring. */
#include <string.h>

#include "api/model.h"
#include "base/options.h"
#include "jobs/input_shapes.h"
#include "jobs/train/differentiate.h"
#include "passes/compress/compress.h"
#include "passes/quantize/head.h"
#include "passes/quantize/retarget.h"
#include "passes/tail/tail.h"
#include "quant/stage.h"

static qn_status fold_batch_norm(qn_graph *graph) {
    const qn_target *target = qn_target_for(graph);
    if (target->keeps_batch_norm)
        return qn_fail(QN_ERR_UNSUPPORTED, "the target '%s' never folds batch norm", target->name);
    if (qn_stage_of(graph) == QN_STAGE_FLOAT) {
        QN_TRY(qn_simplify(graph));
        QN_TRY(qn_normalize_norm_hosts(graph));
    }
    return qn_fold_batch_norm(graph);
}

/* The main job has data, and leaves the heads to calibration. */
static qn_status prepare(qn_graph *graph, const qn_options *options) {
    const bool is_float = qn_stage_of(graph) == QN_STAGE_FLOAT;
    QN_TRY(qn_prepare(graph, options));
    return is_float ? qn_protect_heads(graph, options) : QN_OK;
}

static qn_status to_int8(qn_graph *graph) {
    if (qn_target_for(graph)->formula == &qn_fp8_formula)
        return qn_fail(QN_ERR_UNSUPPORTED, "a model in fp8 has no int8 form: export it as QDQ");
    return qn_to_int8(graph);
}

static qn_status compress(qn_graph *graph, const qn_options *options) {
    return qn_compress(&(qn_outcomes){0}, graph, options);
}

static const qn_named_pass common_passes[] = {
    {"prepare", NULL, prepare},
    {"freeze", NULL, qn_freeze},
    {"to_int8", to_int8, NULL},
    {"export", NULL, qn_export_for},
    {"fold_batch_norm", fold_batch_norm, NULL},
    {"differentiate", NULL, qn_expose_gradients},
    {"compress", NULL, compress},
    {"assume_shapes", NULL, qn_assume_input_shapes},
    {NULL, NULL, NULL},
};

static const qn_named_pass *find_among(const qn_named_pass *passes, const char *name) {
    for (; passes && passes->name; passes++)
        if (strcmp(passes->name, name) == 0) return passes;
    return NULL;
}

static const qn_named_pass *find_pass(const char *name) {
    const qn_named_pass *found = find_among(common_passes, name);
    for (int i = 0; !found && qn_target_at(i); i++) found = find_among(qn_target_at(i)->passes, name);
    return found;
}

qn_status qn_model_apply(qn_model *model, const char *pass, const qn_options *options) {
    const qn_named_pass *found = find_pass(pass);
    if (!found) return qn_fail(QN_ERR_INVALID, "unknown pass '%s'", pass);
    if (found->with_options == qn_assume_input_shapes && !qn_option_given(options, "input-shape")) return QN_OK;
    if (model->graph->outputs.count == 0) return qn_fail(QN_ERR_INVALID, "the model has no output");
    qn_graph *graph = NULL;
    QN_TRY(qn_graph_clone(&graph, model->graph));
    /* Compression looks only at constants, wherever they are, and assuming shapes only at inputs. */
    const bool takes_whole_graph = found->with_options == compress || found->with_options == qn_assume_input_shapes;
    qn_status status = qn_assume_input_shapes(graph, options);
    if (status == QN_OK && !takes_whole_graph) status = qn_cut_tail(graph, options);
    if (status == QN_OK) status = found->plain ? found->plain(graph) : found->with_options(graph, options);
    if (status == QN_OK) status = qn_join_tail(graph);
    if (!takes_whole_graph) status = qn_advise_input_shapes(status, model->graph, options);
    return qn_model_commit(model, graph, qn_graph_blame(graph, status));
}
