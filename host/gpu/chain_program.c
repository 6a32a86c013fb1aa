/* From the nodes of a chain to its program: which values are stored, and which lie in cells, and when. */
#include <string.h>

#include "gpu/chain.h"
#include "gpu/lower.h"

typedef struct compiler {
    const qn_chain *chain;
    qn_compiled_chain *out;
    qn_index width;
    int last_use[QN_CHAIN_LINKS]; /* one more than the index of a node; 0 for a value that none reads */
    int cell[QN_CHAIN_LINKS];     /* one more than its first; 0 while it has none */
    uint32_t taken_cells;
    int held; /* in the accumulator */
    int inputs, outputs;
    bool failed;
} compiler;

static bool has_elements(const qn_link *link) { return link->kind == QN_LINK_WORDS || link->kind == QN_LINK_BYTES; }
static bool is_in_memory(const qn_link *link) { return !link->is_computed || qn_link_is_stored(link); }

/* A thread loads its elements before it stores any, so only it may have a use for what it overwrites. */
static bool has_race(const qn_chain *c) {
    for (const qn_link *a = c->link + 1; a <= c->link + c->links; a++)
        for (const qn_link *b = c->link + 1; qn_link_is_stored(a) && b <= c->link + c->links; b++) {
            if (a == b || !is_in_memory(b) || !qn_mem_overlap(a->region, b->region)) continue;
            if (!has_elements(a) || a->kind != b->kind || a->walk != b->walk ||
                a->region.start.offset != b->region.start.offset)
                return true;
        }
    return false;
}

/* Whether neighbouring positions read one element. */
static bool repeats(const qn_chain *c, const qn_link *link) {
    return link->walk && c->walk[link->walk].stride[0][c->walk[link->walk].rank - 1] == 0;
}

static bool moves_in_fours(const qn_chain *c, const qn_link *link) {
    const qn_walk *walk = &c->walk[link->walk];
    if (link->walk && walk->dim[walk->rank - 1] % 4 != 0) return false;
    if (repeats(c, link)) return true;
    for (int d = 0; d < walk->rank; d++)
        if (d == walk->rank - 1 ? walk->stride[0][d] != 1 : walk->stride[0][d] % 4 != 0) return false;
    return link->region.start.offset % (link->kind == QN_LINK_WORDS ? sizeof(qn_quad) : 4) == 0;
}

static qn_index widest(const qn_chain *c) {
    for (const qn_link *link = c->link + 1; link <= c->link + c->links; link++)
        if (has_elements(link) && is_in_memory(link) && !moves_in_fours(c, link)) return 1;
    return c->count % 4 == 0 ? 4 : 1;
}

static qn_chain_walk terms_of(const qn_walk *walk) {
    const int *stride = walk->stride[0], last = walk->rank - 1;
    qn_chain_walk terms = {.stride = (qn_index)stride[last]};
    qn_index within = 1;
    for (int d = last; d > 0; d--) {
        within *= (qn_index)walk->dim[d];
        const qn_index weight = (qn_index)stride[d - 1] - (qn_index)walk->dim[d] * (qn_index)stride[d];
        terms.term[terms.terms++] = (qn_chain_term){qn_gpu_divisor(within), weight};
    }
    return terms;
}

/* ---- Cells and places ---- */

static uint32_t cells_from(const compiler *k, int id, int first) {
    return (k->chain->link[id].kind == QN_LINK_WORDS ? (1U << QN_CHAIN_QUADS) - 1 : 1U) << first;
}

/* Floats fill the cells from the first, and the rest from the last, so that they leave each other no gaps. */
static qn_u8 take_cells(compiler *k, int id) {
    const bool is_words = k->chain->link[id].kind == QN_LINK_WORDS;
    for (int n = 0; n <= QN_CHAIN_CELLS - (is_words ? QN_CHAIN_QUADS : 1); n++) {
        const int first = is_words ? n : QN_CHAIN_CELLS - 1 - n;
        if (k->taken_cells & cells_from(k, id, first)) continue;
        k->taken_cells |= cells_from(k, id, first);
        k->cell[id] = first + 1;
        return (qn_u8)first;
    }
    k->failed = true;
    return 0;
}

