/* The public face of the jobs: they work on copies, so that a failure changes nothing. */
#include "jobs/jobs.h"

#include "api/model.h"
#include "io/classes.h"
#include "jobs/analysis/analysis.h"
#include "jobs/files.h"
#include "jobs/input_shapes.h"
#include "jobs/tail.h"
#include "session/arrange.h"
#include "session/fingerprint.h"

/* One call's arguments, apart from those in a qn_job. */
typedef struct request {
    qn_status (*run)(json_t **out, const qn_job *job, struct request *r);
    qn_context *context;
    const qn_graph *model, *prepared;
    const qn_data *eval_data;
    const char *path;
    bool edits;         /* it works on `copy` */
    qn_ranks *ranks;    /* that do it together */
    const char *writes; /* the options that name its outputs, unless it looks after those itself */
    qn_graph *copy;
} request;

static qn_status claim_outputs(qn_files *files, const qn_job *job, const request *r) {
    QN_TRY(qn_files_add_options(files, job->options, r->writes));
    QN_TRY(qn_files_protect_model(files, r->model));
    QN_TRY(qn_files_protect_model(files, r->prepared));
    QN_TRY(qn_files_protect_data(files, job->samples.data));
    QN_TRY(qn_files_protect_runtime(files, job->options));
    return qn_files_lock(files);
}

/* A caller's function sees only its own process, and so cannot compute anything over the batch of all ranks. */
static qn_status check_for_ranks(const qn_data *data, const qn_ranks *ranks) {
    if (!data || qn_rank_count(ranks) == 1 || (!data->ops->is_stream && !qn_data_has_callbacks(data))) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "a distributed job cannot use a caller's source, loss or metric");
}

/* If any rank's device had no room, all must try the smaller batches together. */
static qn_status agree_on_room(qn_context *context, qn_ranks *ranks) {
    int64_t lacks_room = context->lacks_room;
    qn_ranks_begin_job(ranks);
    const qn_status status = qn_ranks_end_job(ranks, qn_ranks_reduce(ranks, &lacks_room, 1, QN_MAX_I64));
    context->lacks_room = status == QN_OK && lacks_room;
    return status == QN_OK ? QN_ERR_NO_MEMORY : status;
}

static qn_status attempt(json_t **out, const qn_job *job, qn_status status, request *r) {
    qn_files files = {0};
    r->context->lacks_room = false;
    qn_ranks_begin_job(r->ranks);
    if (status == QN_OK) status = check_for_ranks(job->samples.data, r->ranks);
    if (status == QN_OK) status = check_for_ranks(r->eval_data, r->ranks);
    if (status == QN_OK && job->samples.data) status = check_for_ranks(job->samples.data->calibration, r->ranks);
    if (status == QN_OK && r->writes && qn_rank_of(r->ranks) == 0) status = claim_outputs(&files, job, r);
    if (status == QN_OK && r->ranks) status = qn_ranks_check_same(r->ranks, qn_fingerprint_model(r->model));
    if (status == QN_OK && r->edits) status = qn_graph_clone(&r->copy, r->model);
    if (status == QN_OK) status = r->run(out, job, r);
    qn_files_release(&files);
    qn_device_evict_residents(r->context->device);
    status = qn_ranks_end_job(r->ranks, status);
    return status == QN_ERR_NO_MEMORY ? agree_on_room(r->context, r->ranks) : status;
}

static qn_status rehearse(const qn_job *job, qn_status ready, void *state) {
    request r = *(const request *)state;
    json_t *result = NULL;
    r.path = NULL;
    r.copy = NULL;
    const qn_status status = attempt(&result, job, ready, &r);
    qn_graph_destroy(r.copy);
    json_decref(result);
    return status;
}

/* Points *model, which may be NULL, at a copy without its tail. The caller destroys *body. */
static qn_status take_body(qn_graph **body, const qn_graph **model, const qn_options *options) {
    if (!*model) return QN_OK;
    QN_TRY(qn_graph_clone(body, *model));
    *model = *body;
    return qn_graph_blame(*body, qn_cut_tail(*body, options));
}

/* A call's data sets, as its model reads them. Zero it first. */
typedef struct job_data {
    qn_matched_data matched;
    qn_arranged_data training, evaluation;
} job_data;

static qn_status open_data(job_data *d, qn_job *job, const qn_data *data, request *r) {
    QN_TRY(qn_data_match_classes(&d->matched, data, r->eval_data));
    QN_TRY(qn_arrange_data(&d->training, d->matched.training, r->model, false));
    QN_TRY(qn_arrange_data(&d->evaluation, d->matched.evaluation, r->model, false));
    r->eval_data = d->evaluation.data;
    return qn_samples_all(&job->samples, d->training.data);
}

static void close_data(job_data *d) {
    qn_arranged_data_release(&d->training);
    qn_arranged_data_release(&d->evaluation);
    qn_data_destroy(d->matched.copy);
}

