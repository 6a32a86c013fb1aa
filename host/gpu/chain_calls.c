/* What each kernel is as nodes of a chain. */
#include <string.h>

#include "gpu/chain.h"
#include "gpu/fuse.h"

/* A copy in shorter runs is a transposition, whose reads or writes a chain would scatter. */
enum { SHORTEST_COPIED_RUN = 8 };

/* One call on its way in. A refusal sticks, so that the functions below need not check each step. */
typedef struct adding {
    qn_chain *chain;
    const qn_gpu *gpu;
    const qn_call *call;
    qn_call_info info;
    int frame; /* the walk of its dense arguments, which is not dense itself after a copy has moved the elements */
    bool refused;
} adding;

static void require(adding *s, bool condition) { s->refused |= !condition; }

static qn_mem_region region_of(const adding *s, int arg) { return qn_region_of(s->call, arg); }

static int add_link(adding *s, qn_link link) {
    require(s, s->chain->links + 1 < QN_CHAIN_LINKS);
    if (s->refused) return 0;
    const int id = ++s->chain->links;
    if (!link.source) link.source = id;
    s->chain->link[id] = link;
    return id;
}

static void add_node(adding *s, qn_chain_node node) {
    require(s, s->chain->nodes < QN_CHAIN_NODES);
    if (!s->refused) s->chain->node[s->chain->nodes++] = node;
}

static void has_positions(adding *s, size_t count) {
    require(s, s->chain->count ? s->chain->count == count : count >= s->gpu->fewest_chained);
    s->chain->count = count;
}

/* ---- Operands and results ---- */

static qn_walk walk_of_operand(const qn_walk *walk, int operand) {
    qn_walk one = *walk;
    memcpy(one.stride[0], walk->stride[operand], sizeof one.stride[0]);
    return qn_gpu_simplify_walk(&one, 1);
}

static bool is_dense(const qn_walk *walk) { return walk->rank == 1 && (walk->stride[0][0] == 1 || walk->dim[0] == 1); }

static int number_of_walk(adding *s, const qn_walk *walk) {
    qn_chain *c = s->chain;
    if (!walk || is_dense(walk)) return s->frame;
    require(s, s->frame == 0 && walk->rank <= QN_CHAIN_TERMS + 1);
    for (int i = 1; i <= c->walks; i++)
        if (memcmp(&c->walk[i], walk, sizeof *walk) == 0) return i;
    require(s, c->walks < QN_CHAIN_WALKS);
    if (s->refused) return 0;
    c->walk[++c->walks] = *walk;
    return c->walks;
}

/* The last value that the chain has computed in any of that memory, or 0. */
static int computed_in(const qn_chain *c, qn_mem_region region) {
    for (int id = c->links; id > 0; id--)
        if (c->link[id].is_computed && qn_mem_overlap(c->link[id].region, region)) return id;
    return 0;
}

static bool is_same_link(const qn_link *a, const qn_link *b) {
    return a->kind == b->kind && a->walk == b->walk && qn_same_region(a->region, b->region);
}

static int read_link(adding *s, int arg, qn_link_kind kind, int walk) {
    qn_chain *c = s->chain;
    const qn_link wanted = {.kind = kind, .region = region_of(s, arg), .walk = walk};
    const int computed = computed_in(c, wanted.region);
    if (computed) {
        require(s, kind != QN_LINK_WHOLE && is_same_link(&c->link[computed], &wanted));
        c->link[computed].is_spent |= qn_is_spent(s->call, arg);
        c->is_joined = true;
        return c->link[computed].source;
    }
    for (int id = 1; id <= c->links; id++)
        if (!c->link[id].is_computed && is_same_link(&c->link[id], &wanted)) return id;
    return add_link(s, wanted);
}

static int read_whole(adding *s, int arg) { return s->call->arg[arg].buffer ? read_link(s, arg, QN_LINK_WHOLE, 0) : 0; }

/* `walk` is NULL for a dense argument. */
static int read_bytes(adding *s, int arg, const qn_walk *walk) {
    return read_link(s, arg, QN_LINK_BYTES, number_of_walk(s, walk));
}

static int zero_scalar(adding *s) { return add_link(s, (qn_link){.kind = QN_LINK_SCALAR}); }

