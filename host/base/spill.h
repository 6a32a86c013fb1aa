/* Keeps the weights of large models out of memory. A block that is spilled lies in a temporary file without a name,
 * mapped at the address that the block had, so its users need not know. Evicting it gives its pages back to the system,
 * and the next access reads them in again. No file of the user's is ever mapped.
 *
 * Spilling is active while a large model is being read, and from then on while any block is spilled. So whatever is
 * made from that model's weights is spilled too, and a process that has only small models never touches the disk. */
#ifndef QN_BASE_SPILL_H
#define QN_BASE_SPILL_H

#include "base/status.h"

/* A smaller block is not worth a file. */
enum { QN_LEAST_SPILLED_BYTES = 64 * 1024 };
/* From this many weights on, a model is large. */
enum { QN_LARGE_MODEL_WEIGHTS = 1 << 26 };

/* Whether a model with so many weights is to be spilled: if it is large, or as the variable QUENCH_LARGE_MODEL says. */
qn_status qn_is_large_model(bool *out, double weights);
/* Spilling is active between these. */
void qn_spill_begin(void);
void qn_spill_end(void);

/* Zeroed pages that can be spilled. NULL if spilling is not active, if they are too few, or if there is no room. */
void *qn_spillable_alloc(size_t bytes);
void qn_spillable_free(void *start);

/* These take any memory, and do nothing unless it starts a block from qn_spillable_alloc. */

/* No other thread may be writing to it. It stays in memory if the disk lacks room. All other blocks are evicted, since
 * it has usually been made from some of them. */
void qn_spill(const void *start, size_t bytes);
bool qn_is_spilled(const void *start, size_t bytes);
/* Safe at any time, and costs only the time to map it again. */
void qn_evict(const void *start, size_t bytes);
void qn_evict_all(void);

/* Gives back the whole pages within private memory whose contents are no longer needed. */
void qn_discard_pages(void *start, size_t bytes);

#endif
