#include "device/describe.h"

#include <stdlib.h>

typedef struct description {
    qn_call_info info;
    uint32_t omitted;
} description;

enum { IN = 1, OUT = 2, IN_OUT = IN | OUT, OPTIONAL = 4, CLOSE = 8 };

static bool has(const description *d, int index) { return !(d->omitted & QN_ARG_BIT(index)); }

static void set(description *d, int index, const char *name, qn_type type, int64_t count, int use) {
    d->info.arg[index] = (qn_arg_info){
        .name = name,
        .type = type,
        .count = has(d, index) ? count : 0,
        .read = use & IN,
        .written = use & OUT,
        .optional = use & OPTIONAL,
        .close = use & CLOSE,
    };
}

static int64_t positions(const qn_walk *walk) {
    int64_t count = 1;
    for (int d = 0; d < walk->rank; d++) count *= walk->dim[d];
    return count;
}

static int64_t span(const qn_walk *walk, int operand) {
    int64_t last = 0;
    for (int d = 0; d < walk->rank; d++) last += (int64_t)(walk->dim[d] - 1) * abs(walk->stride[operand][d]);
    return last + 1;
}

static int64_t inputs(const qn_window *w, int channels) { return (int64_t)w->batch * w->in_h * w->in_w * channels; }
static int64_t outputs(const qn_window *w, int channels) { return (int64_t)w->batch * w->out_h * w->out_w * channels; }

static int64_t weights(const qn_conv_params *p) {
    return (int64_t)p->out_channels * p->window.kernel_h * p->window.kernel_w * (p->in_channels / p->groups);
}

static qn_type code_type(int code) {
    static const qn_type types[] = {
        [QN_CODE_U8] = QN_U8, [QN_CODE_I8] = QN_I8, [QN_CODE_I32] = QN_I32, [QN_CODE_F32] = QN_F32};
    return types[code];
}

static void set_stage(description *d, qn_type type, int64_t count, int channels) {
    set(d, QN_STAGE_Y, "y", type, count, OUT);
    set(d, QN_STAGE_PASS, "pass", QN_U8, count, OUT | OPTIONAL);
    set(d, QN_STAGE_RANGE, "range", QN_F32, 2, OUT | OPTIONAL);
    set(d, QN_STAGE_SCALE, "scale", QN_F32, channels, IN);
    set(d, QN_STAGE_ZERO, "zero", QN_I32, channels, IN);
}

static qn_type type_of_size(int bytes) {
    static const qn_type types[] = {[1] = QN_U8, [2] = QN_U16, [4] = QN_U32, [8] = QN_U64};
    return types[bytes];
}

int qn_walk_origin(const qn_walk *walk, int operand) {
    int origin = 0;
    for (int d = 0; d < walk->rank; d++) origin -= (walk->dim[d] - 1) * QN_MIN(walk->stride[operand][d], 0);
    return origin;
}

static void describe_copy(description *d, const qn_copy_params *p) {
    set(d, QN_COPY_Y, "y", type_of_size(p->element_size), span(&p->walk, 1), OUT);
    set(d, QN_COPY_X, "x", type_of_size(p->element_size), span(&p->walk, 0), IN | OPTIONAL);
}

static void describe_typed_map(description *d, const qn_typed_map_params *p) {
    set(d, QN_MAP_Y, "y", (qn_type)p->y_type, positions(&p->walk), OUT);
    set(d, QN_MAP_A, "a", (qn_type)p->a_type, span(&p->walk, 0), IN);
    set(d, QN_MAP_B, "b", (qn_type)p->b_type, span(&p->walk, 1), IN | OPTIONAL);
    set(d, QN_MAP_C, "c", (qn_type)p->b_type, span(&p->walk, 2), IN | OPTIONAL);
}

static void describe_gather_slices(description *d, const qn_gather_params *p) {
    set(d, QN_GATHER_Y, "y", type_of_size(p->element_size), (int64_t)p->outer * p->picks * p->inner, OUT);
    set(d, QN_GATHER_X, "x", type_of_size(p->element_size), (int64_t)p->outer * p->slices * p->inner, IN);
    set(d, QN_GATHER_INDICES, "indices", p->index_size == 8 ? QN_I64 : QN_I32, p->picks, IN);
}

