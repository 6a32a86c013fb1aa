/* A script is the launches that one call becomes. It is written once, by `prepare`, and replayed by each `launch`. */
#ifndef QN_DEVICE_GPU_SCRIPT_H
#define QN_DEVICE_GPU_SCRIPT_H

#include "device/gpu/gpu.h"

/* The first failure sticks in `status`, and what is added after it is ignored, so writers need not check each step. */
typedef struct qn_script {
    qn_gpu *gpu;
    qn_status status;
    bool may_use_library, library_failed;
    size_t workspace_bytes;
    struct qn_script_step *steps;
    size_t step_count, step_capacity;
} qn_script;

/* Each entry point's arguments as a struct: qn_copy_args and so on. */
#define QN_FIELD_MEMORY(type, name) qn_mem name;
#define QN_FIELD_PARAMS(type) type p;
#define QN_ARGS_STRUCT(name)                                                                                           \
    typedef struct qn_##name##_args {                                                                                  \
        QN_ARGS_##name(QN_FIELD_MEMORY, QN_FIELD_MEMORY, QN_SKIP_LOCAL, QN_FIELD_PARAMS)                               \
    } qn_##name##_args;
QN_ENTRIES(QN_ARGS_STRUCT)

/* Adds a launch, with its arguments by name: QN_LAUNCH(script, mask, groups, .y = y, .x = x, .pass = pass, .p = p). */
#define QN_LAUNCH(script, name, groups, ...)                                                                           \
    qn_script_add_launch(script, QN_ENTRY_##name, groups, &(qn_##name##_args){__VA_ARGS__})
void qn_script_add_launch(qn_script *script, qn_entry entry, qn_index groups, const void *args);
/* Adds a call of the library's GEMM, unchecked. */
void qn_script_add_gemm(qn_script *script, const qn_gpu_gemm *gemm);
/* Adds it if it passes its self-check, and otherwise sets library_failed. */
void qn_script_add_checked_gemm(qn_script *script, const qn_gpu_gemm *gemm);
/* Room for 32-bit items in the workspace that the script will be run with. */
qn_mem qn_script_scratch(qn_script *script, size_t items);

qn_status qn_script_run(const qn_script *script, qn_mem workspace);
/* Frees the steps, but not the struct. */
void qn_script_clear(qn_script *script);

static inline size_t qn_parts(size_t count, size_t part) { return (count + part - 1) / part; }
static inline qn_mem qn_mem_after(qn_mem mem, size_t bytes) { return (qn_mem){mem.buffer, mem.offset + bytes}; }

/* How many groups to launch for that many tasks, or for that many items of QN_FOR_EACH. */
static inline qn_index qn_groups_for_tasks(const qn_script *script, size_t tasks) {
    return (qn_index)QN_MIN(tasks, script->gpu->traits.max_groups);
}

static inline qn_index qn_groups_for_items(const qn_script *script, size_t items) {
    return qn_groups_for_tasks(script, qn_parts(items, QN_GROUP));
}

#endif
