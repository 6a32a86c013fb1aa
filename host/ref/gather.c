#include <string.h>

#include "ref/ref.h"

/* The element of x behind element `at` of y, or -1. */
static int64_t source_of(const qn_gather_params *p, const void *indices, int64_t at) {
    const int64_t pick = at / p->inner % p->picks, outer = at / p->inner / p->picks;
    int64_t slice = p->index_size == 8 ? ((const int64_t *)indices)[pick] : ((const int32_t *)indices)[pick];
    if (slice < 0) slice += p->slices;
    return slice >= 0 && slice < p->slices ? (outer * p->slices + slice) * p->inner + at % p->inner : -1;
}

void qn_ref_gather_slices(const qn_gather_params *p, qn_gather_slices_arguments arg) {
    for (int64_t at = 0; at < (int64_t)p->outer * p->picks * p->inner; at++) {
        const int64_t from = source_of(p, arg.indices, at);
        char *y = (char *)arg.y + at * p->element_size;
        memset(y, 0xFF, (size_t)p->element_size);
        if (from >= 0) memcpy(y, (const char *)arg.x + from * p->element_size, (size_t)p->element_size);
    }
}

void qn_ref_gather_grad(const qn_gather_params *p, qn_gather_grad_arguments arg) {
    for (int64_t at = 0; at < (int64_t)p->outer * p->slices * p->inner; at++) arg.dx[at] = 0;
    for (int64_t at = 0; at < (int64_t)p->outer * p->picks * p->inner; at++) {
        const int64_t to = source_of(p, arg.indices, at);
        if (to >= 0) arg.dx[to] += arg.dy[at];
    }
}

static int64_t place_in_sample(const qn_gather_batch_params *p, int channels_last, int64_t channel, int64_t position) {
    return channels_last ? position * p->channels + channel : channel * p->area + position;
}

void qn_ref_gather_batch(const qn_gather_batch_params *p, qn_gather_batch_arguments arg) {
    const int64_t length = (int64_t)p->channels * p->area, size = p->element_size;
    for (int64_t pick = 0; pick < p->picks; pick++)
        for (int64_t c = 0; c < p->channels; c++)
            for (int64_t a = 0; a < p->area; a++) {
                const int64_t sample = arg.indices ? arg.indices[pick] : pick;
                int64_t from = sample * length + place_in_sample(p, p->x_channels_last, c, a);
                if (p->tables) from = c % p->tables * QN_TABLE_LEVELS + ((const uint8_t *)arg.x)[from];
                memcpy((char *)arg.y + (pick * length + place_in_sample(p, p->y_channels_last, c, a)) * size,
                       (const char *)(p->tables ? arg.tables : arg.x) + from * size, (size_t)size);
            }
}
