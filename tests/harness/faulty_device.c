#include "harness/faulty_device.h"

static const qn_device_ops *sound_ops;
static void (*strike)(const qn_call *call);

static qn_status launch_with_fault(qn_device *device, const qn_call *call, qn_mem workspace) {
    QN_TRY(sound_ops->launch(device, call, workspace));
    strike(call);
    return QN_OK;
}

void qn_test_add_fault(qn_device *device, void (*fault)(const qn_call *call)) {
    static qn_device_ops faulty_ops;
    sound_ops = device->ops;
    faulty_ops = *sound_ops;
    faulty_ops.launch = launch_with_fault;
    faulty_ops.record = NULL; /* a replay would pass the fault by */
    strike = fault;
    device->ops = &faulty_ops;
}
