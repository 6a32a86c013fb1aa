#include "jobs/calibrate/head.h"

#include "passes/quantize/head.h"
#include "passes/quantize/quantizers.h"
#include "passes/tokens/weights.h"

typedef struct survey {
    qn_program program;
    const qn_value *of_batch; /* each channel's sum of squares */
    double *squares;
} survey;

static qn_status add_batch(void *state, int samples) {
    const survey *s = state;
    qn_tensor *squares = NULL;
    if (samples == 0) return QN_OK;
    QN_TRY(qn_plan_read_tensor(&squares, s->program.plan, s->of_batch));
    for (int64_t c = 0; c < qn_tensor_count(squares); c++) s->squares[c] += qn_tensor_get(squares, c);
    qn_tensor_destroy(squares);
    return QN_OK;
}

static qn_status measure(survey *s, const qn_job *job, const qn_graph *model, const qn_value *input) {
    static const int64_t rows = 0;
    QN_TRY(qn_job_begin_folded(&s->program, job, model));
    qn_graph *graph = s->program.graph;
    const qn_cursor end = {graph, NULL, input->name};
    qn_value *x = qn_emit_zero_padding(end, qn_graph_find(graph, input->name));
    qn_value *squares = qn_emit_reduce(end, &qn_op_reduce_sum, QN_EMIT(end, mul, x, x), &rows, 1);
    squares->is_kept = true;
    s->of_batch = squares;
    QN_TRY(qn_bypass_quantizers(graph));
    QN_TRY(qn_program_plan(&s->program, job->context->device, (qn_compile_config){0}));
    QN_TRY(qn_job_each_batch(&s->program, job, "measuring the head's input", add_batch, s));
    return qn_ranks_reduce(s->program.ranks, s->squares, (size_t)input->shape.dim[1], QN_SUM_F64);
}

static qn_status find_outliers(qn_outliers *out, const qn_job *job, qn_graph *model, const qn_value *input) {
    survey s = {.squares = qn_graph_alloc(model, (size_t)input->shape.dim[1], sizeof(double))};
    QN_TRY(model->status);
    const qn_status status = measure(&s, job, model, input);
    *out = qn_find_outliers(s.squares, input->shape.dim[1]);
    qn_program_release(&s.program);
    return status;
}

qn_status qn_job_split_outliers(int *channels, const qn_job *job, qn_graph *model, bool is_forced) {
    int batch = 1;
    *channels = 0;
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    QN_EACH_NODE (node, model) {
        const qn_value *input = qn_quantized_head_input(node);
        qn_outliers outliers = {0};
        if (input) QN_TRY(find_outliers(&outliers, job, model, input));
        if (outliers.count == 0 || !(outliers.stand_out || is_forced)) continue;
        QN_TRY(qn_split_outliers(node, &outliers));
        QN_TRY(qn_infer_shapes(model));
        *channels = outliers.count;
    }
    return QN_OK;
}