static void describe_gather_grad(description *d, const qn_gather_params *p) {
    describe_gather_slices(d, p);
    set(d, QN_GATHER_GRAD_DX, "dx", QN_F32, (int64_t)p->outer * p->slices * p->inner, OUT);
    set(d, QN_GATHER_GRAD_DY, "dy", QN_F32, (int64_t)p->outer * p->picks * p->inner, IN);
}

static void describe_map(description *d, const qn_map_params *p) {
    set(d, QN_MAP_Y, "y", QN_F32, positions(&p->walk), OUT);
    set(d, QN_MAP_A, "a", QN_F32, span(&p->walk, 0), IN);
    set(d, QN_MAP_B, "b", QN_F32, span(&p->walk, 1), IN | OPTIONAL);
    set(d, QN_MAP_C, "c", QN_F32, span(&p->walk, 2), IN | OPTIONAL);
}

static void describe_mask(description *d, const qn_mask_params *p) {
    set(d, QN_MASK_Y, "y", QN_F32, p->count, OUT);
    set(d, QN_MASK_X, "x", QN_F32, p->count, IN);
    set(d, QN_MASK_PASS, "pass", QN_U8, p->count, IN);
}

static void describe_reduce(description *d, const qn_reduce_params *p) {
    set(d, QN_REDUCE_Y, "y", QN_F32, positions(&p->kept), p->op == QN_REDUCE_SUM ? OUT | CLOSE : OUT);
    set(d, QN_REDUCE_X, "x", QN_F32, span(&p->kept, 0) + span(&p->summed, 0) - 1, IN);
}

static void describe_gemm(description *d, const qn_gemm_params *p) {
    set(d, QN_GEMM_Y, "y", QN_F32, (int64_t)p->m * p->n, OUT | CLOSE);
    set(d, QN_GEMM_A, "a", QN_F32, (int64_t)p->m * p->k, IN);
    set(d, QN_GEMM_B, "b", QN_F32, (int64_t)p->k * p->n, IN);
    set(d, QN_GEMM_BIAS, "bias", QN_F32, p->n, IN | OPTIONAL);
}

static void describe_gemm_stack(description *d, const qn_gemm_stack_params *p) {
    const qn_gemm_params *g = &p->gemm;
    set(d, QN_GEMM_Y, "y", QN_F32, (int64_t)p->products * g->m * g->n, OUT | CLOSE);
    set(d, QN_GEMM_A, "a", QN_F32, (int64_t)(p->shares_a ? 1 : p->products) * g->m * g->k, IN);
    set(d, QN_GEMM_B, "b", QN_F32, (int64_t)(p->shares_b ? 1 : p->products) * g->k * g->n, IN);
}

static void describe_conv(description *d, const qn_conv_params *p) {
    set(d, QN_CONV_Y, "y", QN_F32, outputs(&p->window, p->out_channels), OUT | CLOSE);
    set(d, QN_CONV_X, "x", QN_F32, inputs(&p->window, p->in_channels), IN);
    set(d, QN_CONV_W, "w", QN_F32, weights(p), IN);
    set(d, QN_CONV_BIAS, "bias", QN_F32, p->out_channels, IN | OPTIONAL);
}

static void describe_conv_grad_input(description *d, const qn_conv_params *p) {
    set(d, QN_CONV_GRAD_INPUT_DX, "dx", QN_F32, inputs(&p->window, p->in_channels), OUT | CLOSE);
    set(d, QN_CONV_GRAD_INPUT_DY, "dy", QN_F32, outputs(&p->window, p->out_channels), IN);
    set(d, QN_CONV_GRAD_INPUT_W, "w", QN_F32, weights(p), IN);
}

static void describe_conv_grad_weight(description *d, const qn_conv_params *p) {
    const qn_type x_type = has(d, QN_CONV_GRAD_WEIGHT_X_SCALE) ? QN_U8 : QN_F32;
    set(d, QN_CONV_GRAD_WEIGHT_DW, "dw", QN_F32, weights(p), OUT | CLOSE);
    set(d, QN_CONV_GRAD_WEIGHT_DBIAS, "dbias", QN_F32, p->out_channels, OUT | CLOSE | OPTIONAL);
    set(d, QN_CONV_GRAD_WEIGHT_DY, "dy", QN_F32, outputs(&p->window, p->out_channels), IN);
    set(d, QN_CONV_GRAD_WEIGHT_X, "x", x_type, inputs(&p->window, p->in_channels), IN);
    set(d, QN_CONV_GRAD_WEIGHT_X_SCALE, "x_scale", QN_F32, 1, IN | OPTIONAL);
    set(d, QN_CONV_GRAD_WEIGHT_X_ZERO, "x_zero", QN_I32, 1, IN | OPTIONAL);
}

