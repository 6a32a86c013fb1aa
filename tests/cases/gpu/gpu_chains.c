/* Chains: what they compute, and that a sequence of them gives the bits that its calls give alone. */
#include <stdlib.h>

#include "base/random.h"
#include "cases/gpu/gpu_support.h"
#include "gpu/fuse.h"
#include "harness/compiled.h"
#include "harness/launch.h"

/* So that small tensors go the way of large ones. */
static qn_gpu *chain_everything(const char *device_name) {
    qn_gpu *gpu = gpu_open(device_name);
    gpu->fewest_chained = 0;
    return gpu;
}

GPU_TEST(GpuChains, AgreeWithRefOnEveryKernelThatTheyTake) {
    enum { MOST_VALUES = 5000 };
    qn_gpu *gpu = chain_everything(device_name);
    for (int kernel = 0; kernel < QN_KERNEL_COUNT; kernel++) {
        if (!qn_kernel_streams((qn_kernel)kernel)) continue;
        const qn_case_list *list = gpu_shared_cases((qn_kernel)kernel);
        for (size_t i = 0; i < list->count; i++)
            if (qn_case_describe(&list->item[i]).arg[0].count <= MOST_VALUES) gpu_check_case(gpu, list->item[i]);
    }
}

/* A chain multiplies by the reciprocal and corrects that. Quotients next to a tie between floats are its hardest. */
GPU_TEST(GpuChains, DivideExactlyAtAnyMagnitude) {
    enum { COUNT = 2048, DIVISORS = 48 };
    qn_gpu *gpu = chain_everything(device_name);
    float *x = qn_test_alloc(COUNT, sizeof *x), *y = qn_test_alloc(COUNT, sizeof *y);
    for (uint64_t n = 0; n < DIVISORS; n++) {
        const float significand = n % 4 ? qn_random_uniform(n, 0, 0, 1, 2) : nextafterf(2, 1);
        const float divisor = ldexpf(significand, 2 * (int)n - DIVISORS);
        for (uint64_t i = 0; i < COUNT; i++) {
            const double tie = (double)qn_random_uniform(n, 1, i, 1, 2) + 0x1p-24;
            x[i] = i % 9 ? (float)ldexp(tie * significand, (int)(i / 4 % QN_GROUP * 276 / QN_GROUP) - 149) : -0.0F;
        }
        qn_test_launch(&gpu->base, QN_KERNEL_MAP,
                       (qn_params){.map = {{1, {COUNT}, {{1}}}, QN_MAP_DIVIDE_BY, divisor, 0}},
                       (qn_test_args){[QN_MAP_Y] = y, [QN_MAP_A] = x});
        for (int i = 0; i < COUNT; i++)
            CHECK_THAT(y[i] == x[i] / divisor && !signbit(y[i]) == !signbit(x[i]), "%a / %a is not %a", x[i], divisor,
                       y[i]);
    }
}

/* The parts of a split or a concatenation lie within the whole, which a node that changes a part must not disturb. */
GPU_TEST(GpuChains, OuterSlicesAreNotCopied) {
    const char *parts = "input x[1,128]; a = Relu x; b,c = Split a num_outputs=2 axis=1";
    const char *joined = "e = Sigmoid c; f = Concat e d axis=1; y = Add f a";
    const qn_data *data = qn_test_data("x[1,128]");
    for (int changes = 0; changes < 2; changes++) {
        const char *middle = changes ? "d = ScatterElements b at:int64[1,1]{5} u[1,1]{7} axis=1" : "d = Neg b";
        const qn_model *model = qn_test_model(qn_test_format("%s; %s; %s", parts, middle, joined));
        qn_context *context = qn_test_context(device_name);
        qn_program *program = qn_test_run_program(context, model, data, false);
        CHECK(qn_test_largest_gap(qn_test_program_tensor(program, "y"),
                                  qn_test_read(qn_test_context("ref"), model, data, "y")) == 0);
        const qn_sequence *sequence = qn_test_recorded_sequence(program->plan, context->device);
        int idle_copies = 0;
        for (size_t i = 0; i < sequence->count; i++)
            idle_copies += sequence->calls[i]->kernel == QN_KERNEL_COPY && qn_gpu_copies_nothing(sequence->calls[i]);
        CHECK_EQ(idle_copies, 4);
    }
}

/* ---- Random sequences. Their tensors lie in one buffer, and take the memory of spent ones at any offset. ---- */

