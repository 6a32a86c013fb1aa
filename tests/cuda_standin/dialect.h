/* The kernels' dialect for the host: C11 on the fibers of threads.h, with CUDA's warp instructions modelled. It must
 * compile without NVIDIA's headers, because other tests use it. */
#ifndef STANDIN_DIALECT_H
#define STANDIN_DIALECT_H

#include <math.h>
#include <stddef.h>

#include "device/scalar/plain_c.h"
#include "tensor_cores.h"

#define QN_DEVICE_CODE
#define QN_WARP STANDIN_WARP
#define QN_HAS_WGMMA
#define QN_LOCAL
#define QN_UNROLL

/* An entry point takes one pointer for each item of its list, in order. */
#define UNPACK_MEMORY(type, name) type *name = *arguments++;
#define UNPACK_LOCAL(type, name, count) type *name = *arguments++;
#define UNPACK_PARAMS(type) const type p = *(const type *)*arguments;
#define QN_KERNEL(name)                                                                                                \
    QN_BODY(name);                                                                                                     \
    static void name##_entry(void *const *arguments) {                                                                 \
        QN_ARGS_##name(UNPACK_MEMORY, UNPACK_MEMORY, UNPACK_LOCAL, UNPACK_PARAMS) QN_CALL_BODY(name);                  \
    }                                                                                                                  \
    QN_BODY(name)
#define QN_LARGE_KERNEL(name, groups) QN_KERNEL(name)

#define qn_thread() standin_here.thread
#define qn_group() standin_here.group
#define qn_groups() standin_here.groups
#define qn_layer() standin_here.layer
#define qn_barrier() standin_barrier(__LINE__)

#define qn_sqrt sqrtf
#define qn_multiply_add(a, b, c) ((a) * (b) + (c))
#define qn_fmin fminf
#define qn_fmax fmaxf
#define qn_exp expf
#define qn_log logf

QN_FUNCTION int signed_byte(qn_u32 word, qn_index n) { return (qn_s8)(word >> 8 * n); }
QN_FUNCTION int unsigned_byte(qn_u32 word, qn_index n) { return (qn_u8)(word >> 8 * n); }

QN_FUNCTION qn_u32 qn_dot4(qn_u32 a, qn_u32 b, qn_u32 sum) {
    return sum + (qn_u32)(signed_byte(a, 0) * signed_byte(b, 0) + signed_byte(a, 1) * signed_byte(b, 1) +
                          signed_byte(a, 2) * signed_byte(b, 2) + signed_byte(a, 3) * signed_byte(b, 3));
}

#define qn_native_dot4 qn_dot4

QN_FUNCTION qn_u32 qn_keep_and_flip(qn_u32 word, qn_u32 kept, qn_u32 flipped) { return (word & kept) ^ flipped; }

/* Only for sums that bf16 holds exactly. */
QN_FUNCTION qn_u32 qn_add_bf16_pairs(qn_u32 a, qn_u32 b) {
    const float low = qn_float_of(a << 16) + qn_float_of(b << 16);
    return qn_bits_of(low) >> 16 | qn_bits_of(qn_float_of(a & 0xFFFF0000U) + qn_float_of(b & 0xFFFF0000U));
}

QN_FUNCTION void qn_increment(qn_u32 *counter) { ++*counter; }

QN_FUNCTION qn_u32 qn_shuffle_xor(qn_u32 value, qn_index distance) {
    return standin_exchange((standin_lane){{value}})[(qn_thread() ^ distance) % QN_WARP].word[0];
}

#endif
