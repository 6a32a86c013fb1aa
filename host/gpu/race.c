/* Our integer convolution and the library's GEMM give the same bits, and which is faster depends on the device and the
 * shape. So both are timed, once for each shape. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "device/describe.h"
#include "gpu/lower.h"

enum { ROUNDS = 3, RUNS_PER_ROUND = 4, SCALES_WITHIN = 1000 };
/* Ours can also add a residual, and a near tie should not turn on noise. */
#define LEAST_GAIN 1.15

typedef struct qn_race_result {
    qn_conv_params conv;
    uint32_t given_args;
    bool library_wins;
} qn_race_result;

/* Every input is random, since a GPU multiplies zeros faster. Nothing reads the results. */
static qn_status create_arguments(qn_call *call, qn_gpu *gpu) {
    const qn_call_info info = qn_call_describe(call);
    qn_script fills = {.gpu = gpu};
    memset(call->arg, 0, sizeof call->arg);
    for (int i = 0; i < QN_MAX_ARGS && fills.status == QN_OK; i++) {
        if (info.arg[i].count == 0) continue;
        const qn_index count = (qn_index)info.arg[i].count;
        const qn_index amplitude = qn_type_size(info.arg[i].type) == 1 ? 0 : SCALES_WITHIN;
        fills.status = qn_buffer_create(&call->arg[i].buffer, &gpu->base, qn_arg_bytes(&info.arg[i]));
        if (info.arg[i].read)
            QN_LAUNCH(&fills, pattern, qn_groups_for_items(&fills, count), .matrix = call->arg[i],
                      .p = {1, count, 1, .amplitude = amplitude});
    }
    const qn_status status = fills.status == QN_OK ? qn_script_run(&fills, (qn_mem){0}) : fills.status;
    qn_script_clear(&fills);
    return status;
}

static qn_status time_script(double *seconds, const qn_script *script, qn_mem workspace) {
    qn_gpu *gpu = script->gpu;
    QN_TRY(gpu->driver->finish(gpu->session));
    for (int round = 0; round < ROUNDS; round++) {
        const double start = gpu->clock();
        for (int run = 0; run < RUNS_PER_ROUND; run++) QN_TRY(qn_script_run(script, workspace));
        QN_TRY(gpu->driver->finish(gpu->session));
        *seconds = fmin(*seconds, gpu->clock() - start);
    }
    return QN_OK;
}

/* Infinite if the library fails its self-check. */
static qn_status time_path(double *seconds, qn_gpu *gpu, const qn_call *call, qn_gpu_path path) {
    qn_script script = {.gpu = gpu, .path = path, .may_use_library = true};
    qn_buffer *workspace = NULL;
    *seconds = INFINITY;
    qn_gpu_lower(&script, call);
    qn_status status = script.status;
    if (status == QN_OK) status = qn_buffer_create(&workspace, &gpu->base, script.workspace_bytes);
    if (status == QN_OK && !script.library_failed) status = time_script(seconds, &script, (qn_mem){workspace, 0});
    qn_buffer_destroy(workspace);
    qn_script_clear(&script);
    return status;
}

/* Without the memory for a race, ours stays. */
static qn_status race(bool *library_wins, qn_gpu *gpu, qn_call call, qn_gpu_path ours) {
    const size_t peak_bytes = gpu->base.peak_bytes;
    double own_seconds = 0, library_seconds = INFINITY;
    qn_status status = create_arguments(&call, gpu);
    if (status == QN_OK) status = time_path(&own_seconds, gpu, &call, ours);
    if (status == QN_OK) status = time_path(&library_seconds, gpu, &call, QN_PATH_PORTABLE);
    for (int i = 0; i < QN_MAX_ARGS; i++) qn_buffer_destroy(call.arg[i].buffer);
    gpu->base.peak_bytes = peak_bytes; /* it is not memory that the job needs */
    *library_wins = LEAST_GAIN * library_seconds < own_seconds;
    return status == QN_ERR_NO_MEMORY ? QN_OK : status;
}

qn_status qn_gpu_race_library(qn_gpu_path *path, qn_gpu *gpu, const qn_call *call) {
    if (!gpu->clock || call->kernel != QN_KERNEL_QCONV || *path < QN_PATH_MMA ||
        !qn_gpu_is_worth_unfolding(gpu, &call->params.qconv.conv))
        return QN_OK;
    qn_race_result result = {.conv = call->params.qconv.conv};
    for (int i = 0; i < QN_MAX_ARGS; i++) result.given_args |= call->arg[i].buffer ? QN_ARG_BIT(i) : 0;
    size_t i = 0;
    while (i < gpu->race_count && memcmp(&gpu->races[i], &result, offsetof(qn_race_result, library_wins)) != 0) i++;
    if (i == gpu->race_count) {
        QN_TRY(qn_reserve(&gpu->races, &gpu->race_capacity, i + 1, sizeof result));
        QN_TRY(race(&result.library_wins, gpu, *call, *path));
        gpu->races[gpu->race_count++] = result;
    }
    if (gpu->races[i].library_wins) *path = QN_PATH_PORTABLE;
    return QN_OK;
}
