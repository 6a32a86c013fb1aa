/* What the parts of the stand-in share. The exported functions are for its cuBLAS and NCCL. */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdbool.h>
#include <stddef.h>

#include "counters.h"

#pragma GCC visibility push(default)
#include <cuda.h>

/* One lock covers everything. It is released when the guard leaves its scope. */
int standin_lock(void);
void standin_unlock(const int *guard);
#define STANDIN_LOCK() __attribute__((cleanup(standin_unlock), unused)) const int standin_guard = standin_lock()

/* Fails without a current context, and after a fault on the device. */
CUresult standin_check_context(void);
#define STANDIN_ENTER()                                                                                                \
    STANDIN_LOCK();                                                                                                    \
    const CUresult standin_entry = standin_check_context();                                                            \
    if (standin_entry != CUDA_SUCCESS) return standin_entry

/* Where the stand-in keeps that range of device memory. Outside every allocation, it faults and returns NULL. */
void *standin_reach(CUdeviceptr address, size_t bytes, const char *who);
/* Queues `run` with a copy of `data`. Nothing runs until something waits for it. */
CUresult standin_enqueue(CUstream stream, void (*run)(void *data), const void *data, size_t bytes);
/* Whether, since the last such question, a graph has been put behind the stream's work, or a stream told to wait. */
bool standin_was_awaited(CUstream stream);
/* Whether QUENCH_STANDIN_FAULT is `name`. */
bool standin_fault_is(const char *name);
#pragma GCC visibility pop

/* Says why on standard error, and makes every later call in the context fail, as a fault on a GPU does. */
void standin_fault(CUresult error, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool standin_has_faulted(void);
/* Runs all that the stream holds. */
CUresult standin_drain(CUstream stream);
size_t standin_total_memory(void);
/* Ten times the major number, plus the minor. */
int standin_capability(void);
/* Fails, and spoils the capture, if this thread is capturing a graph. */
CUresult standin_check_no_capture(void);

#endif