static int read_words(adding *s, int arg, const qn_walk *walk) {
    const qn_chain *c = s->chain;
    if (!s->call->arg[arg].buffer) return zero_scalar(s);
    if (walk && walk->rank == 1 && walk->stride[0][0] == 0) return read_link(s, arg, QN_LINK_SCALAR, 0);
    const bool is_by_row = walk && walk->rank == 2 && (size_t)walk->dim[1] == c->length && walk->stride[0][0] == 1 &&
                           walk->stride[0][1] == 0 && s->frame == 0;
    if (is_by_row && computed_in(c, region_of(s, arg))) return read_link(s, arg, QN_LINK_ROWS, 0);
    return read_link(s, arg, QN_LINK_WORDS, number_of_walk(s, walk));
}

static int read_operand(adding *s, int arg, const qn_walk *walk, int operand) {
    const qn_walk own = walk_of_operand(walk, operand);
    return s->info.arg[arg].type == QN_F32 ? read_words(s, arg, &own) : read_bytes(s, arg, &own);
}

static int temporary(adding *s, qn_link_kind kind) { return add_link(s, (qn_link){.kind = kind, .is_computed = true}); }

/* The argument gets the bits of `source`. Whether it is stored is known only when the chain is whole. */
static void write_link(adding *s, int arg, qn_link_kind kind, int walk, int source) {
    const int id =
        add_link(s, (qn_link){kind, region_of(s, arg), walk, source, true, qn_is_spent(s->call, arg), false});
    const int op = kind == QN_LINK_WORDS   ? QN_CHAIN_STORE_WORDS
                   : kind == QN_LINK_BYTES ? QN_CHAIN_STORE_BYTES
                                           : QN_CHAIN_STORE_ROW;
    qn_chain_node store = {.step = {.op = (qn_u8)op, .variant = (qn_u8)walk}, .place = {id}, .places = 1};
    *(kind == QN_LINK_WORDS ? &store.in : &store.a) = source;
    add_node(s, store);
    s->chain->result = id;
}

static void write_words(adding *s, int arg, int source) { write_link(s, arg, QN_LINK_WORDS, s->frame, source); }
static void write_bytes(adding *s, int arg, int source) { write_link(s, arg, QN_LINK_BYTES, s->frame, source); }

static int write_whole(adding *s, int arg) {
    if (!s->call->arg[arg].buffer) return 0;
    return add_link(s, (qn_link){.kind = QN_LINK_WHOLE, .region = region_of(s, arg), .is_computed = true});
}

/* Adds a node that replaces the accumulator, and returns its result. */
static int compute(adding *s, qn_chain_node node) {
    node.out = temporary(s, QN_LINK_WORDS);
    add_node(s, node);
    return node.out;
}

/* ---- Elementwise kernels ---- */

#define MAP_CASE(name) case QN_MAP_##name:
static bool has_map(int op) {
    switch (op) {
        QN_CHAIN_LIGHT_MAPS(MAP_CASE) QN_CHAIN_HEAVY_MAPS(MAP_CASE) return true;
    default: return false;
    }
}

static int compute_map(adding *s, int op, int a, int b) {
    const qn_map_params *p = &s->call->params.map;
    const qn_link *divisor = &s->chain->link[b];
    if (op == QN_MAP_DIVIDE_BY || (op == QN_MAP_DIV && b && divisor->kind == QN_LINK_SCALAR && divisor->region.bytes))
        return compute(s, (qn_chain_node){{.op = QN_CHAIN_DIVIDE, .alpha = p->alpha},
                                          .in = a,
                                          .place = {op == QN_MAP_DIV ? b : 0},
                                          .places = 1});
    require(s, has_map(op));
    const qn_chain_step step = {.op = (qn_u8)(QN_CHAIN_MAP + op), .alpha = p->alpha, .beta = p->beta};
    return compute(s, (qn_chain_node){step, .in = a, .operand = b});
}

static void add_map(adding *s) {
    const qn_map_params *p = &s->call->params.map;
    int operand[3] = {0};
    has_positions(s, qn_gpu_walk_count(&p->walk));
    for (int k = 0; k < 3; k++)
        if (s->call->arg[QN_MAP_A + k].buffer) operand[k] = read_operand(s, QN_MAP_A + k, &p->walk, k);
    int y = compute_map(s, p->op == QN_MAP_MUL_ADD ? QN_MAP_MUL : p->op, operand[0], operand[1]);
    if (p->op == QN_MAP_MUL_ADD) y = compute_map(s, QN_MAP_ADD, y, operand[2]);
    write_words(s, QN_MAP_Y, y);
}

