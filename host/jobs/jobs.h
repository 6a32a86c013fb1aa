/* The jobs, on graphs and runs of samples. Those that change a graph leave it unusable when they fail. *out starts
 * as NULL, and the caller drops whatever it holds after a failure. */
#ifndef QN_JOBS_JOBS_H
#define QN_JOBS_JOBS_H

#include "io/json.h"
#include "jobs/context.h"
#include "jobs/program.h"

/* Everything that a job is given, apart from models. */
typedef struct qn_job {
    const qn_context *context;
    const qn_options *options;
    qn_samples samples;
} qn_job;

/* The batch size asked for, but no more than there are samples. */
static inline int qn_job_batch(const qn_job *job) {
    return (int)QN_MIN(qn_option_int(job->options, "batch", QN_DEFAULT_BATCH), job->samples.count);
}

/* `stage` names the work in progress events. */
qn_status qn_job_evaluate(json_t **out, const qn_job *job, const qn_graph *model, const char *stage);
qn_status qn_job_calibrate(json_t **out, const qn_job *job, qn_graph *model);
qn_status qn_job_train(json_t **out, const qn_job *job, qn_graph *model);
/* Fails if the options say in two ways how long to train. */
qn_status qn_check_duration(const qn_options *options);
/* Makes the folder that the option "dump" names, if it does. */
qn_status qn_make_dump_folder(const qn_options *options);
/* `prepared` may be NULL. */
qn_status qn_job_verify(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8);
/* `eval_data` may be NULL. */
qn_status qn_job_quantize(json_t **out, qn_job job, const qn_graph *model, const qn_data *eval_data, const char *path);
qn_status qn_job_run(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                     const char *const *names);
qn_status qn_job_bench(json_t **out, const qn_context *context, qn_graph *model, const qn_options *options);
qn_status qn_job_inspect(json_t **out, qn_graph *model);

/* The nodes of a compiled graph that compute on the inputs: all of them, or only those in float, each with why. */
qn_status qn_list_layers(json_t **out, const qn_graph *compiled, bool only_float);

#endif
