/* The selftest itself: it must catch each kind of fault, and its cases must reach what they claim to. */
#include "jobs/tools/selftest.h"

#include "device/cases.h"
#include "harness/harness.h"

enum { WORKSPACE_BYTES = 64 };

/* Ref, with a fault that strikes after each launch. */
static const qn_device_ops *sound_ops;
static void (*fault)(qn_device *device, const qn_call *call, uint8_t *workspace);

static qn_status prepare_with_workspace(qn_device *device, qn_call *call) {
    QN_TRY(sound_ops->prepare(device, call));
    call->workspace_bytes = WORKSPACE_BYTES;
    return QN_OK;
}

static qn_status launch_with_fault(qn_device *device, const qn_call *call, qn_mem workspace) {
    if (!fault) return QN_OK; /* writes nothing at all */
    QN_TRY(sound_ops->launch(device, call, workspace));
    fault(device, call, qn_mem_address(workspace));
    return QN_OK;
}

static float *first_output(const qn_call *call) { return qn_mem_address(call->arg[0]); }
static float *output_end(const qn_call *call) { return first_output(call) + qn_call_describe(call).arg[0].count; }

#define FAULT(name, statement)                                                                                         \
    static void name(qn_device *device, const qn_call *call, uint8_t *workspace) {                                     \
        (void)device, (void)call, (void)workspace;                                                                     \
        statement;                                                                                                     \
    }

static int launch_count;

FAULT(use_workspace, memset(workspace, 0, WORKSPACE_BYTES))
FAULT(off_by_one_ulp, output_end(call)[-1] = nextafterf(output_end(call)[-1], INFINITY))
FAULT(off_by_one_code, *(uint8_t *)qn_mem_address(call->arg[0]) ^= 1)
FAULT(off_by_a_thousandth, output_end(call)[-1] *= 1.001F)
FAULT(not_a_number, *first_output(call) = NAN)
FAULT(overrun, *output_end(call) = 0)
FAULT(underrun, first_output(call)[-1] = 0)
FAULT(overrun_workspace, workspace[WORKSPACE_BYTES] = 0)
FAULT(read_workspace, *first_output(call) += 0 * *(float *)workspace)
FAULT(change_input, *(uint8_t *)qn_mem_address(call->arg[QN_GEMM_A]) ^= 1)
FAULT(fall_back, device->fallbacks++)
FAULT(vary, *first_output(call) = nextafterf(*first_output(call), launch_count++ % 2 ? INFINITY : -INFINITY))

/* As if it had kept an input from its first launch: every later one repeats the first output. */
static void stay_stale(qn_device *device, const qn_call *call, uint8_t *workspace) {
    (void)device, (void)workspace;
    static float first;
    if (!call->state) first = *first_output(call);
    ((qn_call *)call)->state = &first;
    *first_output(call) = first;
}

static qn_kernel_report selftest_with(void (*chosen)(qn_device *, const qn_call *, uint8_t *), qn_kernel kernel) {
    qn_device *device = qn_test_open_device("ref");
    sound_ops = device->ops;
    fault = chosen;
    qn_device_ops faulty_ops = *sound_ops;
    faulty_ops.prepare = prepare_with_workspace;
    faulty_ops.launch = launch_with_fault;
    device->ops = &faulty_ops;
    qn_kernel_report report;
    const qn_status status = qn_selftest_kernel(&report, device, kernel);
    device->ops = sound_ops;
    device->fallbacks = 0;
    CHECK_OK(status);
    CHECK_EQ(device->bytes_in_use, 0);
    return report;
}

