/* Transposing words of four bytes, on vectors that every level has. */
#ifndef QN_CPU_TRANSPOSE_H
#define QN_CPU_TRANSPOSE_H

#include "cpu/level.h"

/* Row i of `from` becomes column i of `to`. */
void qn_cpu_transpose(void *to, ptrdiff_t to_stride, const void *from, qn_cpu_matrix matrix);

#endif