static void add_mask(adding *s) {
    has_positions(s, (size_t)s->call->params.mask.count);
    qn_chain_node node = {{.op = QN_CHAIN_KEEP_IF_SET}, .in = read_words(s, QN_MASK_X, NULL)};
    node.a = read_bytes(s, QN_MASK_MASK, NULL);
    node.operand = zero_scalar(s);
    write_words(s, QN_MASK_Y, compute(s, node));
}

static void add_typed_map(adding *s) {
    const qn_typed_map_params *p = &s->call->params.typed_map;
    const bool selects = p->op == QN_TYPED_SELECT && p->a_type == QN_ELEMENT_BOOL && p->b_type == QN_ELEMENT_F32 &&
                         p->y_type == QN_ELEMENT_F32;
    require(s, selects || (p->op == QN_TYPED_IS_NAN && p->a_type == QN_ELEMENT_F32 && p->y_type == QN_ELEMENT_BOOL));
    has_positions(s, qn_gpu_walk_count(&p->walk));
    if (s->refused) return;
    const int a = read_operand(s, QN_TYPED_MAP_A, &p->walk, 0);
    if (selects) {
        qn_chain_node node = {{.op = QN_CHAIN_KEEP_IF_SET}, .a = a, .in = read_operand(s, QN_TYPED_MAP_B, &p->walk, 1)};
        node.operand = read_operand(s, QN_TYPED_MAP_C, &p->walk, 2);
        write_words(s, QN_TYPED_MAP_Y, compute(s, node));
        return;
    }
    const int y = temporary(s, QN_LINK_BYTES);
    add_node(s, (qn_chain_node){{.op = QN_CHAIN_IS_NAN}, .in = a, .y = y});
    write_bytes(s, QN_TYPED_MAP_Y, y);
}

/* Positions follow x if the chain already has it, and else y. */
static void add_copy(adding *s) {
    const qn_copy_params *p = &s->call->params.copy;
    const bool has_x = s->call->arg[QN_COPY_X].buffer, of_words = p->element_size == 4;
    qn_walk walk = p->walk;
    require(s, !qn_gpu_copies_nothing(s->call));
    if (!has_x) memset(walk.stride[0], 0, sizeof walk.stride[0]);
    for (int d = 0; d < walk.rank; d++) require(s, walk.stride[0][d] >= 0 && walk.stride[1][d] >= 0);
    walk = qn_gpu_sort_walk(&walk, has_x && computed_in(s->chain, region_of(s, QN_COPY_X)) ? 0 : 1);
    const int last = walk.rank - 1;
    require(s, (of_words || (p->element_size == 1 && has_x)) && walk.stride[0][last] <= 1 &&
                   walk.stride[1][last] == 1 && (walk.rank == 1 || walk.dim[last] >= SHORTEST_COPIED_RUN));
    has_positions(s, qn_gpu_walk_count(&walk));
    const qn_walk from = walk_of_operand(&walk, 0), to = walk_of_operand(&walk, 1);
    const int x = of_words ? read_words(s, QN_COPY_X, &from) : read_bytes(s, QN_COPY_X, &from);
    write_link(s, QN_COPY_Y, of_words ? QN_LINK_WORDS : QN_LINK_BYTES, number_of_walk(s, &to), x);
}

/* The gradient of a mean over the whole image is a division that broadcasts. */
static void add_pool_grad(adding *s) {
    const qn_pool_params *p = &s->call->params.pool;
    const qn_window *w = &p->window;
    require(s, p->mode != QN_POOL_MAX && w->kernel_h == w->in_h && w->kernel_w == w->in_w && w->out_h * w->out_w == 1 &&
                   w->dilation_h == 1 && w->dilation_w == 1 && w->pad_top == 0 && w->pad_left == 0);
    const qn_walk walk = {3, {w->batch, w->in_h * w->in_w, p->channels}, {{p->channels, 0, 1}}};
    has_positions(s, qn_gpu_walk_count(&walk));
    const qn_chain_node node = {{.op = QN_CHAIN_DIVIDE, .alpha = (float)walk.dim[1]},
                                .in = read_operand(s, QN_POOL_GRAD_DY, &walk, 0),
                                .places = 1};
    write_words(s, QN_POOL_GRAD_DX, compute(s, node));
}

/* ---- Codes ---- */

