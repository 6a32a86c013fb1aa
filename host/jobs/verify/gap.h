/* How two results of one layer differ. */
#ifndef QN_JOBS_VERIFY_GAP_H
#define QN_JOBS_VERIFY_GAP_H

#include "base/tensor.h"

typedef struct qn_closeness {
    qn_type type;
    bool holds_codes;
    int allowance;        /* by how much codes may differ */
    bool is_close_enough; /* floats that need not be equal */
    bool is_fp8;          /* the codes are e4m3 floats, so the gap counts the codes between them */
    double sum_unit;      /* floats that stand for int32 sums are also close within half of this */
} qn_closeness;

#define QN_ALL_STRETCHES UINT64_MAX

typedef struct qn_gap {
    uint64_t other_bits;       /* a bit for each of 64 stretches of the bytes, set where the two differ */
    int64_t mismatches, first; /* the elements that are too far apart, and the index of the first */
    double largest_code_gap;
} qn_gap;

qn_gap qn_measure_gap(qn_closeness closeness, const void *values, const void *reference, int64_t length);
/* Makes the values those of the reference. */
void qn_close_gap(const qn_gap *gap, void *values, const void *reference, size_t bytes);

#endif
