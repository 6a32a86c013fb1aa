/* kernel_times DEVICE SHRINK: times single kernels on cuda or opencl, and prints JSON. A SHRINK above 1 divides the
 * sizes, to try the program out. On a simulated device everything runs, and every time is null. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "device/describe.h"
#include "gpu/script.h"
#include "io/json.h"

enum { GEMM_SIDE = 4096, BATCH = 128, STREAM_FLOATS = 1 << 28, NOISE_WORDS = 1 << 20, ROUNDS = 5, MOST_REPEATS = 200 };
#define SECONDS_PER_ROUND 0.02

typedef struct layer {
    int in_channels, out_channels, kernel, stride, side, count;
} layer;

/* With the stride in each block's 3 x 3 convolution; `side` is the input's. */
static const layer resnet50[] = {
    {3, 64, 7, 2, 224, 1},   {64, 64, 1, 1, 56, 1},    {64, 64, 3, 1, 56, 3},    {64, 256, 1, 1, 56, 4},
    {256, 64, 1, 1, 56, 2},  {256, 128, 1, 1, 56, 1},  {128, 128, 3, 2, 56, 1},  {256, 512, 1, 2, 56, 1},
    {128, 512, 1, 1, 28, 4}, {512, 128, 1, 1, 28, 3},  {128, 128, 3, 1, 28, 3},  {512, 256, 1, 1, 28, 1},
    {256, 256, 3, 2, 28, 1}, {512, 1024, 1, 2, 28, 1}, {256, 1024, 1, 1, 14, 6}, {1024, 256, 1, 1, 14, 5},
    {256, 256, 3, 1, 14, 5}, {1024, 512, 1, 1, 14, 1}, {512, 512, 3, 2, 14, 1},  {1024, 2048, 1, 2, 14, 1},
    {512, 2048, 1, 1, 7, 3}, {2048, 512, 1, 1, 7, 2},  {512, 512, 3, 1, 7, 2},
};

static const qn_bounds bytes = {0, UINT8_MAX, -INFINITY, INFINITY};
static qn_gpu *gpu;

static void require(qn_status status) {
    if (status == QN_OK) return;
    fprintf(stderr, "kernel_times: %s\n", qn_last_error());
    _Exit(3);
}

static void print_note(const char *message, void *user) { fprintf(user, "kernel_times: %s\n", message); }

/* Random, because a GPU multiplies zeros faster. Floats are from 0.5 to 1.5, and zero points are in range. */
static qn_mem filled(qn_type type, size_t count) {
    static union {
        float real;
        uint32_t whole;
    } noise[NOISE_WORDS];
    const size_t size = count * qn_type_size(type);
    for (size_t i = 0; i < QN_MIN(qn_parts(size, sizeof *noise), NOISE_WORDS); i++) {
        noise[i].whole = (uint32_t)qn_random_bits(0, 0, i) & (type == QN_I32 ? 127 : UINT32_MAX);
        if (type == QN_F32) noise[i].real = qn_random_uniform(0, 0, i, 0.5F, 1.5F);
    }
    qn_buffer *buffer = NULL;
    require(qn_buffer_create(&buffer, &gpu->base, size));
    for (size_t at = 0; at < size; at += sizeof noise)
        require(qn_mem_upload((qn_mem){buffer, at}, noise, QN_MIN(sizeof noise, size - at)));
    return (qn_mem){buffer, 0};
}

typedef qn_status work_fn(const void *work);