/* The results of an integer product, which may leave out the stage and give floats. */
static void set_product_stage(description *d, int64_t count) {
    set_stage(d, has(d, QN_STAGE_SCALE) ? QN_U8 : QN_F32, count, 1);
    d->info.arg[QN_STAGE_SCALE].optional = d->info.arg[QN_STAGE_ZERO].optional = true;
    set(d, QN_QCONV_SUMS, "sums", QN_I32, count, OUT | OPTIONAL);
}

static void describe_qconv(description *d, const qn_qconv_params *p) {
    const qn_conv_params *conv = &p->conv;
    set_product_stage(d, outputs(&conv->window, conv->out_channels));
    set(d, QN_QCONV_X, "x", QN_U8, inputs(&conv->window, conv->in_channels), IN);
    set(d, QN_QCONV_X_SCALE, "x_scale", QN_F32, 1, IN);
    set(d, QN_QCONV_X_ZERO, "x_zero", QN_I32, 1, IN);
    set(d, QN_QCONV_W, "w", QN_I8, weights(conv), IN);
    set(d, QN_QCONV_W_SCALE, "w_scale", QN_F32, p->per_channel ? conv->out_channels : 1, IN);
    set(d, QN_QCONV_BIAS, "bias", QN_I32, conv->out_channels, IN | OPTIONAL);
}

static void describe_qmatmul(description *d, const qn_qmatmul_params *p) {
    set_product_stage(d, (int64_t)p->products * p->m * p->n);
    set(d, QN_QMATMUL_A, "a", QN_U8, (int64_t)(p->shares_a ? 1 : p->products) * p->m * p->k, IN);
    set(d, QN_QMATMUL_A_SCALE, "a_scale", QN_F32, 1, IN);
    set(d, QN_QMATMUL_A_ZERO, "a_zero", QN_I32, 1, IN);
    set(d, QN_QMATMUL_B, "b", QN_U8, (int64_t)(p->shares_b ? 1 : p->products) * p->k * p->n, IN);
    set(d, QN_QMATMUL_B_SCALE, "b_scale", QN_F32, 1, IN);
    set(d, QN_QMATMUL_B_ZERO, "b_zero", QN_I32, 1, IN);
}

static void describe_pool(description *d, const qn_pool_params *p) {
    const qn_type type = p->on_codes ? QN_U8 : QN_F32;
    set(d, QN_POOL_Y, "y", type, outputs(&p->window, p->channels), p->mode == QN_POOL_MAX ? OUT : OUT | CLOSE);
    set(d, QN_POOL_X, "x", type, inputs(&p->window, p->channels), IN);
}

static void describe_pool_grad(description *d, const qn_pool_params *p) {
    set(d, QN_POOL_GRAD_DX, "dx", QN_F32, inputs(&p->window, p->channels), OUT | CLOSE);
    set(d, QN_POOL_GRAD_DY, "dy", QN_F32, outputs(&p->window, p->channels), IN);
    set(d, QN_POOL_GRAD_X, "x", p->on_codes ? QN_U8 : QN_F32, inputs(&p->window, p->channels), IN | OPTIONAL);
}

static void describe_qpool(description *d, const qn_qpool_params *p) {
    set_stage(d, QN_U8, outputs(&p->pool.window, p->pool.channels), 1);
    set(d, QN_QPOOL_X, "x", QN_U8, inputs(&p->pool.window, p->pool.channels), IN);
    set(d, QN_QPOOL_X_SCALE, "x_scale", QN_F32, 1, IN);
    set(d, QN_QPOOL_X_ZERO, "x_zero", QN_I32, 1, IN);
}

static void describe_qbinary(description *d, const qn_qbinary_params *p) {
    set_stage(d, QN_U8, positions(&p->walk), 1);
    set(d, QN_QBINARY_A, "a", QN_U8, span(&p->walk, 0), IN);
    set(d, QN_QBINARY_A_SCALE, "a_scale", QN_F32, 1, IN);
    set(d, QN_QBINARY_A_ZERO, "a_zero", QN_I32, 1, IN);
    set(d, QN_QBINARY_B, "b", QN_U8, span(&p->walk, 1), IN);
    set(d, QN_QBINARY_B_SCALE, "b_scale", QN_F32, 1, IN);
    set(d, QN_QBINARY_B_ZERO, "b_zero", QN_I32, 1, IN);
}

