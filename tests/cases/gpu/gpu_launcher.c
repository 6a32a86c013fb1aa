/* The launcher's paths that the shared cases do not reach with a device's own settings. */
#include <pthread.h>

#include "cases/gpu/gpu_support.h"

CUDA_TEST(GpuLauncher, ConvolvesInSmallChunks) {
    static const size_t chunk_bytes[] = {6000, 200000};
    qn_gpu *gpu = gpu_prefer_library(gpu_open(device_name));
    for (int size = 0; size < QN_COUNTOF(chunk_bytes); size++) {
        gpu->chunk_bytes = chunk_bytes[size];
        for (int i = 1; i < QN_COUNTOF(gpu_products); i++) {
            gpu_check_case(gpu, gpu_conv_case(gpu_products[i], 12, 20, 1, (qn_case_window){7, {11, 13}, PADDED_3X3}));
            gpu_check_case(gpu, gpu_conv_case(gpu_products[i], 3, 5, 1, (qn_case_window){9, {3, 5}, PADDED_3X3}));
            gpu_check_case(gpu,
                           gpu_conv_case(gpu_products[i], 33, 40, 1, (qn_case_window){5, {17, 9}, .kernel = {1, 1}}));
        }
    }
}

CUDA_TEST(GpuLauncher, KeepsInt8ProductsWithinTheRowsThatCublasTakes) {
    gpu_check_case(gpu_prefer_library(gpu_open(device_name)),
                   gpu_conv_case(QN_KERNEL_QCONV, 1, 3, 1, (qn_case_window){1, {257, 256}, PADDED_3X3}));
}

GPU_TEST(GpuLauncher, NeedsNoLibrary) {
    qn_gpu *gpu = gpu_prefer_library(gpu_open(device_name));
    /* A library that does not convolve leaves only the GEMM untested. */
    const int kernels = gpu->traits.library_convolves ? QN_COUNTOF(gpu_products) : 1;
    gpu->traits.library = NULL;
    gpu_own_driver(gpu)->gemm = NULL;
    for (int i = 0; i < kernels; i++) gpu_check_kernel(gpu, gpu_products[i]);
}

GPU_TEST(GpuLauncher, KeepsTheLibraryOutOfBuffersThatItCannotAddress) {
    qn_gpu *gpu = gpu_open(device_name);
    gpu->traits.library_buffer_bytes = 1000;
    gpu_own_driver(gpu)->gemm = NULL;
    gpu_check_case(gpu, gpu_gemm_case(20, 20, 20));
}

/* The kernels whose second launch grows with the number of groups. */
CUDA_TEST(GpuLauncher, DividesWorkAsOnAnH100) {
    static const qn_kernel kernels[] = {QN_KERNEL_REDUCE,  QN_KERNEL_CONV_GRAD_WEIGHT, QN_KERNEL_QCONV,
                                        QN_KERNEL_OBSERVE, QN_KERNEL_BATCH_NORM,       QN_KERNEL_BATCH_NORM_GRAD};
    gpu_set_variable("QUENCH_STANDIN_PROCESSORS", "132");
    qn_gpu *gpu = gpu_open_standin(device_name, NULL);
    CHECK_EQ(gpu->traits.max_groups, 132 * 16);
    for (int i = 0; i < QN_COUNTOF(kernels); i++) gpu_check_kernel(gpu, kernels[i]);
}

/* Each upload overlaps the last but for its first few bytes, so a block that is reused too soon leaves a trace. */
GPU_TEST(GpuLauncher, UploadsMoreThanItsStagingHolds) {
    enum { UPLOADS = QN_MAX_STAGING + 6, BYTES = QN_STAGING_BYTES + 3, SHIFT = 5 };
    qn_gpu *gpu = gpu_open(device_name);
    const qn_mem memory = gpu_allocate(gpu, BYTES + UPLOADS * SHIFT);
    uint8_t *host = qn_test_alloc(memory.buffer->bytes, 1);
    for (int i = 0; i < UPLOADS; i++) {
        memset(host, i + 1, BYTES);
        CHECK_OK(qn_mem_upload((qn_mem){memory.buffer, (size_t)i * SHIFT}, host, BYTES));
    }
    const int written = BYTES + (UPLOADS - 1) * SHIFT;
    memset(host, 0, BYTES);
    CHECK_OK(qn_mem_download(host, memory, written));
    for (int i = 0; i < written; i++) CHECK_THAT(host[i] == QN_MIN(i / SHIFT + 1, UPLOADS), "byte %d is wrong", i);
}

/* The same for memory that the caller fills, in sizes that first need larger blocks, and then reuse them. */
GPU_TEST(GpuLauncher, StagesMoreThanItsStagingHolds) {
    enum { UPLOADS = 6, BYTES = 65 << 20, SHIFT = 5 };
    qn_gpu *gpu = gpu_open(device_name);
    const qn_mem memory = gpu_allocate(gpu, BYTES + UPLOADS * SHIFT);
    for (int i = 0; i < UPLOADS; i++) {
        const qn_mem to = {memory.buffer, (size_t)i * SHIFT};
        const size_t bytes = i == 0 ? QN_STAGING_BYTES + 1 : BYTES;
        void *staged = NULL;
        CHECK_OK(qn_mem_stage(&staged, to, bytes));
        memset(staged, i + 1, SHIFT);
        CHECK_OK(qn_mem_send(to, bytes));
    }
    CHECK(gpu->large_uploads.count <= 3);
    uint8_t seen[UPLOADS * SHIFT];
    CHECK_OK(qn_mem_download(seen, memory, sizeof seen));
    for (int i = 0; i < UPLOADS * SHIFT; i++) CHECK_THAT(seen[i] == i / SHIFT + 1, "byte %d is wrong", i);
}

