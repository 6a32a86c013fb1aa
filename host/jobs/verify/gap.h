/* How two results of one layer differ. */
#ifndef QN_JOBS_VERIFY_GAP_H
#define QN_JOBS_VERIFY_GAP_H

#include "base/tensor.h"

typedef struct qn_closeness {
    qn_type type;
    bool holds_codes;
    int allowance;        /* by how much codes may differ */
    bool is_close_enough; /* floats that need not be equal */
} qn_closeness;

typedef struct qn_gap {
    bool has_other_bits;
    int64_t mismatches, first; /* the elements that are too far apart, and the index of the first */
    double largest_code_gap;
} qn_gap;

qn_gap qn_measure_gap(qn_closeness closeness, const void *values, const void *reference, int64_t length);

#endif
