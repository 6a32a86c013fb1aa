/* The part of cuBLAS that quench uses, with the refusals that NVIDIA documents and the bug of versions 13.0 and 13.1.
 */
#include <stdint.h>
#include <stdlib.h>

#include "standin.h"

#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

enum { MOST_INT8_COLUMNS = 65536, WORKSPACE_ALIGNMENT = 256 };

/* standin_reach has already checked each matrix whole. */
#define HOT_LOOP __attribute__((noinline, no_sanitize("address", "undefined")))

struct cublasContext {
    CUstream stream;
    CUdeviceptr workspace;
    size_t workspace_bytes;
    bool factors_on_device;
};

/* Column-major, as cuBLAS has it. */
typedef struct matrix {
    CUdeviceptr address;
    size_t rows, columns, pitch;
} matrix;

typedef struct gemm {
    struct cublasContext handle;
    bool int8, bf16, tf32, transpose_a, transpose_b;
    size_t k, item_bytes;
    float alpha, beta;
    CUdeviceptr alpha_at, beta_at; /* where they are on the device */
    matrix a, b, c;
} gemm;

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    STANDIN_LOCK();
    if (standin_check_context() != CUDA_SUCCESS) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

/* This discards the workspace. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = (struct cublasContext){.stream = stream};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT != 0) return CUBLAS_STATUS_INVALID_VALUE;
    handle->workspace = (uintptr_t)workspace;
    handle->workspace_bytes = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->factors_on_device = mode == CUBLAS_POINTER_MODE_DEVICE;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED: return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "CUBLAS_STATUS_EXECUTION_FAILED";
    }
}

static void *reach(const matrix *m, size_t item_bytes) {
    return standin_reach(m->address, ((m->columns - 1) * m->pitch + m->rows) * item_bytes, "cuBLAS");
}

HOT_LOOP static void multiply_codes(const gemm *g, const int8_t *a, const int8_t *b, uint32_t *c) {
    for (size_t j = 0; j < g->c.columns; j++) {
        for (size_t i = 0; i < g->c.rows; i++) {
            const int8_t *row = a + i * g->a.pitch, *column = b + j * g->b.pitch;
            uint32_t sum = 0, *result = c + j * g->c.pitch + i;
            for (size_t k = 0; k < g->k; k++) sum += (uint32_t)(row[k] * column[k]);
            *result = (g->alpha != 0 ? sum : 0) + (g->beta != 0 ? *result : 0);
        }
    }
}

/* TF32 has 10 bits of fraction. */
HOT_LOOP static float item_of(const gemm *g, const void *items, size_t at) {
    union {
        uint32_t bits;
        float value;
    } item = {g->bf16 ? (uint32_t)((const uint16_t *)items)[at] << 16 : ((const uint32_t *)items)[at]};
    if (g->tf32) item.bits = (item.bits + 0x1000) & ~0x1FFFU;
    return item.value;
}

/* `dense` has room for op(a) and one more column. */
HOT_LOOP static void multiply_floats(const gemm *g, const void *a, const void *b, float *c, float *dense) {
    const size_t m = g->c.rows;
    float *restrict sums = dense + g->k * m;
    for (size_t k = 0; k < g->k; k++)
        for (size_t i = 0; i < m; i++)
            dense[k * m + i] = item_of(g, a, g->transpose_a ? i * g->a.pitch + k : k * g->a.pitch + i);
    for (size_t j = 0; j < g->c.columns; j++) {
        for (size_t i = 0; i < m; i++) sums[i] = 0;
        for (size_t k = 0; k < g->k; k++) {
            const float factor = item_of(g, b, g->transpose_b ? k * g->b.pitch + j : j * g->b.pitch + k);
            for (size_t i = 0; i < m; i++) sums[i] += dense[k * m + i] * factor;
        }
        float *results = c + j * g->c.pitch;
        for (size_t i = 0; i < m; i++) results[i] = g->alpha * sums[i] + (g->beta != 0 ? g->beta * results[i] : 0);
    }
}

static size_t item_bytes_of(cudaDataType type) { return type == CUDA_R_8I ? 1 : type == CUDA_R_16BF ? 2 : 4; }

static bool read_factor(float *factor, CUdeviceptr address) {
    const float *on_device = standin_reach(address, sizeof *factor, "cuBLAS");
    if (on_device) *factor = *on_device;
    return on_device;
}

