/* The real kernel sources, compiled for the host. */
#include "kernels.h"

#include "dialect.h"
#include "standin.h"

QN_FUNCTION void *qn_memory_at(qn_u64 address) { return address ? standin_reach(address, 1, "a table") : NULL; }

#include "gpu/kernels/merged.h"
#include "gpu/kernels/tensor_entries.h"
#include "probe_kernels.h"

#define DESCRIBE_MEMORY(type, name) {STANDIN_MEMORY, sizeof(type)},
#define DESCRIBE_LOCAL(type, name, count) {STANDIN_LOCAL, sizeof(type[count])},
#define DESCRIBE_PARAMS(type) {STANDIN_PARAMS, sizeof(type)},
#define DESCRIBE(name)                                                                                                 \
    {"quench_" #name,                                                                                                  \
     name##_entry,                                                                                                     \
     {QN_ARGS_##name(DESCRIBE_MEMORY, DESCRIBE_MEMORY, DESCRIBE_LOCAL, DESCRIBE_PARAMS)}},

const standin_kernel standin_kernels[] = {QN_ENTRIES(DESCRIBE) QN_CUDA_ENTRIES(DESCRIBE) QN_TENSOR_ENTRIES(DESCRIBE)
                                              PROBE_ENTRIES(DESCRIBE){0}};
