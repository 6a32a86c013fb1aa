#include "runtime/arena.h"

#include "base/memory.h"
#include "device/device.h"

static void remove_gap(qn_arenas *arenas, size_t index) { arenas->gaps[index] = arenas->gaps[--arenas->gap_count]; }

static bool take_from_gap(qn_block *out, qn_arenas *arenas, size_t bytes) {
    qn_block *best = NULL;
    for (size_t i = 0; i < arenas->gap_count; i++)
        if (arenas->gaps[i].bytes >= bytes && (!best || arenas->gaps[i].bytes < best->bytes)) best = &arenas->gaps[i];
    if (!best) return false;
    *out = (qn_block){best->arena, best->offset, bytes};
    best->offset += bytes;
    best->bytes -= bytes;
    if (best->bytes == 0) remove_gap(arenas, (size_t)(best - arenas->gaps));
    return true;
}

/* A gap at the end of the last arena counts toward the block. */
static bool take_from_end(qn_block *out, qn_arenas *arenas, size_t bytes) {
    if (arenas->count == 0) return false;
    const size_t last = arenas->count - 1;
    size_t gap = 0;
    while (gap < arenas->gap_count && (arenas->gaps[gap].arena != last ||
                                       arenas->gaps[gap].offset + arenas->gaps[gap].bytes != arenas->size[last]))
        gap++;
    const size_t start = gap < arenas->gap_count ? arenas->gaps[gap].offset : arenas->size[last];
    if (start + bytes > arenas->limit) return false;
    if (gap < arenas->gap_count) remove_gap(arenas, gap);
    *out = (qn_block){last, start, bytes};
    arenas->size[last] = start + bytes;
    return true;
}

qn_status qn_arenas_take(qn_block *out, qn_arenas *arenas, size_t bytes) {
    if (arenas->limit > 0) {
        bytes = qn_round_up(QN_MAX(bytes, 1), QN_DEVICE_ALIGNMENT);
        if (take_from_gap(out, arenas, bytes) || take_from_end(out, arenas, bytes)) return QN_OK;
    }
    QN_TRY(qn_reserve(&arenas->size, &arenas->capacity, arenas->count + 1, sizeof(size_t)));
    *out = (qn_block){arenas->count, 0, bytes};
    arenas->size[arenas->count++] = bytes;
    return QN_OK;
}

static void give_up_smallest_gap(qn_arenas *arenas) {
    size_t smallest = 0;
    for (size_t i = 1; i < arenas->gap_count; i++)
        if (arenas->gaps[i].bytes < arenas->gaps[smallest].bytes) smallest = i;
    remove_gap(arenas, smallest);
}

qn_status qn_arenas_give_back(qn_arenas *arenas, qn_block block) {
    if (arenas->limit == 0) return QN_OK;
    for (size_t i = arenas->gap_count; i-- > 0;) {
        const qn_block gap = arenas->gaps[i];
        const bool touches = gap.offset + gap.bytes == block.offset || block.offset + block.bytes == gap.offset;
        if (gap.arena != block.arena || !touches) continue;
        block = (qn_block){block.arena, QN_MIN(gap.offset, block.offset), gap.bytes + block.bytes};
        remove_gap(arenas, i);
    }
    QN_TRY(qn_reserve(&arenas->gaps, &arenas->gap_capacity, arenas->gap_count + 1, sizeof block));
    arenas->gaps[arenas->gap_count++] = block;
    if (arenas->gap_count > QN_MAX_GAPS) give_up_smallest_gap(arenas);
    return QN_OK;
}

void qn_arenas_release(qn_arenas *arenas) {
    qn_free(arenas->size);
    qn_free(arenas->gaps);
}
