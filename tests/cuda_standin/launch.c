/* Modules and launches. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memmem */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "standin.h"
#include "tensor_cores.h"

enum { MAX_FUNCTIONS = 128, MAX_PARAMS_BYTES = 1024, MAX_LAYERS = 65535, LOCAL_ALIGNMENT = 1024, LOCAL_POISON = 0xFF };
/* More than the first must be dynamic, and asked for. The second is all that capability 8.6 has. */
enum { MAX_STATIC_LOCAL_BYTES = 48 * 1024, MAX_DYNAMIC_LOCAL_BYTES = 99 * 1024 };

#define FAT_BINARY_MAGIC 0xBA55ED50U

typedef struct fat_binary_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
} fat_binary_header;

struct CUfunc_st {
    const standin_kernel *kernel;
    long launches;
    int allowed_dynamic_bytes, ptx_version;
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

static bool has_text(CUmodule module, const char *text) {
    return memmem(module->image, module->bytes, text, strlen(text));
}

/* The kernel must be in the fat binary too, as it would have to be on a GPU. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    STANDIN_ENTER();
    char entry[128];
    snprintf(entry, sizeof entry, ".entry %s(", symbol);
    if (!has_text(module, entry)) return CUDA_ERROR_NOT_FOUND;
    for (int i = 0; i < MAX_FUNCTIONS && standin_kernels[i].symbol; i++) {
        if (strcmp(standin_kernels[i].symbol, symbol) != 0) continue;
        *function = &module->function[i];
        (*function)->kernel = &standin_kernels[i];
        (*function)->ptx_version = has_text(module, ".target sm_90a") && standin_capability() == 90 ? 90 : 80;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    STANDIN_ENTER();
    if (attribute != CU_FUNC_ATTRIBUTE_PTX_VERSION) return CUDA_ERROR_NOT_SUPPORTED;
    *value = function->ptx_version;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    STANDIN_ENTER();
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return CUDA_SUCCESS;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
    if (value < 0 || value > MAX_DYNAMIC_LOCAL_BYTES) return CUDA_ERROR_INVALID_VALUE;
    function->allowed_dynamic_bytes = value;
    return CUDA_SUCCESS;
}

typedef struct launch {
    CUfunction function;
    const standin_kernel *kernel;
    qn_index groups, layers;
    size_t dynamic_bytes;
    CUdeviceptr address[STANDIN_MAX_ARGUMENTS];
    _Alignas(8) unsigned char params[MAX_PARAMS_BYTES];
} launch;

static size_t local_bytes_of(const launch *l, int argument) {
    return l->dynamic_bytes ? l->dynamic_bytes : l->kernel->argument[argument].bytes;
}

/* Each local array is a heap block of its own, for the sake of AddressSanitizer. */
static void bind_arguments(void **arguments, launch *l) {
    const standin_argument *argument = l->kernel->argument;
    int i = 0;
    for (; argument[i].kind != STANDIN_PARAMS; i++) {
        if (argument[i].kind == STANDIN_LOCAL) {
            if (posix_memalign(&arguments[i], LOCAL_ALIGNMENT, local_bytes_of(l, i)) != 0)
                standin_fault(CUDA_ERROR_OUT_OF_MEMORY, "%s: no local memory", l->kernel->symbol);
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
    standin_tensor_setting setting = {NULL, standin_fault_is("tensor-cores"),
                                      standin_fault_is("tensor-cores") || standin_fault_is("wgmma")};
    FOR_EACH_LOCAL(i, kernel) setting.local = arguments[i];
    /* Each kernel runs its layers, groups and threads forward and backward in turn. */
    const bool reversed = l->function->launches++ % 2;
    const size_t turns = (size_t)l->groups * l->layers;
    standin_here.groups = l->groups;
    for (size_t turn = 0; turn < turns && !standin_has_faulted(); turn++) {
        const size_t place = reversed ? turns - 1 - turn : turn;
        standin_here.group = (qn_index)(place % l->groups);
        standin_here.layer = (qn_index)(place / l->groups);
        standin_reset_tensor_cores(setting);
        FOR_EACH_LOCAL(i, kernel) memset(arguments[i], LOCAL_POISON, local_bytes_of(l, i));
        const char *broken_rule = standin_run_group(kernel->entry, arguments, reversed);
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
    if (grid_x == 0 || grid_x > INT32_MAX || grid_y == 0 || grid_y > MAX_LAYERS || block_x == 0 || block_x > QN_GROUP ||
        !values)
        return CUDA_ERROR_INVALID_VALUE;
    /* Valid on a GPU, but not modelled. */
    if (grid_z != 1 || block_x != QN_GROUP || block_y != 1 || block_z != 1 || extra) return CUDA_ERROR_NOT_SUPPORTED;

    launch l = {.function = function,
                .kernel = function->kernel,
                .groups = grid_x,
                .layers = grid_y,
                .dynamic_bytes = dynamic_bytes};
    const standin_argument *argument = l.kernel->argument;
    size_t local_bytes = 0;
    int i = 0;
    for (; argument[i].kind != STANDIN_PARAMS; i++) {
        if (argument[i].kind == STANDIN_MEMORY) memcpy(&l.address[i], *values++, sizeof(CUdeviceptr));
        if (argument[i].kind == STANDIN_LOCAL) local_bytes += argument[i].bytes;
    }
    if ((dynamic_bytes == 0 && local_bytes > MAX_STATIC_LOCAL_BYTES) || dynamic_bytes > local_bytes ||
        dynamic_bytes > (unsigned)function->allowed_dynamic_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (argument[i].bytes > MAX_PARAMS_BYTES) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    memcpy(l.params, *values, argument[i].bytes);
    standin_counters.launches++;
    return standin_enqueue(stream, run_launch, &l, sizeof l);
}
