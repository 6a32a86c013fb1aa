#include "jobs/calibrate/equalize.h"

#include <math.h>

#include "jobs/calibrate/statistics.h"
#include "ops/math.h"
#include "passes/equalize/equalize.h"
#include "passes/quantize/quantizers.h"
#include "passes/tokens/weights.h"
#include "quant/stage.h"

enum { DEPTH, HEIGHT, MEAN, MEAN_SQUARE, MEASURES };

/* A tensor's measures have a row for each entry of its first axis, so that the host can tell the samples apart. */
typedef struct probe {
    const qn_value *measure[MEASURES]; /* one that is NULL is 0 */
    float *peaks;                      /* the depths and then the heights of each half */
    double *sums;                      /* the means, the mean squares, and the number of rows */
} probe;

typedef struct measuring {
    qn_equalization *e;
    qn_program program;
    probe *probes;
} measuring;

static qn_value *emit_part(qn_cursor at, qn_value *x, const char *bound) {
    qn_value *part = QN_EMIT(at, clip, x);
    qn_set_float(part->producer, bound, 0);
    return part;
}

static void emit_measures(probe *p, const qn_traced_tensor *tensor, const qn_program *program) {
    qn_value *x = qn_graph_find(program->graph, tensor->value->name), *measure[MEASURES] = {NULL};
    const qn_cursor at = {program->graph, x->producer->next, x->name};
    const bool has_signs =
        !(qn_has_own_range(tensor->value->producer) && qn_quantizer_get(tensor->value->producer).bounds.clip_min >= 0);
    qn_shape map = tensor->map.shape;
    if (map.rank == 2 && map.dim[0] == 1) { /* the rows of a Gemm may be many for each sample */
        x = qn_emit_reshape(at, x, (qn_shape){3, {qn_sample_parts(x, program->batch), -1, map.dim[1]}});
        map = (qn_shape){3, {1, 1, map.dim[1]}};
    }
    int64_t axes[QN_MAX_RANK];
    int count = 0;
    for (int d = 1; d < map.rank; d++)
        if (map.dim[d] == 1) axes[count++] = d;
    qn_value *real = qn_emit_zero_padding(at, x), *weighted = qn_emit_for_mean_of_tokens(at, x);
    qn_value *const terms[MEASURES] = {has_signs ? emit_part(at, real, "max") : NULL,
                                       has_signs ? emit_part(at, real, "min") : real, weighted,
                                       QN_EMIT(at, mul, weighted, x)};
    for (int i = 0; i < MEASURES; i++) {
        if (!terms[i]) continue;
        const qn_op *op = i < MEAN ? &qn_op_reduce_abs_max : &qn_op_reduce_mean;
        measure[i] = count ? qn_emit_reduce(at, op, terms[i], axes, count) : terms[i];
        measure[i]->is_kept = true;
        p->measure[i] = measure[i];
    }
}

static void add_rows(const probe *p, int which, const qn_tensor *rows, int64_t size, const qn_program *program,
                     int samples) {
    const int64_t count = qn_tensor_count(rows) / size, each = count % program->batch ? 0 : count / program->batch;
    for (int64_t row = 0; samples > 0 && row < (each ? each * samples : count); row++) {
        const int64_t half = (program->first + program->offset + (each ? row / each : row)) % QN_HALVES;
        const float *values = (const float *)rows->values + row * size;
        if (which < MEAN) {
            float *peaks = p->peaks + (which * QN_HALVES + half) * size;
            for (int64_t i = 0; i < size; i++)
                peaks[i] = isfinite(values[i]) ? fmaxf(peaks[i], fabsf(values[i])) : peaks[i];
        } else {
            for (int64_t i = 0; i < size; i++) p->sums[(which - MEAN) * size + i] += values[i];
            p->sums[2 * size] += which == MEAN;
        }
    }
}

