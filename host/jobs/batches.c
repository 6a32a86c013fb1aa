/* How many samples a job takes, how many at a time, and going through them. */
#include <math.h>

#include "base/spill.h"
#include "jobs/inference.h"
#include "ops/contrib/packed_weights.h"
#include "ops/groups.h"
#include "passes/compile/import_fp8.h"

/* Training keeps many tensors of a batch, and verification all of them if it is to dump a mismatch. */
#define MOST_ACTIVATION_BYTES 0x1p31
/* Up to four plans are alive together. Each holds a few tensors like its largest, and its outputs, which the host has
 * too. So with this part of a large model's size for one of each, a job takes about as much memory as that model. */
#define WORKING_SHARE 0.1

static qn_status fit_copy(qn_graph **copy, int *batch, const qn_job *job, const qn_graph *model) {
    QN_TRY(qn_graph_clone(copy, model));
    return qn_fit_model(*copy, &job->samples, batch);
}

/* For each sample of a fitted graph. */
typedef struct activation_bytes {
    double all, working;
} activation_bytes;

static activation_bytes weigh_activations(qn_graph *graph, int batch) {
    double all = 0, largest = 0, outputs = 0;
    QN_EACH_NODE (node, graph) {
        const qn_value *y = node->out[0];
        const bool is_view = node->op->lower == qn_op_reshape.lower || node->op->flags & QN_OP_QUANTIZATION;
        if (y && !is_view && y->shape.rank > 0 && y->shape.dim[0] % batch == 0) all += (double)qn_value_bytes(y);
    }
    bool *varies = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    QN_EACH_NODE (node, graph) {
        bool reads_input = false;
        for (int i = 0; varies && i < node->input_count; i++)
            reads_input |= node->in[i] && (node->in[i]->is_input || varies[node->in[i]->id]);
        for (int i = 0; reads_input && i < node->output_count; i++) {
            const qn_value *y = node->out[i];
            if (!y) continue;
            varies[y->id] = true;
            largest = fmax(largest, (double)qn_value_bytes(y));
            outputs += y->is_output ? (double)qn_value_bytes(y) : 0;
        }
    }
    return (activation_bytes){all / batch, (largest + outputs) / batch};
}

/* Only for a large model, and not where training takes far more anyway. */
static double most_working_bytes(const qn_graph *model, bool trains) {
    double weights = 0;
    QN_EACH_VALUE (value, model) weights += qn_value_is_initializer(value) ? (double)qn_tensor_count(value->data) : 0;
    return trains || weights < QN_LARGE_MODEL_WEIGHTS ? INFINITY : WORKING_SHARE * sizeof(float) * weights;
}

static qn_status choose_batch(int *batch, const qn_job *job, const qn_graph *model, bool trains) {
    qn_graph *copy = NULL;
    int fitted = *batch = qn_job_batch(job);
    if (qn_option_given(job->options, "batch") || job->samples.own_batch) return QN_OK;
    qn_status status = fit_copy(&copy, &fitted, job, model);
    const activation_bytes each = status == QN_OK ? weigh_activations(copy, fitted) : (activation_bytes){0};
    if (status == QN_OK) status = copy->status;
    qn_graph_destroy(copy);
    const double most = fmin(MOST_ACTIVATION_BYTES / each.all, most_working_bytes(model, trains) / each.working);
    int affordable = (int)qn_option_int(NULL, "batch");
    while (affordable > 1 && affordable > most) affordable /= 2;
    *batch = QN_MIN(*batch, affordable);
    return status;
}

qn_status qn_job_choose_batch(int *batch, const qn_job *job, const qn_graph *model) {
    return choose_batch(batch, job, model, qn_asks_for_training(job->options));
}

qn_status qn_job_choose_training_batch(int *batch, const qn_job *job, const qn_graph *model) {
    return choose_batch(batch, job, model, true);
}