static double seconds_each(work_fn *queue, const void *work, int repeats) {
    require(gpu->base.ops->finish(&gpu->base));
    const double start = qn_seconds();
    for (int i = 0; i < repeats; i++) require(queue(work));
    require(gpu->base.ops->finish(&gpu->base));
    return (qn_seconds() - start) / repeats;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static json_t *median_ms(work_fn *queue, const void *work) {
    seconds_each(queue, work, 1);
    if (gpu->base.is_simulated) return json_null();
    const int repeats = (int)fmin(ceil(SECONDS_PER_ROUND / seconds_each(queue, work, 1)), MOST_REPEATS);
    double seconds[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) seconds[i] = seconds_each(queue, work, repeats);
    qsort(seconds, ROUNDS, sizeof *seconds, ascending);
    return json_real(1e3 * seconds[ROUNDS / 2]);
}

static qn_status replay(const void *sequence) { return gpu->base.ops->replay(&gpu->base, sequence); }
static qn_status run_script(const void *script) { return qn_script_run(script, (qn_mem){0}); }

/* As a plan would run it. */
static json_t *time_call(qn_call call, uint32_t omitted) {
    qn_device *device = &gpu->base;
    const qn_call_info info = qn_kernel_describe(call.kernel, &call.params, omitted);
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (info.arg[i].count > 0) call.arg[i] = filled(info.arg[i].type, (size_t)info.arg[i].count);
    require(device->ops->prepare(device, &call));
    qn_sequence sequence = {.calls = (const qn_call *[]){&call}, .count = 1};
    require(qn_buffer_create(&sequence.workspace.buffer, device, call.workspace_bytes));
    require(device->ops->record(device, &sequence));
    json_t *ms = median_ms(replay, &sequence);
    device->ops->forget(device, &sequence);
    device->ops->discard(device, &call);
    qn_buffer_destroy(sequence.workspace.buffer);
    for (int i = 0; i < QN_MAX_ARGS; i++) qn_buffer_destroy(call.arg[i].buffer);
    return ms;
}

/* As in inference: codes from codes, with bias, on weights that are packed once. */
static json_t *time_qconv(qn_conv_params conv) {
    const uint32_t constants = QN_ARG_BIT(QN_QCONV_W) | QN_ARG_BIT(QN_QCONV_BIAS) | QN_ARG_BIT(QN_QCONV_X_ZERO);
    return time_call((qn_call){QN_KERNEL_QCONV, {.qconv = {conv, true, bytes}}, .constant_args = constants},
                     QN_ARG_BIT(QN_EPILOGUE_MASK) | QN_ARG_BIT(QN_EPILOGUE_RANGE) | QN_ARG_BIT(QN_QCONV_SUMS));
}

/* Patches in a buffer, the library's GEMM, and a separate requantization. */
static json_t *time_unfolded(qn_conv_params conv) {
    if (!gpu->traits.library_convolves) return json_null();
    const qn_gpu_path best = gpu->traits.best_path;
    const size_t fewest = gpu->fewest_library_weights;
    gpu->traits.best_path = QN_PATH_PORTABLE;
    gpu->fewest_library_weights = 0;
    json_t *ms = time_qconv(conv);
    gpu->traits.best_path = best;
    gpu->fewest_library_weights = fewest;
    return ms;
}

static qn_conv_params conv_of(layer l, int batch) {
    const int pad = l.kernel / 2, out = (l.side + 2 * pad - l.kernel) / l.stride + 1;
    const qn_window window = {batch,    l.side, l.side, out, out, l.kernel, l.kernel, l.stride,
                              l.stride, 1,      1,      pad, pad, pad,      pad};
    return (qn_conv_params){window, l.in_channels, l.out_channels, 1};
}

/* The library's is bare int8 where it has that, and else float. */
static json_t *time_gemms(int side) {
    const bool int8 = gpu->traits.library_convolves;
    const size_t count = (size_t)side * (size_t)side;
    const qn_gpu_gemm gemm = {.shape = {side, side, side, .transpose_b = 1, .alpha = 1},
                              .type = int8 ? QN_GEMM_INT8 : QN_GEMM_FLOAT,
                              .a = filled(int8 ? QN_I8 : QN_F32, count),
                              .b = filled(int8 ? QN_I8 : QN_F32, count),
                              .c = filled(QN_F32, count)};
    qn_script script = {.gpu = gpu};
    qn_script_add_gemm(&script, &gemm);
    require(script.status);
    json_t *library_ms = median_ms(run_script, &script);
    qn_script_clear(&script);
    qn_buffer_destroy(gemm.a.buffer);
    qn_buffer_destroy(gemm.b.buffer);
    qn_buffer_destroy(gemm.c.buffer);
    return json_pack("{sisososs}", "side", side, "ms", time_qconv(conv_of((layer){side, side, 1, 1, 1, 1}, side)),
                     "library_ms", library_ms, "library", gpu->traits.library);
}

static json_t *time_layer(layer l, int shrink) {
    l.side = (int)qn_parts((size_t)l.side, (size_t)shrink);
    l.in_channels = (int)qn_parts((size_t)l.in_channels, (size_t)shrink);
    l.out_channels = (int)qn_parts((size_t)l.out_channels, (size_t)shrink);
    const qn_conv_params conv = conv_of(l, (int)qn_parts(BATCH, (size_t)shrink));
    const qn_window *w = &conv.window;
    json_t *ms = time_qconv(conv), *unfolded_ms = time_unfolded(conv);
    return json_pack("{sisisisisisisisoso}", "kernel", l.kernel, "stride", l.stride, "count", l.count, "inputs",
                     w->batch * l.side * l.side * l.in_channels, "m", w->batch * w->out_h * w->out_w, "n",
                     l.out_channels, "k", l.kernel * l.kernel * l.in_channels, "ms", ms, "unfolded_ms", unfolded_ms);
}

static json_t *time_streams(int count) {
    json_t *observe_ms = time_call((qn_call){QN_KERNEL_OBSERVE, .params.observe = {count}}, 0);
    json_t *quantize_ms = time_call((qn_call){QN_KERNEL_QUANTIZE, .params.quantize = {count, 1, 1, QN_CODE_U8, bytes}},
                                    QN_ARG_BIT(QN_EPILOGUE_MASK) | QN_ARG_BIT(QN_EPILOGUE_RANGE));
    return json_pack("{sisoso}", "floats", count, "observe_ms", observe_ms, "quantize_ms", quantize_ms);
}

int main(int argc, char **argv) {
    const int shrink = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    qn_device *device = NULL;
    if (shrink >= 1 && shrink <= 64)
        require(qn_device_open(&device, argv[1], &(qn_device_config){0, print_note, .note_user = stderr}));
    if (!device || !device->has_launcher) {
        fputs("usage: kernel_times cuda|opencl SHRINK, where SHRINK is from 1 to 64\n", stderr);
        qn_device_close(device);
        return 2;
    }
    gpu = (qn_gpu *)device;
    gpu->clock = NULL; /* so that our kernel is timed, even where a plan would take the library */
    json_t *gemm = time_gemms((int)qn_round_up((size_t)(GEMM_SIDE / shrink), 16)), *layers = json_array();
    for (int i = 0; i < QN_COUNTOF(resnet50); i++) json_array_append_new(layers, time_layer(resnet50[i], shrink));
    json_t *streams = time_streams(STREAM_FLOATS / shrink / shrink);
    json_t *result = json_pack("{sosbsisososo}", "hardware", qn_json_text(device->description), "gpu", device->is_gpu,
                               "fallbacks", device->fallbacks, "gemm", gemm, "layers", layers, "streams", streams);
    const bool printed = result && json_dumpf(result, stdout, 0) == 0;
    json_decref(result);
    qn_device_close(device);
    return printed ? 0 : 3;
}
