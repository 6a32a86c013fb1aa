/* Runs two programs on the same samples and compares their tensors of the same name, node by node. Where one differs,
 * the follower goes on from the leader's, so that each layer is judged on the same input. */
#ifndef QN_JOBS_VERIFY_LOCKSTEP_H
#define QN_JOBS_VERIFY_LOCKSTEP_H

#include "jobs/verify/checks.h"

typedef struct qn_lockstep_rules {
    bool every_tensor; /* otherwise only codes and the model's outputs */
    int allowance;     /* by how much codes may differ */
    bool floats_equal; /* otherwise they need only be close, unless every_tensor is set and their operator is exact */
    const char *leader, *follower; /* what messages call the two */
} qn_lockstep_rules;

/* Zero it first, and release it whatever happens. */
typedef struct qn_lockstep {
    qn_program *leader, *follower;
    qn_lockstep_rules rules;
    qn_finding *finding; /* the earliest layer that differed */
    int64_t values, mismatches;
    double largest_code_gap;

    struct qn_pair *pairs, **of_leader, **of_follower; /* the latter two by value id */
    size_t pair_count, first_bad_pair, first_shown_pair;
    void *scratch;
} qn_lockstep;

/* Whether a tensor's shapes at two batch sizes show that its first axis holds the samples. */
bool qn_follows_batch(const qn_shape *shape, int batch, const qn_shape *other, int other_batch);

qn_status qn_lockstep_begin(qn_lockstep *lockstep, qn_program *leader, qn_program *follower, qn_lockstep_rules rules,
                            qn_finding *finding);
/* Both programs have their batch loaded. The follower's sample i is the leader's places[i], or with NULL its i too;
 * the first `count` are compared. */
qn_status qn_lockstep_run(qn_lockstep *lockstep, const int *places, int count);
/* Loads the same batch into two programs of the same batch size, and runs it. */
qn_status qn_lockstep_run_from(qn_lockstep *lockstep, int64_t first, int *count);
void qn_lockstep_release(qn_lockstep *lockstep);

#endif
