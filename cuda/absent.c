/* The back end of a build that leaves it out. */
#include "device/device.h"

static qn_status count_none(int *count) {
    *count = 0;
    return qn_fail(QN_ERR_DEVICE, "left out of this build: " QN_CUDA_LEFT_OUT);
}

const qn_backend qn_backend_cuda = {.name = "cuda", .count = count_none};