typedef enum kind { FLOATS_ALL, BYTES_ALL, BY_ROW, BY_COLUMN, SCALE, ZERO, TABLE, RANGE, KINDS } kind;

typedef struct tensor {
    kind kind;
    qn_mem_region region;
    bool is_live;
} tensor;

enum { CALLS = 14, MOST_TENSORS = 3 * (CALLS + KINDS) };

typedef struct builder {
    qn_gpu *gpu;
    uint64_t seed, draws;
    int a, b, length; /* the tensors are [a, b, length] */
    qn_mem memory;
    uint8_t *contents;
    tensor tensor[MOST_TENSORS];
    int tensors;
    qn_call call;
} builder;

static int draw(builder *b, int choices) { return (int)(qn_random_bits(b->seed, 0, b->draws++) % (uint64_t)choices); }
static int rows_of(const builder *b) { return b->a * b->b; }
static int count_of(const builder *b) { return rows_of(b) * b->length; }

static bool is_free(const builder *b, qn_mem_region region) {
    for (int i = 0; i < b->tensors; i++)
        if (b->tensor[i].is_live && qn_mem_overlap(b->tensor[i].region, region)) return false;
    return true;
}

static tensor *add_tensor(builder *b, kind k) {
    const int bytes[KINDS] = {4 * count_of(b), count_of(b), 4 * rows_of(b), 4 * b->length, 4, 4, 256, 8};
    qn_mem_region region = {b->memory, (size_t)bytes[k]};
    do
        region.start.offset =
            16 * (size_t)draw(b, (int)(b->memory.buffer->bytes - region.bytes) / 16) + (draw(b, 30) ? 0 : 4);
    while (!is_free(b, region));
    b->tensor[b->tensors] = (tensor){k, region, true};
    return &b->tensor[b->tensors++];
}

static void add_input(builder *b, kind k) {
    const qn_mem_region region = add_tensor(b, k)->region;
    uint8_t *bytes = b->contents + region.start.offset;
    for (size_t i = 0; i < region.bytes; i++)
        bytes[i] = (uint8_t)(k == ZERO && i > 0 ? 0 : draw(b, 4) ? draw(b, 256) : 0);
    for (size_t i = 0; k != BYTES_ALL && k != TABLE && k != ZERO && i < region.bytes; i += sizeof(float)) {
        const float x = k == SCALE ? (float)(1 + draw(b, 999)) / 2e4F : (float)(draw(b, 4001) - 2000) / 999;
        memcpy(bytes + i, &x, sizeof x);
    }
}

/* Mostly the newest of its kind. The oldest is never spent. */
static void take(builder *b, int arg, kind k) {
    int oldest = 0, chosen = 0;
    while (b->tensor[oldest].kind != k) oldest++;
    for (chosen = b->tensors - 1; chosen > oldest; chosen--)
        if (b->tensor[chosen].kind == k && b->tensor[chosen].is_live && draw(b, 4)) break;
    b->call.arg[arg] = b->tensor[chosen].region.start;
    if (chosen > oldest && draw(b, 4)) b->call.spent_args |= QN_ARG_BIT(arg);
}

static void give(builder *b, int arg, kind k) { b->call.arg[arg] = add_tensor(b, k)->region.start; }

static void give_over_if_spent(builder *b, int arg) {
    give(b, 0, FLOATS_ALL);
    if (b->call.spent_args & QN_ARG_BIT(arg) && draw(b, 2))
        b->call.arg[0] = b->tensor[b->tensors - 1].region.start = b->call.arg[arg];
}

static void take_quantizer(builder *b, int scale) {
    take(b, scale, SCALE);
    take(b, scale + 1, ZERO);
}

static qn_bounds give_codes(builder *b) {
    take_quantizer(b, QN_EPILOGUE_SCALE);
    if (draw(b, 2)) give(b, QN_EPILOGUE_MASK, BYTES_ALL);
    if (draw(b, 2)) give(b, QN_EPILOGUE_RANGE, RANGE);
    give(b, QN_EPILOGUE_Y, BYTES_ALL);
    return (qn_bounds){0, 255, draw(b, 2) ? 0 : -INFINITY, INFINITY};
}

static qn_walk dense_walk(const builder *b) {
    return (qn_walk){2, {rows_of(b), b->length}, {{b->length, 1}, {b->length, 1}, {b->length, 1}}};
}

