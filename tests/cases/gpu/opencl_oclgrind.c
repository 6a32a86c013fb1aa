/* Every entry point under Oclgrind, which looks for races, overruns, uninitialized values and misuse of the API.
 * Each test starts itself again under Oclgrind, and judges the log, because Oclgrind exits 0 whatever it finds. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "cases/gpu/gpu_support.h"
#include "harness/launch.h"

#define INSIDE "QUENCH_UNDER_OCLGRIND"

static const char *log_of(const char *test) {
    if (qn_test_is_sanitized())
        qn_test_skip("Oclgrind runs in the plain build: sanitizers would only slow its interpreter");
    qn_test_open_device("opencl");
    if (qn_test_spawn((const char *[]){"sh", "-c", "command -v oclgrind", NULL}, NULL).status != 0)
        qn_test_skip("needs oclgrind");
    const char *log = qn_test_temp_path("oclgrind.log");
    const qn_test_process run = qn_test_spawn(
        (const char *[]){"oclgrind", "--data-races", "--uniform-writes", "--uninitialized", "--check-api",
                         "--max-errors", "50", "--num-threads", "1", "--log", log, qn_test_built_path("quench_tests"),
                         qn_test_format("--gtest_filter=Oclgrind.%s", test), NULL},
        (const char *[]){INSIDE "=1", NULL});
    CHECK_THAT(run.status == 0 && strstr(run.out, "PASSED  ] 1 test."), "%s%s", run.out, run.err);
    uint8_t *bytes = NULL;
    size_t size = 0;
    CHECK_OK(qn_file_read(&bytes, &size, log, SIZE_MAX));
    qn_test_own(bytes, qn_free);
    /* Misuse of the API goes to standard error, not to the file. */
    return qn_test_format("%s%s", run.err, (char *)memcpy(qn_test_alloc(size + 1, 1), bytes, size));
}

static const qn_gpu_driver *sound;
static bool entry_ran[QN_ENTRY_COUNT];

static qn_status note_and_enqueue(qn_gpu_session *session, const qn_gpu_launch *launch) {
    entry_ran[launch->entry->id] = true;
    return sound->enqueue(session, launch);
}

/* Oclgrind 21.10 gives a new buffer the stale record of the released one whose number it takes. */
static void keep_buffer(qn_gpu_session *session, qn_buffer *buffer) { (void)session, (void)buffer; }

static void *fetch(qn_mem from, size_t bytes) {
    void *host = qn_test_alloc(bytes, 1);
    CHECK_OK(qn_mem_download(host, from, bytes));
    return host;
}

/* Takes the place of cuBLAS, so that the kernels around it run here too. */
static qn_status gemm_on_host(qn_gpu_session *session, const qn_gpu_gemm *gemm) {
    (void)session;
    const qn_gemm_params *s = &gemm->shape;
    const size_t m = (size_t)s->m, n = (size_t)s->n, depth = (size_t)s->k, item = gemm->type == QN_GEMM_INT8 ? 1 : 4;
    const qn_type type = gemm->type == QN_GEMM_INT8 ? QN_I8 : QN_F32;
    const void *a = fetch(gemm->a, m * depth * item), *b = fetch(gemm->b, n * depth * item);
    /* After a write to part of a buffer, Oclgrind takes the rest for uninitialized. */
    const qn_mem whole = {gemm->c.buffer, 0};
    char *contents = fetch(whole, whole.buffer->bytes);
    void *c = contents + gemm->c.offset;
    for (size_t at = 0; at < m * n; at++) {
        double sum = gemm->accumulate ? ((float *)c)[at] : 0;
        for (size_t k = 0, i = at / n, j = at % n; k < depth; k++)
            sum += s->alpha * qn_element_get(type, a, (int64_t)(s->transpose_a ? k * m + i : i * depth + k)) *
                   qn_element_get(type, b, (int64_t)(s->transpose_b ? j * depth + k : k * n + j));
        if (gemm->type == QN_GEMM_INT8) ((int32_t *)c)[at] = (int32_t)sum;
        if (gemm->type != QN_GEMM_INT8) ((float *)c)[at] = (float)sum;
    }
    return qn_mem_upload(whole, contents, whole.buffer->bytes);
}

