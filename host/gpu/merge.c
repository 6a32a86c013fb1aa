/* Turns the launches of one rank into rows of a table, and one launch that reads it. */
#include <string.h>

#include "base/memory.h"
#include "gpu/sequence.h"

enum {
    MOST_ROWS = 65535, /* layers of a grid */
    /* Every row of a merged launch gets the same number of groups: what the largest row wants, but no more than
     * max_groups divided by this, or by the number of rows if that is less. */
    GROUPS_PER_ROW_GROUP = 8
};

#define CHECK_FIT(name)                                                                                                \
    _Static_assert(offsetof(qn_##name##_args, p) <= QN_MERGED_PLACES * sizeof(qn_mem) &&                               \
                       sizeof(((qn_##name##_args *)0)->p) <= QN_MERGED_PARAMS_WORDS * sizeof(qn_u32),                  \
                   "the arguments of " #name " fit a row");
QN_MERGED_ENTRIES(CHECK_FIT)

#define KIND_CASE(name)                                                                                                \
    case QN_ENTRY_##name: return QN_MERGED_##name;

static int kind_of(const qn_entry_info *entry) {
    switch (entry->id) {
        QN_MERGED_ENTRIES(KIND_CASE)
    default: return QN_MERGED_KINDS;
    }
}

bool qn_gpu_can_merge(const qn_gpu *gpu, const qn_script_step *step) {
    if (!gpu->base.merges_calls || step->is_gemm || qn_step_uses_workspace(step)) return false;
    const qn_entry_info *entry = step->launch.entry;
    const bool quantizes = entry->id == QN_ENTRY_quantize || entry->id == QN_ENTRY_quantize_wide;
    const bool leaves_ranges = quantizes && step->launch.groups > 1 &&
                               step->launch.place[offsetof(qn_quantize_args, ranges) / sizeof(qn_mem)].buffer;
    return kind_of(entry) != QN_MERGED_KINDS && !leaves_ranges;
}

static qn_merged_row row_of(const qn_gpu *gpu, const qn_gpu_launch *launch) {
    qn_merged_row row = {.kind = kind_of(launch->entry)};
    for (int i = 0; i < launch->entry->places; i++) row.address[i] = gpu->driver->address(launch->place[i]);
    memcpy(row.params, launch->params, launch->entry->params_bytes);
    return row;
}

/* How many steps, from that one on, become one launch. */
static size_t count_alike(const qn_script *script, size_t first) {
    const int rank = script->steps[first].rank;
    size_t count = 1;
    while (rank != QN_STAYS && count < MOST_ROWS && first + count < script->step_count &&
           script->steps[first + count].rank == rank)
        count++;
    return count;
}

static void fill_table(qn_recording *recording, qn_merged_row *rows) {
    qn_script *script = &recording->script;
    const size_t max_groups = script->gpu->traits.max_groups;
    size_t steps_left = 0, row_count = 0;
    for (size_t first = 0, count = 0; first < script->step_count; first += count) {
        count = count_alike(script, first);
        qn_script_step step = script->steps[first];
        if (count > 1) {
            const qn_merged_job job = {(qn_index)row_count};
            const size_t most = qn_parts(max_groups, QN_MIN(count, GROUPS_PER_ROW_GROUP));
            step.launch =
                (qn_gpu_launch){&qn_entries[QN_ENTRY_merged], 1, (qn_index)count, .place = {{recording->table, 0}}};
            memcpy(step.launch.params, &job, sizeof job);
            for (size_t i = first; i < first + count; i++) {
                step.launch.groups = (qn_index)QN_MIN(QN_MAX(step.launch.groups, script->steps[i].launch.groups), most);
                rows[row_count++] = row_of(script->gpu, &script->steps[i].launch);
            }
        }
        script->steps[steps_left++] = step;
    }
    script->step_count = steps_left;
}

qn_status qn_gpu_merge(qn_recording *recording) {
    qn_gpu *gpu = recording->script.gpu;
    size_t row_count = 0;
    for (size_t first = 0, count = 0; first < recording->script.step_count; first += count) {
        count = count_alike(&recording->script, first);
        row_count += count > 1 ? count : 0;
    }
    if (row_count == 0) return QN_OK;
    QN_TRY(gpu->driver->load(gpu->session, &qn_entries[QN_ENTRY_merged]));
    QN_TRY(qn_buffer_create(&recording->table, &gpu->base, row_count * sizeof(qn_merged_row)));
    qn_merged_row *rows = qn_alloc(row_count, sizeof *rows);
    if (!rows) return QN_ERR_NO_MEMORY;
    fill_table(recording, rows);
    const qn_status status = qn_mem_upload((qn_mem){recording->table, 0}, rows, recording->table->bytes);
    qn_free(rows);
    return status;
}
