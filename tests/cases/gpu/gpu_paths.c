/* The convolutions on tensor cores and on dot products, and their self-checks. Parity runs only a device's best path.
 */
#include "cases/gpu/gpu_support.h"
#include "device/describe.h"
#include "gpu/lower.h"

static const qn_kernel on_tensor_cores[] = {QN_KERNEL_QCONV, QN_KERNEL_CONV_GRAD_INPUT, QN_KERNEL_CONV_GRAD_WEIGHT};

static const qn_gpu_driver *sound;
static int launches[QN_ENTRY_COUNT];
static size_t most_local_bytes;

static qn_status count_and_enqueue(qn_gpu_session *session, const qn_gpu_launch *launch) {
    launches[launch->entry->id]++;
    most_local_bytes = QN_MAX(most_local_bytes, launch->local_bytes);
    return sound->enqueue(session, launch);
}

static qn_gpu *open_on(const char *device_name, qn_gpu_path path) {
    qn_gpu *gpu = gpu_open(device_name);
    if (gpu->traits.best_path < path) qn_test_skip("the device lacks that path");
    gpu->traits.best_path = path;
    gpu->clock = NULL;
    sound = gpu->driver;
    gpu_own_driver(gpu)->enqueue = count_and_enqueue;
    memset(launches, 0, sizeof launches);
    most_local_bytes = 0;
    return gpu;
}

/* Both widths of tile, several of each kind and ragged ones, more slices than pipeline slots, and inputs that no tap
 * reads. */
static void check_shapes(qn_gpu *gpu, int kernels) {
    static const struct {
        int in_channels, out_channels;
        qn_case_window window;
    } shapes[] = {
        {3, 36, {2, {15, 17}, .kernel = {5, 3}, .stride = {2, 2}, .pad_before = {2, 1}, .pad_after = {2, 1}}},
        {64, 40, {1, {3, 4}, PADDED_3X3}},
        {132, 133, {1, {3, 3}, .kernel = {1, 1}, .stride = {2, 1}}},
        {8, 8, {1, {7, 8}, .kernel = {2, 2}, .stride = {3, 3}}},
        {272, 136, {1, {3, 3}, .kernel = {1, 1}}},
        {16, 66, {1, {12, 12}, .kernel = {2, 1}}},
        {7, 72, {1, {5, 8}, .kernel = {2, 3}, .stride = {1, 4}, .dilation = {3, 2}, .pad_before = {1, 3}}},
    };
    for (int k = 0; k < kernels; k++)
        for (int i = 0; i < QN_COUNTOF(shapes); i++)
            gpu_check_case(gpu, gpu_conv_case(on_tensor_cores[k], shapes[i].in_channels, shapes[i].out_channels, 1,
                                              shapes[i].window));
}

static void check_tensor_cores(qn_gpu *gpu) {
    gpu->traits.processors = 1; /* so that small layers are worth wide tiles */
    check_shapes(gpu, QN_COUNTOF(on_tensor_cores));
    qn_case of_floats =
        gpu_conv_case(QN_KERNEL_CONV_GRAD_WEIGHT, 20, 66, 1, (qn_case_window){1, {12, 12}, .kernel = {2, 1}});
    of_floats.omitted = QN_ARG_BIT(QN_CONV_GRAD_WEIGHT_X_SCALE) | QN_ARG_BIT(QN_CONV_GRAD_WEIGHT_X_ZERO);
    of_floats.fill[QN_CONV_GRAD_WEIGHT_X] = qn_uniform(-1, 1);
    gpu_check_case(gpu, of_floats);
    for (int entry = QN_FIRST_TENSOR_ENTRY; entry <= QN_ENTRY_grad_weight_tensor_128; entry++)
        CHECK_THAT(launches[entry] > 0, "%s was not launched", qn_entries[entry].symbol);
}

CUDA_TEST(GpuPaths, WgmmaAgreesWithRef) { check_tensor_cores(open_on(device_name, QN_PATH_WGMMA)); }
CUDA_TEST(GpuPaths, MmaAgreesWithRef) { check_tensor_cores(open_on(device_name, QN_PATH_MMA)); }

