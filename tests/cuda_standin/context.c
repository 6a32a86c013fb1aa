/* The driver itself: its lock, its devices, the primary context of the one in use, and errors. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

struct CUctx_st {
    CUresult fault;
    CUdevice device;
};

standin_counts standin_counters;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static bool started;
static struct CUctx_st primary;
static _Thread_local int times_pushed;

int standin_lock(void) { return lock_depth++ == 0 ? pthread_mutex_lock(&lock) : 0; }

void standin_unlock(const int *guard) {
    (void)guard;
    if (--lock_depth == 0) pthread_mutex_unlock(&lock);
}

CUresult standin_check_context(void) {
    if (!started) return CUDA_ERROR_NOT_INITIALIZED;
    if (times_pushed == 0) return CUDA_ERROR_INVALID_CONTEXT;
    return primary.fault;
}

void standin_fault(CUresult error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("CUDA stand-in: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    primary.fault = error;
}

bool standin_has_faulted(void) { return primary.fault != CUDA_SUCCESS; }

bool standin_fault_is(const char *name) {
    const char *fault = getenv("QUENCH_STANDIN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

size_t standin_total_memory(void) { return (size_t)8 << 30; }

static int setting(const char *variable, int fallback) {
    const char *text = getenv(variable);
    const long value = text ? strtol(text, NULL, 10) : 0;
    return value > 0 && value <= 1024 ? (int)value : fallback;
}

int standin_capability(void) { return setting("QUENCH_STANDIN_CAPABILITY", 90); }

CUresult cuInit(unsigned int flags) {
    STANDIN_LOCK();
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (visible && visible[0] != '0') return CUDA_ERROR_NO_DEVICE;
    started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = standin_fault_is("old-driver") ? CUDA_VERSION - 1000 : CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult check_device(CUdevice device) {
    STANDIN_LOCK();
    if (!started) return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < setting("QUENCH_STANDIN_DEVICES", 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

#define REQUIRE_DEVICE(device)                                                                                         \
    STANDIN_LOCK();                                                                                                    \
    if (check_device(device) != CUDA_SUCCESS) return check_device(device)

CUresult cuDeviceGetCount(int *count) {
    REQUIRE_DEVICE(0);
    *count = setting("QUENCH_STANDIN_DEVICES", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    REQUIRE_DEVICE(device);
    snprintf(name, (size_t)length, "CUDA stand-in on the CPU, not a GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    REQUIRE_DEVICE(device);
    *bytes = standin_total_memory();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    REQUIRE_DEVICE(device);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = standin_capability() / 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = standin_capability() % 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = 0; return CUDA_SUCCESS; /* which marks it as simulated */
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        *value = 1024 * (standin_capability() == 80                                     ? 164
                         : standin_capability() % 10 == 0 && standin_capability() < 120 ? 228
                                                                                        : 100);
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = setting("QUENCH_STANDIN_PROCESSORS", 2);
        return CUDA_SUCCESS;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    REQUIRE_DEVICE(device);
    primary.device = device;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    STANDIN_ENTER();
    *device = primary.device;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE_DEVICE(0);
    if (context != &primary) return CUDA_ERROR_INVALID_CONTEXT;
    times_pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (times_pushed == 0) return CUDA_ERROR_INVALID_CONTEXT;
    times_pushed--;
    if (context) *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)                                                                                                     \
    case code: *name = #code; return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_INVALID_IMAGE);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
        NAME(CUDA_ERROR_LAUNCH_FAILED);
        NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **meaning) {
    const CUresult known = cuGetErrorName(error, meaning);
    if (known == CUDA_SUCCESS) *meaning = "refused by the stand-in";
    return known;
}
