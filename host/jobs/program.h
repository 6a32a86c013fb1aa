/* A model made runnable on a data set: a private copy of its graph, compiled and planned for one batch size.
 * A job begins one, adds to its graph what it needs, plans it, and then loads and runs batch after batch. */
#ifndef QN_JOBS_PROGRAM_H
#define QN_JOBS_PROGRAM_H

#include "jobs/feed.h"
#include "passes/passes.h"
#include "runtime/plan.h"

enum { QN_DEFAULT_BATCH = 128, QN_WHOLE_ARRAYS = 0 };

/* Zero it first, and release it whatever happens. */
typedef struct qn_program {
    qn_graph *graph;
    qn_plan *plan;
    qn_samples samples;
    int batch;
    qn_feed *feeds;
    size_t feed_count;
    int64_t *rows;       /* of the batch to load */
    int64_t *later_rows; /* of the one after it, for qn_program_read_ahead */
    void *staging;
    const qn_node *loss; /* of an inference program with labels */
} qn_program;

/* Checks that the samples suit the model, and gives its inputs their examples. A model that declares a fixed batch
 * keeps it only if it cannot run at `*batch`. */
qn_status qn_fit_model(qn_graph *graph, const qn_samples *samples, int *batch);

/* With QN_WHOLE_ARRAYS for a batch, only the samples' data counts. */
qn_status qn_program_begin(qn_program *program, const qn_graph *model, const qn_samples *samples, int batch);
qn_status qn_program_add_labels(qn_program *program, const qn_value *labels);
qn_status qn_program_plan(qn_program *program, qn_device *device, qn_compile_config config);
void qn_program_release(qn_program *program);

/* Uploads the batch in program->rows. */
qn_status qn_program_load(qn_program *program);
/* A hint, given after a load: the batch in program->later_rows is next, so its images may be decoded meanwhile. */
void qn_program_read_ahead(qn_program *program);
/* Uploads the samples from `first` on, and returns in *count how many there were; the last is repeated to fill up.
 * Reads ahead those that follow. */
qn_status qn_program_load_from(qn_program *program, int64_t first, int *count);
/* Copies the state that runs have updated into the model's initializers of the same names. */
qn_status qn_program_store_state(qn_program *program, qn_graph *model);

#endif
