/* Choosing the path of a product (see qn_gpu_path), and checking it against the portable kernel, once for each shape.
 *
 * The check runs on a few images or tiles only, since more of them change nothing but the number of tasks. Its float
 * inputs are small whole numbers. bf16 holds those exactly, and their sums are exact in any order, so the two results
 * must be equal. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "device/describe.h"
#include "gpu/lower.h"

enum {
    CHECKED_PIXELS = QN_PRODUCT_ROWS + 1, /* or as many whole images as it takes, to reach a second tile */
    CHECKED_SIDE = 72,
    CHECKED_DEPTH = 264, /* of a stack: past one tile, and past what a float sums exactly */
    AMPLITUDE = 7,
    /* With no more output channels than this, the smaller tiles of the portable kernel waste less. */
    MOST_CHANNELS_FOR_SMALL_TILES = 32
};

static const char *const path_names[] = {
    [QN_PATH_PORTABLE] = "portable", [QN_PATH_DOT] = "dot-product", [QN_PATH_MMA] = "mma", [QN_PATH_WGMMA] = "wgmma"};

typedef struct path_key {
    int path, kernel;
    qn_params params;
} path_key;

typedef struct qn_path_verdict {
    path_key key;
    bool sound;
} qn_path_verdict;

static const qn_conv_params *conv_of(const qn_call *call) {
    return call->kernel == QN_KERNEL_QCONV ? &call->params.qconv.conv : &call->params.conv;
}

static bool is_convolution(qn_kernel kernel) {
    return kernel == QN_KERNEL_QCONV || kernel == QN_KERNEL_CONV_GRAD_INPUT || kernel == QN_KERNEL_CONV_GRAD_WEIGHT;
}

static bool suits_convolution(const qn_gpu *gpu, const qn_call *call, qn_gpu_path path) {
    const bool is_gradient = call->kernel != QN_KERNEL_QCONV;
    if (is_gradient && !gpu->base.config.bf16_backward) return false;
    const qn_conv_params *conv = conv_of(call);
    const double padded_weights = ((double)conv->out_channels + QN_WIDEST_TILE) * conv->window.kernel_h *
                                  conv->window.kernel_w * ((double)conv->in_channels + QN_WIDEST_TILE);
    if (conv->groups != 1 || padded_weights > INT32_MAX) return false;
    return path != QN_PATH_DOT || (!is_gradient && conv->out_channels > MOST_CHANNELS_FOR_SMALL_TILES &&
                                   !qn_gpu_is_worth_unfolding(gpu, conv));
}

static bool suits(const qn_gpu *gpu, const qn_call *call, qn_gpu_path path) {
    if (path == QN_PATH_PORTABLE) return true;
    if (is_convolution(call->kernel)) return suits_convolution(gpu, call, path);
    const bool is_float_product = call->kernel == QN_KERNEL_GEMM || call->kernel == QN_KERNEL_GEMM_STACK;
    const bool takes_bf16 = is_float_product && call->precision == QN_PRECISION_BF16 && gpu->base.config.bf16_backward;
    return path == QN_PATH_MMA && (takes_bf16 || call->kernel == QN_KERNEL_QMATMUL);
}

/* Keeps the alignment. */
static void shorten(int *size, int most) { *size = QN_MIN(*size, most + *size % 4); }

static void shorten_product(int *m, int *n, int *k) {
    shorten(m, CHECKED_SIDE);
    shorten(n, CHECKED_SIDE);
    shorten(k, CHECKED_DEPTH);
}

