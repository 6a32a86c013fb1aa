/* Data sets, and runs of their samples. */
#ifndef QN_IO_DATA_H
#define QN_IO_DATA_H

#include "io/arrays.h"
#include "io/images/images.h"

struct qn_data {
    qn_arrays arrays;
    qn_images *images;   /* the unnamed array, if it is image files */
    qn_tensor *decoded;  /* all of those, once qn_data_find was asked for them */
    char *warning;       /* for the first job that uses it to give */
    char *source;        /* the path it was read from, or NULL */
    char *labels_source; /* the path that the option `labels` gave, or NULL */
    int64_t limit;       /* the option of that name, or 0 */
    bool is_flat;        /* its unnamed array does not say what shape a sample has */
    bool holds_pixels;   /* its unnamed array is an IDX file's bytes, which stand for byte / 255 */
};

/* What messages call it. */
static inline const char *qn_data_name(const qn_data *data) { return data->source ? data->source : "the data"; }

/* "sample 7", or "sample 7 (PATH)" for an image. */
typedef struct qn_sample_text {
    char text[QN_MESSAGE_SIZE / 2];
} qn_sample_text;

qn_sample_text qn_data_sample_name(const qn_data *data, int64_t row);
/* What the user should know about how it was read, or NULL. Gives it only once; the caller frees it with qn_free. */
char *qn_data_take_warning(const qn_data *data);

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
    return qn_arrays_entry(&samples->data->arrays, QN_LABELS) != NULL;
}

#endif
