/* cuda_probe SCENARIO: checks one claim about whatever libcuda and cuBLAS it is run with, and exits 1 if it is false.
 * "warp" and "barrier" hold on a real GPU too. The others are about what the stand-in refuses or exposes. */
#include <cublas_v2.h>
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probe_kernels.h"

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) REQUIRE((call) == 0)

enum { WORDS = 4 * PROBE_MMA_WORDS, WARPS = QN_GROUP / 32 };

extern const unsigned long long probe_fat_binary[];

static CUcontext context;
static CUstream stream;
static CUmodule module;
static CUfunction kernel;
static cublasHandle_t blas;
static CUdeviceptr device_x, device_y;
static qn_u32 x[WORDS], y[WORDS];

/* Leaves at once, without a report on what a broken context still holds. */
_Noreturn static void fail(int line, const char *condition) {
    fprintf(stderr, "probe.c:%d: not true: %s\n", line, condition);
    _Exit(1);
}

static void *pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */ }

static void start(void) {
    CUdevice device = 0;
    OK(cuInit(0));
    OK(cuDeviceGet(&device, 0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxPushCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuModuleLoadData(&module, probe_fat_binary));
    OK(cuModuleGetFunction(&kernel, module, "quench_probe"));
    OK(cuMemAlloc(&device_x, sizeof x));
    OK(cuMemAlloc(&device_y, sizeof y));
    for (qn_u32 i = 0; i < WORDS; i++) x[i] = (i + 1) * (i + 77) * 0x9E3779B1U;
    x[0] = x[QN_GROUP] = 0x80808080U;
    OK(cuMemcpyHtoDAsync(device_x, x, sizeof x, stream));
}

static CUresult launch(int what, qn_index distance) {
    probe_params params = {what, distance};
    void *arguments[] = {&device_y, &device_x, &params};
    return cuLaunchKernel(kernel, 1, 1, 1, QN_GROUP, 1, 1, 0, stream, arguments, NULL);
}

static void run(int what, qn_index distance) {
    OK(launch(what, distance));
    OK(cuMemcpyDtoHAsync(y, device_y, sizeof y, stream));
    OK(cuStreamSynchronize(stream));
}

static void check_mma(const qn_u32 *results, const qn_u32 *operands) {
    const uint8_t *a = (const uint8_t *)(operands + PROBE_MMA_A);
    const int8_t *b = (const int8_t *)(operands + PROBE_MMA_B);
    for (int i = 0; i < PROBE_MMA_RESULTS; i++) {
        qn_u32 sum = operands[PROBE_MMA_SUMS + i];
        for (int k = 0; k < 32; k++) sum += (qn_u32)(a[i / 8 * 32 + k] * b[i % 8 * 32 + k]);
        REQUIRE(results[i] == sum);
    }
}

static void warp(void) {
    for (qn_index distance = 0; distance < 32; distance++) {
        run(PROBE_SHUFFLE, distance);
        for (qn_index t = 0; t < QN_GROUP; t++) REQUIRE(y[t] == x[t ^ distance]);
    }
    run(PROBE_DOT4, 0);
    const int8_t *a = (const int8_t *)x, *b = (const int8_t *)(x + QN_GROUP);
    for (int t = 0; t < QN_GROUP; t++) {
        qn_u32 sum = x[2 * QN_GROUP + t];
        for (int k = 4 * t; k < 4 * t + 4; k++) sum += (qn_u32)(a[k] * b[k]);
        REQUIRE(y[t] == sum);
    }
    for (int order = 0; order < 2; order++) {
        run(PROBE_MMA, 0);
        for (size_t w = 0; w < WARPS; w++) check_mma(y + w * PROBE_MMA_RESULTS, x + w * PROBE_MMA_WORDS);
    }
}

static bool passes_to_neighbour(int what) {
    run(what, 0);
    return memcmp(y + 1, x, (QN_GROUP - 1) * sizeof *y) == 0;
}

static void barrier(void) {
    for (int order = 0; order < 2; order++) REQUIRE(passes_to_neighbour(PROBE_BARRIER));
}

static void missing_barrier(void) {
    REQUIRE(passes_to_neighbour(PROBE_MISSING_BARRIER));
    REQUIRE(!passes_to_neighbour(PROBE_MISSING_BARRIER));
}

static void poison(void) {
    run(PROBE_BARRIER, 0);
    run(PROBE_UNWRITTEN_LOCAL, 0);
    for (int i = 0; i < WORDS; i++) REQUIRE(y[i] == 0xFFFFFFFFU); /* local memory, then fresh device memory */
}

static void expect_fault(CUresult error) {
    REQUIRE(cuStreamSynchronize(stream) == error);
    REQUIRE(launch(PROBE_BARRIER, 0) == error);
}

static void divergent_barrier(void) {
    OK(launch(PROBE_DIVERGENT_BARRIER, 0));
    expect_fault(CUDA_ERROR_LAUNCH_FAILED);
}

static void divergent_shuffle(void) {
    OK(launch(PROBE_DIVERGENT_SHUFFLE, 0));
    expect_fault(CUDA_ERROR_LAUNCH_FAILED);
}

static void early_free(void) {
    OK(launch(PROBE_BARRIER, 0));
    OK(cuMemFree(device_x));
    expect_fault(CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void host_pointer(void) {
    device_x = (uintptr_t)x;
    OK(launch(PROBE_BARRIER, 0));
    expect_fault(CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* Must crash. */
static void host_read(void) {
    puts("reading device memory");
    fflush(stdout);
    printf("read %u\n", *(volatile qn_u32 *)pointer(device_x));
}

static void deferral(void) {
    qn_u32 *pinned = NULL;
    CUevent copied = NULL;
    OK(cuMemHostAlloc((void **)&pinned, 2 * sizeof *pinned, 0));
    OK(cuEventCreate(&copied, CU_EVENT_DISABLE_TIMING));
    pinned[0] = pinned[1] = 1;
    OK(cuMemcpyHtoDAsync(device_x, pinned, sizeof *pinned, stream));
    OK(cuEventRecord(copied, stream));
    OK(cuMemcpyDtoHAsync(pinned + 1, device_x, sizeof *pinned, stream));
    pinned[0] = 2;
    REQUIRE(cuEventQuery(copied) == CUDA_ERROR_NOT_READY);
    OK(cuEventSynchronize(copied));
    OK(cuEventQuery(copied));
    REQUIRE(pinned[1] == 1);
    OK(cuStreamSynchronize(stream));
    REQUIRE(pinned[1] == 2);
    OK(cuEventDestroy(copied));
}

static void driver_refusals(void) {
    CUfunction other = NULL;
    CUdeviceptr memory = 0;
    REQUIRE(cuModuleGetFunction(&other, module, "quench_copy") == CUDA_ERROR_NOT_FOUND);
    REQUIRE(cuMemcpyHtoDAsync(device_x + 4, x, sizeof x, stream) == CUDA_ERROR_INVALID_VALUE);
    REQUIRE(cuMemAlloc(&memory, 0) == CUDA_ERROR_INVALID_VALUE);
    REQUIRE(cuLaunchKernel(kernel, 0, 1, 1, QN_GROUP, 1, 1, 0, stream, (void *[]){0}, NULL) ==
            CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxPopCurrent(&context));
    REQUIRE(cuMemAlloc(&memory, 1) == CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(launch(PROBE_BARRIER, 0) == CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxPushCurrent(context));
}

typedef struct int8_gemm {
    cublasOperation_t form_a, form_b;
    cudaDataType type_b;
    int m, n, k, pitch, alpha, offset;
} int8_gemm;

static cublasStatus_t multiply(int8_gemm g) {
    const int beta = 0;
    return cublasGemmEx(blas, g.form_a, g.form_b, g.m, g.n, g.k, &g.alpha, pointer(device_x + (size_t)g.offset),
                        CUDA_R_8I, g.pitch, pointer(device_x), g.type_b, g.pitch, &beta, pointer(device_y), CUDA_R_32I,
                        16, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT);
}

#define REFUSED(member, value, status)                                                                                 \
    do {                                                                                                               \
        int8_gemm changed = sound;                                                                                     \
        changed.member = value;                                                                                        \
        REQUIRE(multiply(changed) == (status));                                                                        \
    } while (0)

static void cublas_refusals(void) {
    const int8_gemm sound = {CUBLAS_OP_T, CUBLAS_OP_N, CUDA_R_8I, .m = 16, .n = 3, .k = 16, .pitch = 16, .alpha = 1};
    OK(cublasCreate(&blas));
    OK(cublasSetStream(blas, stream));
    OK(multiply(sound));
    REFUSED(form_a, CUBLAS_OP_N, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(form_b, CUBLAS_OP_T, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(type_b, CUDA_R_8U, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(m, 10, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(k, 9, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(n, 65537, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(pitch, 18, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(pitch, 12, CUBLAS_STATUS_INVALID_VALUE);
    REFUSED(alpha, 2, CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(offset, 2, CUBLAS_STATUS_NOT_SUPPORTED);
    REQUIRE(cublasSetWorkspace(blas, pointer(device_y + 16), 256) == CUBLAS_STATUS_INVALID_VALUE);
    OK(cuStreamSynchronize(stream));
    OK(cublasDestroy(blas));
}

int main(int argc, char **argv) {
#define SCENARIO(name)                                                                                                 \
    { #name, name }
    static const struct {
        const char *name;
        void (*check)(void);
    } scenarios[] = {SCENARIO(warp),       SCENARIO(barrier),           SCENARIO(missing_barrier),
                     SCENARIO(poison),     SCENARIO(divergent_barrier), SCENARIO(divergent_shuffle),
                     SCENARIO(early_free), SCENARIO(host_pointer),      SCENARIO(host_read),
                     SCENARIO(deferral),   SCENARIO(driver_refusals),   SCENARIO(cublas_refusals)};
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0) continue;
        start();
        scenarios[i].check();
        return 0;
    }
    fputs("usage: cuda_probe SCENARIO\n", stderr);
    return 2;
}
