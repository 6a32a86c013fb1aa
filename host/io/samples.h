/* Runs of a data set's samples. */
#ifndef QN_IO_SAMPLES_H
#define QN_IO_SAMPLES_H

#include "io/data.h"

/* One sample is held out from each of the first `blocks` runs of `block_size`. */
typedef struct qn_split {
    int64_t blocks, block_size;
    bool is_held_out; /* which side of it the samples are */
} qn_split;

enum { QN_MOST_SPLITS = 4 };

/* Some of a data set's samples, in their order. */
typedef struct qn_samples {
    const qn_data *data;
    int64_t count;
    int64_t skipped;                 /* how many of those that the splits leave come before the first */
    qn_split splits[QN_MOST_SPLITS]; /* each divides a side of the one before */
    int split_count;
    int own_batch; /* the size of a stream's first batch; 0 for stored data */
} qn_samples;

/* Fails unless the arrays agree on a number of samples above 0. */
qn_status qn_samples_all(qn_samples *out, const qn_data *data);
/* Holds out `count` samples, at most half of all, spread over the whole set, so that a sorted one splits fairly. */
void qn_samples_split(qn_samples *kept, qn_samples *held_out, qn_samples all, int64_t count);
/* The row of the data set that holds that sample. Rows rise with the index. */
int64_t qn_samples_row(const qn_samples *samples, int64_t index);
/* Fetches the chunk that holds sample `first`, and gives the end of the longest run from there, of at most `most`
 * samples, that lies in it. */
qn_status qn_samples_fetch(qn_chunk *chunk, int64_t *end, const qn_samples *samples, int64_t first, int64_t most);
/* The chunk that models are fitted to: that of the first sample, or a stream's first batch. */
qn_status qn_samples_example(qn_chunk *out, const qn_samples *samples);
/* For data that is grouped by shape: the end of the run of samples from `first` that lie in one chunk. */
int64_t qn_samples_run_end(const qn_samples *samples, int64_t first);
/* A batch size of at most `most`, at which little work goes into filling up the last batch of each such run. */
int qn_samples_thrifty_batch(const qn_samples *samples, int most);
/* Adds to `to` those rows of each of the chunk's arrays, as they are stored. */
qn_status qn_chunk_copy_rows(qn_data *to, const qn_chunk *chunk, const int64_t *rows, int count);

#endif