static void take_broadcast(builder *b, int arg, qn_walk *walk, int operand) {
    static const kind kinds[] = {FLOATS_ALL, FLOATS_ALL, FLOATS_ALL, BY_ROW, BY_COLUMN, SCALE};
    const kind k = kinds[draw(b, QN_COUNTOF(kinds))];
    take(b, arg, k);
    if (k == FLOATS_ALL) return;
    walk->stride[operand][0] = k == BY_ROW;
    walk->stride[operand][1] = k == BY_COLUMN;
}

static void make_map(builder *b) {
    static const struct {
        int op, operands;
    } maps[] = {{QN_MAP_AFFINE, 1}, {QN_MAP_TANH, 1}, {QN_MAP_SIN, 1}, {QN_MAP_ADD, 2},
                {QN_MAP_SUB, 2},    {QN_MAP_MUL, 2},  {QN_MAP_DIV, 2}, {QN_MAP_MUL_ADD, 3}};
    const int which = draw(b, QN_COUNTOF(maps)), dense = draw(b, maps[which].operands);
    qn_map_params p = {dense_walk(b), maps[which].op, 0.7F, -0.2F};
    take(b, QN_MAP_A + dense, FLOATS_ALL);
    for (int k = 0; k < maps[which].operands; k++)
        if (k != dense) take_broadcast(b, QN_MAP_A + k, &p.walk, k);
    give_over_if_spent(b, QN_MAP_A + dense);
    b->call.params.map = p;
}

static void make_typed_map(builder *b) {
    qn_typed_map_params p = {dense_walk(b), QN_TYPED_SELECT, QN_ELEMENT_F32, QN_ELEMENT_BOOL, QN_ELEMENT_F32};
    if (draw(b, 3)) {
        take(b, QN_TYPED_MAP_A, BYTES_ALL);
        for (int k = 1; k < 3; k++) take_broadcast(b, QN_TYPED_MAP_A + k, &p.walk, k);
    } else {
        p = (qn_typed_map_params){p.walk, QN_TYPED_IS_NAN, QN_ELEMENT_BOOL, QN_ELEMENT_F32, QN_ELEMENT_F32};
        take(b, QN_TYPED_MAP_A, FLOATS_ALL);
    }
    give(b, QN_TYPED_MAP_Y, p.op == QN_TYPED_SELECT ? FLOATS_ALL : BYTES_ALL);
    b->call.params.typed_map = p;
}

static void make_copy(builder *b) {
    const int n = b->length, of_floats = draw(b, 2);
    const qn_walk swapped = {3, {b->a, b->b, n}, {{b->b * n, n, 1}, {n, b->a * n, 1}}};
    b->call.params.copy = (qn_copy_params){draw(b, 3) ? swapped : dense_walk(b), of_floats ? 4 : 1};
    take(b, QN_COPY_X, of_floats ? FLOATS_ALL : BYTES_ALL);
    give(b, QN_COPY_Y, of_floats ? FLOATS_ALL : BYTES_ALL);
}

static void make_reduce(builder *b) {
    const qn_walk down = {1, {rows_of(b)}, {{b->length}}}, across = {1, {b->length}, {{1}}};
    const bool of_rows = draw(b, 2);
    b->call.params.reduce = (qn_reduce_params){of_rows ? down : across, of_rows ? across : down, 0.3F, QN_REDUCE_SUM};
    take(b, QN_REDUCE_X, FLOATS_ALL);
    give(b, QN_REDUCE_Y, of_rows ? BY_ROW : BY_COLUMN);
}

static void make_layer_norm(builder *b, bool backward) {
    static const kind forward_kinds[] = {FLOATS_ALL, BY_ROW, BY_ROW, FLOATS_ALL, BY_COLUMN, BY_COLUMN};
    static const kind backward_kinds[] = {FLOATS_ALL, BY_COLUMN, BY_COLUMN, FLOATS_ALL,
                                          FLOATS_ALL, BY_COLUMN, BY_ROW,    BY_ROW};
    const kind *kinds = backward ? backward_kinds : forward_kinds;
    b->call.params.layer_norm = (qn_layer_norm_params){rows_of(b), b->length, 1e-3F};
    for (int arg = 3; arg < (backward ? QN_COUNTOF(backward_kinds) : QN_COUNTOF(forward_kinds)); arg++)
        take(b, arg, kinds[arg]);
    for (int arg = 0; arg < 3; arg++) give(b, arg, kinds[arg]);
}

