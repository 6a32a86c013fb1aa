/* What a kernel of the cpu back end is given, and how it spreads its work over threads. */
#ifndef QN_CPU_KERNEL_H
#define QN_CPU_KERNEL_H

#include "base/memory.h"
#include "cpu/level.h"
#include "device/describe.h"

typedef struct qn_cpu_flow qn_cpu_flow;

/* A call while it is being prepared. */
typedef struct qn_cpu_setup {
    const qn_cpu_level *level;
    int threads;
    const qn_call *call;
    bool may_round;         /* a gradient's operands, as far as its qn_precision allows */
    qn_pool *pool;          /* lives as long as the call */
    void *plan;             /* set by the kernel, and handed to each launch */
    size_t workspace_bytes; /* so far */
    qn_cpu_flow *flow;      /* set by qn_cpu_plan_flow */
    bool can_lead;          /* set by a kernel that calls qn_cpu_follow */
} qn_cpu_setup;

typedef struct qn_cpu_chain qn_cpu_chain;

/* A call while it runs. */
typedef struct qn_cpu_job {
    const qn_cpu_level *level;
    int threads;
    qn_team *team;
    const qn_params *params;
    qn_arguments arg;
    void *plan;
    const qn_cpu_flow *flow; /* or NULL */
    char *workspace;
    qn_cpu_extremes *extremes; /* one for each thread */
    qn_cpu_chain *chain;       /* that it leads, or NULL */
} qn_cpu_job;

typedef struct qn_cpu_kernel {
    qn_status (*prepare)(qn_cpu_setup *setup); /* may be NULL */
    void (*run)(const qn_cpu_job *job);
} qn_cpu_kernel;

/* To give a kernel a fast form, define qn_cpu_name. Without one, its plain form runs on the calling thread. */
#define QN_CPU_DECLARE_KERNEL(id, name, member) extern const qn_cpu_kernel qn_cpu_##name QN_IF_DEFINED;
QN_KERNELS(QN_CPU_DECLARE_KERNEL)
#undef QN_CPU_DECLARE_KERNEL

/* Equal slots of the workspace, each on cache lines of its own. */
typedef struct qn_cpu_scratch {
    size_t offset, slot_bytes;
} qn_cpu_scratch;

static inline qn_cpu_scratch qn_cpu_reserve(qn_cpu_setup *setup, int slots, size_t bytes) {
    const qn_cpu_scratch scratch = {setup->workspace_bytes, qn_round_up(QN_MAX(bytes, 1), QN_CPU_CACHE_LINE)};
    setup->workspace_bytes += (size_t)slots * scratch.slot_bytes;
    return scratch;
}

static inline void *qn_cpu_slot(const qn_cpu_job *job, qn_cpu_scratch scratch, int slot) {
    return job->workspace + scratch.offset + (size_t)slot * scratch.slot_bytes;
}

static inline int qn_cpu_ceil_div(int64_t count, int64_t size) { return (int)((count + size - 1) / size); }

/* Items cut into consecutive slices, at most one for each thread, at multiples of `granule`. The cut depends only on
 * these numbers, not on which threads happen to run the slices, so results are repeatable. */
typedef struct qn_cpu_split {
    int items, granule, slices;
} qn_cpu_split;

typedef struct qn_cpu_slice {
    int index, begin, end;
    qn_cpu_extremes *extremes; /* starts at {0, 0} */
} qn_cpu_slice;

typedef void qn_cpu_work(const qn_cpu_job *job, const void *context, qn_cpu_slice slice);

/* `item_cycles` is a rough cost; work that is not worth waking a thread stays in one slice. */
qn_cpu_split qn_cpu_divide(int threads, int items, int granule, double item_cycles);
qn_cpu_slice qn_cpu_slice_of(qn_cpu_split split, int index);
/* Returns when every slice is done, with their extremes merged. */
qn_cpu_extremes qn_cpu_run(const qn_cpu_job *job, qn_cpu_split split, qn_cpu_work *work, const void *context);

static inline qn_cpu_extremes qn_cpu_join_extremes(qn_cpu_extremes a, qn_cpu_extremes b) {
    return (qn_cpu_extremes){QN_MIN(b.least, a.least), QN_MAX(b.greatest, a.greatest)};
}

/* For elementwise work: the slices of any tensor start on a cache line. */
static inline qn_cpu_split qn_cpu_divide_elements(int threads, int count, double cycles) {
    return qn_cpu_divide(threads, count, QN_CPU_CACHE_LINE, cycles);
}

static inline qn_cpu_extremes qn_cpu_run_elements(const qn_cpu_job *job, int count, double cycles, qn_cpu_work *work,
                                                  const void *context) {
    return qn_cpu_run(job, qn_cpu_divide_elements(job->threads, count, cycles), work, context);
}

/* The work of a call whose items may be done in any slices, without a workspace, and so in a chain (cpu/chain.h).
 * The items fall into equal parts. Part i touches only part i of each streamed argument, whose elements take four bytes
 * at most; it may read all of any other. */
struct qn_cpu_flow {
    qn_cpu_work *work; /* is given no context */
    qn_cpu_split split;
    int parts;
    uint32_t streamed; /* a bit for each argument */
    /* Writes an observed range, from the extremes of all slices. May be NULL. */
    void (*finish)(const qn_cpu_job *job, qn_cpu_extremes seen);
};

/* A chain takes no part that has more elements. */
enum { QN_CPU_LONGEST_PART = 16384 };

qn_status qn_cpu_plan_flow(qn_cpu_setup *setup, qn_cpu_flow flow);
/* The `run` of a kernel that is nothing but its flow. */
void qn_cpu_run_flow(const qn_cpu_job *job);

/* A flow in which each element is an item and a part. */
static inline qn_cpu_flow qn_cpu_element_flow(const qn_cpu_setup *setup, qn_cpu_work *work, int count, double cycles,
                                              uint32_t streamed) {
    return (qn_cpu_flow){work, qn_cpu_divide_elements(setup->threads, count, cycles), count, streamed, NULL};
}

#endif
