#include "session/resident.h"

#include <string.h>

static void make_key(qn_resident_key *key, const qn_gatherer *gatherer) {
    const qn_feed *feed = gatherer->feed;
    memset(key, 0, sizeof *key);
    key->source = !feed->source          ? (const void *)feed->data->images
                  : feed->source->tensor ? (const void *)feed->source->tensor
                                         : (const void *)feed->source->store;
    key->sample_bytes = gatherer->sample_bytes;
    key->type = feed->input->type;
    key->is_pixels = feed->is_pixels;
    key->gives_bytes = gatherer->gives_bytes;
    memcpy(&key->pixels, &feed->pixels, sizeof key->pixels);
    memcpy(&key->recipe, &feed->recipe, sizeof key->recipe);
}

/* Keys are compared as bytes, so that a new field of a recipe counts. Padding that differed would cost only a copy. */
qn_resident *qn_resident_find(const qn_device *device, const qn_gatherer *gatherer) {
    qn_resident_key key;
    make_key(&key, gatherer);
    qn_resident *resident = device->residents;
    while (resident && memcmp((const char *)&resident->key, (const char *)&key, sizeof key) != 0)
        resident = resident->next;
    return resident;
}

static void destroy(qn_resident *resident) {
    qn_arrays_release(&resident->held);
    qn_buffer_destroy(resident->samples);
    qn_free(resident->slot_after);
    qn_free(resident);
}

/* With NULL, all that are not pinned. */
static void evict(qn_device *device, const qn_resident *only) {
    for (qn_resident **link = &device->residents; *link;) {
        qn_resident *resident = *link;
        if (resident->is_pinned || (only && resident != only)) {
            link = &resident->next;
            continue;
        }
        *link = resident->next;
        device->resident_bytes -= resident->samples->bytes;
        destroy(resident);
    }
}

static void evict_all(qn_device *device) { evict(device, NULL); }

static bool has_room_for(const qn_resident *resident, const qn_samples *samples) {
    int64_t needed = resident->used;
    for (int64_t i = 0; i < samples->count; i++) {
        const int64_t row = qn_samples_row(samples, i);
        if (row >= resident->rows) return false;
        needed += !resident->slot_after[row];
    }
    return needed <= resident->capacity;
}

static qn_status fits_share(bool *fits, qn_device *device, double bytes) {
    size_t free_bytes = 0;
    QN_TRY(device->ops->free_memory(device, &free_bytes));
    const double taken = (double)device->resident_bytes;
    *fits = taken + bytes <= device->config.resident_share * ((double)free_bytes + taken);
    return QN_OK;
}

static qn_status fill_in(qn_resident *resident, const qn_gatherer *gatherer, const qn_samples *samples) {
    make_key(&resident->key, gatherer);
    resident->capacity = (int32_t)samples->count;
    resident->rows = qn_samples_row(samples, samples->count - 1) + 1;
    resident->slot_after = qn_alloc((size_t)resident->rows, sizeof *resident->slot_after);
    if (!resident->slot_after) return QN_ERR_NO_MEMORY;
    return gatherer->feed->source ? qn_arrays_share(&resident->held, "", gatherer->feed->source) : QN_OK;
}

qn_status qn_resident_reserve(qn_device *device, const qn_gatherer *gatherer, const qn_samples *samples) {
    const qn_feed *feed = gatherer->feed;
    /* Only the caller's own list of images is sure to outlast the job. */
    const bool lasts = feed->source || feed->data->images == qn_data_root(feed->data)->images;
    if (!device->ops->free_memory || !lasts || samples->count < 1 || samples->count > INT32_MAX) return QN_OK;
    qn_resident *resident = qn_resident_find(device, gatherer);
    if (resident && has_room_for(resident, samples)) return QN_OK;
    if (resident) evict(device, resident);
    bool fits = false;
    QN_TRY(fits_share(&fits, device, (double)samples->count * (double)gatherer->sample_bytes));
    if (!fits) return QN_OK;
    resident = qn_alloc(1, sizeof *resident);
    if (!resident) return QN_ERR_NO_MEMORY;
    const qn_status status = fill_in(resident, gatherer, samples);
    /* Memory that was free a moment ago may be gone, and then the samples travel each time. */
    if (status != QN_OK ||
        qn_buffer_create(&resident->samples, device, (size_t)samples->count * gatherer->sample_bytes) != QN_OK) {
        destroy(resident);
        return status;
    }
    resident->next = device->residents;
    device->residents = resident;
    device->resident_bytes += resident->samples->bytes;
    device->evict_residents = evict_all;
    return QN_OK;
}

int qn_resident_admit(int32_t *slots, int64_t *missing, qn_resident *resident, const int64_t *rows, int count) {
    int admitted = 0;
    for (int i = 0; i < count; i++) {
        int32_t *after = rows[i] < resident->rows ? &resident->slot_after[rows[i]] : NULL;
        if (!after || (!*after && resident->used == resident->capacity)) {
            qn_resident_withdraw(resident, missing, admitted);
            return -1;
        }
        if (!*after) {
            *after = ++resident->used;
            missing[admitted++] = rows[i];
        }
        slots[i] = *after - 1;
    }
    for (int i = admitted; admitted > 0 && i < count; i++) missing[i] = missing[admitted - 1];
    return admitted;
}

void qn_resident_withdraw(qn_resident *resident, const int64_t *missing, int count) {
    for (int i = 0; i < count; i++) resident->slot_after[missing[i]] = 0;
    resident->used -= count;
}
