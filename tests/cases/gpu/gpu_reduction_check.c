/* A device whose groups of threads combine their values wrongly must be refused. */
#include "cases/gpu/gpu_support.h"
#include "harness/jobs.h"

static qn_status (*sound_enqueue)(qn_gpu_session *, const qn_gpu_launch *);
static int spoiled_entry, spoiled_place, reductions;

/* Like a compiler that loses the first thread's own value, it keeps the kernel from seeing x[0]. */
static qn_status lose_first_value(qn_gpu_session *session, const qn_gpu_launch *launch) {
    reductions += launch->entry->id == QN_ENTRY_reduce;
    if ((int)launch->entry->id != spoiled_entry) return sound_enqueue(session, launch);
    const qn_mem x = launch->place[spoiled_place];
    float first = 0;
    QN_TRY(qn_mem_download(&first, x, sizeof first));
    QN_TRY(qn_mem_upload(x, &(float){0}, sizeof first));
    QN_TRY(sound_enqueue(session, launch));
    return qn_mem_upload(x, &first, sizeof first);
}

static qn_gpu *intercept(qn_gpu *gpu) {
    sound_enqueue = gpu->driver->enqueue;
    gpu_own_driver(gpu)->enqueue = lose_first_value;
    spoiled_entry = -1;
    reductions = 0;
    return gpu;
}

GPU_TEST(SelfCheck, RefusesADeviceThatLosesAThreadsValue) {
    static const struct {
        qn_entry entry;
        int place_of_x;
        const char *complaint;
    } faults[] = {{QN_ENTRY_reduce, QN_REDUCE_X, "a sum came out as 131327, not 131328"},
                  {QN_ENTRY_join_ranges, 1, "a least value came out as -510, not -1024"},
                  {QN_ENTRY_quantize, QN_QUANTIZE_X, "a least value came out as -510, not -1024"},
                  {QN_ENTRY_quantize_wide, QN_QUANTIZE_X, "a least value came out as -510, not -1024"}};
    qn_context *context = qn_test_context(device_name);
    const qn_gpu *gpu = intercept((qn_gpu *)context->device);
    qn_model *model = qn_test_apply(qn_test_model("input x[?,3]; y = Gemm x w[3,2]"), "prepare", "");
    for (int i = 0; i < QN_COUNTOF(faults); i++) {
        spoiled_entry = (int)faults[i].entry;
        spoiled_place = faults[i].place_of_x;
        CHECK_FAILS(qn_calibrate(NULL, context, model, qn_test_data("x[2,3]"), qn_test_options("")), QN_ERR_DEVICE,
                    "miscomputes reductions within a group of threads");
        CHECK_CONTAINS(qn_last_error(), faults[i].complaint);
        CHECK_CONTAINS(qn_last_error(), gpu->base.description);
        CHECK_EQ(gpu->base.bytes_in_use, 0);
    }
}

GPU_TEST(SelfCheck, TriesTheReductionsOnce) {
    qn_gpu *gpu = intercept(gpu_open(device_name));
    const qn_case mask = gpu_shared_cases(QN_KERNEL_MASK)->item[0];
    CHECK_EQ(reductions, 0);
    gpu_check_case(gpu, mask);
    const int first = reductions;
    gpu_check_case(gpu, mask);
    CHECK(first > 0 && reductions == first);
    CHECK_EQ(gpu->base.bytes_in_use, 0);
}
