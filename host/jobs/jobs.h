/* The jobs, on graphs and runs of samples. Those that change a graph leave it unusable when they fail. *out starts
 * as NULL, and the caller drops whatever it holds after a failure. */
#ifndef QN_JOBS_JOBS_H
#define QN_JOBS_JOBS_H

#include "io/json.h"
#include "session/context.h"
#include "session/program.h"

/* Everything that a job is given, apart from models. */
typedef struct qn_job {
    const qn_context *context;
    const qn_options *options;
    qn_samples samples;
} qn_job;

/* The batch size asked for, or else that of a stream's first batch, or one that suits the groups of samples of one
 * shape, but no more than there are samples. */
static inline int qn_job_batch(const qn_job *job) {
    const bool follows_stream = job->samples.own_batch && !qn_option_given(job->options, "batch");
    const int64_t batch = follows_stream ? job->samples.own_batch : qn_option_int(job->options, "batch");
    const int most = (int)QN_MIN(batch, job->samples.count);
    const bool follows_groups =
        job->samples.data && qn_data_is_grouped(job->samples.data) && !qn_option_given(job->options, "batch");
    return follows_groups ? qn_samples_thrifty_batch(&job->samples, most) : most;
}

/* The same, but unless one was asked for, it is halved until the model's activations fit in a modest memory.
 * Unless the job trains, those of a large model are also kept in proportion to its weights. */
qn_status qn_job_choose_batch(int *batch, const qn_job *job, const qn_graph *model);
qn_status qn_job_choose_training_batch(int *batch, const qn_job *job, const qn_graph *model);
/* The multiplications that a fitted graph's products take, for its examples. */
double qn_count_multiplies(const qn_graph *graph);
/* Those of one of its nodes, which are none unless it is a product. */
double qn_node_multiplies(const qn_node *node);
/* The fraction of a quantized model's that run on integers; NaN if it has none at all. */
qn_status qn_job_integer_share(double *share, const qn_job *job, const qn_graph *model);
/* Those of one of the job's samples. */
qn_status qn_job_multiplies(double *multiplies, const qn_job *job, const qn_graph *model);
/* The job on its first samples, as many as `multiplies` allow for this model, from `least` to `most`. */
qn_status qn_job_within_budget(qn_job *out, const qn_job *job, const qn_graph *model, double multiplies, int64_t least,
                               int64_t most);

/* Does the job again, and keeps nothing. If `ready` is a failure, it only passes that on to the other ranks. */
typedef qn_status qn_rehearsal(const qn_job *job, qn_status ready, void *state);
/* If the job failed because the device had no room for a plan, adds to the message which batch size fits. */
qn_status qn_advise_batch(qn_status status, const qn_job *job, qn_rehearsal *rehearse, void *state);

/* Begins a program for all ranks together, at the chosen batch, with batch norm folded. */
qn_status qn_job_begin_folded(qn_program *program, const qn_job *job, const qn_graph *model);
/* An int32 input of that name is told how many samples of each batch are real, and not the last one repeated. */
#define QN_SAMPLES_USED "quench.samples_used"
/* Runs a planned program on all its samples, and after each batch calls `take`, if there is one, with the number of
 * this rank's samples in it, which may be 0. */
qn_status qn_job_each_batch(qn_program *program, const qn_job *job, const char *stage,
                            qn_status (*take)(void *state, int samples), void *state);

/* Files a stage's result under `key`, or drops it if the stage failed. Returns the stage's status, or its own. */
static inline qn_status qn_record(json_t *object, const char *key, json_t *const *result, qn_status status) {
    if (status == QN_OK) return qn_json_set(object, key, *result);
    json_decref(*result);
    return status;
}

/* `stage` names the work in progress events. */
qn_status qn_job_evaluate(json_t **out, const qn_job *job, const qn_graph *model, const char *stage);
qn_status qn_check_calibration(const qn_graph *model, const qn_options *options);
/* The job on the samples that calibration takes. */
qn_job qn_calibration_job(const qn_job *job);
qn_status qn_job_calibrate(json_t **out, const qn_job *job, qn_graph *model);
/* Holds samples out by itself, where the options say so or leave the rate to it. */
qn_status qn_job_train(json_t **out, const qn_job *job, qn_graph *model);

/* What a job that has made the model knows besides. Any member may be zero. */
typedef struct qn_training_inputs {
    const qn_graph *origin;         /* that the user gave, to which a checkpoint then belongs */
    const qn_graph *teacher;        /* the prepared model, from before calibration changed its parameters */
    qn_samples held_out;            /* on which training must do no harm */
    struct qn_reference *reference; /* the origin's results on those, if they are at hand */
} qn_training_inputs;

qn_status qn_job_train_from(json_t **out, const qn_job *job, qn_graph *model, const qn_training_inputs *inputs);
/* Refuses a checkpoint that exists and is not to be resumed, and options that need one when none is named. */
qn_status qn_check_checkpoint(const qn_job *job);
/* Refuses early, before other long work, a checkpoint to resume from that is damaged, or is not of `origin` and
 * the job's data. */
qn_status qn_check_resumable(const qn_job *job, const qn_graph *origin);
/* Whether the job goes on from a checkpoint, and if so, whether the model in it has metadata of that key. */
qn_status qn_resumed_model_has(bool *resumes, bool *has_key, const qn_job *job, const char *key);
static inline bool qn_asks_for_training(const qn_options *options) {
    return qn_option_int(options, "steps") > 0 || qn_option_int(options, "epochs") > 0;
}
/* Fails if the options say in two ways how long to train. */
qn_status qn_check_duration(const qn_options *options);
/* Makes the folder that the option "dump" names, if it does. */
qn_status qn_make_dump_folder(const qn_options *options);
/* `prepared` may be NULL. */
qn_status qn_job_verify(json_t **out, const qn_job *job, const qn_graph *prepared, const qn_graph *int8);
/* `eval_data` may be NULL. With NULL for `path` it is a rehearsal, which holds nothing out and writes nothing. */
qn_status qn_job_quantize(json_t **out, qn_job job, const qn_graph *model, const qn_data *eval_data, const char *path);
qn_status qn_job_run(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                     const char *const *names);
/* The same on inputs as the user gave them. Samples that cannot be in one batch are run one by one. */
qn_status qn_job_run_samples(qn_data *results, const qn_context *context, const qn_graph *model, const qn_data *inputs,
                             const char *const *names);
qn_status qn_job_bench(json_t **out, const qn_context *context, qn_graph *model, const qn_options *options);
qn_status qn_job_inspect(json_t **out, qn_graph *model);
/* Sets the "inputs" and "outputs" of a result. */
qn_status qn_describe_ports(json_t *result, const qn_graph *model);

/* The nodes of a compiled graph that compute on the inputs: all of them, or only those in float, each with why. */
qn_status qn_list_layers(json_t **out, const qn_graph *compiled, bool only_float);

#endif
