/* Choosing and opening a device by name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"

const qn_backend *const qn_backends[] = {&qn_backend_cuda, &qn_backend_opencl, &qn_backend_cpu, &qn_backend_ref, NULL};

static bool is_numbered(const qn_backend *backend) {
    return backend == &qn_backend_cuda || backend == &qn_backend_opencl;
}

static qn_status open_device(qn_device **out, const qn_backend *backend, int index, const qn_device_config *config) {
    int count = 0;
    qn_status status = backend->count(&count);
    if (status == QN_OK && index >= count)
        status = qn_fail(QN_ERR_DEVICE, "there is no device %d; %d found, numbered from 0", index, count);
    if (status == QN_OK) status = backend->open(out, index, config);
    if (status != QN_OK) return qn_fail_in(status, "%s", backend->name);
    (*out)->config = *config;
    if (is_numbered(backend))
        snprintf((*out)->name, sizeof(*out)->name, "%s:%d", backend->name, index);
    else
        snprintf((*out)->name, sizeof(*out)->name, "%s", backend->name);
    return QN_OK;
}

static qn_status open_best(qn_device **out, const qn_device_config *config) {
    for (const qn_backend *const *backend = qn_backends; is_numbered(*backend); backend++) {
        int count = 0;
        if ((*backend)->count(&count) != QN_OK) continue;
        for (int index = 0; index < count; index++) {
            if (open_device(out, *backend, index, config) != QN_OK) {
                if (config->note) config->note(qn_last_error(), config->note_user);
                continue;
            }
            if ((*out)->is_gpu) return QN_OK;
            qn_device_close(*out);
            *out = NULL;
        }
    }
    return open_device(out, &qn_backend_cpu, 0, config);
}

/* The N of ":N", or -1. */
static int parse_index(const char *suffix) {
    if (suffix[0] != ':') return -1;
    const size_t digits = strspn(suffix + 1, "0123456789");
    return digits >= 1 && digits <= 4 && !suffix[1 + digits] ? (int)strtol(suffix + 1, NULL, 10) : -1;
}

qn_status qn_device_open(qn_device **out, const char *name, const qn_device_config *config) {
    static const qn_device_config defaults = {0};
    *out = NULL;
    if (!config) config = &defaults;
    if (strcmp(name, "auto") == 0) return open_best(out, config);
    for (const qn_backend *const *backend = qn_backends; *backend; backend++) {
        const size_t length = strlen((*backend)->name);
        if (strncmp(name, (*backend)->name, length) != 0) continue;
        if (!name[length]) return open_device(out, *backend, 0, config);
        const int index = parse_index(name + length);
        if (index >= 0 && is_numbered(*backend)) return open_device(out, *backend, index, config);
    }
    return qn_fail(QN_ERR_INVALID, "unknown device '%s': use auto, cuda[:N], opencl[:N], cpu or ref", name);
}

void qn_device_close(qn_device *device) {
    if (!device) return;
    qn_device_evict_residents(device);
    qn_team_destroy(device->team);
    device->ops->destroy(device);
}