static void run_gemm(void *data) {
    gemm *g = data;
    if (g->alpha_at && !(read_factor(&g->alpha, g->alpha_at) && read_factor(&g->beta, g->beta_at))) return;
    if (g->handle.workspace && !standin_reach(g->handle.workspace, g->handle.workspace_bytes, "cuBLAS")) return;
    const void *a = reach(&g->a, g->item_bytes), *b = reach(&g->b, g->item_bytes);
    void *c = reach(&g->c, 4);
    if (!a || !b || !c) return;
    if (g->int8) {
        multiply_codes(g, a, b, c);
    } else {
        float *dense = malloc((g->k + 1) * g->c.rows * sizeof *dense);
        if (!dense) abort();
        multiply_floats(g, a, b, c, dense);
        free(dense);
    }
    /* One result, the last, is off by one. */
    if (!standin_fault_is("cublas-miscomputes")) return;
    const size_t last = (g->c.columns - 1) * g->c.pitch + g->c.rows - 1;
    if (g->int8) ((uint32_t *)c)[last]++;
    if (!g->int8) ((float *)c)[last]++;
}

static matrix matrix_of(const void *address, bool transposed, int rows, int columns, int pitch) {
    return (matrix){(uintptr_t)address, (size_t)(transposed ? columns : rows), (size_t)(transposed ? rows : columns),
                    pitch > 0 ? (size_t)pitch : 0};
}

static bool is_zero_or_one(float x) { return x == 0 || x == 1; }

static bool int8_is_supported(const gemm *g) {
    const size_t must_be_fours =
        g->c.rows | g->k | g->a.pitch | g->b.pitch | g->c.pitch | g->a.address | g->b.address | g->c.address;
    return g->transpose_a && !g->transpose_b && must_be_fours % 4 == 0 && is_zero_or_one(g->alpha) &&
           is_zero_or_one(g->beta) && g->c.columns <= MOST_INT8_COLUMNS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void *alpha, const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C, cudaDataType Ctype, int ldc,
                            cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    STANDIN_LOCK();
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (standin_check_context() != CUDA_SUCCESS) return CUBLAS_STATUS_EXECUTION_FAILED;
    if (m < 0 || n < 0 || k < 0 || !alpha || !beta) return CUBLAS_STATUS_INVALID_VALUE;
    const bool int8 = Atype == CUDA_R_8I && Ctype == CUDA_R_32I && computeType == CUBLAS_COMPUTE_32I;
    const bool floats =
        (Atype == CUDA_R_32F || Atype == CUDA_R_16BF) && Ctype == CUDA_R_32F && computeType == CUBLAS_COMPUTE_32F;
    const bool tf32 = Atype == CUDA_R_32F && Ctype == CUDA_R_32F && computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    if (!(int8 || floats || tf32) || Btype != Atype || algo != CUBLAS_GEMM_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
    if (int8 && handle->factors_on_device) return CUBLAS_STATUS_NOT_SUPPORTED; /* valid, but not modelled */
    gemm g = {.handle = *handle,
              .int8 = int8,
              .bf16 = Atype == CUDA_R_16BF,
              .tf32 = tf32,
              .item_bytes = item_bytes_of(Atype),
              .transpose_a = transa != CUBLAS_OP_N,
              .transpose_b = transb != CUBLAS_OP_N,
              .k = (size_t)k,
              .a = matrix_of(A, transa != CUBLAS_OP_N, m, k, lda),
              .b = matrix_of(B, transb != CUBLAS_OP_N, k, n, ldb),
              .c = matrix_of(C, false, m, n, ldc)};
    if (handle->factors_on_device) {
        g.alpha_at = (uintptr_t)alpha;
        g.beta_at = (uintptr_t)beta;
    } else {
        g.alpha = int8 ? (float)*(const int32_t *)alpha : *(const float *)alpha;
        g.beta = int8 ? (float)*(const int32_t *)beta : *(const float *)beta;
    }
    if (g.a.pitch < g.a.rows || g.b.pitch < g.b.rows || g.c.pitch < g.c.rows) return CUBLAS_STATUS_INVALID_VALUE;
    /* Empty products are valid, but not modelled. */
    if (m == 0 || n == 0 || k == 0 || (int8 && !int8_is_supported(&g)) || standin_fault_is("cublas-refuses"))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    /* Without a workspace of the caller's, the real library may allocate one. */
    standin_counters.allocations += !handle->workspace;
    standin_counters.gemms++;
    const CUresult queued = standin_enqueue(handle->stream, run_gemm, &g, sizeof g);
    return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                          int m, int n, int k, const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B, cudaDataType Btype, int ldb,
                                          long long strideB, const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t algo) {
    const long long item = (long long)item_bytes_of(Atype);
    cublasStatus_t status = batchCount < 0 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
    for (long long i = 0; i < batchCount && status == CUBLAS_STATUS_SUCCESS; i++)
        status = cublasGemmEx(handle, transa, transb, m, n, k, alpha, (const char *)A + i * strideA * item, Atype, lda,
                              (const char *)B + i * strideB * item, Btype, ldb, beta, (float *)C + i * strideC, Ctype,
                              ldc, computeType, algo);
    return status;
}
