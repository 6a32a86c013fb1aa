/* Turning a feed's rows into samples: for the host, or on several threads straight into a device's staging memory. */
#ifndef QN_SESSION_GATHER_H
#define QN_SESSION_GATHER_H

#include "device/device.h"
#include "session/feed.h"

/* Converts `count` rows, or with NULL `rows` the whole array, to the input's type. Refuses NaN in rows, where it
 * would spoil a range or a mean; a whole array may hold it. */
qn_status qn_feed_gather(void *batch, const qn_feed *feed, const int64_t *rows, int count);

/* If a feed's samples are bytes until their last step, which normalizes them: how, and how the bytes lie. Else NULL. */
const qn_recipe *qn_feed_recipe_for_bytes(qn_pixel_layout *layout, const qn_feed *feed);

/* How many threads of the device's team to gather that many samples on. Starts the team of a GPU if it takes several.
 */
qn_status qn_threads_to_gather(int *threads, qn_device *device, int samples, size_t sample_bytes);

/* Zero it first, and release it whatever happens. */
typedef struct qn_gatherer {
    qn_feed *feed;
    bool gives_bytes; /* it leaves out that last step */
    size_t sample_bytes;
    int batch, threads;
    qn_team *team;
    char *rooms; /* for each thread, to read a row of a file into */
    size_t room_bytes, rooms_capacity;
} qn_gatherer;

/* May be repeated, for another chunk or batch size. */
qn_status qn_gatherer_prepare(qn_gatherer *gatherer, qn_device *device, qn_feed *feed, int batch, bool gives_bytes);
void qn_gatherer_release(qn_gatherer *gatherer);
/* Uploads the samples of the first `count` rows, one after the other. There is a whole batch of `rows`, in which the
 * rest repeat the last of those. Fails as qn_feed_gather does, whatever the number of threads. */
qn_status qn_gatherer_upload(qn_mem to, const qn_gatherer *gatherer, const int64_t *rows, int count);

#endif