/* The length of the sums that make a product's result; 0 for any other node. */
static int64_t summed_length(const qn_node *node) {
    const qn_op *op = node->op;
    if (op == &qn_op_qconv || op == &qn_op_qgemm || op == &qn_op_conv || op == &qn_op_conv_integer) {
        const qn_shape *w = &node->in[op->flags & QN_OP_EXACT ? QN_INT_B : 1]->shape;
        return qn_shape_span(w, 1, w->rank);
    }
    if (op != &qn_op_gemm && op != &qn_op_matmul && op != &qn_op_qmatmul && op != &qn_op_matmul_nbits &&
        op != &qn_op_matmul_integer)
        return 0;
    const qn_shape *a = &node->in[op == &qn_op_qmatmul ? QN_INT_A : 0]->shape;
    return a->dim[qn_get_int(node, "transA", 0) ? 0 : a->rank - 1];
}

double qn_node_multiplies(const qn_node *node) {
    if (node->op == &qn_op_conv_transpose) {
        const qn_shape *w = &node->in[1]->shape;
        return (double)qn_shape_count(&node->in[0]->shape) * (double)qn_shape_span(w, 1, w->rank);
    }
    return node->out[0] ? (double)summed_length(node) * (double)qn_shape_count(&node->out[0]->shape) : 0;
}

double qn_count_multiplies(const qn_graph *graph) {
    double multiplies = 1;
    QN_EACH_NODE (node, graph) multiplies += qn_node_multiplies(node);
    return multiplies;
}

qn_status qn_job_integer_share(double *share, const qn_job *job, const qn_graph *model) {
    qn_graph *copy = NULL;
    double all = 0, on_integers = 0;
    int batch = 1;
    qn_status status = fit_copy(&copy, &batch, job, model);
    if (status == QN_OK) status = qn_enter_evaluation_mode(copy);
    if (status == QN_OK) status = qn_compile(copy, (qn_compile_config){0});
    for (const qn_node *node = status == QN_OK ? copy->first : NULL; node; node = node->next) {
        all += qn_node_multiplies(node);
        const bool is_quantized =
            node->op->flags & QN_OP_EXACT || qn_multiplies_groups(node) || qn_multiplies_fp8(node);
        on_integers += is_quantized ? qn_node_multiplies(node) : 0;
    }
    *share = all > 0 ? on_integers / all : NAN;
    qn_graph_destroy(copy);
    return status;
}

qn_status qn_job_multiplies(double *multiplies, const qn_job *job, const qn_graph *model) {
    qn_graph *copy = NULL;
    int batch = 1;
    const qn_status status = fit_copy(&copy, &batch, job, model);
    *multiplies = status == QN_OK ? qn_count_multiplies(copy) / batch : 1;
    qn_graph_destroy(copy);
    return status;
}

qn_status qn_job_within_budget(qn_job *out, const qn_job *job, const qn_graph *model, double multiplies, int64_t least,
                               int64_t most) {
    double each = 1;
    *out = *job;
    QN_TRY(qn_job_multiplies(&each, job, model));
    out->samples.count =
        QN_MIN(job->samples.count, (int64_t)fmin(fmax(multiplies / each, (double)least), (double)most));
    return QN_OK;
}

qn_status qn_job_begin_folded(qn_program *program, const qn_job *job, const qn_graph *model) {
    int batch = 0;
    QN_TRY(qn_job_choose_batch(&batch, job, model));
    QN_TRY(qn_program_begin_sharded(program, job->context, model, &job->samples, batch));
    return qn_graph_blame(model, qn_fold_batch_norm(program->graph));
}

qn_status qn_job_each_batch(qn_program *program, const qn_job *job, const char *stage,
                            qn_status (*take)(void *state, int samples), void *state) {
    const qn_value *used = qn_graph_find(program->graph, QN_SAMPLES_USED);
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", program->samples.count);
    int32_t count = 0;
    for (int64_t done = 0; done < program->samples.count; done = program->end) {
        QN_TRY(qn_program_load_from(program, done, &count));
        if (used) QN_TRY(qn_plan_write(program->plan, used, &count, QN_PLAIN));
        QN_TRY(qn_plan_run(program->plan));
        if (take) QN_TRY(take(state, count));
        qn_progress_update(&progress, program->end, NAN);
    }
    return QN_OK;
}
