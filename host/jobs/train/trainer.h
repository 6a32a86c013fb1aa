/* One training step, planned: forward, backward, the optimizer and the ranges' updates. */
#ifndef QN_JOBS_TRAIN_TRAINER_H
#define QN_JOBS_TRAIN_TRAINER_H

#include "jobs/jobs.h"
#include "jobs/train/order.h"
#include "passes/train/optimizers.h"

typedef struct qn_training_settings {
    int64_t steps, warmup, seed;
    int batches; /* of each step */
    qn_optimizer_config optimizer;
    double learning_rate, range_rate;
    double full_rate; /* the learning rate, were it not lowered for a short run */
    bool is_quantized, simulated, live_batch_norm, cosine, distills, recomputes;
    bool polishes;                    /* it only distils, from where GPTQ has left the model */
    bool with_labels, with_host_loss; /* by a built-in loss; by the caller's */
} qn_training_settings;

/* Zero it first, and release its program whatever happens. */
typedef struct qn_trainer {
    qn_program program;
    /* The caller may set these two before building. */
    const qn_graph *teacher;
    bool has_fixed_defaults; /* it resumes a run from before the defaults followed the model */
    qn_training_settings settings;
    qn_training_order order;
    const qn_value *rates, *loss_sum;
    const qn_value *continues;       /* see qn_accumulate_gradients; NULL for one batch a step */
    int64_t next_batch, next_sample; /* in a stream: the batch after the last one loaded, and where it starts */
    bool has_begun_step;             /* the latest step has changed some state, even if it then failed */
} qn_trainer;

qn_training_settings qn_training_settings_of(const qn_job *job, const qn_graph *model, int batch,
                                             bool has_fixed_defaults);
qn_status qn_require_trainable(const qn_graph *model, const char *action);
/* Whether training a model at this stage uses each batch's statistics. */
bool qn_trains_with_live_batch_norm(const qn_graph *model, const qn_options *options);
/* First brings `model` to the form that is trained: simplified, and with batch norm folded unless it is live. */
qn_status qn_trainer_create(qn_trainer *trainer, const qn_job *job, qn_graph *model);
/* Or in two halves, between which the program's graph has all its state. */
qn_status qn_trainer_build(qn_trainer *trainer, const qn_job *job, qn_graph *model);
qn_status qn_trainer_plan(qn_trainer *trainer);
/* Uploads what one of that step's runs reads. */
qn_status qn_trainer_load(qn_trainer *trainer, int64_t step, int batch);
/* Queues that step, counted from 0. Its learning rate and its samples, or its place in a stream, depend only on the
 * settings and on `step`. */
qn_status qn_trainer_step(qn_trainer *trainer, int64_t step);
/* The sum of the losses of the steps since the last call. Waits for the device. */
qn_status qn_trainer_take_loss(double *sum, qn_trainer *trainer);
double qn_learning_rate_at(const qn_training_settings *settings, int64_t step);

#endif
