/* The columns of a product, cut into panels of a few vectors, and the packing of its operand b. */
#ifndef QN_CPU_PANELS_H
#define QN_CPU_PANELS_H

#include "cpu/kernel.h"

typedef struct qn_cpu_panel {
    int first, width;         /* columns */
    int padded_first, padded; /* the same, with every panel padded to whole vectors */
    int group;
    int channel; /* the first input channel that it reads */
} qn_cpu_panel;

typedef struct qn_cpu_panels {
    qn_cpu_panel *at;
    int count;
    size_t padded; /* the sum of their padded widths */
} qn_cpu_panels;

/* Each group makes `columns` columns from `channels` input channels; no panel straddles two. In a depthwise product,
 * where both are 1, panels do span groups. */
typedef struct qn_cpu_groups {
    int count, columns, channels;
    bool depthwise;
} qn_cpu_groups;

qn_status qn_cpu_cut_panels(qn_cpu_panels *panels, qn_cpu_setup *setup, qn_cpu_groups groups);

/* A panel is transposed this many steps at a time, so that both sides stay in the first-level cache. */
enum { QN_CPU_PACK_STRIP = 128 };

/* Element (k, j) is at first[k * step_stride + j * column_stride]. */
typedef struct qn_cpu_strided {
    const float *first;
    ptrdiff_t step_stride, column_stride;
} qn_cpu_strided;

/* packed[k][j] = factor * element (k, j), padded with zeros. */
void qn_cpu_pack_floats(float *packed, const qn_cpu_panel *panel, int steps, qn_cpu_strided from, float factor);

/* The packed form of one argument. That of a constant lives with the call and is made once; any other is made in the
 * workspace by each launch. */
typedef struct qn_cpu_packed {
    void *kept;
    bool ready;
    qn_cpu_scratch scratch;
} qn_cpu_packed;

qn_status qn_cpu_reserve_packed(qn_cpu_packed *packed, qn_cpu_setup *setup, int argument, size_t words);
/* Unless it is ready, runs `pack` over the panels, which have `steps` steps in all. */
void qn_cpu_pack(const qn_cpu_job *job, qn_cpu_packed *packed, const qn_cpu_panels *panels, size_t steps,
                 qn_cpu_work *pack);

static inline void *qn_cpu_packed_words(const qn_cpu_job *job, const qn_cpu_packed *packed, size_t first_word) {
    return (char *)(packed->kept ? packed->kept : qn_cpu_slot(job, packed->scratch, 0)) + first_word * sizeof(float);
}

#endif
