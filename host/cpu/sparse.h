/* The sparse product: float convolutions pass over the zeros that a ReLU leaves in its output and in its gradient. The
 * other terms are added in the same order, so with finite weights the choice shows in the time only. */
#ifndef QN_CPU_SPARSE_H
#define QN_CPU_SPARSE_H

#include "cpu/convolver.h"

bool qn_cpu_suits_sparse(const qn_cpu_level *level, const qn_cpu_convolver *convolver, qn_cpu_groups groups);
/* Room for the marks of one chunk. */
size_t qn_cpu_marks_bytes(const qn_cpu_convolver *convolver);
/* Runs the products of the first panels if there are zeros enough, and returns how many it has run. */
int qn_cpu_convolve_sparse(const qn_cpu_job *job, const qn_cpu_convolver *convolver, const qn_cpu_sweep *sweep,
                           qn_cpu_positions positions);

#endif
