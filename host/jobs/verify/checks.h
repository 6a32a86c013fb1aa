/* The checks of verification. Each adds its own keys to `details`, and says in its finding where it first failed. */
#ifndef QN_JOBS_VERIFY_CHECKS_H
#define QN_JOBS_VERIFY_CHECKS_H

#include "jobs/verify/verify.h"
#include "quant/runtime.h"

enum { QN_LAYER_NAME_SIZE = 512 };

typedef struct qn_finding {
    bool failed;
    char layer[QN_LAYER_NAME_SIZE]; /* empty if no single layer is at fault */
    char cause[QN_MESSAGE_SIZE];
    bool wants_evidence;
    qn_arrays evidence; /* of the earliest mismatch */
} qn_finding;

/* Replaces what the finding held. `layer` may be NULL. */
void qn_finding_set(qn_finding *finding, const qn_node *layer, const char *format, ...) QN_PRINTF(3);

/* What a layer's operand is called among the evidence. */
const char *qn_operand_role(const qn_node *layer, int slot);
qn_status qn_evidence_add(qn_arrays *evidence, const char *name, qn_type type, const qn_shape *shape,
                          const void *values);
/* Adds both tensors, their difference, how many elements differ, and by how much at most. */
qn_status qn_evidence_compare(qn_arrays *evidence, const qn_tensor *output, const qn_tensor *reference);
/* Writes "<check>.npz" if there is evidence and a folder, and says so in `details`. */
qn_status qn_evidence_write(json_t *details, const qn_arrays *evidence, const char *folder, const char *check);

/* Each shape of the samples is verified on its own. This is what is done once for all of them. */
typedef struct qn_across_shapes {
    qn_score in_runtime, in_float16; /* against the baseline; zeroed until a shape has needed it */
    bool has_more;                   /* whether another shape follows, whose details will replace these */
} qn_across_shapes;

typedef struct qn_verification {
    const qn_job *job;
    const qn_graph *prepared, *int8;
    qn_program *deployed;        /* the int8 model on the job's device, at its batch; it may have further samples */
    double tolerance;            /* for mean losses that need not be equal */
    const qn_baseline *baseline; /* may be NULL */
    qn_across_shapes *across;
    const qn_runtime *runtime;
    qn_runtime_library *library;
    const char *why_no_runtime; /* NULL if the model can be tried in it */
} qn_verification;

/* A check at work. */
typedef struct qn_checking {
    const struct qn_check *check;
    const qn_verification *verification;
    qn_finding finding;
    json_t *details;
    void *state; /* zeroed at first */
} qn_checking;

/* Only `key` and `finish` are required. A check with `after_run` takes part in the pass through the samples. Its next
 * three hooks are then called for each batch that the deployed program has loaded, with the number of samples. */
typedef struct qn_check {
    const char *key;
    size_t state_size;
    qn_status (*begin)(qn_checking *checking);
    /* May run the deployed program on other codes than its own. */
    qn_status (*before_run)(qn_checking *checking, int samples);
    /* Makes the deployed program's own run. One check at most has this. */
    qn_status (*run)(qn_checking *checking, int samples);
    qn_status (*after_run)(qn_checking *checking, int samples);
    qn_status (*finish)(qn_checking *checking);
    void (*release)(void *state);
} qn_check;

/* Each bias scale is the input's scale times the weights', no int32 sum can overflow, and no pair of weights can
 * saturate. In fp8, each weight is a number, and each activation has one scale. */
extern const qn_check qn_check_layers;
/* The int8 model is the prepared one. */
extern const qn_check qn_check_freeze;
/* The device computes what ref does. */
extern const qn_check qn_check_kernels;
/* The integer kernels compute what the file says. */
extern const qn_check qn_check_simulation;
/* Rounding each result of a file that keeps float16 does no harm. */
extern const qn_check qn_check_float16;
/* The target's runtime computes what quench does. */
extern const qn_check qn_check_runtime;

/* Sets the runtime and its library, or else why the model cannot be tried there. */
qn_status qn_load_runtime(qn_verification *verification);

/* For a target whose freezing rounds otherwise than its training: freezes the prepared model again, and compares the
 * two files. Also gives the caller the prepared model, after the bias correction that the int8 model records. */
qn_status qn_compare_with_refrozen(qn_finding *finding, qn_graph **corrected, const qn_verification *verification);

/* Whether a node of a compiled graph is an integer Conv or Gemm. */
static inline bool qn_is_integer_layer(const qn_node *node) {
    return node->op == &qn_op_qconv || node->op == &qn_op_qgemm;
}

#endif
