/* Loading a back end's module, and what a user is told when that fails. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "cases/gpu/gpu_support.h"
#include "gpu/module.h"
#include "harness/notation.h"

typedef struct module_image {
    char *bytes;
    size_t size;
} module_image;

static module_image read_module(const char *device_name) {
    const char *path = qn_test_built_path(qn_test_format("quench-%s.so", device_name));
    if (access(path, R_OK) != 0) qn_test_skip("%s was left out of this build", device_name);
    uint8_t *bytes = NULL;
    size_t size = 0;
    CHECK_OK(qn_file_read(&bytes, &size, path, SIZE_MAX));
    return (module_image){qn_test_own(bytes, qn_free), size};
}

static char *find(module_image image, const char *from, const char *text) {
    const size_t length = strlen(text);
    for (size_t at = (size_t)(from - image.bytes); at + length <= image.size; at++)
        if (image.bytes[at] == text[0] && memcmp(image.bytes + at, text, length) == 0) return image.bytes + at;
    return NULL;
}

static char *find_first(module_image image, const char *text) {
    char *found = find(image, image.bytes, text);
    CHECK_THAT(found, "the module lacks \"%s\"", text);
    return found;
}

/* Saves a changed module, and names it relative to the test program's folder. */
static qn_gpu_module save_module(module_image image) {
    const char *path = qn_test_temp_path("changed.so"), *file = path;
    CHECK_OK(qn_file_write(path, image.bytes, image.size));
    for (const char *c = qn_test_built_path(""); *c; c++)
        if (*c == '/') file = qn_test_format("../%s", file);
    return (qn_gpu_module){.file = file, .needs = "a driver"};
}

QN_TEST(GpuModule, SaysWhichFileIsMissing) {
    int count = 1;
    CHECK_FAILS(qn_gpu_module_count(&count, &(qn_gpu_module){.file = "quench-absent.so"}), QN_ERR_DEVICE,
                qn_test_built_path("quench-absent.so is missing"));
    CHECK_EQ(count, 0);
}

GPU_TEST(GpuModule, RefusesAnotherVersion) {
    gpu_open(device_name);
    const module_image image = read_module(device_name);
    find_first(image, " (interface ")[2] = 'I';
    qn_gpu_module module = save_module(image);
    int count = 0;
    CHECK_FAILS(qn_gpu_module_count(&count, &module), QN_ERR_DEVICE, qn_test_format("built for %s (Int", qn_version()));
}

GPU_TEST(GpuModule, SaysWhichLibraryIsMissing) {
    const module_image image = read_module(device_name);
    find_first(image, strcmp(device_name, "cuda") == 0 ? "libcuda.so.1" : "libOpenCL.so.1")[3] = 'X';
    qn_gpu_module module = save_module(image);
    int count = 0;
    CHECK_FAILS(qn_gpu_module_count(&count, &module), QN_ERR_DEVICE, "which needs a driver (libX");
}

/* Drivers read their environment once, so this takes a new process. */
static void check_reason(const char *device_name, const char *variable, const char *reason) {
    const char *filter = qn_test_format("--gtest_filter=Harness.OpensTheNamedDevice/%s", device_name);
    const qn_test_process run =
        qn_test_spawn((const char *[]){qn_test_built_path("quench_tests"), filter, NULL},
                      (const char *[]){variable, "OCL_ICD_FILENAMES=", "QUENCH_REQUIRE_DEVICES=", NULL});
    CHECK_EQ(run.status, 0);
    CHECK_CONTAINS(run.out, reason);
}

GPU_TEST(GpuModule, SaysThatThereIsNoDevice) {
    gpu_open(device_name);
    if (strcmp(device_name, "cuda") == 0)
        check_reason(device_name, "CUDA_VISIBLE_DEVICES=-1", "the NVIDIA driver sees no device");
    else
        check_reason(device_name, qn_test_format("OCL_ICD_VENDORS=%s", qn_test_temp_path("")), "no OpenCL platform");
}

