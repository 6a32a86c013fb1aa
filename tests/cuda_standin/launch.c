/* Modules and launches. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memmem */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "standin.h"
#include "threads.h"

enum { MAX_FUNCTIONS = 128, MAX_PARAMS_BYTES = 512, MAX_LOCAL_BYTES = 48 * 1024, LOCAL_POISON = 0xFF };

#define FAT_BINARY_MAGIC 0xBA55ED50U

typedef struct fat_binary_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
} fat_binary_header;

struct CUfunc_st {
    const standin_kernel *kernel;
    long launches;
};

struct CUmod_st {
    const void *image;
    size_t bytes;
    struct CUfunc_st function[MAX_FUNCTIONS];
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    STANDIN_ENTER();
    const fat_binary_header *header = image;
    if ((uintptr_t)image % 8 != 0 || header->magic != FAT_BINARY_MAGIC) return CUDA_ERROR_INVALID_IMAGE;
    *module = calloc(1, sizeof **module);
    if (!*module) return CUDA_ERROR_OUT_OF_MEMORY;
    (*module)->image = image;
    (*module)->bytes = header->header_bytes + header->body_bytes;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    STANDIN_ENTER();
    free(module);
    return CUDA_SUCCESS;
}

/* The kernel must be in the fat binary too, as it would have to be on a GPU. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    STANDIN_ENTER();
    char entry[128];
    snprintf(entry, sizeof entry, ".entry %s(", symbol);
    if (!memmem(module->image, module->bytes, entry, strlen(entry))) return CUDA_ERROR_NOT_FOUND;
    for (int i = 0; i < MAX_FUNCTIONS && standin_kernels[i].symbol; i++) {
        if (strcmp(standin_kernels[i].symbol, symbol) != 0) continue;
        *function = &module->function[i];
        (*function)->kernel = &standin_kernels[i];
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

typedef struct launch {
    const standin_kernel *kernel;
    qn_index groups;
    bool reversed;
    CUdeviceptr address[STANDIN_MAX_ARGUMENTS];
    _Alignas(8) unsigned char params[MAX_PARAMS_BYTES];
} launch;

/* Each local array is a heap block of its own, for the sake of AddressSanitizer. */
static void bind_arguments(void **arguments, launch *l) {
    const standin_argument *argument = l->kernel->argument;
    int i = 0;
    for (; argument[i].kind != STANDIN_PARAMS; i++) {
        if (argument[i].kind == STANDIN_LOCAL) {
            arguments[i] = malloc(argument[i].bytes);
            if (!arguments[i]) standin_fault(CUDA_ERROR_OUT_OF_MEMORY, "%s: no local memory", l->kernel->symbol);
        } else if (l->address[i] % argument[i].bytes != 0) {
            standin_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s: argument %d is misaligned", l->kernel->symbol, i);
        } else if (l->address[i]) {
            arguments[i] = standin_reach(l->address[i], argument[i].bytes, l->kernel->symbol);
        }
    }
    arguments[i] = l->params;
}

#define FOR_EACH_LOCAL(i, kernel)                                                                                      \
    for (int i = 0; (kernel)->argument[i].kind != STANDIN_PARAMS; i++)                                                 \
        if ((kernel)->argument[i].kind == STANDIN_LOCAL)

static void run_launch(void *data) {
    launch *l = data;
    const standin_kernel *kernel = l->kernel;
    void *arguments[STANDIN_MAX_ARGUMENTS] = {0};
    bind_arguments(arguments, l);
    standin_here.groups = l->groups;
    for (qn_index turn = 0; turn < l->groups && !standin_has_faulted(); turn++) {
        standin_here.group = l->reversed ? l->groups - 1 - turn : turn;
        FOR_EACH_LOCAL(i, kernel) memset(arguments[i], LOCAL_POISON, kernel->argument[i].bytes);
        const char *broken_rule = standin_run_group(kernel->entry, arguments, l->reversed);
        if (broken_rule) standin_fault(CUDA_ERROR_LAUNCH_FAILED, "%s: %s", kernel->symbol, broken_rule);
    }
    if (!standin_has_faulted()) standin_inject_fault(kernel->symbol, arguments);
    FOR_EACH_LOCAL(i, kernel) free(arguments[i]);
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                        unsigned int block_x, unsigned int block_y, unsigned int block_z, unsigned int dynamic_bytes,
                        CUstream stream, void **values, void **extra) {
    STANDIN_ENTER();
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > QN_GROUP || !values)
        return CUDA_ERROR_INVALID_VALUE;
    /* Valid on a GPU, but not modelled. */
    if (grid_y != 1 || grid_z != 1 || block_x != QN_GROUP || block_y != 1 || block_z != 1 || dynamic_bytes || extra)
        return CUDA_ERROR_NOT_SUPPORTED;

    /* Each kernel runs its groups and threads forward and backward in turn. */
    launch l = {.kernel = function->kernel, .groups = grid_x, .reversed = function->launches++ % 2};
    const standin_argument *argument = l.kernel->argument;
    size_t local_bytes = 0;
    int i = 0;
    for (; argument[i].kind != STANDIN_PARAMS; i++) {
        if (argument[i].kind == STANDIN_MEMORY) memcpy(&l.address[i], *values++, sizeof(CUdeviceptr));
        if (argument[i].kind == STANDIN_LOCAL) local_bytes += argument[i].bytes;
    }
    if (local_bytes > MAX_LOCAL_BYTES || argument[i].bytes > MAX_PARAMS_BYTES)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    memcpy(l.params, *values, argument[i].bytes);
    standin_counters.launches++;
    return standin_enqueue(stream, run_launch, &l, sizeof l);
}
