/* A chain: consecutive calls that each have a flow over the same elements, and run together a piece at a time, while
 * that is in cache. A value that nothing reads after the chain stays in a small buffer, and never reaches its memory.
 * The first call may be a leader instead, such as a convolution, which hands over each piece of its output as it gets
 * done. The results are those of the calls run one by one. */
#ifndef QN_CPU_CHAIN_H
#define QN_CPU_CHAIN_H

#include "cpu/kernel.h"

enum { QN_CPU_LONGEST_CHAIN = 16 };

/* A prepared call, and the job that runs it alone. */
typedef struct qn_cpu_link {
    const qn_call *call;
    qn_cpu_job job;
    bool can_lead;
} qn_cpu_link;

/* Takes as many of the calls as can run together. *out is NULL if that is just the first. */
qn_status qn_cpu_plan_chain(qn_cpu_chain **out, qn_pool *pool, const qn_cpu_link *links, int count);
/* The number of calls in the chain; 1 for NULL. */
size_t qn_cpu_chain_length(const qn_cpu_chain *chain);
/* `lead` runs the first call, if that is a leader. */
void qn_cpu_run_chain(qn_cpu_chain *chain, void (*lead)(const qn_cpu_job *job));

/* A leader calls this once for each element of its output, when elements [first, first + count) are final. */
void qn_cpu_follow(const qn_cpu_job *job, qn_cpu_slice slice, ptrdiff_t first, int count);

#endif
