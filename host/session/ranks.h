/* The processes, or ranks, of a data-parallel job. With NULL for the group, and outside qn_ranks_begin_job and
 * qn_ranks_end_job, these functions act as for a process that works alone.
 *
 * Every rank makes the same calls in the same order. Each call starts with a small all-reduce, in which each rank says
 * whether it has failed. So a rank that fails only has to return its status up to qn_ranks_end_job: the all-reduce
 * there pairs with the one that the others are waiting in, and they all fail with its message. */
#ifndef QN_SESSION_RANKS_H
#define QN_SESSION_RANKS_H

#include "device/collectives.h"
#include "io/json.h"

typedef struct qn_ranks qn_ranks;

/* Joins the processes that a launcher started with this one, and opens this rank's own device of the kind named.
 * Without a launcher *out is NULL. Leave before closing the device; after a failure there is neither to do. */
qn_status qn_ranks_join(qn_ranks **out, qn_device **device, const char *name, const qn_device_config *config);
void qn_ranks_leave(qn_ranks *ranks);

void qn_ranks_begin_job(qn_ranks *ranks);
/* Gives every rank the same status and message. */
qn_status qn_ranks_end_job(qn_ranks *ranks, qn_status status);

int qn_rank_count(const qn_ranks *ranks);
/* Rank 0 writes the files. */
int qn_rank_of(const qn_ranks *ranks);

/* Fails on all ranks if `status` is a failure on any. */
qn_status qn_ranks_agree(qn_ranks *ranks, qn_status status);
/* Fails unless all ranks give the same number. */
qn_status qn_ranks_check_same(qn_ranks *ranks, uint32_t fingerprint);
/* In place. */
qn_status qn_ranks_reduce(qn_ranks *ranks, void *values, size_t count, qn_reduction how);
/* The same for floats on the device. On CUDA it runs beside whatever is queued next, so the memory must be left alone
 * until the second function has been called. Elsewhere it is done now, through the host. */
qn_status qn_ranks_start_reducing(qn_ranks *ranks, qn_mem values, size_t count, qn_reduction how);
/* Makes later work on the device wait for them all. The host does not wait, and other ranks need not make this call. */
qn_status qn_ranks_await_reductions(qn_ranks *ranks);
/* Runs `work` on rank 0, as a process that works alone, and gives every rank its status and its result. */
qn_status qn_ranks_delegate(json_t **out, qn_ranks *ranks, qn_status (*work)(json_t **out, void *state), void *state);

#endif