/* Only `bench` has no data: it makes up one batch. */
static qn_status perform(qn_result **out, qn_context *context, const qn_data *data, const qn_options *options,
                         request *r) {
    qn_job job = {context, options, {.count = INT64_MAX}};
    qn_listener *listener = context->listener;
    json_t *result = NULL;
    qn_graph *body = NULL, *prepared_body = NULL;
    job_data opened = {0};
    r->context = context;
    qn_status status = take_body(&body, &r->model, options);
    if (status == QN_OK) status = take_body(&prepared_body, &r->prepared, options);
    if (status == QN_OK && data) status = open_data(&opened, &job, data, r);
    status = attempt(&result, &job, status, r);
    if (status == QN_ERR_NO_MEMORY) {
        context->listener = NULL;
        status = qn_advise_batch(status, &job, rehearse, r);
        context->listener = listener;
    }
    close_data(&opened);
    if (status == QN_ERR_STOPPED) atomic_store(&context->must_stop, false);
    if (status == QN_OK) status = qn_describe_tail(result, body);
    if (status == QN_OK && r->copy) status = qn_join_tail(r->copy);
    qn_graph_destroy(body);
    qn_graph_destroy(prepared_body);
    return qn_result_finish(out, result, status);
}

static qn_status edit_model(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                            const qn_options *options, request r) {
    r.model = model->graph;
    r.edits = true;
    r.ranks = context->ranks;
    const qn_status status = perform(out, context, data, options, &r);
    return qn_model_commit(model, r.copy, status);
}

static qn_status calibrate(json_t **out, const qn_job *job, request *r) { return qn_job_calibrate(out, job, r->copy); }

qn_status qn_calibrate(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                       const qn_options *options) {
    return edit_model(out, context, model, data, options, (request){.run = calibrate});
}

static qn_status train(json_t **out, const qn_job *job, request *r) { return qn_job_train(out, job, r->copy); }

qn_status qn_train(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                   const qn_options *options) {
    return edit_model(out, context, model, data, options, (request){.run = train, .writes = "checkpoint"});
}

static qn_status evaluate(json_t **out, const qn_job *job, request *r) {
    return qn_job_evaluate(out, job, r->model, "evaluating");
}

qn_status qn_evaluate(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                      const qn_options *options) {
    request r = {.run = evaluate, .model = model->graph, .ranks = context->ranks};
    return perform(out, context, data, options, &r);
}

static qn_status verify(json_t **out, const qn_job *job, request *r) {
    QN_TRY(qn_job_verify(out, job, r->prepared, r->model));
    return qn_report_verification(*out, job, r->prepared, r->model);
}

qn_status qn_verify(qn_result **out, qn_context *context, const qn_model *prepared, const qn_model *int8,
                    const qn_data *data, const qn_options *options) {
    request r = {
        .run = verify, .model = int8->graph, .prepared = prepared ? prepared->graph : NULL, .writes = "report,dump"};
    return perform(out, context, data, options, &r);
}

static qn_status quantize(json_t **out, const qn_job *job, request *r) {
    return qn_job_quantize(out, *job, r->model, r->eval_data, r->path);
}

qn_status qn_quantize(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                      const qn_data *eval_data, const char *path, const qn_options *options) {
    request r = {.run = quantize, .model = model->graph, .eval_data = eval_data, .path = path, .ranks = context->ranks};
    return perform(out, context, data, options, &r);
}

qn_status qn_run(qn_data **out, qn_context *context, const qn_model *model, const qn_data *inputs,
                 const char *const *names, const qn_options *options) {
    (void)options; /* none concerns it yet, but a promised function cannot gain a parameter */
    QN_TRY(qn_data_create(out));
    const qn_status status = qn_job_run_samples(*out, context, model->graph, inputs, names);
    if (status == QN_OK) return QN_OK;
    qn_data_destroy(*out);
    *out = NULL;
    return status;
}

static qn_status bench(json_t **out, const qn_job *job, request *r) {
    return qn_advise_input_shapes(qn_job_bench(out, job->context, r->copy, job->options), r->model, job->options);
}

qn_status qn_bench(qn_result **out, qn_context *context, const qn_model *model, const qn_options *options) {
    request r = {.run = bench, .model = model->graph, .edits = true};
    const qn_status status = perform(out, context, NULL, options, &r);
    qn_graph_destroy(r.copy);
    return status;
}

qn_status qn_model_ports(qn_result **out, const qn_model *model) {
    json_t *result = json_object();
    return qn_result_finish(out, result, result ? qn_describe_ports(result, model->graph) : qn_fail_no_memory());
}

qn_status qn_model_inspect(qn_result **out, const qn_model *model) {
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = qn_graph_clone(&graph, model->graph);
    if (status == QN_OK) status = qn_graph_blame(graph, qn_job_inspect(&result, graph));
    qn_graph_destroy(graph);
    return qn_result_finish(out, result, qn_advise_input_shapes(status, model->graph, NULL));
}
