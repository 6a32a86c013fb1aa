/* A device that runs out of memory when a test says so. */
#ifndef QN_TESTS_FULL_DEVICE_H
#define QN_TESTS_FULL_DEVICE_H

#include "device/device.h"

/* The most bytes that the device may have in use. */
extern size_t qn_test_capacity;

/* Holds the device to qn_test_capacity, which starts without a limit. Returns its operations, which the test may change
 * further. One device at a time. */
qn_device_ops *qn_test_limit_memory(qn_device *device);

#endif
