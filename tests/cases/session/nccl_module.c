/* The NCCL module with one rank, which is all that a machine with one GPU can try of the real library. */
#include <dlfcn.h>

#include "cases/gpu/gpu_support.h"
#include "device/collectives.h"
#include "harness/launch.h"

static const qn_nccl_module *module;

static void load_module(const qn_gpu *gpu) {
    if (gpu->base.is_simulated && !dlopen(qn_test_built_path("standin/nccl/libnccl.so.2"), RTLD_NOW))
        qn_test_skip("this build has no NCCL stand-in");
    void *handle = dlopen(qn_test_built_path("quench-nccl.so"), RTLD_NOW);
    if (!handle) qn_test_skip("needs the NCCL module, and NCCL");
    module = dlsym(handle, QN_NCCL_SYMBOL);
    CHECK(module);
}

static void abandon(void *nccl) { module->abandon(nccl); }

static void check_done(qn_nccl *nccl, const char *reason) {
    for (bool is_busy = true; !reason && is_busy;) reason = module->poll(nccl, &is_busy);
    CHECK_THAT(!reason, "%s", reason);
}

CUDA_TEST(Nccl, JoinsReducesAndGivesUpAlone) {
    qn_gpu *gpu = gpu_open(device_name);
    load_module(gpu);
    const qn_mem values = gpu_allocate(gpu, sizeof(float[3]));
    qn_nccl *nccl = qn_test_alloc(module->header.state_bytes, 1);
    qn_nccl_id id;
    CHECK(!module->make_id(&id));
    const char *reason = module->join(nccl, gpu->session, &id, (qn_rank_place){.count = 1});
    check_done(qn_test_own(nccl, abandon), reason);

    float reduced[3];
    CHECK_OK(qn_mem_upload(values, FLOATS(1, -2, 3), sizeof reduced));
    check_done(nccl, module->reduce(nccl, values, 3, QN_SUM_F32));
    check_done(nccl, module->reduce(nccl, values, 2, QN_MAX_F32));
    check_done(nccl, module->await(nccl));
    CHECK_OK(qn_mem_download(reduced, values, sizeof reduced));
    CHECK_VALUES(reduced, 1, -2, 3);

    module->abandon(nccl);
    CHECK_CONTAINS(module->reduce(nccl, values, 3, QN_SUM_F32), "an earlier failure");
}
