/* A script is the launches that one call becomes. It is written once, by `prepare`, and replayed by each `launch`. */
#ifndef QN_GPU_SCRIPT_H
#define QN_GPU_SCRIPT_H

#include "gpu/gpu.h"

typedef struct qn_script_step {
    bool is_gemm;
    union {
        qn_gpu_launch launch;
        qn_gpu_gemm gemm;
    };
    int rank; /* these two sort a sequence */
    size_t written_as;
    size_t bytes; /* in a sequence: the size of all arguments and blocks that its places lie in */
} qn_script_step;

/* In a sequence, the gradient of a convolution's result as bf16, for the calls up to `end`. One launch may read such a
 * copy and write the next, so they take turns in two rooms. */
typedef struct qn_narrowed {
    qn_mem values; /* left out while there is none */
    const qn_call *const *end;
    int room; /* of the latest */
    size_t bytes[2], most_bytes[2];
} qn_narrowed;

/* Where each block of some memory starts, in rising order. */
typedef struct qn_starts {
    size_t *at, count, capacity;
} qn_starts;

/* The first failure sticks in `status`, and what is added after it is ignored, so writers need not check each step. */
typedef struct qn_script {
    qn_gpu *gpu;
    qn_status status;
    bool may_use_library, library_failed;
    qn_gpu_path path;
    size_t workspace_bytes;
    qn_narrowed narrowed;
    qn_script_step *steps;
    size_t step_count, step_capacity;
    bool keeps; /* it is a sequence's, and has memory that its calls do not share */
    size_t kept_bytes;
    qn_starts workspace_starts, kept_starts;
} qn_script;

/* Each entry point's arguments as a struct: qn_copy_args and so on. */
#define QN_FIELD_MEMORY(type, name) qn_mem name;
#define QN_FIELD_PARAMS(type) type p;
#define QN_ARGS_STRUCT(name)                                                                                           \
    typedef struct qn_##name##_args {                                                                                  \
        QN_ARGS_##name(QN_FIELD_MEMORY, QN_FIELD_MEMORY, QN_SKIP_LOCAL, QN_FIELD_PARAMS)                               \
    } qn_##name##_args;
QN_ALL_ENTRIES(QN_ARGS_STRUCT)

/* Adds a launch, with its arguments by name: QN_LAUNCH(script, copy, groups, .y = y, .x = x, .p = job). */
#define QN_LAUNCH(script, name, groups, ...)                                                                           \
    qn_script_add_launch(script, QN_ENTRY_##name, groups, &(qn_##name##_args){__VA_ARGS__})
/* Returns the step, or NULL after a failure. */
qn_script_step *qn_script_add_launch(qn_script *script, qn_entry entry, qn_index groups, const void *args);
/* Adds a launch of an entry point whose places are the call's own arguments (see QN_DECLARED). The last argument
 * initializes its parameters: QN_LAUNCH_CALL(script, mask, groups, call, call->params.mask). */
#define QN_LAUNCH_CALL(script, name, groups, call, ...)                                                                \
    qn_script_add_places(script, QN_ENTRY_##name, groups, (call)->arg, QN_ENTRY_PARAMS_OF(name, __VA_ARGS__))
#define QN_ENTRY_PARAMS_OF(name, ...) (&(qn_##name##_args){.p = __VA_ARGS__}.p)
qn_script_step *qn_script_add_places(qn_script *script, qn_entry entry, qn_index groups, const qn_mem *places,
                                     const void *params);
/* Adds a call of the library's GEMM, unchecked. */
void qn_script_add_gemm(qn_script *script, const qn_gpu_gemm *gemm);
/* Adds it if it passes its self-check, and otherwise sets library_failed. */
void qn_script_add_checked_gemm(qn_script *script, const qn_gpu_gemm *gemm);
/* Room for 32-bit items in the workspace that the script will be run with. */
qn_mem qn_script_scratch(qn_script *script, size_t items);
/* The same, except that in a sequence this room belongs to the one call, and is not reused by others. The launches that
 * fill or read it can then be reordered freely. */
qn_mem qn_script_keep(qn_script *script, size_t items);
/* Sets script->narrowed to a copy of that size, in the other room, and returns its place. */
qn_mem qn_script_begin_narrowed(qn_script *script, size_t bytes, const qn_call *const *end);

/* These two work only until qn_script_bind_kept. The first tells whether a place came from qn_script_keep. The second
 * takes a place that came from any of those three, moves it to the start of its block, and returns the size
 * of the block; for any other place it returns 0. */
bool qn_is_kept(qn_mem place);
size_t qn_script_block(qn_mem *place, const qn_script *script);
/* Allocates the kept memory, with the rooms for narrowed gradients. */
qn_status qn_script_bind_kept(qn_buffer **kept, qn_script *script);
/* Points `places` at each place of the step, of which there are at most QN_MAX_PLACES, and returns their number. The
 * first place of a GEMM is its output. */
int qn_step_places(qn_mem **places, qn_script_step *step);
/* True of every GEMM, as the library has one of its own. */
bool qn_step_uses_workspace(const qn_script_step *step);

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
