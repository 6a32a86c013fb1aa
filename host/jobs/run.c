/* One forward pass on whole tensors. */
#include "jobs/inference.h"

/* An initializer is read from the model, which has it as it is stored, unless the run has changed it. */
static qn_status read_into(qn_data *results, qn_program *program, const qn_graph *model, const char *name) {
    const qn_value *original = qn_graph_find(model, name), *value = qn_graph_find(program->graph, name);
    qn_tensor *tensor = NULL;
    if (qn_data_find(results, name)) return QN_OK;
    if (qn_value_is_initializer(original) && (!value || qn_plan_is_constant(program->plan, value)))
        return qn_data_add(results, name, original->data);
    QN_TRY(qn_plan_read_tensor(&tensor, program->plan, value));
    const qn_status status = qn_data_add(results, name, tensor);
    qn_tensor_destroy(tensor);
    return status;
}

static qn_status keep(const qn_graph *graph, const qn_graph *model, const char *name) {
    const qn_value *original = qn_graph_find(model, name);
    qn_value *value = qn_graph_find(graph, name);
    if (!original) return qn_fail(QN_ERR_INVALID, "no tensor is named '%s'", name);
    if (qn_value_is_initializer(original)) return QN_OK;
    if (!value) return qn_fail(QN_ERR_INVALID, "'%s' is folded away with its batch norm", name);
    value->is_kept = true;
    return QN_OK;
}

static qn_status run(qn_data *results, qn_program *program, qn_device *device, const qn_graph *model,
                     const char *const *names) {
    QN_TRY(qn_graph_blame(model, qn_enter_evaluation_mode(program->graph)));
    for (size_t i = 0; names && names[i]; i++) QN_TRY(qn_graph_blame(model, keep(program->graph, model, names[i])));
    QN_TRY(qn_program_plan(program, device, qn_evaluation_config(model)));
    QN_TRY(qn_program_load(program));
    QN_TRY(qn_plan_run(program->plan));
    for (size_t i = 0; names ? names[i] != NULL : i < model->outputs.count; i++)
        QN_TRY(read_into(results, program, model, names ? names[i] : model->outputs.port[i].value->name));
    return QN_OK;
}

qn_status qn_job_run(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                     const char *const *names) {
    qn_program program = {0};
    qn_status status = qn_program_begin(&program, model, &(qn_samples){.data = inputs}, QN_WHOLE_ARRAYS);
    if (status == QN_OK) status = run(results, &program, context->device, model, names);
    qn_program_release(&program);
    return status;
}