static qn_gpu *open_oclgrind(void) {
    qn_gpu *gpu = gpu_open("opencl");
    CHECK(gpu->base.is_simulated && gpu->base.separate_buffers && !gpu->base.is_gpu);
    sound = gpu->driver;
    qn_gpu_driver *driver = gpu_own_driver(gpu);
    driver->enqueue = note_and_enqueue;
    driver->release = keep_buffer;
    driver->gemm = gemm_on_host;
    driver->gemm_temporary_bytes = NULL;
    return gpu;
}

static uint32_t arguments_of_fixed_size(const qn_case_list *list) {
    const qn_call_info first = qn_case_describe(&list->item[0]);
    uint32_t fixed = UINT32_MAX;
    for (size_t i = 1; i < list->count; i++) {
        const qn_call_info info = qn_case_describe(&list->item[i]);
        for (int arg = 0; arg < QN_MAX_ARGS; arg++)
            if (info.arg[arg].count != first.arg[arg].count) fixed &= ~QN_ARG_BIT(arg);
    }
    return fixed;
}

/* The interpreter is slow, so it gets a few cases of each kernel, evenly spread over the small ones. */
static void check_some_cases(qn_gpu *gpu, qn_kernel kernel) {
    enum { CASES = 3, MOST_VALUES = 300 };
    qn_case_list *list = gpu_shared_cases(kernel);
    const uint32_t tables = arguments_of_fixed_size(list);
    size_t small = 0;
    for (size_t i = 0; i < list->count; i++) {
        const qn_call_info info = qn_case_describe(&list->item[i]);
        int64_t largest = 0;
        for (int arg = 0; arg < QN_MAX_ARGS; arg++)
            if (!(tables & QN_ARG_BIT(arg))) largest = QN_MAX(largest, info.arg[arg].count);
        if (largest <= MOST_VALUES) list->item[small++] = list->item[i];
    }
    CHECK(small > 0);
    for (size_t i = 1; i <= CASES; i++) gpu_check_case(gpu, list->item[(small * i - 1) / CASES]);
}

static void launch_once(qn_gpu *gpu, qn_case c) {
    const qn_call_info info = qn_case_describe(&c);
    qn_test_args args = {0};
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        if (info.arg[i].count > 0) args[i] = qn_test_alloc(qn_arg_bytes(&info.arg[i]), 1);
        if (args[i] && c.fill[i].kind != QN_FILL_NONE) qn_case_fill(args[i], &c, i, 0);
    }
    qn_test_launch(&gpu->base, c.kernel, c.params, args);
}

/* Two slices deep, and with two tasks in one group, so that each barrier has something to guard. A slice takes the
 * interpreter a second, so these are not launched again and compared with ref, as the others are. */
static void check_tiled_products(qn_gpu *gpu) {
    gpu->traits.max_groups = 1;
    launch_once(gpu, gpu_gemm_case(3, 33, 17));
    launch_once(gpu, gpu_conv_case(QN_KERNEL_CONV, 4, 16, 2, (qn_case_window){1, {2, 3}, PADDED_3X3}));
    launch_once(gpu, gpu_conv_case(QN_KERNEL_CONV_GRAD_INPUT, 16, 4, 2, (qn_case_window){1, {2, 3}, PADDED_3X3}));
    launch_once(gpu, gpu_conv_case(QN_KERNEL_CONV_GRAD_WEIGHT, 2, 16, 2, (qn_case_window){2, {3, 3}, PADDED_3X3}));
    launch_once(gpu, gpu_conv_case(QN_KERNEL_QCONV, 16, 16, 2, (qn_case_window){1, {2, 3}, PADDED_3X3}));
    launch_once(
        gpu, gpu_conv_case(QN_KERNEL_QCONV, 1, 68, 1,
                           (qn_case_window){1, {1, 1}, .kernel = {1, 5}, .pad_before = {0, 2}, .pad_after = {0, 2}}));
}

