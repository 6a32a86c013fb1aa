/* Data sets, and runs of their samples. */
#ifndef QN_IO_DATA_H
#define QN_IO_DATA_H

#include "io/arrays.h"

#define QN_LABELS "labels"

struct qn_data {
    qn_arrays arrays;
    char *source;      /* the path it was read from, or NULL */
    bool holds_pixels; /* its unnamed array is an IDX file's bytes, which stand for byte / 255 */
};

/* What messages call it. */
static inline const char *qn_data_name(const qn_data *data) { return data->source ? data->source : "the data"; }

/* Some of a data set's samples, in their order. */
typedef struct qn_samples {
    const qn_data *data;
    int64_t count;
    /* With a split: one sample is held out from each of the first `blocks` runs of `block_size`. */
    int64_t blocks, block_size;
    bool is_held_out;
} qn_samples;

/* Fails unless the arrays agree on a number of samples above 0. */
qn_status qn_samples_all(qn_samples *out, const qn_data *data);
/* Holds out `count` samples, at most half of all, spread over the whole set, so that a sorted one splits fairly. */
void qn_samples_split(qn_samples *kept, qn_samples *held_out, qn_samples all, int64_t count);
/* The row of the arrays that holds that sample. */
int64_t qn_samples_row(const qn_samples *samples, int64_t index);
static inline bool qn_samples_have_labels(const qn_samples *samples) {
    return qn_arrays_find(&samples->data->arrays, QN_LABELS) != NULL;
}

#endif
