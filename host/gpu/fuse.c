/* Calls of a sequence that need not go through memory to reach each other. Here: qconv, then the addition of a
 * residual. */
#include "gpu/fuse.h"

#include "gpu/chain.h"
#include "gpu/sequence.h"

qn_mem_region qn_region_of(const qn_call *call, int arg) {
    const qn_call_info info = qn_call_describe(call);
    return (qn_mem_region){call->arg[arg], call->arg[arg].buffer ? qn_arg_bytes(&info.arg[arg]) : 0};
}

bool qn_same_region(qn_mem_region a, qn_mem_region b) {
    return qn_mem_overlap(a, b) && a.start.offset == b.start.offset && a.bytes == b.bytes;
}

uint32_t qn_args_touching(const qn_call *call, qn_mem_region r, bool only_written) {
    const qn_call_info info = qn_call_describe(call);
    uint32_t args = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (call->arg[i].buffer && (info.arg[i].written || !only_written) &&
            qn_mem_overlap(r, (qn_mem_region){call->arg[i], qn_arg_bytes(&info.arg[i])}))
            args |= QN_ARG_BIT(i);
    return args;
}

bool qn_are_both_dense(const qn_walk *walk) {
    const qn_walk simple = qn_gpu_simplify_walk(walk, 2);
    return simple.rank == 1 && simple.stride[0][0] == 1 && simple.stride[1][0] == 1;
}

static bool fuse_residual(qn_script *script, const qn_call *conv, const qn_call *add) {
    if (conv->kernel != QN_KERNEL_QCONV || qn_path_of(conv) == QN_PATH_PORTABLE ||
        !conv->arg[QN_EPILOGUE_SCALE].buffer ||
        !qn_gpu_gives_words(conv, (size_t)conv->params.qconv.conv.out_channels, conv->arg[QN_QCONV_SUMS]) ||
        add->kernel != QN_KERNEL_QBINARY || add->params.qbinary.op != QN_QBINARY_ADD ||
        !qn_are_both_dense(&add->params.qbinary.walk))
        return false;
    const qn_mem_region y = qn_region_of(conv, QN_EPILOGUE_Y);
    const int own = qn_same_region(y, qn_region_of(add, QN_QBINARY_A)) ? QN_QBINARY_A : QN_QBINARY_B;
    const int other = own == QN_QBINARY_A ? QN_QBINARY_B : QN_QBINARY_A;
    if (!qn_same_region(y, qn_region_of(add, own)) ||
        !qn_same_region(qn_region_of(conv, QN_EPILOGUE_SCALE), qn_region_of(add, own + 1)) ||
        !qn_same_region(qn_region_of(conv, QN_EPILOGUE_ZERO), qn_region_of(add, own + 2)) ||
        (add->arg[other].offset | add->arg[QN_EPILOGUE_Y].offset | add->arg[QN_EPILOGUE_MASK].offset) % 4 != 0)
        return false;
    /* In one launch, some groups add while others still convolve. So the addition must write nothing that the
     * convolution touches, and read nothing that it writes. */
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const bool is_output = i <= QN_EPILOGUE_RANGE;
        if (i != own && add->arg[i].buffer && qn_args_touching(conv, qn_region_of(add, i), !is_output)) return false;
    }
    qn_gpu_gathered_qconv(script, conv, &(qn_fused_addition){add, other, !qn_is_spent(add, own)});
    return true;
}

size_t qn_gpu_lower_fused(qn_script *script, const qn_call *const *calls, size_t count) {
    const qn_script *alone = calls[0]->state;
    script->path = alone->path;
    script->may_use_library = alone->may_use_library;
    script->workspace_bytes = script->workspace_starts.count = 0;
    const size_t gradients = qn_gpu_fuse_gradients(script, calls, count);
    if (gradients > 0) return gradients;
    if (count > 1 && fuse_residual(script, calls[0], calls[1])) return 2;
    const size_t pooled = qn_gpu_fuse_pool_grad(script, calls, count);
    return pooled > 0 ? pooled : qn_gpu_lower_chain(script, calls, count);
}
