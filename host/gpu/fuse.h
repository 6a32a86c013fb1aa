/* What the fusions of a sequence share. Each fusion gives the bits that its calls would give alone. */
#ifndef QN_GPU_FUSE_H
#define QN_GPU_FUSE_H

#include "device/describe.h"
#include "gpu/lower.h"

qn_mem_region qn_region_of(const qn_call *call, int arg);
bool qn_same_region(qn_mem_region a, qn_mem_region b);
/* The arguments of a call that overlap the region; only those that it writes, if asked. */
uint32_t qn_args_touching(const qn_call *call, qn_mem_region region, bool only_written);
bool qn_are_both_dense(const qn_walk *walk);
/* Whether a plan has put its result where its input is. */
bool qn_gpu_copies_nothing(const qn_call *copy);

static inline bool qn_is_spent(const qn_call *call, int arg) { return call->spent_args & QN_ARG_BIT(arg); }
static inline qn_gpu_path qn_path_of(const qn_call *call) { return ((const qn_script *)call->state)->path; }

/* ---- The backward pass (fuse_gradients.c) ---- */

/* What the calls after the one that makes a gradient let that one do: store it as bf16 too, or instead. */
typedef struct qn_narrowing {
    size_t count;      /* of elements; 0 if nothing would read such a copy */
    qn_mem mask;       /* to apply to the copy alone; may be left out */
    size_t calls_done; /* 1 with that mask, whose call must then be passed over */
    bool needs_floats;
    const qn_call *const *end; /* of the calls that read the copy */
} qn_narrowing;

qn_narrowing qn_gpu_find_narrowing(qn_mem_region gradient, const qn_call *const *later, size_t count);
/* Returns where the copy must go, as dense bf16. It does not overlap the copy that was in use until now. */
qn_mem qn_gpu_begin_narrowing(qn_script *script, const qn_narrowing *narrowing);

/* Lowers the first calls if they begin one of these fusions. Returns how many that was, which may be 0. */
size_t qn_gpu_fuse_gradients(qn_script *script, const qn_call *const *calls, size_t count);
/* Likewise for the gradient of a maximum pool that narrows its result (lower_pool.c). */
size_t qn_gpu_fuse_pool_grad(qn_script *script, const qn_call *const *calls, size_t count);

#endif
