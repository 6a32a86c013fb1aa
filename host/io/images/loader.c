#include "io/images/loader.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/cores.h"

enum { MOST_WORKERS = 32, WORKER_STACK_BYTES = 1 << 20 };

struct qn_loader {
    const qn_images *images;
    qn_recipe recipe;
    size_t batch;
    double levels[QN_RGB * QN_PIXEL_LEVELS]; /* room for qn_recipe_tabulate */
    pthread_t workers[MOST_WORKERS];
    int worker_count;
    /* Whoever takes a slot owns its pixels and `is_ready` until it is no longer counted as busy. */
    int64_t *rows;
    uint8_t *pixels;
    bool *is_ready;
    pthread_mutex_t lock;
    pthread_cond_t has_work, is_idle;
    size_t next_slot, busy;
    bool is_stopping;
};

/* A short batch is filled up with its last sample. */
static bool repeats_previous(const qn_loader *loader, size_t slot) {
    return slot > 0 && loader->rows[slot] == loader->rows[slot - 1];
}

static uint8_t *pixels_of(const qn_loader *loader, size_t slot) {
    return loader->pixels + slot * qn_recipe_elements(&loader->recipe);
}

static qn_status fill_slot(qn_loader *loader, size_t slot) {
    const char *path = loader->images->file[loader->rows[slot]].path;
    if (!repeats_previous(loader, slot)) QN_TRY(qn_recipe_read_pixels(pixels_of(loader, slot), &loader->recipe, path));
    loader->is_ready[slot] = true;
    return QN_OK;
}

/* Called, and returns, with the lock held. A failure leaves the remaining slots to qn_loader_decode. */
static void fill_free_slots(qn_loader *loader) {
    while (loader->next_slot < loader->batch) {
        const size_t slot = loader->next_slot++;
        loader->busy++;
        pthread_mutex_unlock(&loader->lock);
        const qn_status status = fill_slot(loader, slot);
        pthread_mutex_lock(&loader->lock);
        if (status != QN_OK) loader->next_slot = loader->batch;
        if (--loader->busy == 0) pthread_cond_signal(&loader->is_idle);
    }
}

/* With the lock held: gives out no more slots, and waits for those that are taken. */
static void settle(qn_loader *loader) {
    loader->next_slot = loader->batch;
    while (loader->busy > 0) pthread_cond_wait(&loader->is_idle, &loader->lock);
}

