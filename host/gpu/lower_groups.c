/* Kernels on matrices whose rows fall into groups. */
#include "gpu/lower.h"

void qn_gpu_lower_quantize_groups(qn_script *script, const qn_call *call) {
    const qn_groups_params *p = &call->params.groups;
    QN_LAUNCH_CALL(script, quantize_groups, qn_groups_for_items(script, (size_t)QN_GROUPED_ELEMENTS(p)), call, *p);
}

void qn_gpu_lower_dequantize_groups(qn_script *script, const qn_call *call) {
    const qn_groups_params *p = &call->params.groups;
    QN_LAUNCH_CALL(script, dequantize_groups, qn_groups_for_items(script, (size_t)QN_GROUPED_ELEMENTS(p)), call, *p);
}

void qn_gpu_lower_group_scale_grad(qn_script *script, const qn_call *call) {
    const qn_groups_params *p = &call->params.groups;
    QN_LAUNCH_CALL(script, group_scale_grad, qn_groups_for_items(script, (size_t)QN_GROUP_COUNT(p)), call, *p);
}

void qn_gpu_lower_round_groups(qn_script *script, const qn_call *call) {
    const qn_groups_params *p = &call->params.groups;
    QN_LAUNCH_CALL(script, round_groups, qn_groups_for_items(script, (size_t)QN_GROUP_COUNT(p)), call, *p);
}
