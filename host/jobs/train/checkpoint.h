/* Checkpoint files: the model as trained so far, with the rest of a snapshot as initializers that no node reads.
 * docs/reference/formats.md has the format. Every error names the file. */
#ifndef QN_JOBS_TRAIN_CHECKPOINT_H
#define QN_JOBS_TRAIN_CHECKPOINT_H

#include "jobs/train/snapshot.h"

/* Zero it first, and release it whatever happens. */
typedef struct qn_checkpoint {
    qn_graph *graph;
    json_t *record; /* what its writer gave, and "format" */
    int64_t step;
} qn_checkpoint;

qn_status qn_checkpoint_write(const char *path, const qn_graph *model, const qn_snapshot *snapshot, json_t *record);
/* Refuses a file that is no checkpoint, is damaged, or has a newer format. */
qn_status qn_checkpoint_read(qn_checkpoint *checkpoint, const char *path);
void qn_checkpoint_release(qn_checkpoint *checkpoint);
/* Makes a snapshot that has just begun the checkpoint's. */
qn_status qn_checkpoint_fill(qn_snapshot *snapshot, qn_program *program, const qn_checkpoint *checkpoint);
/* Leaves only the model, of one that was read from a checkpoint. */
void qn_drop_checkpoint_state(qn_graph *model);

#endif
