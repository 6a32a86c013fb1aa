/* The way of a feed's batches into a plan's input.
 *
 * Samples are gathered by several threads, in the smallest form that they have: pixels stay bytes. They land among the
 * device's resident samples, or as bytes in a buffer of one batch, or else in the input itself. From the first two a
 * kernel picks them, and normalizes bytes through tables that the host has computed. What is small, or has values that
 * must be checked, is converted on the host instead; and so is everything for ref, which thus checks all of the above.
 */
#ifndef QN_SESSION_BATCH_UPLOAD_H
#define QN_SESSION_BATCH_UPLOAD_H

#include "runtime/plan.h"
#include "session/resident.h"

/* Zero it first, release it whatever happens, and do not move it. */
typedef struct qn_batch_upload {
    qn_feed *feed;
    qn_plan *plan;
    qn_device *device;
    int batch;
    bool converts_on_host;
    char *converted; /* the batch, if so */
    size_t converted_capacity;

    qn_gatherer gatherer;
    bool may_be_resident;
    qn_gather_batch_params conversion;
    qn_buffer *landing, *tables, *indices;
    size_t lacking_bytes; /* of one of those, if the device had no room for it */
    qn_call call;         /* as it was last launched */
    bool is_prepared;
    int32_t *slots;   /* of the batch, among the resident samples */
    int64_t *missing; /* its rows that were not among them */
    size_t slots_capacity, missing_capacity;

    /* Of the latest batch. */
    bool was_resident; /* none of its samples travelled */
    size_t sent_bytes;
} qn_batch_upload;

/* Takes all the memory that running it needs. To be repeated whenever the feed or the plan has changed. `batch` is 0
 * for whole arrays. `lasting` are the samples that batches will come from, or NULL if there are several chunks. */
qn_status qn_batch_upload_prepare(qn_batch_upload *upload, qn_feed *feed, qn_plan *plan, qn_device *device, int batch,
                                  const qn_samples *lasting);
void qn_batch_upload_release(qn_batch_upload *upload);
/* Queues the batch of those rows, or with NULL the whole array. */
qn_status qn_batch_upload_run(qn_batch_upload *upload, const int64_t *rows);
/* A hint: these rows are next, so their images may be decoded meanwhile. */
void qn_batch_upload_read_ahead(qn_batch_upload *upload, const int64_t *rows);

#endif
