#include "jobs/verify/views.h"

#include <string.h>

qn_status qn_view_value(qn_view *view, const qn_program *program, const qn_value *value, qn_layout layout) {
    const qn_mem memory = qn_plan_memory(program->plan, value);
    const bool is_on_host = memory.buffer->device->ops->download == qn_host_download;
    const bool may_be_absent = value->producer && qn_plan_is_constant(program->plan, value);
    if (is_on_host && !may_be_absent && !qn_needs_reordering(value, layout)) {
        view->values = qn_mem_address(memory);
        return QN_OK;
    }
    QN_TRY(qn_reserve(&view->room, &view->room_bytes, qn_value_bytes(value) + 1, 1));
    view->values = view->room;
    return qn_plan_read(view->values, program->plan, value, layout);
}

qn_status qn_view_write_back(const qn_view *view, const qn_program *program, const qn_value *value) {
    return view->values == view->room ? qn_plan_write(program->plan, value, view->values, value->layout) : QN_OK;
}

static bool has_inputs_of(const qn_graph *graph, const qn_graph *other) {
    if (graph->inputs.count != other->inputs.count) return false;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qn_value *input = graph->inputs.port[i].value, *twin = other->inputs.port[i].value;
        if (strcmp(input->name, twin->name) != 0 || input->type != twin->type) return false;
        if (!qn_shape_equal(&input->shape, &twin->shape)) return false;
    }
    return true;
}

qn_status qn_share_batch(qn_program *program, const qn_program *loaded, qn_view *view) {
    const qn_ports *inputs = &program->graph->inputs;
    int count = 0;
    if (!has_inputs_of(program->graph, loaded->graph)) return qn_program_load_from(program, loaded->first, &count);
    memcpy(program->rows, loaded->rows, (size_t)QN_MIN(program->batch, loaded->batch) * sizeof *program->rows);
    for (size_t i = 0; i < inputs->count; i++) {
        const qn_value *input = inputs->port[i].value;
        QN_TRY(qn_view_value(view, loaded, loaded->graph->inputs.port[i].value, input->layout));
        QN_TRY(qn_plan_write(program->plan, input, view->values, input->layout));
    }
    return QN_OK;
}
