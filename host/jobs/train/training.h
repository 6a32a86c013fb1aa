/* One run of training: what its loop, its checkpoints and the search for a bad tensor share. */
#ifndef QN_JOBS_TRAIN_TRAINING_H
#define QN_JOBS_TRAIN_TRAINING_H

#include "jobs/train/snapshot.h"
#include "jobs/train/trainer.h"

/* Each reading is the mean loss of the steps since the one before. */
typedef struct qn_readings {
    int64_t step; /* of the latest */
    double first, latest;
    json_t *curve; /* belongs to the result */
} qn_readings;

typedef struct qn_training {
    const qn_job *job;
    qn_graph *model, *untrained;
    qn_trainer trainer;
    qn_snapshot snapshot; /* the latest state that is known to be finite */
    qn_readings readings;
    const char *checkpoint_path; /* may be NULL */
    json_t *identity;            /* what a checkpoint must agree on, to be resumed */
    uint32_t data_fingerprint;
    int64_t saved_step; /* of the checkpoint, or 0 while this run has none */
} qn_training;

/* Whether the job resumes a run from before the defaults followed the model. Such a run goes on as it began. */
qn_status qn_resumes_with_fixed_defaults(bool *out, const qn_job *job);
/* These two come before planning. `settings` is the job's result so far, and `origin` the fingerprint of the model
 * that the user gave. */
qn_status qn_training_identify(qn_training *training, const json_t *settings, uint32_t origin);
/* Takes the snapshot and the readings from the checkpoint, if the options ask for that. */
qn_status qn_training_resume(qn_training *training);
/* Writes the snapshot as the checkpoint. */
qn_status qn_training_save(qn_training *training);

/* For a run whose loss or state is not finite after `steps`: replays it from the snapshot, and fails with the first
 * tensor that was not. */
qn_status qn_training_explain_divergence(qn_training *training, int64_t steps);

#endif