static void add_lookup(adding *s) {
    has_positions(s, (size_t)s->call->params.lookup.count);
    qn_chain_node node = {{.op = QN_CHAIN_LOOKUP}, .a = read_bytes(s, QN_LOOKUP_X, NULL), .places = 1};
    node.place[0] = read_whole(s, QN_LOOKUP_TABLE);
    node.y = temporary(s, QN_LINK_BYTES);
    add_node(s, node);
    write_bytes(s, QN_LOOKUP_Y, node.y);
}

static void add_lookup_grad(adding *s) {
    has_positions(s, (size_t)s->call->params.lookup.count);
    qn_chain_node node = {{.op = QN_CHAIN_LOOKUP_GRAD}, .in = read_words(s, QN_LOOKUP_GRAD_DY, NULL), .places = 1};
    node.a = read_bytes(s, QN_LOOKUP_GRAD_X, NULL);
    node.place[0] = read_whole(s, QN_LOOKUP_GRAD_SLOPES);
    write_words(s, QN_LOOKUP_GRAD_DX, compute(s, node));
}

static void has_bytes_on_one_scale(adding *s) {
    const qn_quantize_params *p = &s->call->params.quantize;
    require(s, p->channels == 1 && (p->code_type == QN_CODE_U8 || p->code_type == QN_CODE_I8));
    has_positions(s, (size_t)p->count);
}

/* Appends a scale, and the zero point that follows it among the arguments, to the node's places. */
static void read_quantizer(adding *s, qn_chain_node *node, int scale) {
    for (int arg = scale; arg <= scale + 1; arg++) node->place[node->places++] = read_whole(s, arg);
}

static void add_dequantize(adding *s) {
    has_bytes_on_one_scale(s);
    qn_chain_node node = {{.op = QN_CHAIN_DEQUANTIZE, .variant = s->call->params.quantize.code_type == QN_CODE_I8},
                          .a = read_bytes(s, QN_DEQUANTIZE_X, NULL)};
    read_quantizer(s, &node, QN_DEQUANTIZE_SCALE);
    write_words(s, QN_DEQUANTIZE_Y, compute(s, node));
}

static void add_epilogue(adding *s, int unrounded, int flags) {
    const bool has_mask = s->call->arg[QN_EPILOGUE_MASK].buffer;
    require(s, !s->chain->rounding);
    s->chain->rounding = s->call;
    flags |= (has_mask ? QN_ROUND_WITH_MASK : 0) | (s->call->arg[QN_EPILOGUE_RANGE].buffer ? QN_ROUND_WITH_RANGE : 0);
    qn_chain_node node = {{.op = QN_CHAIN_ROUND, .variant = (qn_u8)flags}, .in = unrounded};
    read_quantizer(s, &node, QN_EPILOGUE_SCALE);
    node.y = temporary(s, QN_LINK_BYTES);
    node.mask = has_mask ? temporary(s, QN_LINK_BYTES) : 0;
    add_node(s, node);
    write_bytes(s, QN_EPILOGUE_Y, node.y);
    if (has_mask) write_bytes(s, QN_EPILOGUE_MASK, node.mask);
    write_whole(s, QN_EPILOGUE_RANGE);
}

static void add_quantize(adding *s) {
    has_bytes_on_one_scale(s);
    qn_chain_node node = {{.op = QN_CHAIN_DIVIDE}, .in = read_words(s, QN_QUANTIZE_X, NULL), .places = 1};
    node.place[0] = read_whole(s, QN_EPILOGUE_SCALE);
    add_epilogue(s, compute(s, node), 0);
}

static void add_qbinary(adding *s) {
    const qn_qbinary_params *p = &s->call->params.qbinary;
    has_positions(s, qn_gpu_walk_count(&p->walk));
    qn_chain_node node = {{.op = p->op == QN_QBINARY_ADD ? QN_CHAIN_ADD_CODES : QN_CHAIN_MUL_CODES},
                          .a = read_operand(s, QN_QBINARY_A, &p->walk, 0)};
    node.b = read_operand(s, QN_QBINARY_B, &p->walk, 1);
    read_quantizer(s, &node, QN_EPILOGUE_SCALE);
    read_quantizer(s, &node, QN_QBINARY_A_SCALE);
    read_quantizer(s, &node, QN_QBINARY_B_SCALE);
    add_epilogue(s, compute(s, node), QN_ROUND_ZERO_BEFORE);
}

/* ---- Reductions ---- */

