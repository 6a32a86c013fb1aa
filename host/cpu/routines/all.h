/* Every routine, compiled for the header of vector/ that precedes this one. */
#ifndef QN_CPU_ROUTINES_ALL_H
#define QN_CPU_ROUTINES_ALL_H

#include "cpu/routines/columns.h"
#include "cpu/routines/conv.h"
#include "cpu/routines/floats.h"
#include "cpu/routines/from_codes.h"
#include "cpu/routines/groups.h"
#include "cpu/routines/product.h"
#include "cpu/routines/rows.h"
#include "cpu/routines/statistics.h"
#include "cpu/routines/to_codes.h"
#include "cpu/routines/windows.h"

/* The initializer of a qn_cpu_level. It names no fields, so that the compiler warns of a missing one. */
#define QN_CPU_LEVEL(name, paired, fixed)                                                                              \
    {                                                                                                                  \
        name, LANES, CODES_PER_WORD, multiply_floats, multiply_codes, multiply_float_lanes, multiply_code_lanes,       \
            center_int16, center_int32, dequantize, dequantize_each, scale_sums, lookup, quantize, quantize_each,      \
            quantize_means, requantize, combine_codes, observe, find_bins, sum_slopes, map, apply_mask, apply_slopes,  \
            optimize, sum, sum_columns, abs_max_columns, pack_rows, column_moments, normalize, softmax_row,            \
            layer_norm_row, layer_norm_grad_row, pool_floats, max_codes, sum_codes, mean_codes, spread_mean,           \
            route_max, &group_routines, &conv_routines, paired, fixed                                                  \
    }

#endif
