/* The nodes that end a training step by updating what it has gradients for. */
#ifndef QN_PASSES_TRAIN_OPTIMIZERS_H
#define QN_PASSES_TRAIN_OPTIMIZERS_H

#include "passes/train/objective.h"

typedef struct qn_optimizer_config {
    bool sgd;
    double momentum, weight_decay;
    double scale_pace; /* how much faster than the learning rate the logarithm of a learned scale moves */
} qn_optimizer_config;

typedef struct qn_rates {
    float of[3];
} qn_rates;

/* Adds an optimizer for each parameter, and returns a new input, to which each step's qn_rates must be written. */
qn_value *qn_add_optimizers(qn_graph *graph, const qn_parameter *parameters, const qn_optimizer_config *config);
/* The same for the scales of learned quantizers, with that input. */
qn_status qn_add_scale_optimizers(qn_graph *graph, qn_value *rates, const qn_optimizer_config *config);
/* Makes all optimizers read the mean gradient of several runs. Returns a new input, to which 0 must be written for a
 * step's first run and 1 for its others. All but its last get rates of zeros, at which optimizers rest. `shard` is this
 * rank's fraction of a batch. */
qn_value *qn_accumulate_gradients(qn_graph *graph, const qn_objective *objective, float shard);
/* Steps count from 0. */
qn_rates qn_rates_at(const qn_optimizer_config *config, double learning_rate, int64_t step);

#endif