/* Keys are compared as bytes, so all of one that is not its kernel's stays zero. */
static void make_key(path_key *key, const qn_call *call, qn_gpu_path path) {
    static const qn_bounds bytes = {0, UINT8_MAX, -INFINITY, INFINITY};
    memset(key, 0, sizeof *key);
    key->path = (int)path;
    key->kernel = (int)call->kernel;
    qn_params *p = &key->params;
    if (call->kernel == QN_KERNEL_QMATMUL) {
        p->qmatmul = call->params.qmatmul;
        p->qmatmul.products = QN_MIN(p->qmatmul.products, 2);
        p->qmatmul.bounds = bytes;
        shorten_product(&p->qmatmul.m, &p->qmatmul.n, &p->qmatmul.k);
    } else if (!is_convolution(call->kernel)) {
        qn_gemm_stack_params *stack = &p->gemm_stack;
        key->kernel = QN_KERNEL_GEMM_STACK;
        *stack = call->kernel == QN_KERNEL_GEMM ? (qn_gemm_stack_params){.gemm = call->params.gemm, .products = 1}
                                                : call->params.gemm_stack;
        stack->products = QN_MIN(stack->products, 2);
        stack->gemm.alpha = 2;
        shorten_product(&stack->gemm.m, &stack->gemm.n, &stack->gemm.k);
    } else {
        qn_conv_params conv = *conv_of(call);
        qn_window *w = &conv.window;
        w->batch = QN_MIN(w->batch, (int)qn_parts(CHECKED_PIXELS, (size_t)w->out_h * (size_t)w->out_w));
        if (call->kernel == QN_KERNEL_QCONV)
            p->qconv = (qn_qconv_params){conv, true, bytes};
        else
            p->conv = conv;
    }
}

/* One call with every optional argument, each in a buffer of its own. */
typedef struct trial {
    qn_gpu *gpu;
    qn_call call;
    qn_call_info info;
    qn_pool memory;
    void *expected[QN_MAX_ARGS], *actual[QN_MAX_ARGS];
} trial;

static void make_values(void *values, const trial *t, int index) {
    const qn_arg_info *arg = &t->info.arg[index];
    const qn_kernel kernel = t->call.kernel;
    const bool on_codes = kernel == QN_KERNEL_QCONV || kernel == QN_KERNEL_QMATMUL;
    const bool is_scale = on_codes || (kernel == QN_KERNEL_CONV_GRAD_WEIGHT && index == QN_CONV_GRAD_WEIGHT_X_SCALE);
    float scale = 1;
    if (on_codes && index == QN_EPILOGUE_SCALE) /* most codes then lie within their range */
        scale = 128 * sqrtf(kernel == QN_KERNEL_QCONV ? (float)qn_gpu_conv_shape(conv_of(&t->call)).patch
                                                      : (float)t->call.params.qmatmul.k);
    for (int64_t i = 0; i < arg->count; i++) {
        const uint64_t bits = qn_random_bits(0, (uint64_t)index, (uint64_t)i);
        if (arg->type == QN_F32)
            ((float *)values)[i] = is_scale ? scale : (float)(bits % (2 * AMPLITUDE + 1)) - AMPLITUDE;
        else if (arg->type == QN_I32)
            ((int32_t *)values)[i] = 96 + (int32_t)(bits % 31); /* as a zero point, neither 0 nor 128 */
        else
            ((uint8_t *)values)[i] = (uint8_t)bits;
    }
}

static qn_status create_arguments(trial *t) {
    for (int i = 0; i < QN_MAX_ARGS && t->info.arg[i].name; i++) {
        const size_t bytes = qn_arg_bytes(&t->info.arg[i]);
        t->actual[i] = qn_pool_alloc(&t->memory, bytes, 1);
        t->expected[i] = qn_pool_alloc(&t->memory, t->info.arg[i].written ? bytes : 0, 1);
        if (!t->actual[i] || !t->expected[i]) return QN_ERR_NO_MEMORY;
        QN_TRY(qn_buffer_create(&t->call.arg[i].buffer, &t->gpu->base, bytes));
        make_values(t->actual[i], t, i);
        QN_TRY(qn_mem_upload(t->call.arg[i], t->actual[i], bytes));
    }
    return QN_OK;
}

static qn_status compute(void *const *results, const trial *t, qn_gpu_path path) {
    qn_script script = {.gpu = t->gpu, .path = path};
    qn_buffer *workspace = NULL;
    qn_gpu_lower(&script, &t->call);
    qn_status status = script.status;
    if (status == QN_OK) status = qn_buffer_create(&workspace, &t->gpu->base, script.workspace_bytes);
    if (status == QN_OK) status = qn_script_run(&script, (qn_mem){workspace, 0});
    for (int i = 0; i < QN_MAX_ARGS && status == QN_OK; i++)
        if (t->info.arg[i].written) status = qn_mem_download(results[i], t->call.arg[i], qn_arg_bytes(&t->info.arg[i]));
    qn_buffer_destroy(workspace);
    qn_script_clear(&script);
    return status;
}