QN_TEST(Selftest, CatchesEachKindOfFault) {
    const struct {
        void (*fault)(qn_device *, const qn_call *, uint8_t *);
        qn_kernel kernel;
        const char *message;
    } rows[] = {
        {NULL, QN_KERNEL_OBSERVE, "launch 1: range[0] is"},
        {off_by_one_ulp, QN_KERNEL_OBSERVE, "range[1] is"},
        {off_by_one_code, QN_KERNEL_LOOKUP, "y[0] is"},
        {off_by_a_thousandth, QN_KERNEL_GEMM, "y[0] is"},
        {not_a_number, QN_KERNEL_GEMM, "y[0] is nan"},
        {overrun, QN_KERNEL_GEMM, "wrote past y"},
        {underrun, QN_KERNEL_GEMM, "wrote before y, at byte -4"},
        {overrun_workspace, QN_KERNEL_GEMM, "wrote past the workspace"},
        {read_workspace, QN_KERNEL_GEMM, "nan"},
        {change_input, QN_KERNEL_GEMM, "changed the input a"},
        {fall_back, QN_KERNEL_GEMM, "fell back"},
        {vary, QN_KERNEL_GEMM, "launch 3: y differs"},
        {stay_stale, QN_KERNEL_GEMM, "launch 2: y[0] is"},
    };
    for (int i = 0; i < QN_COUNTOF(rows); i++) {
        const qn_kernel_report report = selftest_with(rows[i].fault, rows[i].kernel);
        CHECK_THAT(report.failures > report.cases / 2, "fault %d failed %d of %d cases", i, report.failures,
                   report.cases);
        CHECK_CONTAINS(report.first_failure, rows[i].message);
        CHECK_CONTAINS(report.first_failure, "seed");
    }
}

QN_TEST(Selftest, AllowsRoundingInCloseKernelsAndUseOfTheWorkspace) {
    CHECK_EQ(selftest_with(off_by_one_ulp, QN_KERNEL_GEMM).failures, 0);
    const qn_kernel_report report = selftest_with(use_workspace, QN_KERNEL_GEMM);
    CHECK(report.failures == 0 && report.seconds > 0);
}

QN_TEST(Selftest, LeavesLargeCasesOutOnACheckingDevice) {
    qn_device *device = qn_test_open_device("ref");
    qn_kernel_report all, small;
    CHECK_OK(qn_selftest_kernel(&all, device, QN_KERNEL_MASK));
    device->separate_buffers = true;
    CHECK_OK(qn_selftest_kernel(&small, device, QN_KERNEL_MASK));
    CHECK(small.failures == 0 && small.cases > 0 && small.cases < all.cases);
}

static void release_cases(void *list) { qn_cases_release(list); }

static const qn_case_list *cases_of(qn_kernel kernel) {
    qn_case_list *list = qn_test_alloc(1, sizeof *list);
    CHECK_OK(qn_cases_list(list, kernel));
    return qn_test_own(list, release_cases);
}

enum { ONE_WAY = 1, OTHER_WAY = 2, BOTH_WAYS = 3 };

static void check_argument_coverage(const qn_case_list *list, int index) {
    int presence = 0, constancy = 0;
    qn_arg_info arg = {0};
    for (const qn_case *c = list->item; c < list->item + list->count; c++) {
        arg = qn_case_describe(c).arg[index];
        if (!arg.name) return;
        presence |= arg.count ? ONE_WAY : OTHER_WAY;
        if (!arg.count) continue;
        constancy |= c->constant_args & QN_ARG_BIT(index) ? OTHER_WAY : ONE_WAY;
        CHECK_THAT(!arg.read || c->fill[index].kind != QN_FILL_NONE, "%s: %s has no values", c->name, arg.name);
    }
    const char *kernel = qn_kernel_name(list->kernel);
    CHECK_THAT(presence == (arg.optional ? BOTH_WAYS : ONE_WAY), "%s: presence of %s", kernel, arg.name);
    CHECK_THAT(constancy == (arg.written ? ONE_WAY : BOTH_WAYS), "%s: constancy of %s", kernel, arg.name);
}

QN_TEST(Selftest, CasesVaryEveryArgument) {
    for (int kernel = 0; kernel < QN_KERNEL_COUNT; kernel++) {
        const qn_case_list *list = cases_of((qn_kernel)kernel);
        for (int index = 0; index < QN_MAX_ARGS; index++) check_argument_coverage(list, index);
        int alignment = 0, size = 0;
        for (const qn_case *c = list->item; c < list->item + list->count; c++) {
            alignment |= c->misaligned ? OTHER_WAY : ONE_WAY;
            size |= c->large ? OTHER_WAY : ONE_WAY;
        }
        const bool has_one_size =
            kernel == QN_KERNEL_UPDATE_RANGE || kernel == QN_KERNEL_DYNAMIC_RANGE || kernel == QN_KERNEL_NNPI_RANGE;
        CHECK_THAT(alignment == BOTH_WAYS && (size == BOTH_WAYS || has_one_size), "%s",
                   qn_kernel_name((qn_kernel)kernel));
    }
}