static void check_unrolled_loads(qn_gpu *gpu) {
    qn_case observe = gpu_shared_cases(QN_KERNEL_OBSERVE)->item[0];
    observe.params.observe.count = 41 * QN_GROUP + 3;
    launch_once(gpu, observe);
    qn_test_launch(
        &gpu->base, QN_KERNEL_QUANTIZE, (qn_params){.quantize = {5, 1, 1, QN_CODE_U8, {0, 255, -1, 9}}},
        (qn_test_args){BYTES(0, 0, 0, 0, 0),
                       BYTES(0, 0, 0, 0, 0), [QN_EPILOGUE_SCALE] = FLOATS(1), [QN_QUANTIZE_X] = FLOATS(1, 2, 3, 4, 5)});
}

/* Enough values for two groups, whose counts are then joined. */
static void check_joined_histogram(qn_gpu *gpu) {
    qn_case histogram = gpu_shared_cases(QN_KERNEL_HISTOGRAM)->item[0];
    histogram.params.histogram = (qn_histogram_params){1, 1 << 15};
    histogram.fill[QN_HISTOGRAM_USED] = qn_always(0); /* which spares the interpreter reading them */
    launch_once(gpu, histogram);
}

/* What only large or aligned tensors reach. A chain takes the interpreter a second, so each is launched once. */
static void check_wide_kernels(qn_gpu *gpu) {
    gpu->fewest_chained = 0;
    const qn_window window = qn_case_slide(&(qn_case_window){1, {3, 3}, PADDED_3X3, .stride = {2, 2}});
    const qn_pool_params maximum = {window, 16, QN_POOL_MAX, true};
    const qn_pool_params mean = {qn_case_slide(&(qn_case_window){2, {2, 3}, .kernel = {2, 3}}), 4, QN_POOL_MEAN, false};
    const qn_quantize_params by_row = {32, 2, 16, QN_CODE_I8, {-127, 127, -9, 9}};
    const struct {
        qn_kernel kernel;
        qn_params params;
    } launches[] = {
        {QN_KERNEL_COPY, {.copy = {{2, {5, 7}, {{1, 5}, {7, 1}}}, 4}}},
        {QN_KERNEL_QBINARY, {.qbinary = {{2, {3, 4}, {{4, 1}, {1, 0}}}, QN_QBINARY_ADD, by_row.bounds}}},
        {QN_KERNEL_LAYER_NORM, {.layer_norm = {3, 36, 1e-5F}}},
        {QN_KERNEL_LAYER_NORM, {.layer_norm = {1, QN_CHAIN_LONGEST_ROW + 1, 1e-5F}}},
        {QN_KERNEL_LAYER_NORM_GRAD, {.layer_norm = {3, 36, 1e-5F}}},
        {QN_KERNEL_LAYER_NORM_GRAD, {.layer_norm = {3, 5, 1e-5F}}},
        {QN_KERNEL_SOFTMAX, {.softmax = {3, 19, 1, false}}},
        {QN_KERNEL_SOFTMAX, {.softmax = {3, 19, 1, true}}},
        {QN_KERNEL_POOL_GRAD, {.pool = maximum}},
        {QN_KERNEL_QPOOL, {.qpool = {mean, true, by_row.bounds}}},
        {QN_KERNEL_QUANTIZE, {.quantize = by_row}},
        {QN_KERNEL_DEQUANTIZE, {.quantize = by_row}},
        {QN_KERNEL_GATHER, {.gather = {1, 2, 3, 4, 4, 4}}},
    };
    for (int i = 0; i < QN_COUNTOF(launches); i++) {
        qn_case c = gpu_shared_cases(launches[i].kernel)->item[0];
        c.params = launches[i].params;
        c.omitted = c.kernel == QN_KERNEL_QUANTIZE ? QN_ARG_BIT(QN_EPILOGUE_RANGE) : 0;
        launch_once(gpu, c);
    }
}

