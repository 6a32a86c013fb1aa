/* The kernels are written in the common subset of C11, CUDA C++ and OpenCL C 1.2. This header holds what differs.
 *
 * An entry point `name` lists its arguments once, as QN_ARGS_name(OUT, IN, LOCAL, PARAMS):
 *     OUT(type, name), IN(type, name)   a place in device memory, or a null pointer for an argument left out
 *     LOCAL(type, name, count)          an uninitialized array that the threads of a group share
 *     PARAMS(type)                      last of all: one struct of ints and floats, passed by value as `p`
 * One that takes a kernel's own arguments does not repeat them, but uses QN_DECLARED.
 * QN_KERNEL(name) turns that list into a signature, and the launcher turns it into a table. Bodies are compiled only
 * under QN_DEVICE_CODE, which a dialect defines along with:
 *     QN_FUNCTION, QN_GLOBAL, QN_LOCAL               qualifiers of helpers and of their pointers
 *     qn_thread(), qn_group(), qn_groups(), qn_barrier()
 *     qn_divide, qn_sqrt, qn_fma, qn_round_half_even correctly rounded
 *     qn_multiply_add, qn_exp, qn_log                as the device likes: not for exact kernels
 *     qn_fmin, qn_fmax                               which pass over a NaN, and may give either of two zeros
 *     qn_abs, qn_bits_of(float), qn_float_of(qn_u32)
 *     qn_dot4(a, b, sum)                             adds the products of four signed bytes, modulo 2^32
 *     qn_native_dot4                                 the same, on the device's own instruction where it has one
 *     qn_increment(counter)                          adds 1 to a qn_u32 in local memory, atomically
 * and on CUDA also QN_WARP, qn_shuffle_xor, qn_layer(), qn_memory_at(address) and all of dialect_tensor.h.
 * No dialect fuses operations on its own.
 *
 * Every kernel runs in groups of QN_GROUP threads, and gives the same results for any number of groups. */
#ifndef QN_GPU_KERNELS_DIALECT_H
#define QN_GPU_KERNELS_DIALECT_H

#include "device/scalar/types.h"

#define QN_GROUP 128

/* A quad: four 32-bit words, which is the most that one instruction loads or stores. */
typedef struct __attribute__((aligned(16))) qn_quad {
    qn_u32 word[4];
} qn_quad;

/* Divides an index by `value` with a multiplication: see qn_quotient. */
typedef struct qn_divisor {
    qn_index value, multiplier, shift;
} qn_divisor;

/* What tensor cores multiply. Transposed operands run across the depth in memory, not along it. In the last
 * form the first operand is codes, which become bf16 on their way to the tensor cores. */
enum { QN_OF_CODES, QN_OF_BF16, QN_OF_BF16_TRANSPOSED, QN_OF_CODES_TRANSPOSED };

/* For the parts of an argument list that an expansion skips. */
#define QN_SKIP_MEMORY(type, name)
#define QN_SKIP_LOCAL(type, name, count)
#define QN_SKIP_PARAMS(type)

/* The part of an argument list that is just what device/kernels/ declares for that kernel, less any epilogue. An array
 * whose type depends on the call arrives as bytes. Each row first becomes OUT (type, name), which QN_RESCAN expands. */
#define QN_DECLARED(kernel, OUT, IN)                                                                                   \
    QN_RESCAN(QN_ARGUMENTS_##kernel(OUT QN_TYPE_AND_NAME, IN QN_TYPE_AND_NAME, QN_SKIP_EPILOGUE))
#define QN_RESCAN(rows) rows
#define QN_TYPE_AND_NAME(slot, name, type, count, flags) (QN_GPU_TYPE_##type, name)
#define QN_SKIP_EPILOGUE(slot, y_type, count, channels, scale_flags, zero_flags)
#define QN_GPU_TYPE_F32 float
#define QN_GPU_TYPE_I32 int
#define QN_GPU_TYPE_U8 qn_u8
#define QN_GPU_TYPE_I8 qn_s8
#define QN_GPU_TYPE_ANY(type) qn_u8

/* The body of a kernel is a function that takes plain pointers. Each dialect wraps it in an entry point. */
#define QN_BODY_OUT(type, name) QN_GLOBAL type *name,
#define QN_BODY_IN(type, name) QN_GLOBAL const type *name,
#define QN_BODY_LOCAL(type, name, count) QN_LOCAL type *name,
#define QN_BODY_PARAMS(type) const type p
#define QN_BODY(name)                                                                                                  \
    QN_FUNCTION void name##_body(QN_ARGS_##name(QN_BODY_OUT, QN_BODY_IN, QN_BODY_LOCAL, QN_BODY_PARAMS))
#define QN_PASS_MEMORY(type, name) name,
#define QN_PASS_LOCAL(type, name, count) name,
#define QN_PASS_PARAMS(type) p
#define QN_CALL_BODY(name) name##_body(QN_ARGS_##name(QN_PASS_MEMORY, QN_PASS_MEMORY, QN_PASS_LOCAL, QN_PASS_PARAMS))

/* Divides the items 0 to count - 1 among all threads, neighbours to neighbours. No barrier may be inside. */
#define QN_FOR_EACH(i, count)                                                                                          \
    for (qn_index i = qn_group() * QN_GROUP + qn_thread(); i < (qn_index)(count); i += qn_groups() * QN_GROUP)
/* Divides tasks among groups. All threads of a group take the same tasks, so barriers may be inside. */
#define QN_FOR_EACH_TASK(task, count) for (qn_index task = qn_group(); task < (qn_index)(count); task += qn_groups())

#if defined(__OPENCL_VERSION__)
#include "gpu/kernels/dialect_opencl.h"
#elif defined(__CUDACC__)
#include "gpu/kernels/dialect_cuda.h"
#endif

#include "device/kernels/list.h"

#endif
