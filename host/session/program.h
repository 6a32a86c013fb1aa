/* A model made runnable on a data set. A job begins one, adds to its graph what it needs, plans it, and then loads and
 * runs batch after batch.
 *
 * Loading a batch of another shape, which only a stream or data that is grouped by shape has, changes `graph` and
 * `plan` to those for that shape. The values of the graph that was planned first stay valid, and name the same results
 * in every plan. */
#ifndef QN_SESSION_PROGRAM_H
#define QN_SESSION_PROGRAM_H

#include "passes/train/objective.h"
#include "session/batch_upload.h"
#include "session/fit.h"
#include "session/padding.h"
#include "session/pixel_labels.h"
#include "session/plan_cache.h"

/* Zero it first, release it whatever happens, and do not move it. */
typedef struct qn_program {
    qn_graph *graph; /* a private copy of the model */
    qn_plan *plan;
    qn_samples samples;
    const qn_context *context; /* whose requests to stop it heeds; may be NULL */
    qn_ranks *ranks;           /* that each take a shard of its batches; may be NULL */
    int batch;                 /* the rows of this rank's shard */
    int whole_batch, offset;   /* those of all ranks together, and where among them this rank's start */
    int declared_batch;        /* see qn_declared_batch */
    qn_feed *feeds;            /* for the model's inputs, then for the labels and the mask */
    qn_batch_upload *uploads;  /* one for each feed */
    size_t feed_count, upload_count;
    qn_shape output_shape; /* of the model's first output, for the first batch */
    bool scores_tokens;    /* see qn_scores_tokens */
    qn_padding padding;
    qn_loss_values loss;          /* zeroed if it has none */
    const qn_value *label_ranks;  /* what the loss's emit_ranks gave, if that was asked for */
    qn_pixel_labels pixel_labels; /* in place of feeds, for a loss on pixels */
    qn_host_loss host_loss;

    qn_chunk chunk; /* that the loaded batch is from; it and the feeds' arrays last until any program fetches another */
    int64_t first, end;  /* the samples that all ranks together have loaded */
    int64_t *rows;       /* of the batch to load */
    int64_t *later_rows; /* of the one after it, for qn_program_read_ahead */

    qn_plan_cache plans;
    qn_compile_config config;
    /* Only for data of several chunks, to plan other shapes from: the model as it was given, and `graph` before it was
     * compiled. */
    qn_graph *model, *uncompiled;
} qn_program;

/* With QN_WHOLE_ARRAYS for a batch, only the samples' data counts, and the caller sees to qn_check_binding. */
qn_status qn_program_begin(qn_program *program, const qn_graph *model, const qn_samples *samples, int batch);
/* The program of one of the context's ranks, which go through the samples together, `batch` at a time. Their shards are
 * equal in size, so the last may be padded. */
qn_status qn_program_begin_sharded(qn_program *program, const qn_context *context, const qn_graph *model,
                                   const qn_samples *samples, int batch);
/* The same for training, where padding would count in the gradient, so one shard may be a sample larger than another.
 * `batch` is what qn_fit_model_to_ranks gave. */
qn_status qn_program_begin_unpadded(qn_program *program, const qn_context *context, const qn_graph *model,
                                    const qn_samples *samples, int batch);
/* Feeds the labels and the mask of a loss that was added to its graph, if the data's suit that. */
qn_status qn_program_add_loss(qn_program *program, qn_loss_values loss);
qn_status qn_program_plan(qn_program *program, qn_device *device, qn_compile_config config);
void qn_program_release(qn_program *program);

/* Uploads the batch in program->rows, which lie in one chunk. */
qn_status qn_program_load(qn_program *program);
/* A hint, given after a load: the batch in program->later_rows is next, so its images may be decoded meanwhile. */
void qn_program_read_ahead(qn_program *program);
/* Uploads this rank's shard of the batch that starts at sample `first`, and returns in *count how many samples that is;
 * the last of them is repeated to fill up. The next batch starts at program->end, and is read ahead. Fails if the job
 * has been asked to stop. */
qn_status qn_program_load_from(qn_program *program, int64_t first, int *count);
/* The same for training on a stream: a short batch gets a plan of its own size instead of padding. */
qn_status qn_program_load_unpadded(qn_program *program, int64_t first);
/* The value of that name, if runs change it. */
const qn_value *qn_program_find_state(const qn_program *program, const char *name);
/* Copies the state that runs have updated into the model's initializers of the same names. */
qn_status qn_program_store_state(qn_program *program, qn_graph *model);

#endif
