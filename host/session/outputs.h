/* The outputs of a program's last run, on the host. */
#ifndef QN_SESSION_OUTPUTS_H
#define QN_SESSION_OUTPUTS_H

#include "session/program.h"

/* Whether an output of that shape is one sample's, without an axis for the batch. */
static inline bool qn_lacks_batch_axis(const qn_program *program, const qn_shape *output) {
    return program->declared_batch == 1 && program->batch == 1 && output->rank < QN_MAX_RANK &&
           (output->rank == 0 || output->dim[0] != 1);
}
/* Whether it has one score for each sample and class. */
static inline bool qn_holds_scores(const qn_value *value) {
    const qn_shape *shape = &value->shape;
    return qn_type_is_float(value->type) && shape->rank >= 2 && shape->dim[1] > 1 &&
           qn_shape_span(shape, 2, shape->rank) == 1;
}
/* 0 unless the first output holds scores, for each sample or for each token. */
int64_t qn_classes_of(const qn_program *program);
/* The elements of all outputs of a batch. */
size_t qn_output_count(const qn_program *program);
/* Those of one value that belong to the batch's first samples, which is all if its first axis is not the batch's. */
int64_t qn_output_span(const qn_program *program, const qn_value *output, int samples);
/* Leaves the outputs one after the other, as floats whatever their type. */
qn_status qn_read_outputs(float *outputs, const qn_program *program);

/* A batch without its padding, as a caller's loss or metric gets it. Zero it first, and release it whatever happens. */
typedef struct qn_shown_batch {
    qn_data *outputs, *arrays;
} qn_shown_batch;

/* `outputs` is as qn_read_outputs leaves it. */
qn_status qn_show_batch(qn_shown_batch *out, const qn_program *program, const float *outputs, int samples);
void qn_shown_batch_release(qn_shown_batch *batch);

#endif