/* The second upload crosses the bus on another stream, and yet must not reach the launch before it. */
CUDA_TEST(GpuLauncher, RelaysLargeUploadsInOrder) {
    enum { COUNT = 1 << 17 };
    const standin_counts *counts = NULL;
    qn_gpu *gpu = gpu_open_standin(device_name, &counts);
    const qn_mem x = gpu_allocate(gpu, COUNT * sizeof(float)), ranges = gpu_allocate(gpu, 4 * sizeof(float));
    const qn_call *calls[2];
    for (size_t i = 0; i < 2; i++)
        calls[i] =
            gpu_prepare(gpu, &(qn_call){QN_KERNEL_OBSERVE, {.observe = {COUNT}}, .arg = {{ranges.buffer, 8 * i}, x}});
    const qn_mem workspace = gpu_allocate(gpu, calls[0]->workspace_bytes);
    float *host = qn_test_alloc(COUNT, sizeof(float)), seen[4];
    const standin_counts before = *counts;
    for (int i = 0; i < 2; i++) {
        host[COUNT - 1] = (float)(2 - i);
        CHECK_OK(qn_mem_upload(x, host, x.buffer->bytes));
        CHECK_OK(gpu->base.ops->launch(&gpu->base, calls[i], workspace));
    }
    CHECK(counts->device_copies == before.device_copies + 2 && counts->waits == before.waits);
    CHECK_OK(qn_mem_download(seen, ranges, sizeof seen));
    CHECK(seen[1] == 2 && seen[3] == 1);
}

GPU_TEST(GpuLauncher, ReleasesABufferThatQueuedWorkStillReads) {
    qn_gpu *gpu = gpu_open(device_name);
    qn_buffer *x = NULL;
    const qn_mem range = gpu_allocate(gpu, 2 * sizeof(float));
    CHECK_OK(qn_buffer_create(&x, &gpu->base, 2 * sizeof(float)));
    const qn_call *call = gpu_prepare(gpu, &(qn_call){QN_KERNEL_OBSERVE, {.observe = {2}}, .arg = {range, {x, 0}}});
    CHECK_OK(qn_mem_upload((qn_mem){x, 0}, (float[]){3, -4}, x->bytes));
    CHECK_OK(gpu->base.ops->launch(&gpu->base, call, (qn_mem){0}));
    qn_buffer_destroy(x);
    float seen[2] = {0};
    CHECK_OK(qn_mem_download(seen, range, sizeof seen));
    CHECK(seen[0] == -4 && seen[1] == 3);
}

typedef struct errand {
    qn_device *device;
    qn_status status;
    qn_kernel_report report;
} errand;

static void *run_errand(void *object) {
    errand *e = object;
    e->status = qn_selftest_kernel(&e->report, e->device, QN_KERNEL_CONV_GRAD_INPUT);
    return NULL;
}

GPU_TEST(GpuLauncher, ServesTwoThreadsThatDidNotOpenItsDevices) {
    errand errands[2] = {{.device = qn_test_open_device(device_name)}, {.device = qn_test_open_device(device_name)}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, run_errand, &errands[i]) == 0);
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < 2; i++) CHECK(errands[i].status == QN_OK && errands[i].report.values > 0);
    CHECK_EQ(errands[0].report.failures + errands[1].report.failures, 0);
}

CUDA_TEST(GpuLauncher, GoesOnAfterRunningOutOfMemory) {
    qn_gpu *gpu = gpu_open(device_name);
    qn_buffer *buffer = NULL;
    CHECK_FAILS(qn_buffer_create(&buffer, &gpu->base, gpu->base.max_buffer_bytes), QN_ERR_NO_MEMORY,
                "out of device memory");
    gpu_check_kernel(gpu, QN_KERNEL_LOOKUP);
}

/* Every kernel's last case, on zeroed memory. Nothing waits before the counts are read. */
CUDA_TEST(GpuLauncher, StepsNeitherAllocateNorWait) {
    const standin_counts *counts = NULL;
    qn_gpu *gpu = gpu_open_standin(device_name, &counts);
    for (int kernel = 0; kernel < QN_KERNEL_COUNT; kernel++) {
        const qn_case_list *list = gpu_shared_cases((qn_kernel)kernel);
        const qn_case *c = &list->item[list->count - 1];
        const qn_call_info info = qn_case_describe(c);
        qn_call wanted = {.kernel = c->kernel, .params = c->params};
        for (int i = 0; i < QN_MAX_ARGS; i++) {
            const size_t bytes = info.arg[i].count ? qn_arg_bytes(&info.arg[i]) : 0;
            if (bytes) wanted.arg[i] = gpu_allocate(gpu, bytes);
            CHECK_OK(qn_mem_upload(wanted.arg[i], qn_test_alloc(bytes, 1), bytes));
        }
        const qn_call *call = gpu_prepare(gpu, &wanted);
        const qn_mem workspace = gpu_allocate(gpu, call->workspace_bytes);
        CHECK_OK(gpu->base.ops->finish(&gpu->base));

        const standin_counts before = *counts;
        CHECK_OK(qn_mem_upload(workspace, "", 1));
        CHECK_OK(gpu->base.ops->launch(&gpu->base, call, workspace));
        CHECK_THAT(counts->launches + counts->gemms > before.launches + before.gemms &&
                       counts->allocations == before.allocations && counts->waits == before.waits,
                   "%s launched nothing, allocated or waited", qn_kernel_name(c->kernel));
        CHECK_OK(gpu->base.ops->finish(&gpu->base));
        CHECK(counts->waits > before.waits);
    }
}
