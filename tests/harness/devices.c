/* Devices for test cases. */
#include <stdio.h>
#include <stdlib.h>

#include "device/device.h"
#include "harness/harness.h"
#include "harness/runner.h"

const char *qn_test_device_name(int index) {
    int count = 0;
    while (qn_backends[count]) count++;
    return index < count ? qn_backends[count - 1 - index]->name : NULL;
}

static bool is_required(const qn_backend *backend) {
    const char *required = getenv("QUENCH_REQUIRE_DEVICES");
    return required && strstr(qn_test_format(",%s,", required), qn_test_format(",%s,", backend->name));
}

void qn_test_need_device(const char *name) {
    for (const qn_backend *const *backend = qn_backends; *backend; backend++) {
        if (strncmp(name, (*backend)->name, strlen((*backend)->name)) != 0) continue;
        int count = 0;
        const qn_status status = (*backend)->count(&count);
        if (status == QN_OK && count > 0) return;
        const char *reason = qn_test_format("%s", status == QN_OK ? "no device was found" : qn_last_error());
        CHECK_THAT(!is_required(*backend), "QUENCH_REQUIRE_DEVICES names %s, but: %s", (*backend)->name, reason);
        qn_test_skip("%s: %s", name, reason);
    }
}

static void print_note(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "note: %s\n", message);
}

static void close_device(void *object) {
    qn_device *device = object;
    const int fallbacks = device->fallbacks;
    qn_device_close(device);
    CHECK_THAT(fallbacks == 0, "the device gave up a fast path %d times; see its notes", fallbacks);
}

qn_device *qn_test_open_device(const char *name) {
    qn_test_need_device(name);
    qn_device *device = NULL;
    CHECK_OK(qn_device_open(&device, name, &(qn_device_config){.note = print_note}));
    return qn_test_own(device, close_device);
}
