/* The sweep, for methods that reconstruct a calibrated model block by block.
 *
 * The host holds the inputs of one block for all samples, twice: as the float model computes them, and as the
 * quantized model does with the blocks before it as they now are. So a method can make up for earlier errors too. The
 * device holds only that block, and one batch. */
#ifndef QN_JOBS_CALIBRATE_RECONSTRUCT_SWEEP_H
#define QN_JOBS_CALIBRATE_RECONSTRUCT_SWEEP_H

#include "jobs/calibrate/reconstruct/partition.h"
#include "jobs/jobs.h"
#include "passes/tokens/trace.h"

typedef enum qn_side { QN_EXACT, QN_QUANTIZED, QN_SIDE_COUNT } qn_side;

typedef struct qn_held_batch {
    int samples; /* the rest repeat the last of them */
    int kind;    /* the first batch whose inputs have the same shapes */
    qn_shape *input_shapes;
    qn_tensor **
        held[QN_SIDE_COUNT]; /* by the id of the model's value; NULL for all but the block's inputs and exact results */
    bool *is_padding;        /* for each token; NULL if none is */
    /* Only the first batch of a kind has these. */
    qn_graph *shaped[QN_SIDE_COUNT]; /* in which whatever follows from shapes is a constant */
    qn_token_place *places;          /* by the id of the model's value; NULL without an attention mask */
} qn_held_batch;

typedef struct qn_sweep {
    const qn_job *job;
    qn_graph *graph[QN_SIDE_COUNT]; /* the model as it was without its quantizers, and the one that methods change */
    qn_held_batch *batch;
    int batch_count, batch_size;
    int value_count;
    void *state; /* the recipe's */
} qn_sweep;

/* Changes the contents of initializers in the block, and nothing else. */
typedef qn_status qn_block_reconstruction(const qn_sweep *sweep, const qn_model_block *block);

typedef struct qn_swept {
    int64_t samples;
    int blocks, layers;
} qn_swept;

typedef struct qn_sweep_recipe {
    qn_partition_rule partition;
    /* Gets the model with its shapes and without batch norm, before it is divided, and may add to it. */
    qn_status (*begin)(qn_graph *model, void *state);
    qn_block_reconstruction *const *methods;
    int method_count;
    /* Its methods only sum up the rows that dense layers read, so batches and samples are measured in those. */
    bool counts_rows;
    void *state;
} qn_sweep_recipe;

/* Folds batch norm, and applies the methods in their order to each block in turn. */
qn_status qn_sweep_model(qn_swept *out, const qn_job *job, qn_graph *model, const qn_sweep_recipe *recipe);

/* For the driver: fills in what a batch needs besides its inputs, which it holds. */
qn_status qn_sweep_shape_batch(const qn_sweep *sweep, int batch);

/* ---- For methods. Values are those of the quantized model, and stand for their namesakes on the exact side. ---- */

/* The part of one side that computes `wanted` from what is held, for batches of that one's kind. It has its shapes. The
 * caller destroys *out whatever happens. */
qn_status qn_sweep_cut(qn_graph **out, const qn_sweep *sweep, qn_side side, int batch, qn_value *const *wanted,
                       int count);
/* Uploads what is held of a batch to a plan of such a part. */
qn_status qn_sweep_load(qn_plan *plan, const qn_graph *part, const qn_sweep *sweep, qn_side side, int batch);

/* How many of a tensor's first rows are not those of repeated samples. */
int64_t qn_sweep_rows_in_use(const qn_sweep *sweep, int batch, int64_t rows);
/* Whether that element of a value belongs to a token that only pads its sample. */
bool qn_sweep_is_padding(const qn_sweep *sweep, int batch, const qn_value *value, int64_t element);

/* Computes some values of one side, batch by batch. Set the first three members, and release it whatever happens. */
typedef struct qn_sweep_part {
    qn_side side;
    qn_value *const *wanted;
    int count;
    qn_graph *graph;
    qn_plan *plan;
    int kind;
} qn_sweep_part;

/* Fills `tensors`, which start as NULL, and which the caller destroys whatever happens. */
qn_status qn_sweep_compute(qn_tensor **tensors, qn_sweep_part *part, const qn_sweep *sweep, int batch);
void qn_sweep_part_release(qn_sweep_part *part);

/* Is given a wanted value, by its index. */
typedef qn_status qn_take_tensor(void *state, int batch, int index, const qn_tensor *tensor);
/* Computes `wanted` for each batch from `first` on, `step` apart. */
qn_status qn_sweep_run(const qn_sweep *sweep, qn_side side, qn_value *const *wanted, int count, int first, int step,
                       qn_take_tensor *take, void *state);

#endif