static void describe_quantize(description *d, const qn_quantize_params *p) {
    set_stage(d, code_type(p->code_type), p->count, p->channels);
    d->info.arg[QN_STAGE_ZERO].optional = true;
    set(d, QN_QUANTIZE_X, "x", QN_F32, p->count, IN);
}

static void describe_dequantize(description *d, const qn_quantize_params *p) {
    set(d, QN_DEQUANTIZE_Y, "y", QN_F32, p->count, OUT);
    set(d, QN_DEQUANTIZE_X, "x", code_type(p->code_type), p->count, IN);
    set(d, QN_DEQUANTIZE_SCALE, "scale", QN_F32, p->channels, IN);
    set(d, QN_DEQUANTIZE_ZERO, "zero", QN_I32, p->channels, IN | OPTIONAL);
}

static void describe_lookup(description *d, const qn_lookup_params *p) {
    set(d, QN_LOOKUP_Y, "y", QN_U8, p->count, OUT);
    set(d, QN_LOOKUP_X, "x", QN_U8, p->count, IN);
    set(d, QN_LOOKUP_TABLE, "table", QN_U8, 256, IN);
}

static void describe_observe(description *d, const qn_observe_params *p) {
    set(d, QN_OBSERVE_RANGE, "range", QN_F32, 2, OUT);
    set(d, QN_OBSERVE_X, "x", QN_F32, p->count, IN);
}

static void describe_histogram(description *d, const qn_histogram_params *p) {
    set(d, QN_HISTOGRAM_COUNTS, "counts", QN_I32, QN_HISTOGRAM_BINS, OUT);
    set(d, QN_HISTOGRAM_X, "x", QN_F32, (int64_t)p->samples * p->length, IN);
    set(d, QN_HISTOGRAM_RANGE, "range", QN_F32, 2, IN);
    set(d, QN_HISTOGRAM_USED, "used", QN_I32, 1, IN);
}

static void describe_scale_grad(description *d, const qn_scale_grad_params *p) {
    const int64_t count = (int64_t)p->rows * p->length;
    set(d, QN_SCALE_GRAD_Y, "y", QN_F32, p->rows, OUT | CLOSE);
    set(d, QN_SCALE_GRAD_DY, "dy", QN_F32, count, IN);
    set(d, QN_SCALE_GRAD_CODES, "codes", p->is_signed ? QN_I8 : QN_U8, count, IN);
    set(d, QN_SCALE_GRAD_PASS, "pass", QN_U8, count, IN);
    set(d, QN_SCALE_GRAD_ZERO, "zero", QN_I32, 1, IN | OPTIONAL);
}

static void describe_update_range(description *d, const qn_update_range_params *p) {
    (void)p;
    set(d, QN_UPDATE_RANGE_STATE, "state", QN_F32, 2, IN_OUT);
    set(d, QN_UPDATE_RANGE_SCALE, "scale", QN_F32, 1, OUT);
    set(d, QN_UPDATE_RANGE_ZERO, "zero", QN_I32, 1, OUT);
    set(d, QN_UPDATE_RANGE_SEEN, "seen", QN_F32, 2, IN);
}

static void describe_update_threshold(description *d, const qn_update_threshold_params *p) {
    const bool slides = p->rule == QN_THRESHOLD_WINDOW;
    set(d, QN_UPDATE_THRESHOLD_S, "s", QN_F32, p->count, IN_OUT);
    set(d, QN_UPDATE_THRESHOLD_SEEN, "seen", QN_F32, p->count, IN);
    set(d, QN_UPDATE_THRESHOLD_HISTORY, "history", QN_F32, slides ? p->window_size : 1, IN_OUT | OPTIONAL);
    set(d, QN_UPDATE_THRESHOLD_TALLY, "tally", slides ? QN_I32 : QN_F32, 1, IN_OUT | OPTIONAL);
}