/* Those of compute capability 8.0, and of 8.6, 8.9 and 12.0. CUDA takes a KiB more for each group. */
CUDA_TEST(GpuPaths, TwoGroupsFitASmallerMultiprocessor) {
    for (const size_t *kibibytes = (const size_t[]){164, 100, 0}; *kibibytes; kibibytes++) {
        qn_gpu *gpu = open_on(device_name, QN_PATH_MMA);
        gpu->traits.processors = 1;
        gpu->traits.local_bytes_per_processor = *kibibytes << 10;
        for (int k = 0; k < QN_COUNTOF(on_tensor_cores); k++)
            gpu_check_case(gpu, gpu_conv_case(on_tensor_cores[k], 80, 72, 1, (qn_case_window){1, {2, 2}, PADDED_3X3}));
        CHECK(most_local_bytes > 0 && 2 * (most_local_bytes + 1024) <= *kibibytes << 10);
    }
}

/* The sums of the largest products pass 2^24, where a float no longer holds them. */
CUDA_TEST(GpuPaths, DeepStacksOfCodesAreExact) {
    qn_gpu *gpu = open_on(device_name, QN_PATH_MMA);
    qn_case c = gpu_shared_cases(QN_KERNEL_QMATMUL)->item[0];
    c.params.qmatmul = (qn_qmatmul_params){1, 3, 5, 777, .bounds = c.params.qmatmul.bounds};
    c.omitted &= ~QN_ARG_BIT(QN_QMATMUL_SUMS);
    c.fill[QN_QMATMUL_A] = c.fill[QN_QMATMUL_B] = qn_uniform(250, 255);
    c.fill[QN_QMATMUL_A_ZERO] = c.fill[QN_QMATMUL_B_ZERO] = qn_uniform(0, 0);
    gpu_check_case(gpu, c);
    CHECK(launches[QN_ENTRY_qmatmul_tensor] > 0);
}

CUDA_TEST(GpuPaths, TheGradientsOfLargeDenseLayersGoToTheLibrary) {
    qn_gpu *gpu = open_on(device_name, QN_PATH_MMA);
    gpu->fewest_library_weights = 0;
    for (int k = 1; k < QN_COUNTOF(on_tensor_cores); k++) {
        const qn_case c = gpu_conv_case(on_tensor_cores[k], 24, 40, 1, (qn_case_window){150, {1, 1}, .kernel = {1, 1}});
        gpu_check_case(gpu, c); /* which includes the self-check of our own kernel */
        memset(launches, 0, sizeof launches);
        gpu_check_case(gpu, c);
        CHECK(launches[QN_ENTRY_narrow] > 0 &&
              launches[QN_ENTRY_grad_input_tensor_64] + launches[QN_ENTRY_grad_weight_tensor_64] == 0);
    }
    for (int transposes = 0; transposes < 4; transposes++) {
        qn_case c = gpu_gemm_case(16, 24, 40);
        c.params.gemm.transpose_a = transposes & 1;
        c.params.gemm.transpose_b = transposes >> 1;
        memset(launches, 0, sizeof launches);
        gpu_check_case(gpu, c);
        CHECK(launches[QN_ENTRY_narrow] > 0);
    }
}

/* Time passes only as one of the two contenders is launched. */
static double clock_of_ours(void) { return launches[QN_ENTRY_qconv_tensor_64]; }
static double clock_of_library(void) { return launches[QN_ENTRY_requantize]; }

CUDA_TEST(GpuPaths, TheFasterOfOurKernelAndTheLibraryIsKept) {
    for (int ours_is_slow = 0; ours_is_slow < 2; ours_is_slow++) {
        qn_gpu *gpu = open_on(device_name, QN_PATH_MMA);
        const qn_case c = gpu_conv_case(QN_KERNEL_QCONV, 16, 16, 1, (qn_case_window){2, {2, 2}, .kernel = {1, 1}});
        gpu->fewest_library_weights = 0;
        gpu->clock = ours_is_slow ? clock_of_ours : clock_of_library;
        gpu_check_case(gpu, c);
        memset(launches, 0, sizeof launches);
        gpu_check_case(gpu, c);
        CHECK_EQ(launches[QN_ENTRY_requantize] > 0, ours_is_slow);
        CHECK_EQ(launches[QN_ENTRY_qconv_tensor_64] > 0, !ours_is_slow);
        CHECK_EQ(gpu->base.bytes_in_use, 0);
    }
}

GPU_TEST(GpuPaths, DotProductsAgreeWithRef) {
    check_shapes(open_on(device_name, QN_PATH_DOT), 1);
    CHECK(launches[QN_ENTRY_qconv_dot] > 0 && launches[QN_ENTRY_qconv_tensor_64] == 0);
}

