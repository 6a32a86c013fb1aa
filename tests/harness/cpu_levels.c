#include "harness/cpu_levels.h"

#include "cpu/cpu.h"
#include "harness/cpu_models/models.h"
#include "harness/harness.h"

const char *qn_test_cpu_level_name(int index) {
    static const char *const names[] = {"portable", "avx2", "avx2-zen3", "avx-vnni", "avx512-vnni"};
    return index < QN_COUNTOF(names) ? names[index] : NULL;
}

static const qn_cpu_level *model_of(const char *name) {
    if (!strstr(name, "vnni")) qn_test_skip("%s", qn_last_error());
#ifdef QN_TEST_HAS_CPU_MODELS
    const qn_cpu_level *avx2 = NULL;
    if (qn_cpu_find_level(&avx2, "avx2") != QN_OK)
        qn_test_skip("%s: this CPU lacks it, and its model needs avx2", name);
    return strcmp(name, "avx-vnni") == 0 ? &qn_test_avx_vnni_model : &qn_test_avx512_vnni_model;
#else
    qn_test_skip("%s, and the tests were built without a model of it (x86-64 only; needs libsimde-dev 0.7.4)",
                 qn_last_error());
    (void)name;
#endif
}

static void close_device(void *device) { qn_device_close(device); }

const qn_cpu_level *qn_test_cpu_level(const char *name) {
    const qn_cpu_level *level = NULL;
    const qn_status status = qn_cpu_find_level(&level, name);
    CHECK_THAT(status == QN_OK || status == QN_ERR_DEVICE, "%s", qn_last_error());
    return status == QN_OK ? level : model_of(name);
}

qn_device *qn_test_open_own_level(const qn_cpu_level *level, int threads) {
    qn_device *device = NULL;
    CHECK_OK(qn_cpu_open_level(&device, level, &(qn_device_config){.threads = threads}));
    return qn_test_own(device, close_device);
}

qn_device *qn_test_open_cpu_level(const char *name, int threads) {
    const qn_cpu_level *on_hardware = NULL;
    qn_device *device = qn_test_open_own_level(qn_test_cpu_level(name), threads);
    device->is_simulated = qn_cpu_find_level(&on_hardware, name) != QN_OK;
    return device;
}
