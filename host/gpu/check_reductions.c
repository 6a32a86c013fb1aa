/* Checks once that the threads of a group combine their values rightly. Nearly every kernel relies on that, there is
 * nothing to fall back on, and a wrong range or sum looks like any other number.
 *
 * A compiler may get this wrong in one kernel and not in the next, so the check runs real ones: sums, where the width
 * of a reduction is a variable, and ranges, where it is a constant. */
#include <math.h>

#include "gpu/lower.h"

enum { VALUES = 4 * QN_GROUP, WIDEST = 32, PEAK = 2 * VALUES };
enum { BY_OBSERVE, BY_ALIGNED_EPILOGUE, BY_MISALIGNED_EPILOGUE, WAYS };
enum { ENDS = 2 };

static const int widths[] = {1, 4, WIDEST};

typedef struct inputs {
    float terms[VALUES];        /* whole numbers above 0, so that each shows in a sum, which is exact in any order */
    float peaked[ENDS][VALUES]; /* the first thread holds one end of the range, and the last thread the other */
    float scale;
} inputs;

typedef struct results {
    float sums[QN_COUNTOF(widths)][WIDEST];
    float ranges[ENDS][WAYS][2];
    uint8_t codes[VALUES + 1];
} results;

static void make_inputs(inputs *x) {
    for (int i = 0; i < VALUES; i++) {
        x->terms[i] = (float)(i + 1);
        x->peaked[0][i] = x->peaked[1][i] = (float)(i % 2 ? i : -i);
    }
    x->peaked[0][0] = x->peaked[1][VALUES - 1] = -PEAK;
    x->peaked[1][0] = x->peaked[0][VALUES - 1] = PEAK;
    x->scale = 1;
}

static void write_range(qn_script *script, qn_buffer *y, qn_buffer *x, size_t end, size_t way) {
    const qn_mem values = {x, offsetof(inputs, peaked) + end * sizeof(float[VALUES])};
    const qn_mem range = {y, offsetof(results, ranges) + (end * WAYS + way) * sizeof(float[2])};
    const qn_call observe = {QN_KERNEL_OBSERVE, .params.observe = {VALUES},
                             .arg = {[QN_OBSERVE_RANGE] = range, [QN_OBSERVE_X] = values}};
    const qn_call quantize = {QN_KERNEL_QUANTIZE,
                              .params.quantize = {VALUES, 1, 1, QN_CODE_U8, {0, UINT8_MAX, -INFINITY, INFINITY}},
                              .arg = {[QN_EPILOGUE_Y] = {y, offsetof(results, codes) + (way == BY_MISALIGNED_EPILOGUE)},
                                      [QN_EPILOGUE_RANGE] = range,
                                      [QN_EPILOGUE_SCALE] = {x, offsetof(inputs, scale)},
                                      [QN_QUANTIZE_X] = values}};
    qn_gpu_lower(script, way == BY_OBSERVE ? &observe : &quantize);
}

static void write_launches(qn_script *script, qn_buffer *y, qn_buffer *x) {
    for (size_t k = 0; k < QN_COUNTOF(widths); k++)
        qn_gpu_sum_rows(script, (qn_mem){y, offsetof(results, sums) + k * sizeof(float[WIDEST])},
                        (qn_mem){x, offsetof(inputs, terms)}, (size_t)(VALUES / widths[k]), (size_t)widths[k], 1);
    for (size_t end = 0; end < ENDS; end++)
        for (size_t way = 0; way < WAYS; way++) write_range(script, y, x, end, way);
}

/* `got` is uploaded first, so that a result which is left unwritten shows. */
static qn_status compute(results *got, qn_gpu *gpu, const inputs *given) {
    qn_script script = {.gpu = gpu};
    qn_buffer *x = NULL, *y = NULL, *workspace = NULL;
    qn_status status = qn_buffer_create(&x, &gpu->base, sizeof *given);
    if (status == QN_OK) status = qn_buffer_create(&y, &gpu->base, sizeof *got);
    if (status == QN_OK) {
        write_launches(&script, y, x);
        status = script.status;
    }
    if (status == QN_OK) status = qn_buffer_create(&workspace, &gpu->base, script.workspace_bytes);
    if (status == QN_OK) status = qn_mem_upload((qn_mem){x, 0}, given, sizeof *given);
    if (status == QN_OK) status = qn_mem_upload((qn_mem){y, 0}, got, sizeof *got);
    if (status == QN_OK) status = qn_script_run(&script, (qn_mem){workspace, 0});
    if (status == QN_OK) status = qn_mem_download(got, (qn_mem){y, 0}, sizeof *got);
    qn_script_clear(&script);
    qn_buffer_destroy(workspace);
    qn_buffer_destroy(y);
    qn_buffer_destroy(x);
    return status;
}

static qn_status expect(const qn_gpu *gpu, const char *what, float got, float expected) {
    if (got == expected) return QN_OK;
    return qn_fail(QN_ERR_DEVICE,
                   "%s, %s, miscomputes reductions within a group of threads (%s came out as %g, not %g), so its "
                   "results cannot be trusted: update its driver, or choose another device",
                   gpu->base.name, gpu->base.description, what, got, expected);
}

static qn_status judge(const qn_gpu *gpu, const results *got, const inputs *given) {
    for (int k = 0; k < QN_COUNTOF(widths); k++)
        for (int column = 0; column < widths[k]; column++) {
            float sum = 0;
            for (int i = column; i < VALUES; i += widths[k]) sum += given->terms[i];
            QN_TRY(expect(gpu, "a sum", got->sums[k][column], sum));
        }
    for (int end = 0; end < ENDS; end++)
        for (int way = 0; way < WAYS; way++) {
            QN_TRY(expect(gpu, "a least value", got->ranges[end][way][0], -PEAK));
            QN_TRY(expect(gpu, "a greatest value", got->ranges[end][way][1], PEAK));
        }
    return QN_OK;
}

qn_status qn_gpu_check_reductions(qn_gpu *gpu) {
    if (gpu->reduces_rightly) return QN_OK;
    inputs given;
    results got = {0};
    make_inputs(&given);
    QN_TRY(compute(&got, gpu, &given));
    QN_TRY(judge(gpu, &got, &given));
    gpu->reduces_rightly = true;
    return QN_OK;
}
