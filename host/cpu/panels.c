#include "cpu/panels.h"

#include <limits.h>
#include <string.h>

#include "cpu/transpose.h"

qn_status qn_cpu_cut_panels(qn_cpu_panels *panels, qn_cpu_setup *setup, qn_cpu_groups groups) {
    const int lanes = setup->level->lanes;
    const int count = groups.depthwise ? 1 : groups.count, columns = groups.depthwise ? groups.count : groups.columns;
    /* Two vectors each; the last one takes an odd vector too. */
    const int vectors = qn_cpu_ceil_div(columns, lanes), per_group = QN_MAX(vectors / 2, 1);
    *panels = (qn_cpu_panels){.count = count * per_group, .padded = (size_t)count * vectors * lanes};
    if (panels->padded > INT_MAX) return qn_fail(QN_ERR_UNSUPPORTED, "%d groups of %d are too many", count, columns);
    panels->at = qn_pool_alloc(setup->pool, (size_t)panels->count, sizeof *panels->at);
    if (!panels->at) return QN_ERR_NO_MEMORY;
    for (int i = 0; i < panels->count; i++) {
        const int group = i / per_group, column = i % per_group * 2 * lanes;
        const int width = i % per_group == per_group - 1 ? columns - column : 2 * lanes;
        panels->at[i] = (qn_cpu_panel){
            .first = group * columns + column,
            .width = width,
            .padded_first = group * vectors * lanes + column,
            .padded = qn_cpu_ceil_div(width, lanes) * lanes,
            .group = group,
            .channel = groups.depthwise ? column : group * groups.channels,
        };
    }
    return QN_OK;
}

void qn_cpu_pack_floats(float *restrict packed, const qn_cpu_panel *panel, int steps, qn_cpu_strided from,
                        float factor) {
    const ptrdiff_t width = panel->width, padded = panel->padded;
    if (width < padded) memset(packed, 0, (size_t)(steps * padded) * sizeof *packed);
    if (from.column_stride == 1) {
        for (ptrdiff_t k = 0; k < steps; k++)
            for (ptrdiff_t j = 0; j < width; j++)
                packed[k * padded + j] = factor * from.first[k * from.step_stride + j];
        return;
    }
    if (from.step_stride == 1 && factor == 1) {
        qn_cpu_transpose(packed, padded, from.first, (qn_cpu_matrix){panel->width, steps, from.column_stride});
        return;
    }
    for (ptrdiff_t first = 0; first < steps; first += QN_CPU_PACK_STRIP) {
        const ptrdiff_t end = QN_MIN(first + QN_CPU_PACK_STRIP, steps);
        for (ptrdiff_t j = 0; j < width; j++)
            for (ptrdiff_t k = first; k < end; k++)
                packed[k * padded + j] = factor * from.first[k * from.step_stride + j * from.column_stride];
    }
}

qn_status qn_cpu_reserve_packed(qn_cpu_packed *packed, qn_cpu_setup *setup, int argument, size_t words) {
    *packed = (qn_cpu_packed){0};
    if (!(setup->call->constant_args >> argument & 1)) {
        packed->scratch = qn_cpu_reserve(setup, 1, words * sizeof(float));
        return QN_OK;
    }
    char *block = qn_pool_alloc(setup->pool, words + QN_CPU_CACHE_LINE / sizeof(float), sizeof(float));
    if (!block) return QN_ERR_NO_MEMORY;
    packed->kept = block + (QN_CPU_CACHE_LINE - (uintptr_t)block % QN_CPU_CACHE_LINE) % QN_CPU_CACHE_LINE;
    return QN_OK;
}

void qn_cpu_pack(const qn_cpu_job *job, qn_cpu_packed *packed, const qn_cpu_panels *panels, size_t steps,
                 qn_cpu_work *pack) {
    if (packed->ready) return;
    qn_cpu_run(job, qn_cpu_divide(job->threads, panels->count, 1, (double)steps * panels->at[0].padded), pack, NULL);
    packed->ready = packed->kept != NULL;
}