/* `moved` has the arguments that a wide chain would move four floats at a time. Returns the width. */
static qn_index has_rows(adding *s, int rows, int length, uint32_t moved) {
    qn_chain *c = s->chain;
    const size_t count = (size_t)rows * (size_t)length;
    qn_index width = length % 4 == 0 ? 4 : 1;
    for (int arg = 0; arg < QN_MAX_ARGS; arg++)
        if (moved & QN_ARG_BIT(arg) && s->call->arg[arg].offset % sizeof(qn_quad) != 0) width = 1;
    require(s, s->frame == 0 && (!c->count || c->count == count) &&
                   (!c->length || (c->length == (size_t)length && c->width == width)));
    c->count = count;
    c->length = (size_t)length;
    return c->width = width;
}

static void sum_row(adding *s, int x) {
    add_node(s, (qn_chain_node){{.op = QN_CHAIN_ROW_SUM, .combines = QN_COMBINES_SUMS}, .in = x});
}

static void sum_columns_to(adding *s, int sum, int arg) {
    require(s, !s->chain->sum[sum] && s->chain->width == 4);
    s->chain->sum[sum] = write_whole(s, arg);
}

static void add_reduce(adding *s) {
    const qn_reduce_params *p = &s->call->params.reduce;
    const qn_walk kept = qn_gpu_simplify_walk(&p->kept, 1), summed = qn_gpu_simplify_walk(&p->summed, 1);
    const bool of_rows = summed.stride[0][0] == 1 && (kept.dim[0] == 1 || kept.stride[0][0] == summed.dim[0]);
    const bool of_columns = kept.stride[0][0] == 1 && summed.stride[0][0] == kept.dim[0];
    require(s, p->op == QN_REDUCE_SUM && kept.rank == 1 && summed.rank == 1 &&
                   (of_rows ? summed.dim[0] <= QN_CHAIN_LONGEST_ROW : of_columns) &&
                   (size_t)kept.dim[0] * (size_t)summed.dim[0] >= s->gpu->fewest_chained);
    has_rows(s, (of_rows ? kept : summed).dim[0], (of_rows ? summed : kept).dim[0], QN_ARG_BIT(QN_REDUCE_X));
    const int x = read_words(s, QN_REDUCE_X, NULL);
    if (of_rows) {
        const int y = temporary(s, QN_LINK_ROWS);
        sum_row(s, x);
        add_node(s, (qn_chain_node){{.op = QN_CHAIN_ROW_RESULT, .alpha = p->factor}, .y = y});
        write_link(s, QN_REDUCE_Y, QN_LINK_ROWS, 0, y);
        return;
    }
    add_node(s, (qn_chain_node){{.op = QN_CHAIN_COLUMN_SUM}, .in = x});
    sum_columns_to(s, QN_SUM_OF_VALUES, QN_REDUCE_Y);
    s->chain->sum_factor = p->factor;
}

static void add_softmax(adding *s) {
    const qn_softmax_params *p = &s->call->params.softmax;
    require(s, p->inner == 1 && !p->logarithm && p->length <= QN_CHAIN_LONGEST_ROW);
    has_rows(s, p->outer, p->length, QN_ARG_BIT(QN_SOFTMAX_X) | QN_ARG_BIT(QN_SOFTMAX_Y));
    int a = read_words(s, QN_SOFTMAX_X, NULL);
    a = compute(s, (qn_chain_node){{.op = QN_CHAIN_SOFTMAX_MAX, .combines = QN_COMBINES_MAXIMA}, .in = a});
    a = compute(s, (qn_chain_node){{.op = QN_CHAIN_SOFTMAX_EXP, .combines = QN_COMBINES_SUMS}, .in = a});
    write_words(s, QN_SOFTMAX_Y, compute(s, (qn_chain_node){{.op = QN_CHAIN_SOFTMAX_SCALE}, .in = a}));
}