static void release_cells_up_to(compiler *k, int use) {
    for (int id = 1; id <= k->chain->links; id++) {
        if (!k->cell[id] || k->last_use[id] > use) continue;
        k->taken_cells &= ~cells_from(k, id, k->cell[id] - 1);
        k->cell[id] = 0;
    }
}

static qn_u8 cell_of(const compiler *k, int id) { return (qn_u8)(k->cell[id] ? k->cell[id] - 1 : 0); }

static qn_u8 take_places(compiler *k, const int *ids, int count, bool are_written) {
    int *used = are_written ? &k->outputs : &k->inputs;
    const int first = (are_written ? QN_CHAIN_INPUTS : 0) + *used;
    *used += count;
    k->failed |= *used > (are_written ? QN_CHAIN_OUTPUTS : QN_CHAIN_INPUTS);
    for (int n = 0; n < count && !k->failed; n++) k->out->place[first + n] = k->chain->link[ids[n]].region.start;
    return (qn_u8)first;
}

static void emit(compiler *k, qn_chain_step step) {
    qn_chain_program *program = &k->out->program;
    k->failed |= program->steps == QN_CHAIN_STEPS;
    if (!k->failed) program->step[program->steps++] = step;
}

/* ---- Steps ---- */

static bool stores(const qn_chain_node *node) {
    return node->step.op >= QN_CHAIN_STORE_WORDS && node->step.op <= QN_CHAIN_STORE_ROW;
}

static bool is_live(const qn_chain *c, const qn_chain_node *node) {
    return !stores(node) || qn_link_is_stored(&c->link[node->place[0]]);
}

/* Where it can, it takes in the accumulator what is already there, and never a scalar. */
static qn_chain_node with_best_order(const compiler *k, qn_chain_node node) {
    const int op = node.step.op;
    const bool selects = op == QN_CHAIN_KEEP_IF_SET || op == QN_CHAIN_KEEP_IF_CLEAR;
    const bool commutes = selects || op == QN_CHAIN_MAP + QN_MAP_ADD || op == QN_CHAIN_MAP + QN_MAP_MUL;
    if (!commutes || !node.operand || node.in == k->held ||
        (node.operand != k->held && k->chain->link[node.in].kind == QN_LINK_WORDS))
        return node;
    const int first = node.in;
    node.in = node.operand;
    node.operand = first;
    if (selects) node.step.op = op == QN_CHAIN_KEEP_IF_SET ? QN_CHAIN_KEEP_IF_CLEAR : QN_CHAIN_KEEP_IF_SET;
    return node;
}

static int way_in(const compiler *k, int id) {
    const qn_link *link = &k->chain->link[id];
    const bool is_repeated = k->width == 4 && repeats(k->chain, link);
    if (link->kind == QN_LINK_BYTES) return is_repeated || k->width == 1 ? QN_CHAIN_REPEAT_BYTES : QN_CHAIN_FETCH_BYTES;
    return is_repeated ? QN_CHAIN_REPEAT_WORDS : id == k->held ? QN_CHAIN_LOAD : QN_CHAIN_FETCH_WORDS;
}

static void emit_loads_by(compiler *k, int op) {
    for (int id = 1; id <= k->chain->links; id++) {
        const qn_link *link = &k->chain->link[id];
        if (link->is_computed || !has_elements(link) || !k->last_use[id] || way_in(k, id) != op) continue;
        emit(k, (qn_chain_step){.op = (qn_u8)op,
                                .y = op == QN_CHAIN_LOAD ? 0 : take_cells(k, id),
                                .place = take_places(k, &id, 1, false),
                                .variant = (qn_u8)link->walk});
    }
}

/* The first value that the accumulator needs goes straight there. */
static void emit_loads(compiler *k) {
    const qn_chain *c = k->chain;
    const qn_chain_node *node = c->node;
    while (node < c->node + c->nodes && !(is_live(c, node) && (node->in || node->out))) node++;
    const int first = node < c->node + c->nodes ? with_best_order(k, *node).in : 0;
    if (first && c->link[first].kind == QN_LINK_WORDS && way_in(k, first) == QN_CHAIN_FETCH_WORDS) k->held = first;
    emit_loads_by(k, QN_CHAIN_FETCH_WORDS);
    emit_loads_by(k, QN_CHAIN_FETCH_BYTES);
    k->out->program.fetches = k->out->program.steps;
    emit_loads_by(k, QN_CHAIN_LOAD);
    emit_loads_by(k, QN_CHAIN_REPEAT_WORDS);
    emit_loads_by(k, QN_CHAIN_REPEAT_BYTES);
    k->out->program.loads = k->out->program.steps;
}

