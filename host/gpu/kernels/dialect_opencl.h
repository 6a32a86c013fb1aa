/* The dialect for OpenCL C 1.2. The host defines QN_ROUNDS_CORRECTLY where it could ask for correctly rounded division
 * and square root, QN_FAST_FMA where fma is an instruction, QN_TAKES_PTX for NVIDIA's compiler, and
 * QN_ON_CPU for a device that is no GPU. */
#ifndef QN_GPU_KERNELS_DIALECT_OPENCL_H
#define QN_GPU_KERNELS_DIALECT_OPENCL_H

#pragma OPENCL FP_CONTRACT OFF

/* A keyword here, but a member's name in qn_qpool_params. */
#undef global
#define global qn_global

#define QN_DEVICE_CODE
#ifdef QN_NO_INLINING /* for a simulator, which may not run the intrinsics that inlining leaves behind */
#define QN_FUNCTION static
#else
#define QN_FUNCTION static inline __attribute__((always_inline))
#endif
#define QN_GLOBAL __global
#define QN_LOCAL __local
#define QN_UNROLL _Pragma("unroll")

/* A cl_mem is not an address, so a place in memory arrives as a buffer and an offset in bytes. */
#define QN_ENTRY_MEMORY(type, name) __global char *name##_buffer, ulong name##_offset,
#define QN_ENTRY_POINTER(type, name)                                                                                   \
    __global type *name = (__global type *)(name##_buffer ? name##_buffer + name##_offset : name##_buffer);
#define QN_ENTRY_LOCAL(type, name, count) __local type name[count] __attribute__((aligned(16)));
#define QN_KERNEL(name)                                                                                                \
    QN_BODY(name);                                                                                                     \
    __kernel __attribute__((reqd_work_group_size(QN_GROUP, 1, 1))) void quench_##name(                                 \
        QN_ARGS_##name(QN_ENTRY_MEMORY, QN_ENTRY_MEMORY, QN_SKIP_LOCAL, QN_BODY_PARAMS)) {                             \
        QN_ARGS_##name(QN_ENTRY_POINTER, QN_ENTRY_POINTER, QN_ENTRY_LOCAL, QN_SKIP_PARAMS) QN_CALL_BODY(name);         \
    }                                                                                                                  \
    QN_BODY(name)

#define qn_thread() ((qn_index)get_local_id(0))
#define qn_group() ((qn_index)get_group_id(0))
#define qn_groups() ((qn_index)get_num_groups(0))
#define qn_barrier() barrier(CLK_LOCAL_MEM_FENCE)

#define qn_fma fma
#define qn_round_half_even rint
#define qn_fmin fmin
#define qn_fmax fmax
#define qn_exp exp
#define qn_log log
#define qn_bits_of(x) as_uint(x)
#define qn_float_of(bits) as_float(bits)

#ifdef QN_FAST_FMA
#define qn_multiply_add fma
#else
#define qn_multiply_add(a, b, c) ((a) * (b) + (c))
#endif

#ifdef QN_ROUNDS_CORRECTLY
#define qn_divide(a, b) ((a) / (b))
#define qn_sqrt sqrt
#else
#include "gpu/kernels/soft_float.h"
#define qn_divide qn_soft_divide
#define qn_sqrt qn_soft_sqrt
#endif

QN_FUNCTION float qn_abs(float x) { return qn_float_of(qn_bits_of(x) & 0x7FFFFFFFU); }

QN_FUNCTION void qn_increment(QN_LOCAL qn_u32 *counter) { atomic_inc(counter); }

QN_FUNCTION qn_u32 qn_dot4(qn_u32 a, qn_u32 b, qn_u32 sum) {
    const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + (qn_u32)(products.x + products.y + products.z + products.w);
}

#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
/* The extension's accumulating form saturates, and ours must wrap. */
QN_FUNCTION qn_u32 qn_native_dot4(qn_u32 a, qn_u32 b, qn_u32 sum) { return sum + (qn_u32)dot_4x8packed_ss_int(a, b); }
#elif defined(QN_TAKES_PTX)
QN_FUNCTION qn_u32 qn_native_dot4(qn_u32 a, qn_u32 b, qn_u32 sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#else
#define qn_native_dot4 qn_dot4
#endif

#endif
