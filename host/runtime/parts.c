/* Slices and concatenations along the outermost axis need no copy: the smaller value can lie within the larger. */
#include "device/describe.h"
#include "runtime/schedule.h"

/* A part keeps its whole in memory for as long as it lives, so it must be a fair share of it. */
enum { MOST_PARTS = 4 };

/* Of an owner. */
typedef struct history {
    size_t writes, last_write;
    size_t copied_bytes, copies; /* those of the writes that are plain copies */
    const qn_value *whole;       /* that it is to lie in, */
    size_t offset;               /* and where */
} history;

/* How much a step copies from one run of bytes to another; 0 for any other step. */
static size_t bytes_copied(const qn_step *step) {
    const qn_copy_params *p = &step->call.params.copy;
    if (step->call.kernel != QN_KERNEL_COPY || !step->arg[QN_COPY_X]) return 0;
    int64_t count = 1;
    for (int d = p->walk.rank; d-- > 0; count *= p->walk.dim[d])
        if (p->walk.dim[d] > 1 && (p->walk.stride[0][d] != count || p->walk.stride[1][d] != count)) return 0;
    return (size_t)count * (size_t)p->element_size;
}

static const qn_value *owner_of(const qn_schedule *schedule, const qn_value *value) {
    return schedule->values[value->id].owner;
}

static void note_writes(history *histories, const qn_schedule *schedule, size_t index) {
    const qn_step *step = &schedule->lowering.steps[index];
    const qn_call_info info = qn_kernel_describe(step->call.kernel, &step->call.params, 0);
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        if (!step->arg[i] || !info.arg[i].written) continue;
        history *h = &histories[owner_of(schedule, step->arg[i])->id];
        h->writes++;
        h->last_write = index;
        h->copies += bytes_copied(step) > 0;
        h->copied_bytes += bytes_copied(step);
    }
}

/* `slot` is the argument of the copy that would be the part. */
static void try_to_share(history *histories, qn_schedule *schedule, size_t index, int slot) {
    const qn_step *step = &schedule->lowering.steps[index];
    const int other = slot == QN_COPY_X ? QN_COPY_Y : QN_COPY_X;
    const qn_value *part = owner_of(schedule, step->arg[slot]), *whole = owner_of(schedule, step->arg[other]);
    qn_placed_value *placed_part = &schedule->values[part->id], *placed_whole = &schedule->values[whole->id];
    history *of_part = &histories[part->id];
    const history *of_whole = &histories[whole->id];
    const size_t bytes = bytes_copied(step), offset = step->call.arg[other].offset;
    if (bytes != qn_value_bytes(part) || bytes >= qn_value_bytes(whole) || MOST_PARTS * bytes < qn_value_bytes(whole) ||
        offset % QN_DEVICE_ALIGNMENT != 0 || placed_part->is_lasting || placed_whole->is_lasting ||
        placed_part->has_parts || of_part->whole || of_whole->whole)
        return;
    const bool stays_equal = slot == QN_COPY_Y
                                 ? of_part->writes == 1 && of_whole->last_write < index
                                 : placed_part->last_step == index && of_whole->copies == of_whole->writes &&
                                       of_whole->copied_bytes == qn_value_bytes(whole);
    if (!stays_equal) return;
    of_part->whole = whole;
    of_part->offset = offset;
    placed_whole->has_parts = true;
    placed_whole->last_step = QN_MAX(placed_whole->last_step, placed_part->last_step);
}

qn_status qn_schedule_share_parts(qn_schedule *schedule, const qn_graph *graph) {
    history *histories = qn_alloc((size_t)graph->value_count, sizeof *histories);
    if (!histories) return QN_ERR_NO_MEMORY;
    for (size_t index = 0; index < schedule->lowering.count; index++) note_writes(histories, schedule, index);
    for (size_t index = 0; index < schedule->lowering.count; index++) {
        if (bytes_copied(&schedule->lowering.steps[index]) == 0) continue;
        try_to_share(histories, schedule, index, QN_COPY_Y);
        try_to_share(histories, schedule, index, QN_COPY_X);
    }
    QN_EACH_VALUE (value, graph) {
        qn_placed_value *placed = &schedule->values[value->id];
        const history *h = &histories[placed->owner->id];
        if (h->whole) placed->owner = h->whole, placed->offset = h->offset;
    }
    qn_free(histories);
    return QN_OK;
}
