/* The fusions of the backward pass on tensor cores:
 *     the two gradients of a convolution share one bf16 copy of dy, which also takes the mask before them
 *     conv_grad_input takes the addition of another gradient and a mask, and writes the bf16 copy for the next layer
 *     gemm_stack reads the codes of an operand that was dequantized for it */
#include "gpu/fuse.h"

/* How far to look for the last reader of a gradient. */
enum { MOST_CALLS_AHEAD = 12 };

/* ---- Sharing a narrowed gradient ---- */

/* The slot of dy, for a call that narrows it; else -1. */
static int narrowed_slot(const qn_call *call) {
    if (call->kernel != QN_KERNEL_CONV_GRAD_INPUT && call->kernel != QN_KERNEL_CONV_GRAD_WEIGHT) return -1;
    if (qn_path_of(call) < QN_PATH_MMA) return -1;
    return call->kernel == QN_KERNEL_CONV_GRAD_INPUT ? QN_CONV_GRAD_INPUT_DY : QN_CONV_GRAD_WEIGHT_DY;
}

/* The calls, up to `end`, that can use one narrowed copy of dy. Nothing else among them touches dy. */
typedef struct sharers {
    const qn_conv_params *conv; /* NULL if there are none */
    const qn_call *const *end;
    bool spend_it;
} sharers;

static sharers find_sharers(qn_mem_region dy, const qn_call *const *calls, size_t count) {
    sharers found = {0};
    for (size_t i = 0; i < QN_MIN(count, MOST_CALLS_AHEAD) && !found.spend_it; i++) {
        const qn_call *call = calls[i];
        const int slot = narrowed_slot(call);
        const uint32_t args = qn_args_touching(call, dy, false);
        if (slot < 0 && args == 0) continue;
        if (slot < 0 || args != QN_ARG_BIT(slot) || !qn_same_region(dy, qn_region_of(call, slot)) ||
            (found.conv && found.conv->out_channels != call->params.conv.out_channels))
            break;
        found = (sharers){&call->params.conv, calls + i + 1, qn_is_spent(call, slot)};
        if (call->kernel == QN_KERNEL_CONV_GRAD_INPUT) break; /* what fuses with it may overwrite dy */
    }
    return found;
}

/* If the first call is a mask whose result is only ever read as bf16, its readers. */
static sharers find_sharers_of_mask(const qn_call *const *calls, size_t count) {
    if (count == 0 || calls[0]->kernel != QN_KERNEL_MASK) return (sharers){0};
    const sharers found = find_sharers(qn_region_of(calls[0], QN_MASK_Y), calls + 1, count - 1);
    return found.spend_it ? found : (sharers){0};
}

static void narrow_for(qn_script *script, sharers readers, qn_mem dy, qn_mem mask) {
    qn_matrix matrix = qn_gpu_gradient_matrix(readers.conv, dy);
    matrix.mask = mask;
    const size_t bytes = sizeof(qn_quad) * matrix.rows * qn_bf16_quads(matrix.columns);
    qn_gpu_narrow(script, qn_script_begin_narrowed(script, bytes, readers.end), matrix);
}

qn_narrowing qn_gpu_find_narrowing(qn_mem_region gradient, const qn_call *const *later, size_t count) {
    qn_narrowing narrowing = {.count = gradient.bytes / sizeof(float)};
    sharers readers = find_sharers_of_mask(later, count);
    if (readers.conv && qn_same_region(gradient, qn_region_of(later[0], QN_MASK_X)) &&
        later[0]->arg[QN_MASK_MASK].offset % 4 == 0) {
        narrowing.mask = later[0]->arg[QN_MASK_MASK];
        narrowing.calls_done = 1;
        narrowing.needs_floats = !qn_is_spent(later[0], QN_MASK_X);
    } else {
        readers = find_sharers(gradient, later, count);
        narrowing.needs_floats = !readers.spend_it;
    }
    narrowing.end = readers.end;
    const bool is_dense = readers.conv && readers.conv->out_channels % QN_BF16_PER_QUAD == 0;
    return is_dense ? narrowing : (qn_narrowing){.needs_floats = true};
}

qn_mem qn_gpu_begin_narrowing(qn_script *script, const qn_narrowing *narrowing) {
    return qn_script_begin_narrowed(script, 2 * narrowing->count, narrowing->end);
}

/* ---- What follows the gradient of an input ---- */

static bool is_quad_aligned(qn_mem mem) { return mem.offset % sizeof(qn_quad) == 0; }

/* Where a fused gradient goes, and what is done to it on the way. */
typedef struct outlet {
    qn_mem_region dx, addend;
    qn_mem mask;
} outlet;

static bool can_receive(const outlet *out, qn_mem_region y) {
    return is_quad_aligned(y.start) && (!qn_mem_overlap(y, out->addend) || qn_same_region(y, out->addend));
}

static bool absorb_addition(outlet *out, const qn_call *map) {
    if (map->kernel != QN_KERNEL_MAP || map->params.map.op != QN_MAP_ADD || !qn_are_both_dense(&map->params.map.walk))
        return false;
    const int own = qn_same_region(out->dx, qn_region_of(map, QN_MAP_A)) ? QN_MAP_A : QN_MAP_B;
    const outlet sum = {qn_region_of(map, QN_MAP_Y), qn_region_of(map, own == QN_MAP_A ? QN_MAP_B : QN_MAP_A), {0}};
    if (!qn_same_region(out->dx, qn_region_of(map, own)) || !qn_is_spent(map, own) ||
        qn_mem_overlap(out->dx, sum.addend) || !is_quad_aligned(sum.addend.start) || !can_receive(&sum, sum.dx))
        return false;
    *out = sum;
    return true;
}

