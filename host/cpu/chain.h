/* A chain: consecutive calls that each have a flow over the same elements, and run together a piece at a time, while
 * that is in cache. A value that nothing reads after the chain stays in a small buffer, and never reaches its memory.
 * The first call may be a leader instead, such as a convolution, which hands over each piece of its output as it gets
 * done. A convolution also takes in the dequantize before it, and stages the codes. The results are those of the calls
 * run one by one. */
#ifndef QN_CPU_CHAIN_H
#define QN_CPU_CHAIN_H

#include "cpu/kernel.h"

enum { QN_CPU_LONGEST_CHAIN = 16 };

/* A prepared call, and the job that runs it alone. */
typedef struct qn_cpu_link {
    const qn_call *call;
    qn_cpu_job job;
    void (*lead)(const qn_cpu_job *job); /* runs it, if it can lead; else NULL */
} qn_cpu_link;

/* Takes as many of the calls as can run together. *out is NULL if that is just the first. */
qn_status qn_cpu_plan_chain(qn_cpu_chain **out, qn_pool *pool, const qn_cpu_link *links, int count);
/* The number of calls in the chain; 1 for NULL. */
size_t qn_cpu_chain_length(const qn_cpu_chain *chain);
void qn_cpu_run_chain(qn_cpu_chain *chain);

/* A leader calls this once for each element of its output, when elements [first, first + count) are final, and lie at
 * `values`. */
void qn_cpu_follow(const qn_cpu_job *job, qn_cpu_slice slice, const float *values, ptrdiff_t first, int count);
/* Whether only the chain reads the leader's output, so that the pieces may lie anywhere. */
bool qn_cpu_leader_may_keep_output(const qn_cpu_job *job);
/* The dequantize that a convolution has taken in, with one scale and uint8 codes, or NULL. */
const qn_dequantize_arguments *qn_cpu_leaders_codes(const qn_cpu_job *job);

#endif
