/* Which samples a step of training takes, of data that can be read in any order. It depends only on the seed and the
 * step. */
#ifndef QN_JOBS_TRAIN_ORDER_H
#define QN_JOBS_TRAIN_ORDER_H

#include "session/program.h"

/* Zero it first. Its memory is that of the program's first graph. */
typedef struct qn_training_order {
    struct qn_shape_batch *batches; /* of an epoch, for data that is grouped by shape; else NULL */
    uint64_t batch_count;
    bool shuffles;
} qn_training_order;

/* For a program that has not been planned yet. */
qn_status qn_training_order_begin(qn_training_order *order, const qn_program *program, bool shuffles);
/* The rows of this rank's shard. */
void qn_training_order_rows(int64_t *rows, const qn_training_order *order, const qn_program *program, uint64_t seed,
                            uint64_t step);

#endif
