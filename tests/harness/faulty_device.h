/* A device that computes wrongly where a test says so. */
#ifndef QN_TESTS_FAULTY_DEVICE_H
#define QN_TESTS_FAULTY_DEVICE_H

#include "device/device.h"

/* From now on, `fault` strikes after each launch on a host device. One device at a time. */
void qn_test_add_fault(qn_device *device, void (*fault)(const qn_call *call));

#endif