CUDA_TEST(GpuModule, SaysThatTheDriverIsTooOld) {
    gpu_open_standin(device_name, NULL);
    check_reason(device_name, "QUENCH_STANDIN_FAULT=old-driver", "and this build needs");
}

CUDA_TEST(GpuModule, NeedsNeitherStubsNorTheRuntimeLibrary) {
    const module_image image = read_module(device_name);
    find_first(image, "libcublas.so.");
    CHECK(!find(image, image.bytes, "/stubs"));
    CHECK(!find(image, image.bytes, "libcudart"));
}

/* One entry point's PTX, from its parameters to the next entry point. */
static const char *ptx_of(module_image image, const char *symbol) {
    const char *start = strchr(find_first(image, qn_test_format(".entry %s(", symbol)), '(');
    const char *next = strstr(start, ".entry ");
    return next ? qn_test_format("%.*s", (int)(next - start), start) : start;
}

static int occurrences(const char *text, const char *end, const char *part) {
    int count = 0;
    for (text = strstr(text, part); text && text < end; text = strstr(text + 1, part)) count++;
    return count;
}

/* Counts the entry points in the PTX that has this one. */
static int entries_beside(module_image image, const char *symbol) {
    const char *ptx = find_first(image, qn_test_format(".entry %s(", symbol));
    while (ptx[-1]) ptx--;
    return occurrences(ptx, ptx + strlen(ptx), ".entry ");
}

CUDA_TEST(GpuModule, HasTheArgumentsThatTheLauncherPasses) {
    const module_image image = read_module(device_name);
    CHECK_EQ(entries_beside(image, "quench_merged"), QN_FIRST_TENSOR_ENTRY);
    CHECK_EQ(entries_beside(image, "quench_gemm_tensor"), QN_ENTRY_COUNT - QN_FIRST_TENSOR_ENTRY);
    for (const qn_entry_info *entry = qn_entries; entry < qn_entries + QN_ENTRY_COUNT; entry++) {
        const char *text = ptx_of(image, entry->symbol), *end = strchr(text, ')');
        const char *params = strstr(text, qn_test_format(".param .align 4 .b8 %s_param_%d[%zu]", entry->symbol,
                                                         entry->places, entry->params_bytes));
        CHECK_THAT(params && params < end && occurrences(text, params, ".param .u64 ") == entry->places &&
                       occurrences(text, end, ".param ") == entry->places + 1,
                   "%s takes %d pointers and %zu bytes, not %.*s", entry->symbol, entry->places, entry->params_bytes,
                   (int)(end - text), text);
        CHECK_CONTAINS(text, qn_test_format(".maxntid %d", QN_GROUP));
    }
}

/* The stand-in runs the sources, so only the PTX shows what nvcc made of them. Without ".rn", a multiplication and an
 * addition may be fused. */
CUDA_TEST(GpuModule, RoundsEveryOperationOnItsOwn) {
    static const char *const forbidden[] = {"mul.f32", "add.f32", "sub.f32", "div.full", ".approx", ".ftz"};
    const module_image image = read_module(device_name);
    for (const qn_entry_info *entry = qn_entries; entry < qn_entries + QN_ENTRY_COUNT; entry++) {
        const char *text = ptx_of(image, entry->symbol);
        const char *end = text + strlen(text); /* counts in local memory come out the same in any order */
        CHECK_THAT(occurrences(text, end, "atom.") == occurrences(text, end, "atom.shared.add.u32") &&
                       !strstr(text, "\tred."),
                   "%s uses atomics", entry->symbol);
        if (entry->id == QN_ENTRY_softmax || entry->id == QN_ENTRY_cross_entropy) continue; /* exp and log */
        /* A chain has the exponentials of one softmax. */
        const char *power = "ex2.approx.ftz.f32";
        const int powers = strstr(entry->symbol, "_chain") ? occurrences(text, end, power) : 0;
        CHECK(powers <= QN_CHAIN_VALUES);
        for (int i = 0; i < QN_COUNTOF(forbidden); i++)
            CHECK_THAT(occurrences(text, end, forbidden[i]) == (strstr(power, forbidden[i]) ? powers : 0), "%s uses %s",
                       entry->symbol, forbidden[i]);
    }
    const char *optimizer = ptx_of(image, "quench_optimizer");
    CHECK(strstr(optimizer, "div.rn.f32") && strstr(optimizer, "sqrt.rn.f32") && !strstr(optimizer, "fma."));
}