static void *work(void *argument) {
    qn_loader *loader = argument;
    pthread_mutex_lock(&loader->lock);
    while (!loader->is_stopping) {
        if (loader->next_slot == loader->batch) pthread_cond_wait(&loader->has_work, &loader->lock);
        fill_free_slots(loader);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

/* The reading thread works too, so it does not matter if the system refuses some. */
static void start_workers(qn_loader *loader) {
    const size_t threads = (size_t)qn_thread_count(loader->images->threads);
    const int wanted = (int)QN_MIN(QN_MIN(threads, loader->batch), MOST_WORKERS);
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    while (loader->worker_count < wanted &&
           pthread_create(&loader->workers[loader->worker_count], &attributes, work, loader) == 0)
        loader->worker_count++;
    pthread_attr_destroy(&attributes);
}

qn_status qn_loader_create(qn_loader **out, const qn_images *images, const qn_recipe *recipe, size_t batch) {
    *out = NULL;
    qn_loader *loader = qn_alloc(1, sizeof *loader);
    if (!loader) return QN_ERR_NO_MEMORY;
    *loader = (qn_loader){.images = images,
                          .recipe = *recipe,
                          .batch = batch,
                          .rows = qn_alloc(batch, sizeof *loader->rows),
                          .pixels = qn_alloc(batch, qn_recipe_elements(recipe)),
                          .is_ready = qn_alloc(batch, sizeof *loader->is_ready),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .has_work = PTHREAD_COND_INITIALIZER,
                          .is_idle = PTHREAD_COND_INITIALIZER,
                          .next_slot = batch};
    const qn_status status = loader->rows && loader->pixels && loader->is_ready
                                 ? qn_recipe_tabulate(loader->levels, recipe)
                                 : QN_ERR_NO_MEMORY;
    if (status != QN_OK) {
        qn_loader_destroy(loader);
        return status;
    }
    loader->rows[0] = -1; /* no batch yet */
    start_workers(loader);
    *out = loader;
    return QN_OK;
}

void qn_loader_destroy(qn_loader *loader) {
    if (!loader) return;
    pthread_mutex_lock(&loader->lock);
    settle(loader);
    loader->is_stopping = true;
    pthread_cond_broadcast(&loader->has_work);
    pthread_mutex_unlock(&loader->lock);
    for (int i = 0; i < loader->worker_count; i++) pthread_join(loader->workers[i], NULL);
    pthread_cond_destroy(&loader->has_work);
    pthread_cond_destroy(&loader->is_idle);
    pthread_mutex_destroy(&loader->lock);
    qn_free(loader->rows);
    qn_free(loader->pixels);
    qn_free(loader->is_ready);
    qn_free(loader);
}

void qn_loader_start(qn_loader *loader, const int64_t *rows) {
    if (rows && memcmp(rows, loader->rows, loader->batch * sizeof *rows) == 0) return;
    pthread_mutex_lock(&loader->lock);
    settle(loader);
    for (size_t slot = 0; slot < loader->batch; slot++) {
        loader->rows[slot] = rows ? rows[slot] : (int64_t)slot;
        loader->is_ready[slot] = false;
    }
    loader->next_slot = 0;
    pthread_cond_broadcast(&loader->has_work);
    pthread_mutex_unlock(&loader->lock);
}

static inline void normalize(char *sample, const qn_loader *loader, const uint8_t *pixels, size_t size) {
    const qn_recipe *recipe = &loader->recipe;
    const size_t area = qn_extent_area(recipe->size), channels = (size_t)recipe->channels;
    const size_t step = (recipe->channels_last ? channels : 1) * size;
    for (size_t c = 0; c < channels; c++) {
        const char *levels = (const char *)loader->levels + c * QN_PIXEL_LEVELS * size;
        char *to = sample + c * (recipe->channels_last ? 1 : area) * size;
        for (size_t i = 0; i < area; i++) memcpy(to + i * step, levels + pixels[i * channels + c] * size, size);
    }
}

qn_status qn_loader_decode(qn_loader *loader, const int64_t *rows) {
    qn_loader_start(loader, rows);
    pthread_mutex_lock(&loader->lock);
    fill_free_slots(loader);
    settle(loader);
    pthread_mutex_unlock(&loader->lock);
    for (size_t slot = 0; slot < loader->batch; slot++) {
        /* What failed is done again here, alone: the first fault in order is the one reported, with its message on
         * this thread, and large images that did not fit in memory together get through. */
        const qn_status status = loader->is_ready[slot] ? QN_OK : fill_slot(loader, slot);
        if (status != QN_OK) return qn_fail_in(status, "sample %" PRId64, loader->rows[slot]);
    }
    return QN_OK;
}

const uint8_t *qn_loader_pixels(const qn_loader *loader, size_t slot) {
    while (repeats_previous(loader, slot)) slot--;
    return pixels_of(loader, slot);
}

qn_status qn_loader_read(void *samples, qn_loader *loader, const int64_t *rows) {
    QN_TRY(qn_loader_decode(loader, rows));
    const size_t size = qn_type_size(loader->recipe.type), sample_bytes = qn_recipe_elements(&loader->recipe) * size;
    for (size_t slot = 0; slot < loader->batch; slot++) {
        char *sample = (char *)samples + slot * sample_bytes;
        if (repeats_previous(loader, slot))
            memcpy(sample, sample - sample_bytes, sample_bytes);
        else if (size == sizeof(float)) /* a constant size makes the copies plain moves */
            normalize(sample, loader, pixels_of(loader, slot), sizeof(float));
        else
            normalize(sample, loader, pixels_of(loader, slot), size);
    }
    return QN_OK;
}