static void add_layer_norm(adding *s) {
    const qn_layer_norm_params *p = &s->call->params.layer_norm;
    require(s, p->length <= QN_CHAIN_LONGEST_ROW);
    has_rows(s, p->rows, p->length, ~(QN_ARG_BIT(QN_LAYER_NORM_MEAN) | QN_ARG_BIT(QN_LAYER_NORM_INV_STD)));
    const int x = read_words(s, QN_LAYER_NORM_X, NULL);
    qn_chain_node scale = {{.op = QN_CHAIN_NORM_SCALE, .alpha = p->epsilon}, .places = 2};
    qn_chain_node affine = {{.op = QN_CHAIN_NORM_AFFINE}, .places = 2};
    for (int n = 0; n < 2; n++) affine.place[n] = read_whole(s, QN_LAYER_NORM_GAMMA + n);
    for (int n = 0; n < 2; n++) scale.place[n] = write_whole(s, QN_LAYER_NORM_MEAN + n);
    sum_row(s, x);
    scale.in = compute(s, (qn_chain_node){{.op = QN_CHAIN_NORM_SPREAD, .combines = QN_COMBINES_SUMS}, .in = x});
    affine.in = compute(s, scale);
    write_words(s, QN_LAYER_NORM_Y, compute(s, affine));
}

static void add_layer_norm_grad(adding *s) {
    const qn_layer_norm_params *p = &s->call->params.layer_norm;
    require(s, p->length <= QN_CHAIN_LONGEST_ROW);
    has_rows(s, p->rows, p->length,
             QN_ARG_BIT(QN_LAYER_NORM_GRAD_DX) | QN_ARG_BIT(QN_LAYER_NORM_GRAD_DY) | QN_ARG_BIT(QN_LAYER_NORM_GRAD_X) |
                 QN_ARG_BIT(QN_LAYER_NORM_GRAD_GAMMA));
    qn_chain_node node = {{.op = QN_CHAIN_NORM_GRAD_SUMS, .combines = QN_COMBINES_SUMS},
                          .in = read_words(s, QN_LAYER_NORM_GRAD_DY, NULL)};
    node.operand = read_words(s, QN_LAYER_NORM_GRAD_X, NULL);
    require(s, s->chain->link[node.operand].kind == QN_LINK_WORDS);
    for (; node.places < 3; node.places++)
        node.place[node.places] = read_whole(s, QN_LAYER_NORM_GRAD_GAMMA + node.places);
    node.in = compute(s, node);
    node.step = (qn_chain_step){.op = QN_CHAIN_NORM_GRAD};
    write_words(s, QN_LAYER_NORM_GRAD_DX, compute(s, node));
    sum_columns_to(s, QN_SUM_OF_GAMMA, QN_LAYER_NORM_GRAD_DGAMMA);
    sum_columns_to(s, QN_SUM_OF_BETA, QN_LAYER_NORM_GRAD_DBETA);
}

bool qn_chain_add(qn_chain *chain, const qn_gpu *gpu, const qn_call *call) {
    static void (*const add[QN_KERNEL_COUNT])(adding *) = {
        [QN_KERNEL_MAP] = add_map,
        [QN_KERNEL_MASK] = add_mask,
        [QN_KERNEL_TYPED_MAP] = add_typed_map,
        [QN_KERNEL_COPY] = add_copy,
        [QN_KERNEL_POOL_GRAD] = add_pool_grad,
        [QN_KERNEL_LOOKUP] = add_lookup,
        [QN_KERNEL_LOOKUP_GRAD] = add_lookup_grad,
        [QN_KERNEL_DEQUANTIZE] = add_dequantize,
        [QN_KERNEL_QUANTIZE] = add_quantize,
        [QN_KERNEL_QBINARY] = add_qbinary,
        [QN_KERNEL_REDUCE] = add_reduce,
        [QN_KERNEL_SOFTMAX] = add_softmax,
        [QN_KERNEL_LAYER_NORM] = add_layer_norm,
        [QN_KERNEL_LAYER_NORM_GRAD] = add_layer_norm_grad,
    };
    if (!add[call->kernel]) return false;
    adding s = {chain, gpu, call, qn_call_describe(call), 0, false};
    for (int arg = 0; arg < QN_MAX_ARGS && s.frame == 0; arg++)
        if (call->arg[arg].buffer && s.info.arg[arg].read)
            s.frame = chain->link[computed_in(chain, region_of(&s, arg))].walk;
    chain->is_joined = false;
    chain->result = 0;
    add[call->kernel](&s);
    return !s.refused;
}

bool qn_chain_add_narrowing(qn_chain *chain, bool needs_floats) {
    adding s = {.chain = chain};
    qn_link *result = &chain->link[chain->result];
    result->is_spent = !needs_floats;
    add_node(&s, (qn_chain_node){
                     {.op = QN_CHAIN_STORE_BF16, .variant = (qn_u8)result->walk}, .in = result->source, .places = 1});
    return !s.refused;
}
