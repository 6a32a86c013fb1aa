#include "device/gpu/script.h"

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
QN_ENTRIES(CHECK_LAYOUT)

#define ENTRY_INFO(name) {QN_ENTRY_##name, "quench_" #name, PLACES(name), PARAMS_BYTES(name)},
const qn_entry_info qn_entries[QN_ENTRY_COUNT] = {QN_ENTRIES(ENTRY_INFO)};

typedef struct qn_script_step {
    bool is_gemm;
    union {
        qn_gpu_launch launch;
        qn_gpu_gemm gemm;
    };
} qn_script_step;

/* Stands for the workspace until a launch names it. Only its address is used. */
static qn_buffer workspace_to_come;

static qn_script_step *add_step(qn_script *script) {
    if (script->status == QN_OK)
        script->status =
            qn_reserve(&script->steps, &script->step_capacity, script->step_count + 1, sizeof *script->steps);
    return script->status == QN_OK ? &script->steps[script->step_count++] : NULL;
}

void qn_script_add_launch(qn_script *script, qn_entry entry, qn_index groups, const void *args) {
    qn_script_step *step = add_step(script);
    if (!step) return;
    const qn_entry_info *info = &qn_entries[entry];
    const size_t places_bytes = (size_t)info->places * sizeof(qn_mem);
    step->launch.entry = info;
    step->launch.groups = groups;
    memcpy(step->launch.place, args, places_bytes);
    memcpy(step->launch.params, (const char *)args + places_bytes, info->params_bytes);
    script->status = script->gpu->driver->load(script->gpu->session, info);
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

qn_mem qn_script_scratch(qn_script *script, size_t items) {
    const qn_mem place = {&workspace_to_come, qn_round_up(script->workspace_bytes, QN_DEVICE_ALIGNMENT)};
    script->workspace_bytes = place.offset + items * sizeof(qn_u32);
    return place;
}

static void bind(qn_mem *place, qn_mem workspace) {
    if (place->buffer == &workspace_to_come) *place = qn_mem_after(workspace, place->offset);
}

qn_status qn_script_run(const qn_script *script, qn_mem workspace) {
    const qn_gpu *gpu = script->gpu;
    for (size_t i = 0; i < script->step_count; i++) {
        qn_script_step step = script->steps[i];
        if (step.is_gemm) {
            bind(&step.gemm.a, workspace);
            bind(&step.gemm.b, workspace);
            bind(&step.gemm.c, workspace);
            QN_TRY(gpu->driver->gemm(gpu->session, &step.gemm));
        } else {
            for (int k = 0; k < step.launch.entry->places; k++) bind(&step.launch.place[k], workspace);
            QN_TRY(gpu->driver->enqueue(gpu->session, &step.launch));
        }
    }
    return QN_OK;
}

void qn_script_clear(qn_script *script) {
    for (size_t i = 0; i < script->step_count; i++)
        if (script->steps[i].is_gemm) qn_buffer_destroy(script->steps[i].gemm.temporary);
    qn_free(script->steps);
    *script = (qn_script){.gpu = script->gpu};
}
