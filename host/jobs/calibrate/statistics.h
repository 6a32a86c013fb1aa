/* What a prepared model's activations hold, when it runs in float. Memory does not grow with the samples. */
#ifndef QN_JOBS_CALIBRATE_STATISTICS_H
#define QN_JOBS_CALIBRATE_STATISTICS_H

#include "jobs/jobs.h"
#include "quant/calibrator.h"

typedef struct qn_activation {
    const char *name; /* of its FakeQuant's output */
    qn_distribution seen;
    bool is_never_taken; /* it lies in a branch that no sample takes, and so is observed in every run */
} qn_activation;

/* One item for each FakeQuant with a range of its own. The caller frees `item`, whatever happens. */
typedef struct qn_activation_list {
    qn_activation *item;
    size_t count;
} qn_activation_list;

/* One run over the samples, which leaves each range, and any threshold that runs update, in `model` too. */
qn_status qn_find_ranges(qn_activation_list *out, const qn_job *job, qn_graph *model);
/* Another run, which fills in the counts and, if asked, the mean peaks. */
qn_status qn_count_values(qn_activation_list *activations, const qn_job *job, const qn_graph *model, bool with_peaks);

/* How many parts along its first axis a value of a planned batch has: one for each sample, or else one in all. */
static inline int qn_sample_parts(const qn_value *value, int batch) {
    return value->shape.rank > 0 && value->shape.dim[0] % batch == 0 ? batch : 1;
}

#endif
