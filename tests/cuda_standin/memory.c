/* Device memory, pinned memory and copies. A device address lies in pages that the host may not touch; the contents
 * are in a separate heap block of the exact size, so AddressSanitizer sees a kernel's overruns. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for MAP_ANONYMOUS */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "standin.h"

enum { ALIGNMENT = 256, POISON = 0xFF };

typedef struct block {
    struct block *next;
    char *address, *contents; /* the same for pinned memory */
    size_t bytes;
} block;

static block *device_blocks, *pinned_blocks;
static size_t device_bytes;

static block *find(block *list, uintptr_t address, size_t bytes) {
    for (block *b = list; b; b = b->next) {
        const uintptr_t offset = address - (uintptr_t)b->address;
        if (offset < b->bytes && bytes <= b->bytes - offset) return b;
    }
    return NULL;
}

static block *add(block **list, size_t bytes) {
    standin_counters.allocations++;
    block *b = malloc(sizeof *b);
    void *contents = NULL;
    if (!b || posix_memalign(&contents, ALIGNMENT, bytes) != 0) {
        free(b);
        return NULL;
    }
    *b = (block){*list, contents, contents, bytes};
    return *list = b;
}

/* Returns the block's size, or 0 if none starts there. */
static size_t drop(block **list, uintptr_t address) {
    while (*list && (uintptr_t)(*list)->address != address) list = &(*list)->next;
    block *b = *list;
    if (!b) return 0;
    const size_t bytes = b->bytes;
    *list = b->next;
    if (b->address != b->contents) munmap(b->address, bytes);
    free(b->contents);
    free(b);
    return bytes;
}

void *standin_reach(CUdeviceptr address, size_t bytes, const char *who) {
    const block *b = find(device_blocks, address, bytes);
    if (b) return b->contents + (address - (uintptr_t)b->address);
    standin_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s: %zu bytes at 0x%llx are not device memory", who, bytes, address);
    return NULL;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    STANDIN_ENTER();
    if (standin_check_no_capture() != CUDA_SUCCESS) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > standin_total_memory() - device_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    void *forbidden = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (forbidden == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    block *b = add(&device_blocks, bytes);
    if (!b) {
        munmap(forbidden, bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    memset(b->contents, POISON, bytes);
    b->address = forbidden;
    device_bytes += bytes;
    *address = (uintptr_t)forbidden;
    return CUDA_SUCCESS;
}

/* Does not wait, so queued work that still needs the memory faults. */
CUresult cuMemFree(CUdeviceptr address) {
    STANDIN_ENTER();
    const size_t bytes = drop(&device_blocks, address);
    device_bytes -= bytes;
    return bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
    STANDIN_ENTER();
    *total = standin_total_memory();
    *free_bytes = *total - device_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **host, size_t bytes, unsigned int flags) {
    STANDIN_ENTER();
    if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
    const block *b = add(&pinned_blocks, bytes);
    if (!b) return CUDA_ERROR_OUT_OF_MEMORY;
    *host = b->contents;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host) {
    STANDIN_ENTER();
    return drop(&pinned_blocks, (uintptr_t)host) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

typedef struct transfer {
    CUdeviceptr device;
    const void *from_host;
    void *to_host;
    size_t bytes;
} transfer;

static void run_transfer(void *data) {
    const transfer *t = data;
    void *contents = standin_reach(t->device, t->bytes, "a copy");
    if (contents && t->to_host) memcpy(t->to_host, contents, t->bytes);
    if (contents && t->from_host) memcpy(contents, t->from_host, t->bytes);
}

/* Pinned memory is read or written only when the stream gets there. Other memory makes the call wait. */
static CUresult start_transfer(transfer t, CUstream stream) {
    STANDIN_ENTER();
    if (!find(device_blocks, t.device, t.bytes)) return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = standin_enqueue(stream, run_transfer, &t, sizeof t);
    const uintptr_t host = t.to_host ? (uintptr_t)t.to_host : (uintptr_t)t.from_host;
    return result != CUDA_SUCCESS || find(pinned_blocks, host, t.bytes) ? result : standin_drain(stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return start_transfer((transfer){.device = to, .from_host = from, .bytes = bytes}, stream);
}

typedef struct device_copy {
    CUdeviceptr to, from;
    size_t bytes;
} device_copy;

static void run_device_copy(void *data) {
    const device_copy *c = data;
    void *to = standin_reach(c->to, c->bytes, "a copy"), *from = standin_reach(c->from, c->bytes, "a copy");
    if (to && from) memcpy(to, from, c->bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    STANDIN_ENTER();
    if (!find(device_blocks, to, bytes) || !find(device_blocks, from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    standin_counters.device_copies++;
    return standin_enqueue(stream, run_device_copy, &(device_copy){to, from, bytes}, sizeof(device_copy));
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return start_transfer((transfer){.device = from, .to_host = to, .bytes = bytes}, stream);
}
