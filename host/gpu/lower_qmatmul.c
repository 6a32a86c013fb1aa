#include "gpu/lower.h"

void qn_gpu_lower_qmatmul(qn_script *script, const qn_call *call) {
    if (script->path != QN_PATH_PORTABLE) {
        qn_gpu_qmatmul_on_tensor_cores(script, call);
        return;
    }
    const qn_qmatmul_params *p = &call->params.qmatmul;
    const qn_qmatmul_job job = {
        *p, qn_gpu_tiles((size_t)p->m, (size_t)p->n, qn_parts((size_t)p->k, 4), (size_t)p->products, 1)};
    const qn_index groups = qn_groups_for_tasks(script, job.tiles.tasks);
    QN_LAUNCH_WITH_EPILOGUE(script, qmatmul, groups, call, job);
}
