/* The passes that turn a model into the forward and backward passes of a training step. */
#ifndef QN_PASSES_TRAIN_OBJECTIVE_H
#define QN_PASSES_TRAIN_OBJECTIVE_H

#include "passes/train/loss.h"

typedef struct qn_parameter {
    qn_value *value, *gradient;
    struct qn_parameter *next;
} qn_parameter;

/* Where backpropagation starts: a value, and the objective's gradient for it. */
typedef struct qn_seed {
    qn_value *value, *gradient;
} qn_seed;

/* Adds the nodes that compute gradients from the seeds, and lists the parameters that they reach: the float
 * initializers of rank 1 and up. Does not need shapes. */
qn_status qn_differentiate(qn_parameter **parameters, qn_graph *graph, const qn_seed *seeds, int count);

/* The objective is the sum of the losses that are asked for, of which there must be one. */
typedef struct qn_objective_config {
    const qn_loss_def *loss; /* may be NULL */
    qn_label_form form;      /* of its labels */
    bool with_mask;          /* for that loss */
    bool with_host_loss;
    bool distills;
    const qn_graph *teacher; /* see qn_add_distillation */
    bool live_batch_norm;
    bool is_sharded; /* the graph runs on one rank's shard of each batch */
} qn_objective_config;

/* A loss that the host computes in the middle of a step, and then writes to these inputs. */
typedef struct qn_host_loss {
    qn_value *value;
    qn_value **gradients; /* for each output of the model; NULL for one that is not float */
} qn_host_loss;

typedef struct qn_objective {
    qn_loss_values loss; /* these two are zeroed unless asked for */
    qn_host_loss host;
    qn_value *total;
    qn_parameter *parameters;
} qn_objective;

/* The port of an input that the graph has. */
static inline qn_port *qn_input_named(const qn_graph *graph, const char *name) {
    const qn_value *input = qn_graph_find(graph, name);
    qn_port *port = graph->inputs.port;
    while (port->value != input) port++;
    return port;
}

/* Applies the batch-norm mode, adds the losses, and differentiates. */
qn_status qn_add_objective(qn_objective *objective, qn_graph *graph, qn_objective_config config);
/* Gives the host loss's gradients, in any copy of its graph, the shapes that the outputs have in `model`. */
void qn_host_loss_fit(const qn_host_loss *host, qn_graph *graph, const qn_graph *model);
/* Adds a prepared model's float form as a teacher with constant parameters, and a scalar loss: the sum, over the
 * outputs, of the squared difference from the teacher's relative to the teacher's own square, or for the scores of
 * tokens the KL divergence. The teacher is the float form of `uncalibrated`, an earlier state of the same model, or for
 * NULL of the graph as it is. */
qn_status qn_add_distillation(qn_value **loss, qn_graph *graph, const qn_graph *uncalibrated, bool is_sharded);
/* Lists what the learned quantizers of a differentiated graph learn, which is a scale or a WeightScale's clip ratios,
 * each with the gradient for the scale. */
qn_status qn_add_scale_gradients(qn_parameter **scales, qn_graph *graph);
/* If `scale` is one of those, and of weights in groups, updates them so that their codes stay when it becomes `moved`.
 */
void qn_move_weights_with_scale(qn_cursor at, qn_value *scale, qn_value *moved);

#endif