static void describe_weight_scale(description *d, const qn_weight_scale_params *p) {
    set(d, QN_WEIGHT_SCALE_SCALE, "scale", QN_F32, p->rows, OUT);
    set(d, QN_WEIGHT_SCALE_W, "w", QN_F32, (int64_t)p->rows * p->length, IN);
    set(d, QN_WEIGHT_SCALE_BIAS, "bias", QN_F32, p->rows, IN | OPTIONAL);
    set(d, QN_WEIGHT_SCALE_X_SCALE, "x_scale", QN_F32, 1, IN | OPTIONAL);
    set(d, QN_WEIGHT_SCALE_SHARE, "share", QN_F32, p->rows, IN | OPTIONAL);
}

static void describe_nnpi_quantize(description *d, const qn_nnpi_quantize_params *p) {
    set_stage(d, QN_U8, p->count, 1);
    set(d, QN_QUANTIZE_X, "x", QN_F32, p->count, IN);
}

static void describe_nnpi_requantize(description *d, const qn_nnpi_requantize_params *p) {
    set_stage(d, QN_U8, (int64_t)p->rows * p->columns, 1);
    set(d, QN_REQUANTIZE_X, "x", QN_U8, (int64_t)p->rows * p->length, IN);
    set(d, QN_REQUANTIZE_X_SCALE, "x_scale", QN_F32, 1, IN);
    set(d, QN_REQUANTIZE_X_ZERO, "x_zero", QN_I32, 1, IN);
    set(d, QN_REQUANTIZE_SUMS, "sums", QN_I32, (int64_t)p->rows * p->columns, IN);
    set(d, QN_REQUANTIZE_W_SCALE, "w_scale", QN_F32, 1, IN);
    set(d, QN_REQUANTIZE_W_ZERO, "w_zero", QN_I32, 1, IN);
}

static void describe_nnpi_dequantize(description *d, const qn_nnpi_params *p) {
    describe_dequantize(d, &(qn_quantize_params){.count = p->count, .channels = 1, .code_type = QN_CODE_U8});
    d->info.arg[QN_DEQUANTIZE_ZERO].optional = false;
}

static void describe_nnpi_swish(description *d, const qn_nnpi_params *p) {
    set(d, QN_SWISH_Y, "y", QN_F32, p->count, OUT);
    set(d, QN_SWISH_X, "x", QN_F32, p->count, IN);
    set(d, QN_SWISH_KNOTS, "knots", QN_F32, QN_SWISH_KNOT_COUNT, IN);
}

static void describe_nnpi_range(description *d, const qn_nnpi_range_params *p) {
    (void)p;
    set(d, QN_NNPI_RANGE_SCALE, "scale", QN_F32, 1, OUT);
    set(d, QN_NNPI_RANGE_ZERO, "zero", QN_I32, 1, OUT);
    set(d, QN_NNPI_RANGE_SEEN, "seen", QN_F32, 2, IN);
}

static void describe_batch_norm(description *d, const qn_batch_norm_params *p) {
    const int64_t count = (int64_t)p->rows * p->channels;
    set(d, QN_BATCH_NORM_Y, "y", QN_F32, count, OUT | CLOSE);
    set(d, QN_BATCH_NORM_MEAN, "mean", QN_F32, p->channels, OUT | CLOSE);
    set(d, QN_BATCH_NORM_INV_STD, "inv_std", QN_F32, p->channels, OUT | CLOSE);
    set(d, QN_BATCH_NORM_RUNNING_MEAN, "running_mean", QN_F32, p->channels, IN_OUT | CLOSE);
    set(d, QN_BATCH_NORM_RUNNING_VARIANCE, "running_variance", QN_F32, p->channels, IN_OUT | CLOSE);
    set(d, QN_BATCH_NORM_X, "x", QN_F32, count, IN);
    set(d, QN_BATCH_NORM_GAMMA, "gamma", QN_F32, p->channels, IN);
    set(d, QN_BATCH_NORM_BETA, "beta", QN_F32, p->channels, IN);
}

