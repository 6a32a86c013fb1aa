/* The block driver, for methods that win accuracy back after calibration.
 *
 * The model runs in float on the calibration samples. Beside each block runs its quantized twin, from the float results
 * of the layers before it, so that a method sees what the roundings since then change. A block is a quantized layer
 * with the batch norm that folds into it. A method says what to compute from the two, and how to change the block given
 * the sums over all samples; the driver does the planning, the batches and the all-reduce. */
#ifndef QN_JOBS_CALIBRATE_BLOCKS_H
#define QN_JOBS_CALIBRATE_BLOCKS_H

#include "jobs/jobs.h"
#include "ops/ops.h"

/* In the model that is being changed. */
typedef struct qn_block {
    qn_node *layer;
    qn_node *norm;         /* the batch norm after the layer that folds into it, or NULL */
    qn_value *input_scale; /* of the quantizer before the block */
    int64_t channels;      /* of its output */
} qn_block;

/* In the graph that runs, where batch norm is folded. */
typedef struct qn_twins {
    qn_cursor after;             /* where nodes that read the two outputs go */
    const qn_node *layer;        /* the float one */
    qn_value *exact, *quantized; /* their outputs */
    int batch;
} qn_twins;

typedef struct qn_block_method {
    const char *stage; /* names the work in progress events */
    /* Optional. Changes the block before the model runs. */
    void (*prepare)(const qn_block *block);
    /* Emits a statistic as a matrix. Its rows are the samples of a batch, or the batch as a whole; the rows of all
     * batches and ranks are averaged. */
    qn_value *(*observe)(const qn_twins *twins);
    /* Changes the block, given that mean row. */
    qn_status (*update)(const qn_block *block, const double *mean);
    const char *key, *value; /* of the metadata that says that the method ran */
} qn_block_method;

extern const qn_block_method qn_bias_correction;

/* Runs the method on a calibrated model. */
qn_status qn_job_run_block_method(const qn_job *job, qn_graph *model, const qn_block_method *method);

#endif
