/* Samples that stay on a GPU, so that only their indices travel when they are used again.
 *
 * Room for all of a program's samples is taken at once, but each is uploaded only when a batch first needs it, and so
 * is checked when it would be without that room. Programs that read the same array in the same way share it. It lasts
 * until qn_device_evict_residents: when the device lacks room for anything else, and when the caller's job ends. */
#ifndef QN_SESSION_RESIDENT_H
#define QN_SESSION_RESIDENT_H

#include "session/gather.h"

/* All that decides a sample's bytes. */
typedef struct qn_resident_key {
    const void *source; /* a tensor, an array's file, or a list of images */
    size_t sample_bytes;
    qn_type type;
    bool is_pixels, gives_bytes;
    qn_pixel_array pixels;
    qn_recipe recipe;
} qn_resident_key;

typedef struct qn_resident {
    struct qn_resident *next;
    qn_resident_key key;
    qn_arrays held;     /* the source, so that no other array takes its address */
    qn_buffer *samples; /* in slots, which are filled in order */
    int32_t capacity, used;
    int32_t *slot_after; /* for each row of the data set, one more than its slot, or 0 */
    int64_t rows;
    bool is_pinned; /* it cannot be evicted, since a batch is being loaded from it */
} qn_resident;

/* Makes room for those samples of a data set of one chunk, if the device keeps any, and they fit its share. */
qn_status qn_resident_reserve(qn_device *device, const qn_gatherer *gatherer, const qn_samples *samples);
/* NULL if there is none. It lasts until the device next allocates, unless it is pinned. */
qn_resident *qn_resident_find(const qn_device *device, const qn_gatherer *gatherer);

/* Gives each row's slot, which for a new row is the next free one. Lists the new rows in `missing`, and repeats the
 * last up to `count`. Returns how many there are; or -1 if they do not all fit, and then nothing has changed. */
int qn_resident_admit(int32_t *slots, int64_t *missing, qn_resident *resident, const int64_t *rows, int count);
/* Undoes the latest admission. */
void qn_resident_withdraw(qn_resident *resident, const int64_t *missing, int count);

#endif
