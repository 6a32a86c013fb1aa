#include "jobs/calibrate/gptq/gptq.h"

#include <string.h>

#include "jobs/calibrate/gptq/group_rounding.h"
#include "jobs/calibrate/gptq/input_scaling.h"
#include "quant/stage.h"

#define METHOD "gptq"

static const char *const switches[] = {"gptq", "scale-inputs"};

typedef struct chooser {
    bool compensates, scales;
    qn_equalization channels;
    int64_t rows; /* the most that a site has had */
    int scaled_layers;
} chooser;

static bool has_grouped_layer(const qn_graph *model) {
    QN_EACH_NODE (node, model)
        if (qn_has_own_groups(node)) return true;
    return false;
}

qn_status qn_check_gptq(const qn_graph *model, const qn_options *options) {
    for (int i = 0; i < QN_COUNTOF(switches); i++)
        if (qn_option_is(options, switches[i], "true") && qn_activations_of(model) != QN_ACTIVATIONS_FLOAT)
            return qn_fail(QN_ERR_INVALID, "%s needs activations to be 'float'; the others have reconstruct",
                           switches[i]);
    if (qn_option_given(options, "reconstruct") && qn_activations_of(model) == QN_ACTIVATIONS_FLOAT)
        return qn_fail(QN_ERR_INVALID, "reconstruct needs quantized activations; grouped weights get GPTQ by default");
    return QN_OK;
}

/* Whatever else reads a layer's weights keeps them as they are. */
static qn_status begin(qn_graph *model, void *state) {
    chooser *c = state;
    QN_EACH_NODE (node, model)
        for (int slot = QN_IN_X; slot <= QN_IN_ZERO && qn_has_own_groups(node); slot++) {
            const qn_value *shared = qn_group_quantizer(node)->in[slot];
            if (!qn_value_sole_reader(shared))
                qn_node_set_input(qn_group_quantizer(node), slot,
                                  qn_graph_add_tensor(model, shared->name, ".rounded", shared->data));
        }
    qn_graph_drop_dead(model);
    QN_TRY(model->status);
    return c->scales ? qn_prepare_input_scaling(&c->channels, model) : QN_OK;
}

typedef struct site_work {
    qn_multiplier multiplier;
    qn_moments moments;
    qn_site_system system;
} site_work;

static qn_status choose_site(site_work *w, const qn_sweep *sweep, const qn_model_block *block, const qn_site *site) {
    chooser *c = sweep->state;
    bool is_scaled = false;
    QN_TRY(qn_measure_moments(&w->moments, sweep, site, !c->compensates, &w->multiplier));
    if (w->moments.rows == 0) return QN_OK;
    c->rows = QN_MAX(c->rows, w->moments.rows);
    qn_status status = qn_site_system_create(&w->system, site, &w->moments, &w->multiplier);
    if (status != QN_OK) return qn_fail_at(status, site->layers[0]);
    qn_moments_release(&w->moments);
    if (c->scales) QN_TRY(qn_scale_inputs(&is_scaled, &c->channels, block, site, &w->system));
    if (is_scaled) c->scaled_layers += site->layer_count;
    for (int i = 0; i < site->layer_count; i++) {
        status = qn_round_groups(site->layers[i], site, &w->system, &w->multiplier);
        if (status != QN_OK) return qn_fail_at(status, site->layers[i]);
    }
    return QN_OK;
}

static qn_status choose_block(const qn_sweep *sweep, const qn_model_block *block) {
    qn_status status = QN_OK;
    for (int i = 0; status == QN_OK && i < block->layer_count; i++) {
        site_work w = {.multiplier.device = sweep->job->context->device};
        qn_site site;
        if (qn_find_site(&site, block, i)) status = choose_site(&w, sweep, block, &site);
        qn_site_system_release(&w.system);
        qn_moments_release(&w.moments);
        qn_multiplier_release(&w.multiplier);
    }
    return status;
}

static bool is_wanted(const qn_options *options, const char *name, bool by_default) {
    return qn_option_given(options, name) ? qn_option_is(options, name, "true") : by_default;
}

qn_status qn_job_gptq(json_t *result, const qn_job *job, qn_graph *model) {
    const qn_property *metadata = model->header.metadata;
    const bool is_fresh =
        !qn_property_get(metadata, QN_KEY_RECONSTRUCTION) && !qn_property_get(metadata, QN_KEY_TRAINED);
    static qn_block_reconstruction *const method = choose_block;
    chooser c = {.compensates = is_wanted(job->options, "gptq", is_fresh),
                 .scales = is_wanted(job->options, "scale-inputs", is_fresh)};
    const qn_sweep_recipe recipe = {{qn_has_own_groups, true}, begin, &method, 1, true, &c};
    qn_swept swept;
    if (!(c.compensates || c.scales) || !has_grouped_layer(model)) return qn_json_set(result, "gptq", json_null());
    const qn_status status = qn_sweep_model(&swept, job, model, &recipe);
    qn_equalization_release(&c.channels);
    QN_TRY(status);
    qn_property_set(model, &model->header.metadata, QN_KEY_RECONSTRUCTION, METHOD);
    QN_TRY(model->status);
    return qn_json_set(result, "gptq",
                       json_pack("{s:b, s:I, s:I, s:i, s:i}", "compensated", c.compensates, "samples",
                                 (json_int_t)swept.samples, "rows", (json_int_t)c.rows, "layers", swept.layers,
                                 "scaled_layers", c.scaled_layers));
}

bool qn_has_had_gptq(const qn_graph *model) {
    const char *method = qn_property_get(model->header.metadata, QN_KEY_RECONSTRUCTION);
    return method && strcmp(method, METHOD) == 0;
}

qn_status qn_calibrate_without_gptq(const qn_job *job, qn_graph *model) {
    qn_options *options = NULL;
    json_t *result = NULL;
    qn_status status = qn_options_copy(&options, job->options);
    for (int i = 0; status == QN_OK && i < QN_COUNTOF(switches); i++)
        status = qn_options_set(options, switches[i], "false");
    if (status == QN_OK) status = qn_job_calibrate(&result, &(qn_job){job->context, options, job->samples}, model);
    json_decref(result);
    qn_options_destroy(options);
    return status;
}
