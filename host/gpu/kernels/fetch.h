/* Fetches: copies from device memory to local memory that hold no register while they are under way, so that a thread
 * can have any number of them in flight. Each gives zeros unless `wanted`. A thread may read what it has fetched once
 * it has awaited it. Before compute capability 8.0, and in OpenCL, they are plain loads. */
#ifndef QN_GPU_KERNELS_FETCH_H
#define QN_GPU_KERNELS_FETCH_H

#include "gpu/kernels/common.h"

#ifdef QN_DEVICE_CODE
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

#define QN_FETCH(cache, bytes)                                                                                         \
    asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes                                                \
                 ", %2;" ::"r"((qn_u32)__cvta_generic_to_shared(to)),                                                  \
                 "l"(__cvta_generic_to_global(x + at)), "r"(wanted ? bytes : 0)                                        \
                 : "memory")
QN_FUNCTION void qn_fetch_quad(qn_quad *to, const qn_u32 *x, qn_index at, int wanted) { QN_FETCH("cg", 16); }
QN_FUNCTION void qn_fetch_word(qn_u32 *to, const qn_u32 *x, qn_index at, int wanted) { QN_FETCH("ca", 4); }
QN_FUNCTION void qn_await_fetches(void) { asm volatile("cp.async.wait_all;" ::: "memory"); }

#else

QN_FUNCTION void qn_fetch_quad(QN_LOCAL qn_quad *to, QN_GLOBAL const qn_u32 *x, qn_index at, int wanted) {
    *to = qn_quad_of(0);
    if (wanted) *to = *(QN_GLOBAL const qn_quad *)(x + at);
}

QN_FUNCTION void qn_fetch_word(QN_LOCAL qn_u32 *to, QN_GLOBAL const qn_u32 *x, qn_index at, int wanted) {
    *to = wanted ? x[at] : 0;
}

QN_FUNCTION void qn_await_fetches(void) {}

#endif
#endif
#endif