CUDA_TEST(GpuPaths, OneGroupCanTakeEveryTile) {
    qn_gpu *gpu = gpu_open(device_name);
    gpu->traits.max_groups = 1;
    for (int k = 0; k < QN_COUNTOF(on_tensor_cores); k++)
        gpu_check_case(gpu, gpu_conv_case(on_tensor_cores[k], 16, 8, 1, (qn_case_window){2, {12, 12}, PADDED_3X3}));
}

CUDA_TEST(GpuPaths, FollowTheComputeCapability) {
    gpu_set_variable("QUENCH_STANDIN_CAPABILITY", "75");
    const qn_gpu *old = gpu_open_standin(device_name, NULL);
    CHECK(old->traits.best_path == QN_PATH_DOT && !old->base.has_bf16);
    for (const char *const *capability = (const char *const[]){"80", "120", NULL}; *capability; capability++) {
        gpu_set_variable("QUENCH_STANDIN_CAPABILITY", *capability);
        const qn_gpu *gpu = gpu_open(device_name);
        CHECK(gpu->traits.best_path == QN_PATH_MMA && gpu->base.has_bf16);
    }
}

CUDA_TEST(GpuPaths, OldCardsUnfoldOnlyLargeLayers) {
    qn_gpu *gpu = open_on(device_name, QN_PATH_DOT);
    gpu_check_case(gpu, gpu_conv_case(QN_KERNEL_QCONV, 512, 256, 1, (qn_case_window){1, {1, 2}, .kernel = {1, 1}}));
    CHECK(launches[QN_ENTRY_unfold_codes] > 0 && launches[QN_ENTRY_qconv_dot] == 0);
}

/* The selftest looks for a fallback last, so here the values were right. */
static void check_falls_back(const char *device_name, const char *fault, int notes_wanted, const char *const *next) {
    qn_gpu *gpu = gpu_open_standin(device_name, NULL);
    if (gpu->traits.best_path != QN_PATH_WGMMA) qn_test_skip("the build leaves out architecture 90");
    gpu_set_variable("QUENCH_STANDIN_FAULT", fault);
    for (int k = 0; k < QN_COUNTOF(on_tensor_cores); k++) {
        const gpu_notes *notes = gpu_keep_notes(gpu);
        for (int use = 0; use < 2; use++) {
            const qn_case c =
                gpu_conv_case(on_tensor_cores[k], 8, 36, 1, (qn_case_window){1, {2, 3}, .kernel = {1, 1}});
            const qn_kernel_report report = gpu_run_case(gpu, c);
            CHECK_CONTAINS(report.first_failure, "fell back from a fast path");
        }
        CHECK_EQ(notes->count, notes_wanted);
        CHECK_CONTAINS(notes->last,
                       qn_test_format("miscomputed %s from 8 to 36 channels", qn_kernel_name(on_tensor_cores[k])));
        CHECK_CONTAINS(notes->last, qn_test_format("using the %s kernel", next[k]));
    }
    CHECK_EQ(gpu->base.bytes_in_use, 0);
    gpu->base.fallbacks = 0;
}

CUDA_TEST(SelfCheck, ReplacesWgmmaByMma) {
    check_falls_back(device_name, "wgmma", 1, (const char *[]){"mma", "mma", "mma"});
}

CUDA_TEST(SelfCheck, ReplacesTensorCoresThatMiscompute) {
    check_falls_back(device_name, "tensor-cores", 2, (const char *[]){"dot-product", "portable", "portable"});
}

QN_TEST(GpuPaths, DivisorsHoldForEveryIndex) {
    static const qn_index values[] = {1, 2, 3, 7, 49, 112, 65535, 65537, (1U << 30) + 1, INT32_MAX};
    for (int i = 0; i < QN_COUNTOF(values); i++) {
        const qn_divisor by = qn_gpu_divisor(values[i]);
        const qn_index last = INT32_MAX / by.value * by.value,
                       hardest[] = {0, by.value - 1, by.value, last - 1, last, INT32_MAX};
        for (int k = 0; k < QN_COUNTOF(hardest); k++)
            CHECK_EQ((uint64_t)hardest[k] * by.multiplier >> by.shift, (uint64_t)(hardest[k] / by.value));
    }
}
