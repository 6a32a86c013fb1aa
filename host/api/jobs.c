/* The public face of the jobs: they work on copies, so that a failure changes nothing. */
#include "jobs/jobs.h"

#include "api/model.h"
#include "base/file.h"
#include "jobs/analysis/analysis.h"

static qn_status make_job(qn_job *job, const qn_context *context, const qn_data *data, const qn_options *options) {
    *job = (qn_job){.context = context, .options = options};
    return qn_samples_all(&job->samples, data);
}

static qn_status edit_model(qn_result **out, qn_status (*run)(json_t **, const qn_job *, qn_graph *),
                            const qn_context *context, qn_model *model, const qn_data *data,
                            const qn_options *options) {
    qn_job job;
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = make_job(&job, context, data, options);
    if (status == QN_OK) status = qn_graph_clone(&graph, model->graph);
    if (status == QN_OK) status = run(&result, &job, graph);
    return qn_model_commit(model, graph, qn_result_finish(out, result, status));
}

qn_status qn_calibrate(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                       const qn_options *options) {
    return edit_model(out, qn_job_calibrate, context, model, data, options);
}

qn_status qn_train(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                   const qn_options *options) {
    return edit_model(out, qn_job_train, context, model, data, options);
}

qn_status qn_evaluate(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                      const qn_options *options) {
    qn_job job;
    json_t *result = NULL;
    qn_status status = make_job(&job, context, data, options);
    if (status == QN_OK) status = qn_job_evaluate(&result, &job, model->graph, "evaluating");
    return qn_result_finish(out, result, status);
}

qn_status qn_verify(qn_result **out, qn_context *context, const qn_model *prepared, const qn_model *int8,
                    const qn_data *data, const qn_options *options) {
    qn_job job;
    json_t *result = NULL;
    qn_status status = make_job(&job, context, data, options);
    const qn_graph *trained = prepared ? prepared->graph : NULL;
    const char *report = qn_option_text(options, "report", NULL);
    if (status == QN_OK && report) status = qn_file_check_writable(report);
    if (status == QN_OK) status = qn_job_verify(&result, &job, trained, int8->graph);
    if (status == QN_OK) status = qn_report_verification(result, &job, trained, int8->graph);
    return qn_result_finish(out, result, status);
}

qn_status qn_quantize(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                      const qn_data *eval_data, const char *path, const qn_options *options) {
    qn_job job;
    json_t *result = NULL;
    qn_status status = make_job(&job, context, data, options);
    if (status == QN_OK) status = qn_job_quantize(&result, job, model->graph, eval_data, path);
    return qn_result_finish(out, result, status);
}

qn_status qn_run(qn_data **out, qn_context *context, const qn_model *model, const qn_data *inputs,
                 const char *const *names, const qn_options *options) {
    (void)options; /* none concerns it yet, but a promised function cannot gain a parameter */
    QN_TRY(qn_data_create(out));
    const qn_status status = qn_job_run(*out, context, model->graph, inputs, names);
    if (status == QN_OK) return QN_OK;
    qn_data_destroy(*out);
    *out = NULL;
    return status;
}

qn_status qn_bench(qn_result **out, qn_context *context, const qn_model *model, const qn_options *options) {
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = qn_graph_clone(&graph, model->graph);
    if (status == QN_OK) status = qn_job_bench(&result, context, graph, options);
    qn_graph_destroy(graph);
    return qn_result_finish(out, result, status);
}

qn_status qn_model_inspect(qn_result **out, const qn_model *model) {
    qn_graph *graph = NULL;
    json_t *result = NULL;
    qn_status status = qn_graph_clone(&graph, model->graph);
    if (status == QN_OK) status = qn_graph_blame(graph, qn_job_inspect(&result, graph));
    qn_graph_destroy(graph);
    return qn_result_finish(out, result, status);
}
