/* One forward pass on whole tensors. */
#include <string.h>

#include "jobs/inference.h"
#include "jobs/tail.h"
#include "session/binding.h"
#include "session/gather.h"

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

static qn_status run_plan(qn_data *results, qn_program *program, qn_device *device, const qn_graph *model,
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

static qn_status run_body(qn_data *results, qn_device *device, qn_graph *model, const qn_data *inputs,
                          const char *const *names) {
    qn_program program = {0};
    qn_status status = qn_program_begin(&program, model, &(qn_samples){.data = inputs}, QN_WHOLE_ARRAYS);
    if (status == QN_OK) status = run_plan(results, &program, device, model, names);
    qn_program_release(&program);
    return status;
}

/* Gives the port's value the data's array for it, in the port's type. */
static qn_status set_input(qn_port *port, const qn_graph *graph, const qn_data *inputs) {
    qn_tensor *converted = NULL;
    qn_feed feed;
    QN_TRY(qn_feed_match(&feed, port, graph, inputs));
    port->value->type = port->type;
    QN_TRY(qn_tensor_zeros(&converted, port->type, &port->example));
    const qn_status status = qn_feed_gather(converted->values, &feed, NULL, 0);
    if (status == QN_OK) qn_value_set_data(port->value, converted);
    qn_tensor_destroy(converted);
    return status;
}

/* `found` receives the body's outputs, and what is asked of it by name. */
static qn_status feed_tail(qn_data *found, qn_device *device, qn_graph *body, const qn_data *inputs,
                           const char *const *names) {
    size_t count = 0, asked = 0;
    while (names && names[asked]) asked++;
    const char **wanted = qn_graph_alloc(body, body->outputs.count + asked + 1, sizeof(char *));
    QN_TRY(body->status);
    for (size_t i = 0; i < body->outputs.count; i++) wanted[count++] = body->outputs.port[i].value->name;
    for (size_t i = 0; i < asked; i++)
        if (qn_graph_find(body, names[i]) && body->outputs.count > 0) wanted[count++] = names[i];
    if (count > 0) QN_TRY(run_body(found, device, body, inputs, wanted));
    for (size_t i = 0; i < body->tail->inputs.count; i++) {
        qn_value *value = body->tail->inputs.port[i].value;
        if (i >= body->inputs.count) {
            qn_value_set_data(value, qn_data_find(found, value->name));
        } else if (value->uses || value->is_output) {
            qn_port port = body->inputs.port[i];
            port.value = value;
            QN_TRY(set_input(&port, body, inputs));
        }
    }
    return QN_OK;
}

static qn_status read_from_tail(qn_data *results, const qn_data *found, qn_device *device, const qn_graph *tail,
                                const char *name) {
    qn_value *value = qn_graph_find(tail, name);
    if (qn_data_find(results, name)) return QN_OK;
    if (qn_data_find(found, name)) return qn_data_add(results, name, qn_data_find(found, name));
    if (!value || (!value->data && !value->producer)) return qn_fail(QN_ERR_INVALID, "no tensor is named '%s'", name);
    QN_TRY(qn_tail_compute(value, device));
    return qn_data_add(results, name, value->data);
}

static qn_status run_with_tail(qn_data *results, qn_device *device, qn_graph *body, const qn_data *inputs,
                               const char *const *names) {
    const qn_graph *tail = body->tail;
    qn_data *found = NULL;
    qn_status status = qn_data_create(&found);
    if (status == QN_OK) status = feed_tail(found, device, body, inputs, names);
    for (size_t i = 0; status == QN_OK && (names ? names[i] != NULL : i < tail->outputs.count); i++) {
        const char *name = names ? names[i] : tail->outputs.port[i].value->name;
        status = qn_graph_blame(tail, read_from_tail(results, found, device, tail, name));
    }
    qn_data_destroy(found);
    return status;
}

/* Whether planning needs the contents: they are a shape, a bound or the like, or one is computed from them. */
static bool steers_plan(const qn_value *value, const bool *is_wanted) {
    QN_EACH_USE (use, value) {
        const qn_node *node = use->node;
        if (node->op && qn_slot_in(node->op->on_host, use->slot)) return true;
        for (int i = 0; node->op != &qn_op_shape && i < node->output_count; i++)
            if (node->out[i] && is_wanted[node->out[i]->id]) return true;
    }
    return false;
}

static bool is_best_known(const qn_value *value) {
    QN_EACH_USE (use, value)
        if (use->node->op && qn_slot_in(use->node->op->best_known, use->slot)) return true;
    return false;
}

static qn_status bind_input(qn_graph *graph, size_t index, const qn_data *inputs) {
    qn_port *port = &graph->inputs.port[index];
    QN_TRY(set_input(port, graph, inputs));
    port->value->is_input = false;
    memmove(port, port + 1, (--graph->inputs.count - index) * sizeof *port);
    return QN_OK;
}

/* Makes such inputs constants for this run. Only short ones can be: what follows from them is computed on the host. */
static qn_status bind_settings(qn_graph *graph, const qn_data *inputs) {
    enum { LONGEST_SETTING = 64 };
    bool *is_wanted = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    QN_TRY(graph->status);
    QN_EACH_NODE_REVERSED (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) is_wanted[node->out[i]->id] = steers_plan(node->out[i], is_wanted);
    for (size_t i = graph->inputs.count; i-- > 0;) {
        const qn_value *value = graph->inputs.port[i].value;
        const qn_tensor *given = qn_data_find(inputs, value->name);
        if (given &&
            (is_best_known(value) || (qn_tensor_count(given) <= LONGEST_SETTING && steers_plan(value, is_wanted))))
            QN_TRY(bind_input(graph, i, inputs));
    }
    return QN_OK;
}

qn_status qn_job_run(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                     const char *const *names) {
    qn_graph *bound = NULL;
    QN_TRY(qn_data_require_stored(inputs, "make a single run on"));
    QN_TRY(qn_check_binding(inputs, model));
    qn_status status = qn_graph_clone(&bound, model);
    if (status == QN_OK) status = bind_settings(bound, inputs);
    if (status == QN_OK) status = qn_cut_tail_for_run(bound);
    if (status == QN_OK)
        status = (bound->tail ? run_with_tail : run_body)(results, context->device, bound, inputs, names);
    qn_graph_destroy(bound);
    return status;
}
