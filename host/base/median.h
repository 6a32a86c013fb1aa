#ifndef QN_BASE_MEDIAN_H
#define QN_BASE_MEDIAN_H

#include <stddef.h>

/* Sorts the values, of which there must be one. */
double qn_median(double *values, size_t count);

#endif
