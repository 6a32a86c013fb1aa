/* Device memory for the back ends that compute on the host. */
#include <string.h>

#include "base/memory.h"
#include "device/device.h"

qn_status qn_host_allocate(qn_device *device, qn_buffer *buffer) {
    (void)device;
    buffer->handle = qn_alloc_aligned(buffer->bytes, QN_DEVICE_ALIGNMENT);
    return buffer->handle ? QN_OK : QN_ERR_NO_MEMORY;
}

void qn_host_release(qn_device *device, qn_buffer *buffer) {
    (void)device;
    qn_free(buffer->handle);
}

qn_status qn_host_upload(qn_device *device, qn_mem to, const void *host, size_t bytes) {
    (void)device;
    memcpy((char *)to.buffer->handle + to.offset, host, bytes);
    return QN_OK;
}

qn_status qn_host_download(qn_device *device, void *host, qn_mem from, size_t bytes) {
    (void)device;
    memcpy(host, (const char *)from.buffer->handle + from.offset, bytes);
    return QN_OK;
}

qn_status qn_host_finish(qn_device *device) {
    (void)device;
    return QN_OK;
}
