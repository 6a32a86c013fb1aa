/* Running a model on samples that cannot be in one batch: they differ in shape, or an input has no batch axis. */
#include <string.h>

#include "jobs/jobs.h"
#include "ops/default.h"
#include "session/arrange.h"
#include "session/binding.h"
#include "session/gather.h"

typedef struct runs {
    const qn_context *context;
    qn_graph *model;
    const char *const *names;
    qn_data **results; /* of each sample */
    int64_t count;
    bool has_batch_axis; /* in some input */
} runs;

static qn_status gather_input(qn_tensor **out, qn_feed *feed, qn_port *port, int64_t row) {
    if (feed->kind == QN_FEEDS_BATCH) port->example.dim[0] = 1;
    port->value->type = port->type;
    QN_TRY(qn_tensor_zeros(out, port->type, &port->example));
    QN_TRY(qn_feed_open(feed, 1));
    return qn_feed_gather((*out)->values, feed, &row, 1);
}

static qn_status add_input(qn_data *inputs, runs *r, qn_port *port, const qn_chunk *chunk, int64_t row) {
    qn_feed feed;
    qn_tensor *tensor = NULL;
    QN_TRY(qn_feed_match(&feed, port, r->model, chunk->data));
    feed.first_row = chunk->first;
    qn_status status = gather_input(&tensor, &feed, port, row);
    if (status == QN_OK) status = qn_data_add(inputs, port->value->name, tensor);
    qn_feed_close(&feed);
    qn_tensor_destroy(tensor);
    return status;
}

static qn_status run_sample(runs *r, qn_data *inputs, const qn_data *data, int64_t row) {
    qn_chunk chunk;
    QN_TRY(data->ops->fetch(&chunk, data, row));
    for (size_t i = 0; i < r->model->inputs.count; i++)
        QN_TRY(add_input(inputs, r, &r->model->inputs.port[i], &chunk, row));
    QN_TRY(qn_data_create(&r->results[row]));
    const qn_status status = qn_job_run(r->results[row], r->context, r->model, inputs, r->names);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", qn_data_sample_name(data, row).text);
}

static const qn_tensor *result_of(const runs *r, int64_t sample, size_t index) {
    return r->results[sample]->arrays.item[index].tensor;
}

static qn_status add_separately(qn_data *results, const runs *r, size_t index, const char *name) {
    for (int64_t i = 0; i < r->count; i++)
        QN_TRY(qn_data_add(results, qn_graph_format(r->model, "%s.%lld", name, (long long)i), result_of(r, i, index)));
    return r->model->status;
}

/* Results of one shape become one array, whose first axis counts the samples. Others are NAME.0, NAME.1 and so on. */
static qn_status add_result(qn_data *results, const runs *r, size_t index) {
    const char *name = r->results[0]->arrays.item[index].name;
    const qn_tensor *first = result_of(r, 0, index);
    bool joins = first->shape.rank < QN_MAX_RANK;
    for (int64_t i = 1; i < r->count; i++) joins &= qn_shape_equal(&result_of(r, i, index)->shape, &first->shape);
    if (!joins) return add_separately(results, r, index, name);
    qn_shape shape = first->shape;
    qn_tensor *joined = NULL;
    if (!r->has_batch_axis || shape.rank == 0 || shape.dim[0] != 1) shape = qn_shape_with_batch(&shape, 1);
    shape.dim[0] = r->count;
    QN_TRY(qn_tensor_zeros(&joined, first->type, &shape));
    for (int64_t i = 0; i < r->count; i++)
        memcpy((char *)joined->values + (size_t)i * qn_tensor_bytes(first), result_of(r, i, index)->values,
               qn_tensor_bytes(first));
    const qn_status status = qn_data_add(results, name, joined);
    qn_tensor_destroy(joined);
    return status;
}

static qn_status run_each(qn_data *results, runs *r, const qn_data *data) {
    r->results = qn_alloc((size_t)r->count, sizeof(qn_data *));
    if (!r->results) return QN_ERR_NO_MEMORY;
    for (int64_t row = 0; row < r->count; row++) {
        qn_data *inputs = NULL;
        QN_TRY(qn_data_create(&inputs));
        const qn_status status = run_sample(r, inputs, data, row);
        qn_data_destroy(inputs);
        QN_TRY(status);
    }
    for (size_t i = 0; i < r->results[0]->arrays.count; i++) QN_TRY(add_result(results, r, i));
    return QN_OK;
}

static qn_status run(qn_data *results, runs *r, const qn_graph *model, const qn_data *data) {
    bool needs_several = qn_data_is_grouped(data);
    QN_TRY(qn_data_require_stored(data, "make a single run on"));
    QN_TRY(qn_check_binding(data, model));
    QN_TRY(qn_graph_clone(&r->model, model));
    for (size_t i = 0; i < model->inputs.count; i++) {
        qn_feed feed;
        QN_TRY(qn_feed_match(&feed, &r->model->inputs.port[i], r->model, data));
        r->has_batch_axis |= feed.kind == QN_FEEDS_BATCH;
        needs_several |= feed.kind == QN_FEEDS_SAMPLE;
    }
    if (needs_several) QN_TRY(data->ops->count(&r->count, data));
    return r->count > 1 ? run_each(results, r, data) : qn_job_run(results, r->context, model, data, r->names);
}

/* A copy of the model, in which each default that the data has an array for is an input. */
static qn_status override_defaults(qn_graph **out, const qn_graph *model, const qn_data *data) {
    QN_TRY(qn_graph_clone(out, model));
    QN_EACH_NODE (node, *out)
        if (node->op == &qn_op_default && qn_arrays_entry(&data->arrays, node->in[0]->name)) qn_override_default(node);
    return (*out)->status;
}

qn_status qn_job_run_samples(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                             const char *const *names) {
    runs r = {.context = context, .names = names};
    qn_arranged_data arranged = {0};
    qn_graph *fed = NULL;
    qn_status status = override_defaults(&fed, model, inputs);
    if (status == QN_OK) status = qn_arrange_data(&arranged, inputs, fed, true);
    if (status == QN_OK) status = run(results, &r, fed, arranged.data);
    for (int64_t i = 0; r.results && i < r.count; i++) qn_data_destroy(r.results[i]);
    qn_free(r.results);
    qn_graph_destroy(r.model);
    qn_arranged_data_release(&arranged);
    qn_graph_destroy(fed);
    return status;
}
