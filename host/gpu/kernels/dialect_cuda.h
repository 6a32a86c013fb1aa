/* The dialect for nvcc, which must be given --fmad=false. */
#ifndef QN_GPU_KERNELS_DIALECT_CUDA_H
#define QN_GPU_KERNELS_DIALECT_CUDA_H

#define QN_DEVICE_CODE
#define QN_WARP 32
#define QN_FUNCTION static __device__ __forceinline__
#define QN_GLOBAL
#define QN_LOCAL
#define QN_UNROLL _Pragma("unroll")

#define QN_ENTRY_PARAMS(type) const __grid_constant__ type p
#define QN_ENTRY_LOCAL(type, name, count) __shared__ __align__(16) type name[count];
#ifdef QN_TENSOR_KERNELS_ONLY /* the others get no entry point */
#define QN_KERNEL(name) __attribute__((unused)) QN_BODY(name)
/* A copy of the parameters would go to local memory once it is indexed by a variable. */
#undef QN_BODY_PARAMS
#define QN_BODY_PARAMS(type) const type &p
#else
#define QN_KERNEL(name) QN_KERNEL_WITH(name, QN_ENTRY_LOCAL, 2)
#if __CUDA_ARCH__ == 900 /* where its registers are known to allow that many groups */
#define QN_KERNEL_FOR_GROUPS(name, groups) QN_KERNEL_WITH(name, QN_ENTRY_LOCAL, groups)
#endif
#endif
/* Told how many groups on a multiprocessor will do, ptxas never spills to fit more. */
#define QN_KERNEL_WITH(name, LOCAL, groups)                                                                            \
    QN_BODY(name);                                                                                                     \
    extern "C" __global__ void __launch_bounds__(QN_GROUP, groups)                                                     \
        quench_##name(QN_ARGS_##name(QN_BODY_OUT, QN_BODY_IN, QN_SKIP_LOCAL, QN_ENTRY_PARAMS)) {                       \
        QN_ARGS_##name(QN_SKIP_MEMORY, QN_SKIP_MEMORY, LOCAL, QN_SKIP_PARAMS) QN_CALL_BODY(name);                      \
    }                                                                                                                  \
    QN_BODY(name)

#define qn_thread() threadIdx.x
#define qn_group() blockIdx.x
#define qn_groups() gridDim.x
#define qn_layer() blockIdx.y
#define qn_memory_at(address) ((void *)(address))
#define qn_barrier() __syncthreads()

#define qn_divide __fdiv_rn
#define qn_sqrt __fsqrt_rn
#define qn_fma __fmaf_rn
#define qn_round_half_even rintf
#define qn_multiply_add __fmaf_rn
#define qn_fmin fminf
#define qn_fmax fmaxf
#define qn_biased_floor(x) __float_as_uint(__fadd_rz(x, 0x1p23F))
#define qn_exp expf
#define qn_log logf
#define qn_bits_of __float_as_uint
#define qn_float_of __uint_as_float

QN_FUNCTION float qn_abs(float x) { return qn_float_of(qn_bits_of(x) & 0x7FFFFFFFU); }

QN_FUNCTION qn_u32 qn_dot4(qn_u32 a, qn_u32 b, qn_u32 sum) { return (qn_u32)__dp4a((int)a, (int)b, (int)sum); }
#define qn_native_dot4 qn_dot4

QN_FUNCTION void qn_increment(qn_u32 *counter) { atomicAdd(counter, 1U); }

/* The value of the lane whose number differs by the bits of `distance`. All 32 lanes must take part. */
QN_FUNCTION qn_u32 qn_shuffle_xor(qn_u32 value, qn_index distance) {
    return __shfl_xor_sync(0xFFFFFFFFU, value, (int)distance);
}

#if __CUDA_ARCH__ >= 800
#include "gpu/kernels/dialect_tensor.h"
#endif

#endif