/* One that a chain must let step aside. */
static void make_small_map(builder *b) {
    const kind k = draw(b, 2) ? SCALE : draw(b, 2) ? BY_ROW : BY_COLUMN;
    const int count = k == SCALE ? 1 : k == BY_ROW ? rows_of(b) : b->length;
    b->call = (qn_call){.kernel = QN_KERNEL_MAP, .params = {.map = {{1, {count}, {{1}}}, QN_MAP_AFFINE, 0.5F, 0.01F}}};
    take(b, QN_MAP_A, k);
    give(b, QN_MAP_Y, k);
}

static void make_call(builder *b, qn_kernel kernel) {
    qn_params *p = &b->call.params;
    b->call = (qn_call){.kernel = kernel};
    switch (kernel) {
    case QN_KERNEL_MAP: make_map(b); break;
    case QN_KERNEL_TYPED_MAP: make_typed_map(b); break;
    case QN_KERNEL_COPY: make_copy(b); break;
    case QN_KERNEL_REDUCE: make_reduce(b); break;
    case QN_KERNEL_LAYER_NORM:
    case QN_KERNEL_LAYER_NORM_GRAD: make_layer_norm(b, kernel == QN_KERNEL_LAYER_NORM_GRAD); break;
    case QN_KERNEL_MASK:
        p->mask.count = count_of(b);
        take(b, QN_MASK_X, FLOATS_ALL);
        take(b, QN_MASK_MASK, BYTES_ALL);
        give_over_if_spent(b, QN_MASK_X);
        break;
    case QN_KERNEL_SOFTMAX:
        p->softmax = (qn_softmax_params){rows_of(b), b->length, 1, false};
        take(b, QN_SOFTMAX_X, FLOATS_ALL);
        give(b, QN_SOFTMAX_Y, FLOATS_ALL);
        break;
    case QN_KERNEL_QUANTIZE:
        take(b, QN_QUANTIZE_X, FLOATS_ALL);
        p->quantize = (qn_quantize_params){count_of(b), 1, 1, QN_CODE_U8, give_codes(b)};
        break;
    case QN_KERNEL_DEQUANTIZE:
        p->quantize = (qn_quantize_params){count_of(b), 1, 1, draw(b, 2) ? QN_CODE_U8 : QN_CODE_I8, {0, 0, 0, 0}};
        take(b, QN_DEQUANTIZE_X, BYTES_ALL);
        take_quantizer(b, QN_DEQUANTIZE_SCALE);
        give(b, QN_DEQUANTIZE_Y, FLOATS_ALL);
        break;
    case QN_KERNEL_QBINARY:
        for (int arg = QN_QBINARY_A; arg <= QN_QBINARY_B; arg += QN_QBINARY_B - QN_QBINARY_A) {
            take(b, arg, BYTES_ALL);
            take_quantizer(b, arg + 1);
        }
        p->qbinary = (qn_qbinary_params){.walk = dense_walk(b), .op = draw(b, 2) ? QN_QBINARY_ADD : QN_QBINARY_MUL};
        p->qbinary.bounds = give_codes(b);
        break;
    case QN_KERNEL_LOOKUP:
        p->lookup.count = count_of(b);
        take(b, QN_LOOKUP_X, BYTES_ALL);
        take(b, QN_LOOKUP_TABLE, TABLE);
        give(b, QN_LOOKUP_Y, BYTES_ALL);
        break;
    default: make_small_map(b); break;
    }
}

/* The first `older` tensors were there before the call. */
static void spend(builder *b, int older) {
    const qn_call_info info = qn_call_describe(&b->call);
    for (tensor *t = b->tensor; t < b->tensor + older; t++)
        for (int arg = 0; t->is_live && arg < QN_MAX_ARGS; arg++) {
            if (!b->call.arg[arg].buffer || info.arg[arg].written || b->call.arg[arg].offset != t->region.start.offset)
                continue;
            t->is_live = !(b->call.spent_args & QN_ARG_BIT(arg));
        }
}

static bool same_bits(const tensor *t, const uint8_t *first, const uint8_t *second) {
    const size_t size = t->kind == BYTES_ALL || t->kind == TABLE ? 1 : sizeof(float);
    for (size_t at = t->region.start.offset; at < t->region.start.offset + t->region.bytes; at += size) {
        float x = 0, y = 0;
        memcpy(&x, first + at, size);
        memcpy(&y, second + at, size);
        if (memcmp(first + at, second + at, size) != 0 && !(isnan(x) && isnan(y))) return false;
    }
    return true;
}

