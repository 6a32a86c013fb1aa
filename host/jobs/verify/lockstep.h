/* Runs two programs on the same samples and compares their tensors of the same name, node by node. The reference runs
 * on its own results. Where a tensor of the subject differs, the subject goes on from the reference's, so that each
 * layer is judged on the same input. The two take turns, so a tensor is copied only if they compute in different
 * orders. On the host, the nodes up to each compared tensor run fused. */
#ifndef QN_JOBS_VERIFY_LOCKSTEP_H
#define QN_JOBS_VERIFY_LOCKSTEP_H

#include "jobs/verify/checks.h"
#include "jobs/verify/gap.h"
#include "jobs/verify/views.h"

typedef struct qn_lockstep_rules {
    bool every_tensor; /* otherwise only codes and the model's outputs */
    int allowance;     /* by how much codes may differ */
    bool floats_equal; /* otherwise they need only be close, unless every_tensor is set and their operator is exact */
    const double *sum_units;         /* may be NULL; the results that have one are compared too: see sum_units.h */
    bool skips_weights;              /* that each run dequantizes; what is computed from them is still compared */
    const char *subject, *reference; /* what messages call the two */
} qn_lockstep_rules;

/* A plan's run, cut after each node that has a compared result. */
typedef struct qn_lockstep_spans {
    qn_plan *plan;
    qn_plan_span *span;
    size_t count;
} qn_lockstep_spans;

/* Zero it first, and release it whatever happens, before its programs. */
typedef struct qn_lockstep {
    qn_program *subject, *reference;
    qn_lockstep_rules rules;
    qn_finding *finding; /* the earliest layer of the subject that differed */
    const int *places;   /* if the caller sets it, the reference's sample i is the subject's places[i], not its i */
    int64_t values, mismatches;
    double largest_code_gap;

    struct qn_pair *pairs, **of_subject, **of_reference; /* the latter two by value id */
    size_t pair_count, first_bad_pair, first_shown_pair;
    bool has_batch_ranges; /* the rows that fill up a batch count in those, so they are kept in step too */
    qn_lockstep_spans subject_spans, reference_spans;
    size_t next_span; /* of the subject */
    qn_gap *gaps;     /* for each of the reference's samples */
    qn_view subject_view, reference_view;
} qn_lockstep;

/* Whether a tensor's shapes at two batch sizes show that its first axis holds the samples. */
bool qn_follows_batch(const qn_shape *shape, int batch, const qn_shape *other, int other_batch);

qn_status qn_lockstep_begin(qn_lockstep *lockstep, qn_program *subject, qn_program *reference, qn_lockstep_rules rules,
                            qn_finding *finding);
/* Runs `count` locksteps that have one reference, which runs once. If there are several, they compare every tensor.
 * All programs have their batch loaded, and the reference's first `samples` are compared. */
qn_status qn_lockstep_run(qn_lockstep *locksteps, int count, int samples);
void qn_lockstep_release(qn_lockstep *lockstep);

#endif
