#include "gpu/script.h"

#include <string.h>

#include "base/memory.h"

#define ONE_PLACE(type, name) 1 + /* NOLINT(bugprone-macro-parentheses) */
#define NO_PLACE(type) 0
#define PLACES(name) (QN_ARGS_##name(ONE_PLACE, ONE_PLACE, QN_SKIP_LOCAL, NO_PLACE))
#define PARAMS_BYTES(name) QN_ARGS_##name(QN_SKIP_MEMORY, QN_SKIP_MEMORY, QN_SKIP_LOCAL, sizeof)

#define CHECK_LAYOUT(name)                                                                                             \
    _Static_assert(PLACES(name) <= QN_MAX_PLACES && PARAMS_BYTES(name) <= QN_MAX_PARAMS_BYTES &&                       \
                       offsetof(qn_##name##_args, p) == PLACES(name) * sizeof(qn_mem),                                 \
                   "the arguments of " #name " fit a qn_gpu_launch");
QN_ALL_ENTRIES(CHECK_LAYOUT)

#define BYTES_OF_LOCAL(type, name, count) sizeof(type[count]) + /* NOLINT(bugprone-macro-parentheses) */
#define LOCAL_BYTES(name) (QN_ARGS_##name(QN_SKIP_MEMORY, QN_SKIP_MEMORY, BYTES_OF_LOCAL, NO_PLACE))
#define WRITES(type, name) "w"
#define READS(type, name) "r"
#define USES(name) QN_ARGS_##name(WRITES, READS, QN_SKIP_LOCAL, QN_SKIP_PARAMS)
#define ENTRY_INFO(name)                                                                                               \
    {QN_ENTRY_##name, "quench_" #name, PLACES(name), PARAMS_BYTES(name), LOCAL_BYTES(name), USES(name)},
const qn_entry_info qn_entries[QN_ENTRY_COUNT] = {QN_ALL_ENTRIES(ENTRY_INFO)};

/* These stand for the workspace, the kept memory and the rooms of qn_narrowed until they are named. Only their
 * addresses are used. */
static qn_buffer workspace_to_come, kept_to_come, rooms_to_come[2];

static qn_script_step *add_step(qn_script *script) {
    if (script->status == QN_OK)
        script->status =
            qn_reserve(&script->steps, &script->step_capacity, script->step_count + 1, sizeof *script->steps);
    return script->status == QN_OK ? &script->steps[script->step_count++] : NULL;
}

qn_script_step *qn_script_add_places(qn_script *script, qn_entry entry, qn_index groups, const qn_mem *places,
                                     const void *params) {
    qn_script_step *step = add_step(script);
    if (!step) return NULL;
    const qn_entry_info *info = &qn_entries[entry];
    step->launch.entry = info;
    step->launch.groups = groups;
    step->launch.layers = 1;
    step->launch.local_bytes = (int)entry >= QN_FIRST_TENSOR_ENTRY ? info->local_bytes : 0;
    memcpy(step->launch.place, places, (size_t)info->places * sizeof *places);
    memcpy(step->launch.params, params, info->params_bytes);
    script->status = script->gpu->driver->load(script->gpu->session, info);
    return step;
}

qn_script_step *qn_script_add_launch(qn_script *script, qn_entry entry, qn_index groups, const void *args) {
    const qn_mem *places = args;
    return qn_script_add_places(script, entry, groups, places, places + qn_entries[entry].places);
}

void qn_script_add_gemm(qn_script *script, const qn_gpu_gemm *gemm) {
    qn_gpu *gpu = script->gpu;
    qn_script_step *step = add_step(script);
    if (!step) return;
    step->is_gemm = true;
    step->gemm = *gemm;
    size_t bytes = 0;
    if (gpu->driver->gemm_temporary_bytes)
        script->status = gpu->driver->gemm_temporary_bytes(gpu->session, &bytes, gemm);
    if (script->status == QN_OK && bytes > 0)
        script->status = qn_buffer_create(&step->gemm.temporary, &gpu->base, bytes);
}

void qn_script_add_checked_gemm(qn_script *script, const qn_gpu_gemm *gemm) {
    if (script->status != QN_OK || script->library_failed) return;
    bool sound = false;
    script->status = qn_gpu_check_library(&sound, script->gpu, gemm);
    if (sound) qn_script_add_gemm(script, gemm);
    script->library_failed = !sound;
}

static size_t take_block(qn_script *script, qn_starts *starts, size_t *bytes, size_t items) {
    const size_t start = qn_round_up(*bytes, QN_DEVICE_ALIGNMENT);
    *bytes = start + items * sizeof(qn_u32);
    if (script->status == QN_OK)
        script->status = qn_reserve(&starts->at, &starts->capacity, starts->count + 1, sizeof start);
    if (script->status == QN_OK) starts->at[starts->count++] = start;
    return start;
}

qn_mem qn_script_scratch(qn_script *script, size_t items) {
    return (qn_mem){&workspace_to_come, take_block(script, &script->workspace_starts, &script->workspace_bytes, items)};
}

qn_mem qn_script_keep(qn_script *script, size_t items) {
    if (!script->keeps) return qn_script_scratch(script, items);
    return (qn_mem){&kept_to_come, take_block(script, &script->kept_starts, &script->kept_bytes, items)};
}

qn_mem qn_script_begin_narrowed(qn_script *script, size_t bytes, const qn_call *const *end) {
    qn_narrowed *narrowed = &script->narrowed;
    const int room = narrowed->room = narrowed->values.buffer && narrowed->room == 0;
    narrowed->bytes[room] = bytes;
    narrowed->most_bytes[room] = QN_MAX(narrowed->most_bytes[room], bytes);
    narrowed->end = end;
    return narrowed->values = (qn_mem){&rooms_to_come[room], 0};
}

bool qn_is_kept(qn_mem place) { return place.buffer == &kept_to_come; }

/* Searches from the end, because a block is used soon after it is taken. */
size_t qn_script_block(qn_mem *place, const qn_script *script) {
    for (int room = 0; room < 2; room++)
        if (place->buffer == &rooms_to_come[room]) return script->narrowed.bytes[room];
    if (!qn_is_kept(*place) && place->buffer != &workspace_to_come) return 0;
    const qn_starts *starts = qn_is_kept(*place) ? &script->kept_starts : &script->workspace_starts;
    size_t block = starts->count - 1, end = qn_is_kept(*place) ? script->kept_bytes : script->workspace_bytes;
    while (starts->at[block] > place->offset) end = starts->at[block--];
    place->offset = starts->at[block];
    return end - place->offset;
}

int qn_step_places(qn_mem **places, qn_script_step *step) {
    if (step->is_gemm) {
        memcpy(places, (qn_mem *[]){&step->gemm.c, &step->gemm.a, &step->gemm.b, &step->gemm.factor},
               4 * sizeof(qn_mem *));
        return 4;
    }
    for (int k = 0; k < step->launch.entry->places; k++) places[k] = &step->launch.place[k];
    return step->launch.entry->places;
}

bool qn_step_uses_workspace(const qn_script_step *step) {
    for (int k = 0; !step->is_gemm && k < step->launch.entry->places; k++)
        if (step->launch.place[k].buffer == &workspace_to_come) return true;
    return step->is_gemm;
}

static void bind(qn_script_step *step, const qn_buffer *to_come, qn_mem memory) {
    qn_mem *places[QN_MAX_PLACES];
    for (int k = qn_step_places(places, step); k-- > 0;)
        if (places[k]->buffer == to_come) *places[k] = qn_mem_after(memory, places[k]->offset);
}

qn_status qn_script_bind_kept(qn_buffer **kept, qn_script *script) {
    const size_t *room_bytes = script->narrowed.most_bytes,
                 first = qn_round_up(script->kept_bytes, QN_DEVICE_ALIGNMENT);
    const size_t second = qn_round_up(first + room_bytes[0], QN_DEVICE_ALIGNMENT);
    QN_TRY(qn_buffer_create(kept, &script->gpu->base, second + room_bytes[1]));
    for (size_t i = 0; i < script->step_count; i++) {
        bind(&script->steps[i], &kept_to_come, (qn_mem){*kept, 0});
        bind(&script->steps[i], &rooms_to_come[0], (qn_mem){*kept, first});
        bind(&script->steps[i], &rooms_to_come[1], (qn_mem){*kept, second});
    }
    return QN_OK;
}

qn_status qn_script_run(const qn_script *script, qn_mem workspace) {
    const qn_gpu *gpu = script->gpu;
    for (size_t i = 0; i < script->step_count; i++) {
        qn_script_step step = script->steps[i];
        bind(&step, &workspace_to_come, workspace);
        QN_TRY(step.is_gemm ? gpu->driver->gemm(gpu->session, &step.gemm)
                            : gpu->driver->enqueue(gpu->session, &step.launch));
    }
    return QN_OK;
}

void qn_script_clear(qn_script *script) {
    for (size_t i = 0; i < script->step_count; i++)
        if (script->steps[i].is_gemm) qn_buffer_destroy(script->steps[i].gemm.temporary);
    qn_free(script->steps);
    qn_free(script->workspace_starts.at);
    qn_free(script->kept_starts.at);
    *script = (qn_script){.gpu = script->gpu, .path = script->path};
}