static bool absorb_mask(outlet *out, const qn_call *mask) {
    if (mask->kernel != QN_KERNEL_MASK || !qn_same_region(out->dx, qn_region_of(mask, QN_MASK_X)) ||
        !qn_is_spent(mask, QN_MASK_X) || mask->arg[QN_MASK_MASK].offset % 4 != 0 ||
        !can_receive(out, qn_region_of(mask, QN_MASK_Y)))
        return false;
    *out = (outlet){qn_region_of(mask, QN_MASK_Y), out->addend, mask->arg[QN_MASK_MASK]};
    return true;
}

/* The product reads a bf16 copy of dy, so its result may overwrite dy. It may not overwrite w: with a large stride
 * there are several launches, and the later ones still need it. */
static size_t fuse_outlet(qn_script *script, const qn_call *const *calls, size_t count) {
    const qn_conv_params *conv = &calls[0]->params.conv;
    outlet out = {.dx = qn_region_of(calls[0], QN_CONV_GRAD_INPUT_DX)};
    if (conv->in_channels % 4 != 0 || !is_quad_aligned(out.dx.start) || qn_gpu_suits_bf16_library(script, conv))
        return 0;
    size_t fused = 1;
    fused += fused < count && absorb_addition(&out, calls[fused]);
    fused += fused < count && absorb_mask(&out, calls[fused]);
    if (qn_mem_overlap(out.dx, qn_region_of(calls[0], QN_CONV_GRAD_INPUT_W))) return 0;

    const qn_narrowing narrowing = qn_gpu_find_narrowing(out.dx, calls + fused, count - fused);
    qn_grad_input_tensor_64_args args = {.dx = narrowing.needs_floats ? out.dx.start : (qn_mem){0},
                                         .dy = script->narrowed.values,
                                         .addend = out.addend.start,
                                         .mask = out.mask,
                                         .narrowed_mask = narrowing.mask};
    if (narrowing.count > 0) args.narrowed = qn_gpu_begin_narrowing(script, &narrowing);
    qn_gpu_grad_input_by_phases(script, calls[0], args);
    return fused + narrowing.calls_done;
}

/* ---- Operands that are codes ---- */

static bool absorb_dequantize(qn_operand *operand, const qn_call *dequantize, const qn_call *product, int slot) {
    const qn_mem *arg = dequantize->arg;
    const qn_mem_region floats = qn_region_of(dequantize, QN_DEQUANTIZE_Y), y = qn_region_of(product, QN_GEMM_STACK_Y);
    if (!qn_same_region(floats, qn_region_of(product, slot)) || !qn_is_spent(product, slot) ||
        qn_args_touching(product, floats, false) != QN_ARG_BIT(slot) || qn_args_touching(dequantize, y, false))
        return false;
    *operand = (qn_operand){arg[QN_DEQUANTIZE_X], arg[QN_DEQUANTIZE_SCALE], arg[QN_DEQUANTIZE_ZERO]};
    return true;
}

static size_t fuse_codes(qn_script *script, const qn_call *dequantize, const qn_call *product) {
    const qn_quantize_params *codes = &dequantize->params.quantize;
    if (dequantize->kernel != QN_KERNEL_DEQUANTIZE || codes->code_type != QN_CODE_U8 || codes->channels != 1 ||
        product->kernel != QN_KERNEL_GEMM_STACK || qn_path_of(product) < QN_PATH_MMA)
        return 0;
    qn_operand a = {.items = product->arg[QN_GEMM_STACK_A]}, b = {.items = product->arg[QN_GEMM_STACK_B]};
    if (!absorb_dequantize(&a, dequantize, product, QN_GEMM_STACK_A) &&
        !absorb_dequantize(&b, dequantize, product, QN_GEMM_STACK_B))
        return 0;
    qn_gpu_gemm_on_tensor_cores(script, &product->params.gemm_stack, product->arg[QN_GEMM_STACK_Y], a, b);
    return 2;
}

size_t qn_gpu_fuse_gradients(qn_script *script, const qn_call *const *calls, size_t count) {
    const qn_call *call = calls[0];
    const int slot = narrowed_slot(call);
    if (script->narrowed.values.buffer && calls >= script->narrowed.end) script->narrowed.values = (qn_mem){0};
    if (!script->narrowed.values.buffer) {
        const sharers readers =
            slot < 0 ? find_sharers_of_mask(calls, count) : find_sharers(qn_region_of(call, slot), calls, count);
        if (readers.conv && slot < 0) {
            narrow_for(script, readers, call->arg[QN_MASK_X], call->arg[QN_MASK_MASK]);
            return 1;
        }
        if (readers.conv) narrow_for(script, readers, call->arg[slot], (qn_mem){0});
    }
    if (slot >= 0 && call->kernel == QN_KERNEL_CONV_GRAD_INPUT && script->narrowed.values.buffer)
        return fuse_outlet(script, calls, count);
    return count > 1 ? fuse_codes(script, call, calls[1]) : 0;
}
