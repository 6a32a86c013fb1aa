/* Batches of images, decoded and resized by worker threads. Neither the samples nor the error depend on how many
 * threads there are, or on which of them does what. */
#ifndef QN_IO_IMAGES_LOADER_H
#define QN_IO_IMAGES_LOADER_H

#include "io/images/recipe.h"

typedef struct qn_loader qn_loader;

/* `images` must outlive it. On failure *out is NULL. */
qn_status qn_loader_create(qn_loader **out, const qn_images *images, const qn_recipe *recipe, size_t batch);
void qn_loader_destroy(qn_loader *loader);
/* Starts on a batch, and returns. A fault in it is reported only if the same rows are then asked for. */
void qn_loader_start(qn_loader *loader, const int64_t *rows);
/* Finishes a batch. NULL `rows` stands for the first ones, in order. */
qn_status qn_loader_decode(qn_loader *loader, const int64_t *rows);
/* An image of that batch as [height, width, channels], until another batch is started. */
const uint8_t *qn_loader_pixels(const qn_loader *loader, size_t slot);
/* Decodes a batch, and writes its samples in the recipe's type and layout. */
qn_status qn_loader_read(void *samples, qn_loader *loader, const int64_t *rows);

#endif
