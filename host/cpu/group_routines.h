/* The inner loops of a level for the kernels of device/kernels/groups.h. Each takes one row, with its groups' scales
 * and zero points. Codes have a byte each. */
#ifndef QN_CPU_GROUP_ROUTINES_H
#define QN_CPU_GROUP_ROUTINES_H

#include "cpu/level.h"

typedef struct qn_cpu_group_routines {
    void (*quantize)(uint8_t *codes, uint8_t *mask, const float *x, const float *scales, const float *zeros,
                     const qn_groups_params *params);
    void (*dequantize)(float *y, const uint8_t *codes, const float *scales, const float *zeros,
                       const qn_groups_params *params);
    void (*sum_slopes)(float *y, const float *dy, const uint8_t *codes, const float *zeros,
                       const qn_groups_params *params);
    void (*round)(float *y, const float *x, const qn_groups_params *params);
} qn_cpu_group_routines;

#endif
