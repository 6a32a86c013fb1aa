/* Uploads through staging blocks, so that the caller neither waits for the queue nor has to keep its memory. */
#include <string.h>

#include "base/memory.h"
#include "gpu/gpu.h"

/* A smaller copy takes less time than the second one that relaying needs. */
enum { COPY_ALIGNMENT = 64, FEWEST_RELAYED_BYTES = 256 << 10 };

/* Makes the last block an empty one: the oldest if the device is done with it, or else a new one. */
static qn_status take_empty_block(qn_gpu *gpu, qn_gpu_uploads *uploads) {
    const size_t most = QN_MAX((size_t)QN_MAX_STAGING * QN_STAGING_BYTES / uploads->block_bytes, 2);
    bool reusable = false;
    if (uploads->count > 0)
        QN_TRY(gpu->driver->poll_staging(gpu->session, &reusable, uploads->block, (size_t)uploads->count == most));
    if (reusable) {
        const qn_gpu_staging oldest = uploads->block[0];
        memmove(uploads->block, uploads->block + 1, (size_t)(uploads->count - 1) * sizeof oldest);
        uploads->block[uploads->count - 1] = oldest;
    } else {
        uploads->block[uploads->count] = (qn_gpu_staging){0};
        QN_TRY(gpu->driver->create_staging(gpu->session, &uploads->block[uploads->count], uploads->block_bytes));
        uploads->count++;
    }
    uploads->used = 0;
    return QN_OK;
}

static void release_blocks(qn_gpu *gpu, qn_gpu_uploads *uploads) {
    for (int i = 0; i < uploads->count; i++) {
        qn_buffer_destroy(uploads->block[i].relay);
        gpu->driver->destroy_staging(gpu->session, &uploads->block[i]);
    }
    uploads->count = 0;
}

static qn_gpu_uploads *uploads_for(qn_gpu *gpu, size_t bytes) {
    return bytes <= QN_STAGING_BYTES ? &gpu->uploads : &gpu->large_uploads;
}

qn_status qn_gpu_stage(qn_device *device, void **host, size_t bytes) {
    qn_gpu *gpu = (qn_gpu *)device;
    qn_gpu_uploads *uploads = uploads_for(gpu, bytes);
    if (bytes > uploads->block_bytes) {
        if (uploads->count > 0) QN_TRY(gpu->driver->finish(gpu->session));
        release_blocks(gpu, uploads);
        uploads->block_bytes = qn_round_up(bytes, QN_STAGING_BYTES);
    }
    if (uploads->count == 0 || bytes > uploads->block_bytes - uploads->used) QN_TRY(take_empty_block(gpu, uploads));
    *host = (char *)uploads->block[uploads->count - 1].bytes + uploads->used;
    return QN_OK;
}

/* A relay only saves time, so a device that has no room for one does without. */
static bool has_relay(qn_gpu *gpu, qn_gpu_staging *block, size_t block_bytes) {
    return block->relay || qn_buffer_create(&block->relay, &gpu->base, block_bytes) == QN_OK;
}

qn_status qn_gpu_send(qn_device *device, qn_mem to, size_t bytes) {
    qn_gpu *gpu = (qn_gpu *)device;
    qn_gpu_uploads *uploads = uploads_for(gpu, bytes);
    qn_gpu_staging *block = &uploads->block[uploads->count - 1];
    const size_t offset = uploads->used;
    uploads->used += qn_round_up(bytes, COPY_ALIGNMENT);
    if (gpu->driver->relay && bytes >= FEWEST_RELAYED_BYTES && has_relay(gpu, block, uploads->block_bytes))
        return gpu->driver->relay(gpu->session, to, block, offset, bytes);
    return gpu->driver->upload(gpu->session, to, block, offset, bytes);
}

qn_status qn_gpu_upload(qn_gpu *gpu, qn_mem to, const void *host, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const size_t left = QN_STAGING_BYTES - gpu->uploads.used;
        const size_t piece = QN_MIN(bytes - done, left ? left : QN_STAGING_BYTES);
        void *staged = NULL;
        QN_TRY(qn_gpu_stage(&gpu->base, &staged, piece));
        memcpy(staged, (const char *)host + done, piece);
        QN_TRY(qn_gpu_send(&gpu->base, (qn_mem){to.buffer, to.offset + done}, piece));
        done += piece;
    }
    return QN_OK;
}

void qn_gpu_release_uploads(qn_gpu *gpu) {
    release_blocks(gpu, &gpu->uploads);
    release_blocks(gpu, &gpu->large_uploads);
}
