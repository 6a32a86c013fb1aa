#include "device/device.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

const char *qn_kernel_name(qn_kernel kernel) {
#define KERNEL_NAME(id, name, member) #name,
    static const char *const names[] = {QN_KERNELS(KERNEL_NAME)};
    return names[kernel];
}

void qn_device_note(const qn_device *device, const char *format, ...) {
    if (!device->config.note) return;
    char message[QN_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    device->config.note(message, device->config.note_user);
}

size_t qn_count_fast_calls(const qn_device *device, const qn_call *const *calls, size_t count) {
    size_t fast = 0;
    while (fast < count && device->has_fast_form[calls[fast]->kernel]) fast++;
    return fast;
}

qn_status qn_buffer_create(qn_buffer **out, qn_device *device, size_t bytes) {
    *out = NULL;
    if (bytes > device->max_buffer_bytes)
        return qn_fail(QN_ERR_NO_MEMORY, "%s: a buffer of %zu bytes is over the device's limit of %zu", device->name,
                       bytes, device->max_buffer_bytes);
    qn_buffer *buffer = qn_alloc(1, sizeof *buffer);
    if (!buffer) return QN_ERR_NO_MEMORY;
    *buffer = (qn_buffer){.device = device, .bytes = QN_MAX(bytes, 1)};
    qn_status status = device->ops->allocate(device, buffer);
    if (status == QN_ERR_NO_MEMORY && device->residents) {
        qn_device_evict_residents(device);
        status = device->ops->allocate(device, buffer);
    }
    if (status != QN_OK) {
        qn_free(buffer);
        return status;
    }
    device->bytes_in_use += buffer->bytes;
    device->peak_bytes = QN_MAX(device->peak_bytes, device->bytes_in_use);
    *out = buffer;
    return QN_OK;
}

void qn_buffer_destroy(qn_buffer *buffer) {
    if (!buffer) return;
    buffer->device->bytes_in_use -= buffer->bytes;
    buffer->device->ops->release(buffer->device, buffer);
    qn_free(buffer);
}

static qn_status check_bounds(qn_mem mem, size_t bytes) {
    if (mem.buffer && mem.offset <= mem.buffer->bytes && bytes <= mem.buffer->bytes - mem.offset) return QN_OK;
    return qn_fail(QN_ERR_INVALID, "a transfer of %zu bytes at offset %zu is outside its buffer", bytes, mem.offset);
}

qn_status qn_mem_upload(qn_mem to, const void *host, size_t bytes) {
    if (bytes == 0) return QN_OK;
    QN_TRY(check_bounds(to, bytes));
    return to.buffer->device->ops->upload(to.buffer->device, to, host, bytes);
}

qn_status qn_mem_download(void *host, qn_mem from, size_t bytes) {
    if (bytes == 0) return QN_OK;
    QN_TRY(check_bounds(from, bytes));
    return from.buffer->device->ops->download(from.buffer->device, host, from, bytes);
}

qn_status qn_mem_stage(void **host, qn_mem to, size_t bytes) {
    QN_TRY(check_bounds(to, bytes));
    qn_device *device = to.buffer->device;
    if (device->ops->stage) return device->ops->stage(device, host, bytes);
    *host = qn_mem_address(to);
    return QN_OK;
}

qn_status qn_mem_send(qn_mem to, size_t bytes) {
    qn_device *device = to.buffer->device;
    return device->ops->send ? device->ops->send(device, to, bytes) : QN_OK;
}