/* The path under trial goes first, so that a result which it leaves unwritten is not the portable kernel's. */
static qn_status count_differences(size_t *differences, trial *t, qn_gpu_path path) {
    QN_TRY(create_arguments(t));
    QN_TRY(compute(t->actual, t, path));
    QN_TRY(compute(t->expected, t, QN_PATH_PORTABLE));
    for (int i = 0; i < QN_MAX_ARGS && t->actual[i] && t->expected[i]; i++) {
        const qn_arg_info *arg = &t->info.arg[i];
        if (!arg->written || memcmp(t->actual[i], t->expected[i], qn_arg_bytes(arg)) == 0) continue;
        for (int64_t k = 0; k < arg->count; k++)
            *differences += qn_element_get(arg->type, t->actual[i], k) != qn_element_get(arg->type, t->expected[i], k);
    }
    return QN_OK;
}

static qn_status try_path(size_t *differences, qn_gpu *gpu, const path_key *key) {
    trial t = {.gpu = gpu, .call = {.kernel = (qn_kernel)key->kernel, .params = key->params}};
    t.info = qn_kernel_describe(t.call.kernel, &t.call.params, 0);
    const qn_status status = count_differences(differences, &t, (qn_gpu_path)key->path);
    for (int i = 0; i < QN_MAX_ARGS; i++) qn_buffer_destroy(t.call.arg[i].buffer);
    qn_pool_release(&t.memory);
    return status;
}

static qn_gpu_path best_suited(const qn_gpu *gpu, const qn_call *call, qn_gpu_path path) {
    while (!suits(gpu, call, path)) path--;
    return path;
}

static qn_status check_path(bool *sound, qn_gpu *gpu, const qn_call *call, qn_gpu_path path) {
    path_key key;
    make_key(&key, call, path);
    for (size_t i = 0; i < gpu->path_verdict_count; i++) {
        /* Equal keys that differ in a byte are only checked twice.
         * NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
        if (memcmp(&gpu->path_verdicts[i].key, &key, sizeof key) != 0) continue;
        *sound = gpu->path_verdicts[i].sound;
        return QN_OK;
    }
    QN_TRY(qn_reserve(&gpu->path_verdicts, &gpu->path_verdict_capacity, gpu->path_verdict_count + 1,
                      sizeof *gpu->path_verdicts));
    size_t differences = 0;
    QN_TRY(try_path(&differences, gpu, &key));
    *sound = differences == 0;
    gpu->path_verdicts[gpu->path_verdict_count++] = (qn_path_verdict){key, *sound};
    if (*sound) return QN_OK;
    char shape[96] = "";
    const qn_conv_params *conv = conv_of(call);
    if (is_convolution(call->kernel))
        snprintf(shape, sizeof shape, " from %d to %d channels, %d x %d", conv->in_channels, conv->out_channels,
                 conv->window.kernel_h, conv->window.kernel_w);
    qn_device_note(&gpu->base, "the %s kernel miscomputed %s%s (%zu wrong): using the %s kernel", path_names[path],
                   qn_kernel_name(call->kernel), shape, differences, path_names[best_suited(gpu, call, path - 1)]);
    return QN_OK;
}

qn_status qn_gpu_choose_path(qn_gpu_path *out, qn_gpu *gpu, const qn_call *call) {
    const qn_gpu_path best = best_suited(gpu, call, gpu->traits.best_path);
    for (*out = best; *out != QN_PATH_PORTABLE; *out = best_suited(gpu, call, *out - 1)) {
        bool sound = false;
        QN_TRY(check_path(&sound, gpu, call, *out));
        if (sound) break;
    }
    gpu->base.fallbacks += *out != best;
    return QN_OK;
}
