#include "session/outputs.h"

size_t qn_output_count(const qn_program *program) {
    const qn_ports *outputs = &program->graph->outputs;
    size_t count = 0;
    for (size_t i = 0; i < outputs->count; i++) count += (size_t)qn_shape_count(&outputs->port[i].value->shape);
    return count;
}

int64_t qn_output_span(const qn_program *program, const qn_value *output, int samples) {
    const qn_shape *shape = &output->shape;
    const bool by_sample = shape->rank > 0 && shape->dim[0] % program->batch == 0;
    return by_sample ? qn_shape_count(shape) / program->batch * samples : qn_shape_count(shape);
}

static qn_status read_output(float *to, qn_plan *plan, const qn_value *output) {
    qn_tensor *stored = NULL;
    if (output->type == QN_F32) return qn_plan_read(to, plan, output, QN_PLAIN);
    QN_TRY(qn_plan_read_tensor(&stored, plan, output));
    const qn_status status = qn_elements_convert(QN_F32, to, stored->type, stored->values, qn_tensor_count(stored));
    qn_tensor_destroy(stored);
    return status;
}

qn_status qn_read_outputs(float *outputs, const qn_program *program) {
    for (size_t i = 0; i < program->graph->outputs.count; i++) {
        const qn_value *output = program->graph->outputs.port[i].value;
        QN_TRY(read_output(outputs, program->plan, output));
        outputs += qn_shape_count(&output->shape);
    }
    return QN_OK;
}

int64_t qn_classes_of(const qn_program *program) {
    const qn_value *first = program->graph->outputs.port[0].value;
    if (program->scores_tokens) return first->shape.dim[first->shape.rank - 1];
    if (first->shape.rank == 1 && qn_type_is_float(first->type) && qn_lacks_batch_axis(program, &first->shape))
        return first->shape.dim[0];
    return qn_holds_scores(first) ? first->shape.dim[1] : 0;
}

qn_status qn_show_batch(qn_shown_batch *out, const qn_program *program, const float *outputs, int samples) {
    QN_TRY(qn_data_create(&out->outputs));
    QN_TRY(qn_data_create(&out->arrays));
    for (size_t i = 0; i < program->graph->outputs.count; i++) {
        const qn_value *output = program->graph->outputs.port[i].value;
        qn_shape shape = output->shape;
        qn_tensor *tensor = NULL;
        if (shape.rank > 0 && shape.dim[0] % program->batch == 0)
            shape.dim[0] = shape.dim[0] / program->batch * samples;
        QN_TRY(qn_tensor_create(&tensor, QN_F32, shape.rank, shape.dim, outputs));
        const qn_status status = qn_data_add(out->outputs, output->name, tensor);
        qn_tensor_destroy(tensor);
        QN_TRY(status);
        outputs += qn_shape_count(&output->shape);
    }
    return qn_chunk_copy_rows(out->arrays, &program->chunk, program->rows, samples);
}

void qn_shown_batch_release(qn_shown_batch *batch) {
    qn_data_destroy(batch->outputs);
    qn_data_destroy(batch->arrays);
    *batch = (qn_shown_batch){0};
}
