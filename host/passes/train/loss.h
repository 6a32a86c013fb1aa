/* The losses that training can minimize, which the option `loss` chooses from. Each compares the model's first output
 * with the array "labels", by ordinary nodes that are differentiated with the rest of the graph.
 *
 * To add one, define a qn_loss_def in a file of its own in losses/, and QN_REGISTER(losses, ...) it there. */
#ifndef QN_PASSES_TRAIN_LOSS_H
#define QN_PASSES_TRAIN_LOSS_H

#include "io/data.h"
#include "passes/passes.h"

typedef struct qn_loss_def {
    const char *name;
    qn_type label_type; /* what the labels are converted to */
    int label_rank;     /* the rank that they are brought to, by dropping axes of size 1; 0 leaves them as stored */
    /* Refuses labels that do not suit an output of that shape. The first axes are not compared. */
    qn_status (*check)(const qn_chunk *chunk, const qn_named_array *labels, const qn_shape *output);
    /* Adds the nodes that compute a loss for each element of the labels, from the output as float32. */
    qn_value *(*emit)(qn_cursor at, qn_value *output, qn_value *labels);
    bool is_on_probabilities;
    /* For a loss on classes, else NULL: for each label, an int32 count of the classes that come before it by score. */
    qn_value *(*emit_ranks)(qn_value *losses);
} qn_loss_def;

enum { QN_NO_CLASS_AXIS = -1 };

/* How labels relate to the model's first output. Zeroed, they are what the loss itself takes. */
typedef struct qn_label_form {
    bool adds_batch_axis; /* the output is that of one sample, and has none */
    bool is_one_hot;      /* the labels have the class axis too, with a 1 at their class */
    /* There is a class for each pixel, or each position of any other grid. The loss then sees a row of scores for each,
     * and its labels and its mask are flat lists. The rest applies only to that. */
    bool is_per_pixel;
    int rank,
        class_axis; /* of the output with its batch axis. Without a class axis, each score decides between 0 and 1 */
    int64_t classes;
    int64_t ignored;    /* the label, beside negative ones, of pixels that do not count */
    bool is_shifted;    /* the scores of a token are for the label of the next */
    bool is_vocabulary; /* the classes are tokens, as a language model's are */
} qn_label_form;

/* The choices of the option `loss`, in turn. NULL past the last. */
const char *qn_loss_name(int index);
/* NULL if there is none of that name. */
const qn_loss_def *qn_loss_named(const char *name);
/* The loss that the option names, or else the usual one for a class a sample. The model must have an output. */
const qn_loss_def *qn_loss_of(const qn_graph *model, const qn_options *options);
/* Cross-entropy, on probabilities if the output comes from that operator. */
const qn_loss_def *qn_cross_entropy_for(const qn_value *output, const qn_op *makes_probabilities);
/* Whether two shapes are the same after their first axes, but for axes of size 1. */
bool qn_rows_have_same_shape(const qn_shape *a, const qn_shape *b);
/* Refuses a mask that is not shaped like the first axes of `losses`, or has a negative weight. */
qn_status qn_loss_check_mask(const qn_data *data, const qn_shape *losses);
/* Refuses a chunk whose labels are missing or, like its mask, do not suit the loss and an output of that shape. */
qn_status qn_loss_check(const qn_loss_def *loss, const qn_chunk *chunk, const qn_shape *output);

/* A loss in a graph. */
typedef struct qn_loss_values {
    const qn_loss_def *def;
    qn_label_form form;
    qn_value *labels, *mask; /* new inputs of the graph; the mask may be NULL */
    qn_value *losses;        /* shaped like the labels */
} qn_loss_values;

/* The mask holds a weight for each element of the losses' first axes: for each sample, or each token, and so on. */
qn_loss_values qn_add_loss(qn_graph *graph, const qn_loss_def *loss, qn_label_form form, bool with_mask);
/* The mean of the losses, weighted by the mask. With `is_sharded`, the weights are relative to those of all ranks. */
qn_value *qn_emit_mean_loss(qn_cursor at, const qn_loss_values *loss, bool is_sharded);

/* The mean of all elements, as a scalar. */
qn_value *qn_emit_mean(qn_cursor at, qn_value *x);
/* The quotient of two scalar means, or 0 if both are. With `is_sharded`, the divisor is the mean over all ranks. */
qn_value *qn_emit_ratio(qn_cursor at, qn_value *dividend, qn_value *divisor, bool is_sharded);

#endif