static const uint8_t *memory_after(builder *b, const qn_sequence *sequence) {
    qn_device *device = &b->gpu->base;
    const size_t bytes = b->memory.buffer->bytes;
    CHECK_OK(qn_mem_upload(b->memory, b->contents, bytes));
    if (sequence->state) CHECK_OK(device->ops->replay(device, sequence));
    for (size_t i = 0; !sequence->state && i < sequence->count; i++)
        CHECK_OK(device->ops->launch(device, sequence->calls[i], sequence->workspace));
    uint8_t *after = qn_test_alloc(bytes, 1);
    CHECK_OK(qn_mem_download(after, b->memory, bytes));
    return after;
}

/* Returns how many launches the sequence took. */
static size_t check_random_sequence(qn_gpu *gpu, uint64_t seed) {
    static const int shapes[][3] = {{3, 3, 12}, {2, 5, 197}, {3, 2, 768}, {1, 2, 2052}, {9, 5, 40}, {5, 3, 10}};
    static const qn_kernel kernels[] = {QN_KERNEL_MAP,       QN_KERNEL_MAP,      QN_KERNEL_MAP,
                                        QN_KERNEL_MAP,       QN_KERNEL_MASK,     QN_KERNEL_COPY,
                                        QN_KERNEL_TYPED_MAP, QN_KERNEL_REDUCE,   QN_KERNEL_REDUCE,
                                        QN_KERNEL_SOFTMAX,   QN_KERNEL_QUANTIZE, QN_KERNEL_DEQUANTIZE,
                                        QN_KERNEL_LOOKUP,    QN_KERNEL_QBINARY,  QN_KERNEL_LAYER_NORM,
                                        QN_KERNEL_COUNT,     QN_KERNEL_COUNT,    QN_KERNEL_LAYER_NORM_GRAD};
    const int *shape = shapes[seed % QN_COUNTOF(shapes)];
    builder *b = qn_test_alloc(1, sizeof *b);
    *b = (builder){.gpu = gpu, .seed = seed, .a = shape[0], .b = shape[1], .length = shape[2]};
    b->memory = gpu_allocate(gpu, 4 * (size_t)count_of(b) * 64 + 4096);
    b->contents = qn_test_alloc(b->memory.buffer->bytes, 1);
    for (int k = 0; k < 2 * KINDS; k++) add_input(b, (kind)(k % KINDS));
    const qn_call *calls[CALLS];
    size_t workspace_bytes = 1;
    for (int i = 0; i < CALLS; i++) {
        const int older = b->tensors;
        make_call(b, kernels[draw(b, QN_COUNTOF(kernels))]);
        spend(b, older);
        calls[i] = gpu_prepare(gpu, &b->call);
        workspace_bytes = QN_MAX(workspace_bytes, calls[i]->workspace_bytes);
    }
    qn_sequence sequence = {.calls = calls, .count = CALLS, .workspace = gpu_allocate(gpu, workspace_bytes)};
    const uint8_t *expected = memory_after(b, &sequence);
    CHECK_OK(gpu->base.ops->record(&gpu->base, &sequence));
    const uint8_t *actual = memory_after(b, &sequence);
    gpu->base.ops->forget(&gpu->base, &sequence);
    for (int i = 0; i < b->tensors; i++)
        CHECK_THAT(!b->tensor[i].is_live || same_bits(&b->tensor[i], actual, expected), "seed %d: tensor %d differs",
                   (int)seed, i);
    return sequence.launches;
}

/* QUENCH_RANDOM_CHAINS=N gives more. */
GPU_TEST(GpuChains, RandomSequencesGiveTheBitsOfTheirCalls) {
    const char *more = getenv("QUENCH_RANDOM_CHAINS");
    const size_t sequences = more ? strtoul(more, NULL, 10) : 36;
    qn_gpu *gpu = chain_everything(device_name);
    gpu->base.merges_calls = false; /* so that only chains save launches */
    size_t launches = 0;
    for (uint64_t seed = 0; seed < sequences; seed++) launches += check_random_sequence(gpu, seed);
    CHECK_THAT(launches < sequences * CALLS * 9 / 10, "%zu launches", launches);
}