static void describe_batch_norm_grad(description *d, const qn_batch_norm_params *p) {
    const int64_t count = (int64_t)p->rows * p->channels;
    set(d, QN_BATCH_NORM_GRAD_DX, "dx", QN_F32, count, OUT | CLOSE);
    set(d, QN_BATCH_NORM_GRAD_DGAMMA, "dgamma", QN_F32, p->channels, OUT | CLOSE);
    set(d, QN_BATCH_NORM_GRAD_DBETA, "dbeta", QN_F32, p->channels, OUT | CLOSE);
    set(d, QN_BATCH_NORM_GRAD_DY, "dy", QN_F32, count, IN);
    set(d, QN_BATCH_NORM_GRAD_X, "x", QN_F32, count, IN);
    set(d, QN_BATCH_NORM_GRAD_GAMMA, "gamma", QN_F32, p->channels, IN);
    set(d, QN_BATCH_NORM_GRAD_MEAN, "mean", QN_F32, p->channels, IN);
    set(d, QN_BATCH_NORM_GRAD_INV_STD, "inv_std", QN_F32, p->channels, IN);
}

static void describe_layer_norm(description *d, const qn_layer_norm_params *p) {
    set(d, QN_LAYER_NORM_Y, "y", QN_F32, (int64_t)p->rows * p->length, OUT | CLOSE);
    set(d, QN_LAYER_NORM_MEAN, "mean", QN_F32, p->rows, OUT | CLOSE | OPTIONAL);
    set(d, QN_LAYER_NORM_INV_STD, "inv_std", QN_F32, p->rows, OUT | CLOSE | OPTIONAL);
    set(d, QN_LAYER_NORM_X, "x", QN_F32, (int64_t)p->rows * p->length, IN);
    set(d, QN_LAYER_NORM_GAMMA, "gamma", QN_F32, p->length, IN);
    set(d, QN_LAYER_NORM_BETA, "beta", QN_F32, p->length, IN | OPTIONAL);
}

/* It differs from batch norm's only in which way the statistics run. */
static void describe_layer_norm_grad(description *d, const qn_layer_norm_params *p) {
    describe_batch_norm_grad(d, &(qn_batch_norm_params){.rows = p->rows, .channels = p->length});
    set(d, QN_LAYER_NORM_GRAD_MEAN, "mean", QN_F32, p->rows, IN);
    set(d, QN_LAYER_NORM_GRAD_INV_STD, "inv_std", QN_F32, p->rows, IN);
}

static void describe_softmax(description *d, const qn_softmax_params *p) {
    const int64_t count = (int64_t)p->outer * p->length * p->inner;
    set(d, QN_SOFTMAX_Y, "y", QN_F32, count, OUT | CLOSE);
    set(d, QN_SOFTMAX_X, "x", QN_F32, count, IN);
}

static void describe_cross_entropy(description *d, const qn_cross_entropy_params *p) {
    const int64_t count = (int64_t)p->rows * p->classes;
    set(d, QN_CROSS_ENTROPY_LOSS, "loss", QN_F32, p->rows, OUT | CLOSE);
    set(d, QN_CROSS_ENTROPY_RANK, "rank", QN_I32, p->rows, OUT | OPTIONAL);
    set(d, QN_CROSS_ENTROPY_GRADIENT, "gradient", QN_F32, count, OUT | CLOSE | OPTIONAL);
    set(d, QN_CROSS_ENTROPY_SCORES, "scores", QN_F32, count, IN);
    set(d, QN_CROSS_ENTROPY_LABELS, "labels", QN_I32, p->rows, IN);
}

static void describe_optimizer(description *d, const qn_optimizer_params *p) {
    set(d, QN_OPTIMIZER_W, "w", QN_F32, p->count, IN_OUT);
    set(d, QN_OPTIMIZER_M, "m", QN_F32, p->count, IN_OUT);
    set(d, QN_OPTIMIZER_V, "v", QN_F32, p->count, IN_OUT | OPTIONAL);
    set(d, QN_OPTIMIZER_G, "g", QN_F32, p->count, IN);
    set(d, QN_OPTIMIZER_RATES, "rates", QN_F32, 3, IN);
}

qn_call_info qn_kernel_describe(qn_kernel kernel, const qn_params *params, uint32_t omitted) {
    description d = {.omitted = omitted};
#define DESCRIBE(id, name, member)                                                                                     \
    if (kernel == QN_KERNEL_##id) describe_##name(&d, &params->member);
    QN_KERNELS(DESCRIBE)
#undef DESCRIBE
    return d.info;
}

qn_call_info qn_call_describe(const qn_call *call) {
    uint32_t omitted = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (!call->arg[i].buffer) omitted |= QN_ARG_BIT(i);
    return qn_kernel_describe(call->kernel, &call->params, omitted);
}
