#include "harness/full_device.h"

size_t qn_test_capacity;
static const qn_device_ops *roomy_ops;

static qn_status allocate_within_capacity(qn_device *device, qn_buffer *buffer) {
    if (device->bytes_in_use + buffer->bytes <= qn_test_capacity) return roomy_ops->allocate(device, buffer);
    return qn_fail(QN_ERR_NO_MEMORY, "the test's device is full");
}

qn_device_ops *qn_test_limit_memory(qn_device *device) {
    static qn_device_ops ops; /* it must outlive the device */
    roomy_ops = device->ops;
    ops = *roomy_ops;
    ops.allocate = allocate_within_capacity;
    device->ops = &ops;
    qn_test_capacity = SIZE_MAX;
    return &ops;
}
