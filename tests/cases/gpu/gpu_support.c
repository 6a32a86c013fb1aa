#include "cases/gpu/gpu_support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

const qn_kernel gpu_products[5] = {QN_KERNEL_GEMM, QN_KERNEL_CONV, QN_KERNEL_CONV_GRAD_INPUT,
                                   QN_KERNEL_CONV_GRAD_WEIGHT, QN_KERNEL_QCONV};

qn_gpu *gpu_open(const char *device_name) { return (qn_gpu *)qn_test_open_device(device_name); }

qn_gpu *gpu_open_standin(const char *device_name, const standin_counts **counts) {
    qn_gpu *gpu = gpu_open(device_name);
    if (!gpu->base.is_simulated) qn_test_skip("needs the CUDA stand-in");
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    CHECK(library);
    if (counts) *counts = dlsym(library, "standin_counters");
    dlclose(library);
    CHECK(!counts || *counts);
    return gpu;
}

qn_gpu_driver *gpu_own_driver(qn_gpu *gpu) {
    static qn_gpu_driver copy; /* it must outlive the device */
    copy = *gpu->driver;
    gpu->driver = &copy;
    return &copy;
}

qn_gpu *gpu_prefer_library(qn_gpu *gpu) {
    gpu->traits.best_path = QN_PATH_PORTABLE;
    gpu->base.has_bf16 = false;
    gpu->fewest_library_weights = 0;
    return gpu;
}

static void keep_note(const char *message, void *user) {
    gpu_notes *notes = user;
    snprintf(notes->last, sizeof notes->last, "%s", message);
    notes->count++;
}

const gpu_notes *gpu_keep_notes(qn_gpu *gpu) {
    gpu->base.config.note = keep_note;
    return gpu->base.config.note_user = qn_test_alloc(1, sizeof(gpu_notes));
}

static void unset_variable(void *name) { unsetenv(name); }

void gpu_set_variable(const char *name, const char *value) {
    CHECK(setenv(name, value, 1) == 0);
    qn_test_own((void *)name, unset_variable);
}

static void destroy_buffer(void *buffer) { qn_buffer_destroy(buffer); }

qn_mem gpu_allocate(qn_gpu *gpu, size_t bytes) {
    qn_buffer *buffer = NULL;
    CHECK_OK(qn_buffer_create(&buffer, &gpu->base, bytes));
    return (qn_mem){qn_test_own(buffer, destroy_buffer), 0};
}

static void discard_call(void *object) {
    qn_call *call = object;
    qn_device *device = call->arg[0].buffer->device;
    device->ops->discard(device, call);
}

qn_call *gpu_prepare(qn_gpu *gpu, const qn_call *call) {
    qn_call *prepared = qn_test_alloc(1, sizeof *prepared);
    *prepared = *call;
    CHECK_OK(gpu->base.ops->prepare(&gpu->base, prepared));
    return qn_test_own(prepared, discard_call);
}

static void release_cases(void *list) { qn_cases_release(list); }

qn_case_list *gpu_shared_cases(qn_kernel kernel) {
    qn_case_list *list = qn_test_alloc(1, sizeof *list);
    CHECK_OK(qn_cases_list(list, kernel));
    return qn_test_own(list, release_cases);
}

static qn_case first_complete_case(qn_kernel kernel) {
    const qn_case_list *list = gpu_shared_cases(kernel);
    size_t i = 0;
    while (i < list->count && (list->item[i].omitted || list->item[i].misaligned)) i++;
    CHECK(i < list->count);
    return list->item[i];
}

qn_case gpu_conv_case(qn_kernel kernel, int in_channels, int out_channels, int groups, qn_case_window window) {
    const qn_conv_params p = {qn_case_slide(&window), in_channels, out_channels, groups};
    const double taps = p.window.kernel_h * p.window.kernel_w, root_depth = sqrt(taps * in_channels / groups);
    qn_case c = first_complete_case(kernel);
    snprintf(c.name, sizeof c.name, "%d to %d channels in %d groups, %.100s", in_channels, out_channels, groups,
             qn_case_window_text(&p.window).text);
    if (kernel == QN_KERNEL_QCONV) {
        c.params.qconv.conv = p;
        c.fill[QN_EPILOGUE_SCALE] = qn_uniform(0.015 * root_depth, 0.03 * root_depth);
        return c;
    }
    c.params.conv = p;
    if (kernel == QN_KERNEL_CONV) c.magnitude[QN_CONV_Y] = root_depth;
    if (kernel == QN_KERNEL_CONV_GRAD_INPUT) c.magnitude[QN_CONV_GRAD_INPUT_DX] = sqrt(taps * out_channels / groups);
    if (kernel == QN_KERNEL_CONV_GRAD_WEIGHT)
        c.magnitude[QN_CONV_GRAD_WEIGHT_DW] = c.magnitude[QN_CONV_GRAD_WEIGHT_DBIAS] =
            sqrt((double)p.window.batch * p.window.out_h * p.window.out_w);
    return c;
}

qn_case gpu_gemm_case(int m, int n, int k) {
    qn_case c = first_complete_case(QN_KERNEL_GEMM);
    snprintf(c.name, sizeof c.name, "m %d, n %d, k %d", m, n, k);
    c.params.gemm = (qn_gemm_params){m, n, k, .transpose_b = 1, .alpha = 1};
    c.magnitude[QN_GEMM_Y] = sqrt(k);
    return c;
}

qn_kernel_report gpu_run_case(qn_gpu *gpu, qn_case c) {
    qn_kernel_report report;
    c.large = false;
    CHECK_OK(qn_selftest_cases(&report, &gpu->base, &(qn_case_list){.kernel = c.kernel, .item = &c, .count = 1}));
    CHECK(report.values > 0);
    return report;
}

void gpu_check_case(qn_gpu *gpu, qn_case c) {
    const qn_kernel_report report = gpu_run_case(gpu, c);
    CHECK_THAT(report.failures == 0, "%s", report.first_failure);
}

void gpu_check_kernel(qn_gpu *gpu, qn_kernel kernel) {
    qn_kernel_report report;
    CHECK_OK(qn_selftest_kernel(&report, &gpu->base, kernel));
    CHECK_THAT(report.failures == 0, "%d of %d cases failed, first %s", report.failures, report.cases,
               report.first_failure);
    CHECK(report.values > 0);
}