static void check_instructions(const char *ptx, const char *instructions) {
    for (char **instruction = qn_test_split(instructions, " "); *instruction; instruction++)
        CHECK_THAT(strstr(ptx, *instruction), "a kernel lacks %s", *instruction);
}

CUDA_TEST(GpuModule, UsesTensorCoresAndWideLoads) {
    static const struct {
        const char *symbol, *everywhere, *on_hopper;
    } kernels[] = {
        {"quench_qconv_tensor", "m16n8k32.row.col.s32.u8.s8.s32 x4.shared", "k32.s32.u8.s8"},
        {"quench_grad_input_tensor", "m16n8k16.row.col.f32.bf16 x4.shared st.global.v4", "k16.f32.bf16"},
        {"quench_grad_weight_tensor", "m16n8k16.row.col.f32.bf16 x4.trans st.global.v4", "k16.f32.bf16"},
    };
    const module_image image = read_module(device_name);
    char *hopper = find(image, image.bytes, ".target sm_90a"); /* unless the build left 90 out */
    for (int i = 0; i < QN_COUNTOF(kernels); i++)
        for (int width = QN_SLAB; width <= QN_WIDEST_TILE; width *= 2) {
            const char *symbol = qn_test_format("%s_%d", kernels[i].symbol, width);
            check_instructions(ptx_of(image, symbol), qn_test_format("cp.async.cg %s", kernels[i].everywhere));
            if (hopper)
                check_instructions(ptx_of((module_image){hopper, strlen(hopper)}, symbol),
                                   qn_test_format("m64n%d%s", width, kernels[i].on_hopper));
        }
    check_instructions(ptx_of(image, "quench_qmatmul_tensor"), "m16n8k16.row.col.f32.bf16");
    check_instructions(ptx_of(image, "quench_gemm_tensor"), "m16n8k16.row.col.f32.bf16 ld.global.v4");
    check_instructions(ptx_of(image, "quench_qconv_dot"), "dp4a ld.global.v4 ld.shared.v4");
    check_instructions(ptx_of(image, "quench_narrow"), "ld.global.v4 st.global.v4");
    for (char **name = qn_test_split("chain_wide chain_summing optimizer quantize_runs max_pool max_pool_grad", " ");
         *name; name++)
        check_instructions(ptx_of(image, qn_test_format("quench_%s", *name)), "ld.global.v4 st.global.v4");
    check_instructions(ptx_of(image, "quench_observe"), "ld.global.v4");
    check_instructions(ptx_of(image, "quench_quantize_wide"), "ld.global.v4");
}

/* Otherwise every test would pass on the slower path, and only skip that of wgmma. */
CUDA_TEST(GpuModule, FindsWgmmaWhereTheDeviceAndTheBuildHaveIt) {
    const qn_gpu *gpu = gpu_open(device_name);
    const module_image image = read_module(device_name);
    const bool has_it = strstr(gpu->base.description, "capability 9.0") && find(image, image.bytes, ".target sm_90a");
    CHECK_EQ(gpu->traits.best_path == QN_PATH_WGMMA, has_it);
}

/* Spills happen after the PTX; there, a build with QUENCH_WERROR refuses them. */
CUDA_TEST(GpuModule, KeepsEveryArrayInRegisters) {
    const module_image image = read_module(device_name);
    for (const qn_entry_info *entry = qn_entries; entry < qn_entries + QN_ENTRY_COUNT; entry++)
        CHECK_THAT(!strstr(ptx_of(image, entry->symbol), ".local"), "%s uses local memory", entry->symbol);
}
