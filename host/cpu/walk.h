/* Moving elements between strided layouts. */
#ifndef QN_CPU_WALK_H
#define QN_CPU_WALK_H

#include "cpu/kernel.h"

/* Two operands of a qn_walk, with neighbouring axes merged where both allow it. There are always two axes or more;
 * the last two are called rows and columns. */
typedef struct qn_cpu_route {
    int rank, count;
    int dim[QN_MAX_DIMS];
    ptrdiff_t from[QN_MAX_DIMS], to[QN_MAX_DIMS];
} qn_cpu_route;

enum { QN_CPU_DENSE = -1 };

/* From operand `from` of the walk to operand `to`, which may be QN_CPU_DENSE. */
qn_cpu_route qn_cpu_route_of(const qn_walk *walk, int from, int to);
/* Whether the source's elements lie side by side, in the route's order. */
static inline bool qn_cpu_reads_densely(const qn_cpu_route *route) {
    return route->dim[route->rank - 1] == route->count && route->from[route->rank - 1] == 1;
}

/* Where position `index` is in the source. */
ptrdiff_t qn_cpu_source_offset(const qn_cpu_route *route, int index);

/* Copies positions [first, first + count). `y` is the place of element `y_origin` of the destination. */
void qn_cpu_copy_along(const qn_cpu_route *route, void *y, ptrdiff_t y_origin, const void *x, int element_size,
                       int first, int count);

/* For a route to QN_CPU_DENSE: the positions [first, first + count) of x, side by side. They are copied to `buffer`
 * unless x has them so. */
const void *qn_cpu_gather(const qn_cpu_route *route, void *buffer, const void *x, int element_size, int first,
                          int count);

#endif