static void save_if_used_from(compiler *k, int use) {
    if (k->held && k->last_use[k->held] >= use && !k->cell[k->held] && k->chain->link[k->held].kind == QN_LINK_WORDS)
        emit(k, (qn_chain_step){.op = QN_CHAIN_SAVE, .y = take_cells(k, k->held)});
}

static qn_chain_step with_operand(compiler *k, qn_chain_step step, int id) {
    const qn_link_kind kind = k->chain->link[id].kind;
    step.operand = kind == QN_LINK_WORDS ? QN_OPERAND_CELLS : kind == QN_LINK_ROWS ? QN_OPERAND_ROW : QN_OPERAND_SCALAR;
    step.b = cell_of(k, id);
    if (kind == QN_LINK_SCALAR && k->chain->link[id].region.bytes == 0) step.operand = QN_OPERAND_NONE;
    if (step.operand == QN_OPERAND_SCALAR) step.place = take_places(k, &id, 1, false);
    return step;
}

/* A step reads its cells before it writes any, so its results may take those of what it uses last. */
static void emit_node(compiler *k, qn_chain_node node, int use) {
    if (node.in && node.in != k->held) {
        save_if_used_from(k, use);
        emit(k, with_operand(k, (qn_chain_step){.op = QN_CHAIN_RESTORE}, node.in));
        k->held = node.in;
    }
    if (node.operand && node.operand == k->held) save_if_used_from(k, use);
    if (node.out) save_if_used_from(k, use + 1);
    qn_chain_step step = node.step;
    step.a = cell_of(k, node.a);
    step.b = cell_of(k, node.b);
    if (node.operand) step = with_operand(k, step, node.operand);
    if (step.op == QN_CHAIN_NORM_GRAD && k->out->program.steps > 0) /* it shares those of the step before it */
        step.place = k->out->program.step[k->out->program.steps - 1].place;
    else if (node.places)
        step.place = take_places(k, node.place, node.places,
                                 stores(&node) || step.op == QN_CHAIN_STORE_BF16 || step.op == QN_CHAIN_NORM_SCALE);
    if (step.op == QN_CHAIN_STORE_BF16) k->out->bf16_place = step.place;
    release_cells_up_to(k, use);
    if (node.y) step.y = take_cells(k, node.y);
    if (node.mask) step.b = take_cells(k, node.mask);
    emit(k, step);
    if (node.out) k->held = node.out;
}

static void find_last_uses(compiler *k) {
    for (int n = 0; n < k->chain->nodes; n++) {
        const qn_chain_node *node = &k->chain->node[n];
        if (is_live(k->chain, node))
            k->last_use[node->in] = k->last_use[node->operand] = k->last_use[node->a] = k->last_use[node->b] = n + 1;
    }
}

bool qn_chain_compile(qn_compiled_chain *out, const qn_chain *chain) {
    const qn_index possible = widest(chain);
    compiler k = {.chain = chain, .out = out, .width = chain->width ? chain->width : possible};
    if (k.width > possible || has_race(chain)) return false;
    *out = (qn_compiled_chain){.entry = k.width == 4 ? QN_ENTRY_chain_wide : QN_ENTRY_chain_narrow};
    qn_chain_program *program = &out->program;
    for (int i = 0; i < chain->walks; i++) program->walk[i] = terms_of(&chain->walk[i + 1]);
    if (chain->rounding) {
        const qn_params *params = &chain->rounding->params;
        program->bounds =
            chain->rounding->kernel == QN_KERNEL_QBINARY ? params->qbinary.bounds : params->quantize.bounds;
    }
    find_last_uses(&k);
    emit_loads(&k);
    for (int n = 0; n < chain->nodes; n++)
        if (is_live(chain, &chain->node[n])) emit_node(&k, with_best_order(&k, chain->node[n]), n + 1);
    for (int n = 0; n < QN_CHAIN_SUMS; n++) {
        if (!chain->sum[n]) continue;
        program->sum_place[n] = take_places(&k, &chain->sum[n], 1, true);
        out->entry = QN_ENTRY_chain_summing;
    }
    return !k.failed;
}
