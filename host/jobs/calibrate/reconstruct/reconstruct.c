#include "jobs/calibrate/reconstruct/reconstruct.h"

#include "jobs/calibrate/reconstruct/layer_codes.h"
#include "quant/stage.h"

/* A choice of the option applies its own method and all above it. */
static const struct {
    const char *choice;
    qn_block_reconstruction *apply;
} methods[] = {{"layers", qn_compensate_rounding}, {"blocks", qn_learn_rounding}};

bool qn_can_reconstruct(const qn_graph *model) {
    QN_EACH_NODE (node, model)
        if (qn_can_set_codes(node)) return (qn_target_for(model)->features & QN_FEATURE_MIXED_WIDTHS) != 0;
    return false;
}

qn_status qn_check_reconstruction(const qn_options *options) {
    if (qn_option_given(options, "reconstruct-steps") && !qn_option_is(options, "reconstruct", "blocks"))
        return qn_fail(QN_ERR_INVALID, "reconstruct-steps needs reconstruct to be 'blocks'");
    if (qn_option_given(options, "reconstruct") && qn_option_is(options, "bias-correction", "true"))
        return qn_fail(QN_ERR_INVALID, "reconstruct corrects the biases itself, so leave out bias-correction");
    return QN_OK;
}

static qn_status unshare_parameters(qn_graph *model, void *unused) {
    (void)unused;
    QN_EACH_NODE (node, model)
        if (qn_can_set_codes(node)) qn_give_own_parameters(node);
    qn_graph_drop_dead(model);
    return qn_infer_shapes(model);
}

qn_status qn_job_reconstruct(json_t *result, const qn_job *job, qn_graph *model) {
    const char *choice = qn_option_given(job->options, "reconstruct");
    qn_block_reconstruction *asked[QN_COUNTOF(methods)];
    qn_swept swept;
    int count = 0;
    if (!choice) return qn_json_set(result, "reconstruction", json_null());
    if (!qn_can_reconstruct(model))
        return qn_graph_blame(
            model, qn_fail(QN_ERR_UNSUPPORTED, "reconstruct needs a layer whose float weights quench has quantized"));
    for (int i = 0; i < QN_COUNTOF(methods); i++) {
        asked[i] = methods[i].apply;
        if (qn_option_is(job->options, "reconstruct", methods[i].choice)) count = i + 1;
    }
    const qn_sweep_recipe recipe = {
        .partition.is_layer = qn_can_set_codes, .begin = unshare_parameters, .methods = asked, .method_count = count};
    QN_TRY(qn_sweep_model(&swept, job, model, &recipe));
    qn_property_set(model, &model->header.metadata, QN_KEY_RECONSTRUCTION, choice);
    qn_property_set(model, &model->header.metadata, QN_KEY_BIAS_CORRECTION, "reconstruction");
    QN_TRY(model->status);
    return qn_json_set(result, "reconstruction",
                       json_pack("{s:s, s:I, s:i, s:i}", "method", choice, "samples", (json_int_t)swept.samples,
                                 "blocks", swept.blocks, "layers", swept.layers));
}
