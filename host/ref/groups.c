/* Kernels on matrices whose rows fall into groups. */
#include <math.h>

#include "ref/ref.h"

/* The elements of one group. */
typedef struct span {
    int row, column, first, count;
} span;

static span span_of(const qn_groups_params *p, int group) {
    const int row = group / QN_GROUPS_IN_ROW(p), column = group % QN_GROUPS_IN_ROW(p) * p->group;
    return (span){row, column, row * p->length + column, QN_MIN(p->group, p->length - column)};
}

void qn_ref_quantize_groups(const qn_groups_params *p, qn_quantize_groups_arguments arg) {
    for (int g = 0; g < QN_GROUP_COUNT(p); g++) {
        const span s = span_of(p, g);
        const float zero = arg.zero[g];
        for (int i = s.first; i < s.first + s.count; i++) {
            const float steps = arg.x[i] / arg.scale[g], whole = rintf(steps), code = whole + zero;
            const bool is_inside = steps > -zero - 0.5F && steps < p->qmax - zero + 0.5F;
            arg.codes[i] = (uint8_t)(code > 0 ? QN_MIN(code, p->qmax) : 0);
            if (arg.mask)
                arg.mask[i] = is_inside ? (uint8_t)((whole - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F)) : 0;
        }
    }
}

void qn_ref_dequantize_groups(const qn_groups_params *p, qn_dequantize_groups_arguments arg) {
    for (int g = 0; g < QN_GROUP_COUNT(p); g++) {
        const span s = span_of(p, g);
        const uint8_t *row = arg.codes + (ptrdiff_t)s.row * p->row_bytes;
        const float zero = arg.zero ? arg.zero[g] : p->usual_zero, scale = arg.scale ? arg.scale[g] : 1;
        for (int i = 0; i < s.count; i++) {
            const int64_t bit = (int64_t)(s.column + i) * p->bits;
            const int code = row[bit / 8] >> bit % 8 & ((1 << p->bits) - 1);
            arg.y[s.first + i] = ((float)code - zero) * scale;
        }
    }
}

void qn_ref_group_scale_grad(const qn_groups_params *p, qn_group_scale_grad_arguments arg) {
    for (int g = 0; g < QN_GROUP_COUNT(p); g++) {
        const span s = span_of(p, g);
        double sum = 0;
        for (int i = s.first; i < s.first + s.count; i++)
            sum += (double)arg.dy[i] * ((float)arg.codes[i] - arg.zero[g]);
        arg.y[g] = (float)sum;
    }
}

void qn_ref_round_groups(const qn_groups_params *p, qn_round_groups_arguments arg) {
    for (int g = 0; g < QN_GROUP_COUNT(p); g++) {
        const span s = span_of(p, g);
        float greatest = 0;
        for (int i = s.first; i < s.first + s.count; i++)
            if (fabsf(arg.x[i]) > greatest) greatest = fabsf(arg.x[i]);
        const float factor = greatest < QN_LEAST_INPUT_MAGNITUDE ? 0 : QN_GREATEST_INPUT_CODE / greatest;
        for (int i = s.first; i < s.first + s.count; i++)
            arg.y[i] = rintf(arg.x[i] * factor) * (greatest / QN_GREATEST_INPUT_CODE);
    }
}