static void check_other_products(qn_gpu *gpu) {
    const qn_case_window window = {2, {5, 7}, PADDED_3X3, .stride = {2, 1}};
    for (int i = 1; i < QN_COUNTOF(gpu_products); i++)
        gpu_check_case(gpu, gpu_conv_case(gpu_products[i], 6, 9, 3, window));
    gpu->fewest_library_weights = 0;
    gpu->traits.library = "the host";
    gpu->traits.library_convolves = true;
    for (int i = 1; i < QN_COUNTOF(gpu_products); i++)
        gpu_check_case(gpu, gpu_conv_case(gpu_products[i], 1, 5, 1, window));
    gpu->traits.library = NULL;
}

QN_TEST(Oclgrind, FindsNothingInAnyEntryPoint) {
    if (!getenv(INSIDE)) {
        const char *log = log_of("FindsNothingInAnyEntryPoint");
        CHECK_THAT(!log[0], "%s", log);
        return;
    }
    qn_gpu *gpu = open_oclgrind();
    for (int kernel = 0; kernel < QN_KERNEL_COUNT; kernel++) {
        bool is_product = false;
        for (int i = 0; i < QN_COUNTOF(gpu_products); i++) is_product |= gpu_products[i] == (qn_kernel)kernel;
        const bool is_on_rows =
            kernel == QN_KERNEL_SOFTMAX || kernel == QN_KERNEL_LAYER_NORM || kernel == QN_KERNEL_LAYER_NORM_GRAD;
        if (!is_product && !is_on_rows && gpu->base.has_fast_form[kernel]) check_some_cases(gpu, (qn_kernel)kernel);
    }
    check_unrolled_loads(gpu);
    check_joined_histogram(gpu);
    check_wide_kernels(gpu);
    check_other_products(gpu);
    check_tiled_products(gpu);
    for (int i = 0; i < QN_PORTABLE_ENTRY_COUNT; i++) CHECK_THAT(entry_ran[i], "%s did not run", qn_entries[i].symbol);
}

static void launch_mask(qn_gpu *gpu, qn_mem y, qn_mem x, qn_mem mask) {
    const qn_call *call = gpu_prepare(gpu, &(qn_call){QN_KERNEL_MASK, {.mask = {2}}, .arg = {y, x, mask}});
    CHECK_OK(gpu->base.ops->launch(&gpu->base, call, (qn_mem){0}));
    CHECK_OK(gpu->base.ops->finish(&gpu->base));
}

QN_TEST(Oclgrind, FindsFaultsMadeOnPurpose) {
    if (!getenv(INSIDE)) {
        const char *log = log_of("FindsFaultsMadeOnPurpose");
        CHECK_CONTAINS(log, "data race");
        CHECK_CONTAINS(log, "Invalid write");
        CHECK_CONTAINS(log, "Uninitialized value");
        CHECK_CONTAINS(log, "CL_INVALID_VALUE");
        return;
    }
    qn_gpu *gpu = open_oclgrind();
    const qn_mem x = gpu_allocate(gpu, 3 * sizeof(float)), mask = gpu_allocate(gpu, 2);
    CHECK_OK(qn_mem_upload(x, (float[]){1, 2, 3}, x.buffer->bytes));
    CHECK_OK(qn_mem_upload(mask, (uint8_t[]){1, 1}, 2));
    launch_mask(gpu, (qn_mem){x.buffer, sizeof(float)}, x, mask);
    launch_mask(gpu, gpu_allocate(gpu, sizeof(float)), x, mask);
    launch_mask(gpu, x, gpu_allocate(gpu, 2 * sizeof(float)), mask);
    char too_much[3];
    CHECK_EQ(gpu->base.ops->download(&gpu->base, too_much, mask, sizeof too_much), QN_ERR_DEVICE);
}