static qn_status add_batch(void *state, int samples) {
    const measuring *m = state;
    for (size_t i = 0; i < m->e->tensor_count; i++) {
        for (int which = 0; which < MEASURES; which++) {
            qn_tensor *rows = NULL;
            if (!m->probes[i].measure[which]) continue;
            QN_TRY(qn_plan_read_tensor(&rows, m->program.plan, m->probes[i].measure[which]));
            add_rows(&m->probes[i], which, rows, qn_map_size(&m->e->tensor[i].map), &m->program, samples);
            qn_tensor_destroy(rows);
        }
    }
    return QN_OK;
}

static qn_status finish_tensor(const qn_traced_tensor *tensor, const probe *p, qn_ranks *ranks) {
    const size_t size = (size_t)qn_map_size(&tensor->map);
    QN_TRY(qn_ranks_reduce(ranks, p->peaks, size * 2 * QN_HALVES, QN_MAX_F32));
    QN_TRY(qn_ranks_reduce(ranks, p->sums, 2 * size + 1, QN_SUM_F64));
    for (size_t i = 0; i < size; i++) {
        qn_channel_statistics *seen = &tensor->seen[i];
        for (size_t half = 0; half < QN_HALVES; half++)
            seen->range[half] = (qn_interval){-p->peaks[half * size + i], p->peaks[(QN_HALVES + half) * size + i]};
        seen->mean = p->sums[i] / p->sums[2 * size];
        seen->mean_square = p->sums[size + i] / p->sums[2 * size];
    }
    return QN_OK;
}

static qn_status measure_channels(measuring *m, const qn_job *job, const qn_graph *model) {
    qn_equalization *e = m->e;
    qn_program *program = &m->program;
    m->probes = qn_pool_alloc(&e->pool, e->tensor_count, sizeof(probe));
    if (!m->probes) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_job_begin_folded(program, job, model));
    QN_TRY(qn_bypass_quantizers(program->graph));
    QN_TRY(qn_infer_shapes(program->graph));
    for (size_t i = 0; i < e->tensor_count; i++) {
        const size_t size = (size_t)qn_map_size(&e->tensor[i].map);
        if (!e->tensor[i].seen) continue;
        m->probes[i].peaks = qn_pool_alloc(&e->pool, size * 2 * QN_HALVES, sizeof(float));
        m->probes[i].sums = qn_pool_alloc(&e->pool, 2 * size + 1, sizeof(double));
        if (!m->probes[i].peaks || !m->probes[i].sums) return QN_ERR_NO_MEMORY;
        emit_measures(&m->probes[i], &e->tensor[i], program);
    }
    QN_TRY(qn_program_plan(program, job->context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(program, job, "measuring channels", add_batch, m));
    for (size_t i = 0; i < e->tensor_count; i++)
        if (e->tensor[i].seen) QN_TRY(finish_tensor(&e->tensor[i], &m->probes[i], program->ranks));
    return QN_OK;
}

static qn_status equalize(measuring *m, const qn_job *job, qn_graph *model) {
    int batch = 2; /* with one sample, a Reshape would not show which axis the batch goes to */
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    QN_TRY(qn_trace_channels(m->e, model));
    if (!m->e->reader_count) return QN_OK;
    QN_TRY(measure_channels(m, job, model));
    qn_program_release(&m->program);
    for (qn_traced_tensor *tensor = m->e->tensor; tensor < m->e->tensor + m->e->tensor_count; tensor++)
        tensor->values_seen =
            qn_shape_count(&tensor->value->shape) / qn_map_size(&tensor->map) * job->samples.count / batch;
    QN_TRY(qn_graph_blame(model, qn_choose_factors(m->e)));
    if (!m->e->groups) return QN_OK;
    qn_property_set(model, &model->header.metadata, QN_KEY_EQUALIZATION, "true");
    return qn_rescale_channels(m->e);
}

qn_status qn_job_equalize(qn_equalized *out, const qn_job *job, qn_graph *model) {
    qn_equalization e = {0};
    measuring m = {.e = &e};
    const qn_status status = equalize(&m, job, model);
    *out = (qn_equalized){e.groups, e.multiplications};
    qn_program_release(&m.program);
    qn_equalization_release(&e);
    return status;
}
