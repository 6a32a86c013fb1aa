/* Finds the calls that go into one chain, and launches it. */
#include "gpu/chain.h"

#include "gpu/fuse.h"

enum {
    MOST_CALLS = 32,
    GROUPS_PER_PROCESSOR = 16, /* that max_groups counts */
    LANE_BITS_OF_SPLIT_ROWS = 5,
    SUMMED_AT_ONCE = 8, /* columns, in a task of chain_sums */
    SMALLER_BY = 8      /* than the chain, for a call that may step aside */
};

/* All groups start together and stay to the end, so that each reads the program once. */
static size_t resident_groups(const qn_script *script, bool sums) {
    const size_t each = sums ? QN_RESIDENT_SUMMING_CHAINS : QN_RESIDENT_CHAINS;
    return qn_parts(script->gpu->traits.max_groups * each, GROUPS_PER_PROCESSOR);
}

/* A chain that reduces nothing is one long row. */
static qn_chain_layout layout_of(const qn_script *script, const qn_chain *chain, bool sums) {
    const size_t length = chain->length ? chain->length : chain->count, rows = chain->count / length;
    qn_index lane_bits = 0;
    while ((size_t)QN_CHAIN_VALUES << lane_bits < QN_MIN(length, QN_CHAIN_LONGEST_ROW)) lane_bits++;
    if (chain->length > QN_CHAIN_LONGEST_ROW) lane_bits = LANE_BITS_OF_SPLIT_ROWS;
    const size_t segments = qn_parts(length, (size_t)QN_CHAIN_VALUES << lane_bits);
    size_t splits = qn_parts(rows, QN_GROUP >> lane_bits);
    if (sums) splits = QN_MIN(splits, QN_MAX(resident_groups(script, true) / segments, 1));
    return (qn_chain_layout){
        (qn_index)rows,   (qn_index)length, lane_bits, (qn_index)splits, qn_gpu_divisor((qn_index)segments),
        1 / (float)length};
}

static void launch(qn_script *script, const qn_chain *chain, qn_compiled_chain *compiled) {
    const bool sums = compiled->entry == QN_ENTRY_chain_summing;
    qn_chain_program *program = &compiled->program;
    const qn_chain_layout layout = program->layout = layout_of(script, chain, sums);
    const qn_index groups =
        (qn_index)QN_MIN((size_t)layout.splits * layout.segments.value, resident_groups(script, sums));
    qn_mem totals[2 * QN_CHAIN_SUMS] = {0}, *ranges = &compiled->place[QN_CHAIN_PLACES];
    for (int n = 0; n < QN_CHAIN_SUMS; n++) {
        if (!chain->sum[n]) continue;
        totals[n] = chain->link[chain->sum[n]].region.start;
        compiled->place[program->sum_place[n]] = totals[QN_CHAIN_SUMS + n] =
            qn_script_keep(script, (size_t)layout.splits * layout.length);
    }
    if (chain->rounding) *ranges = qn_gpu_group_ranges(script, chain->rounding, groups);
    qn_script_add_places(script, compiled->entry, groups, compiled->place, program);
    if (chain->rounding) qn_gpu_join_ranges(script, chain->rounding, *ranges, groups);
    if (!sums) return;
    const qn_index blocks = (qn_index)qn_parts(layout.length, SUMMED_AT_ONCE);
    const qn_chain_sums_job job = {{layout.length, layout.splits, SUMMED_AT_ONCE, layout.splits, blocks, 1},
                                   chain->sum_factor};
    qn_script_add_places(script, QN_ENTRY_chain_sums, qn_groups_for_tasks(script, (size_t)QN_CHAIN_SUMS * blocks),
                         totals, &job);
}

bool qn_gpu_lower_as_chain(qn_script *script, const qn_call *call) {
    qn_chain chain = {0};
    qn_compiled_chain compiled;
    if (!qn_chain_add(&chain, script->gpu, call) || !qn_chain_compile(&compiled, &chain)) return false;
    launch(script, &chain, &compiled);
    return true;
}

/* ---- Sequences. Small calls, on scales or biases, lie between the links of a chain, and must step aside. ---- */

typedef enum role { IN_CHAIN, BEFORE_CHAIN, AFTER_CHAIN } role;

static bool depend(const qn_call *a, const qn_call *b) {
    const qn_call_info info = qn_call_describe(a);
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (a->arg[i].buffer && qn_args_touching(b, qn_region_of(a, i), !info.arg[i].written)) return true;
    return false;
}

static bool depends_on_any(const qn_call *const *calls, const role *roles, size_t index, role which) {
    for (size_t i = 0; i < index; i++)
        if (roles[i] == which && depend(calls[i], calls[index])) return true;
    return false;
}

static bool may_step_aside(const qn_chain *chain, const qn_call *call) {
    const qn_call_info info = qn_call_describe(call);
    for (int i = 0; i < QN_MAX_ARGS; i++)
        if (call->arg[i].buffer && (size_t)info.arg[i].count > chain->count / SMALLER_BY) return false;
    return qn_kernel_streams(call->kernel) && call->workspace_bytes == 0;
}

static void store_for(qn_chain *chain, const qn_call *call) {
    for (qn_link *link = chain->link + 1; link <= chain->link + chain->links; link++)
        link->is_needed |= link->region.bytes &&
                           qn_args_touching(call, link->region, false) != qn_args_touching(call, link->region, true);
}

static void lower_those(qn_script *script, const qn_call *const *calls, const role *roles, size_t count, role which) {
    for (size_t i = 0; i < count; i++)
        if (roles[i] == which) qn_gpu_lower(script, calls[i]);
}

typedef struct choice {
    qn_chain chain;
    qn_compiled_chain compiled;
    qn_narrowing narrowing;
    size_t calls;
} choice;

static bool choose_if_it_compiles(choice *best, const qn_chain *chain, qn_narrowing narrowing, size_t calls) {
    qn_compiled_chain compiled;
    if (!qn_chain_compile(&compiled, chain)) return false;
    *best = (choice){*chain, compiled, narrowing, calls};
    return true;
}

/* A gradient that products read as bf16 is stored as that. A mask before them is left for a longer chain to take. */
static void consider(choice *best, const qn_script *script, const qn_chain *chain, const qn_call *const *calls,
                     size_t taken, size_t count) {
    const qn_link *result = &chain->link[chain->result];
    if (!chain->is_joined && taken > 1) return;
    if (chain->result && result->kind == QN_LINK_WORDS && result->region.bytes == chain->count * sizeof(float) &&
        !script->narrowed.values.buffer) {
        const qn_narrowing narrowing = qn_gpu_find_narrowing(result->region, calls + taken, count - taken);
        qn_chain narrows = *chain;
        if (narrowing.count > 0 && narrowing.calls_done == 0 &&
            qn_chain_add_narrowing(&narrows, narrowing.needs_floats) &&
            choose_if_it_compiles(best, &narrows, narrowing, taken))
            return;
    }
    if (taken > 1) choose_if_it_compiles(best, chain, (qn_narrowing){0}, taken);
}

/* A longer chain may compile where a shorter one does not, since more of its values are spent by then. */
size_t qn_gpu_lower_chain(qn_script *script, const qn_call *const *calls, size_t count) {
    qn_chain chain = {0};
    choice best = {0};
    role roles[MOST_CALLS] = {0};
    for (size_t i = 0; i < QN_MIN(count, MOST_CALLS); i++) {
        qn_chain longer = chain;
        if (!depends_on_any(calls, roles, i, AFTER_CHAIN) && qn_chain_add(&longer, script->gpu, calls[i])) {
            roles[i] = IN_CHAIN;
            chain = longer;
            consider(&best, script, &chain, calls, i + 1, count);
        } else if (i > 0 && may_step_aside(&chain, calls[i])) {
            const bool waits =
                depends_on_any(calls, roles, i, IN_CHAIN) || depends_on_any(calls, roles, i, AFTER_CHAIN);
            roles[i] = waits ? AFTER_CHAIN : BEFORE_CHAIN;
            store_for(&chain, calls[i]);
        } else {
            break;
        }
    }
    if (best.calls == 0) {
        qn_gpu_lower(script, calls[0]);
        return 1;
    }
    lower_those(script, calls, roles, best.calls, BEFORE_CHAIN);
    if (best.narrowing.count > 0)
        best.compiled.place[best.compiled.bf16_place] = qn_gpu_begin_narrowing(script, &best.narrowing);
    launch(script, &best.chain, &best.compiled);
    lower_those(script, calls, roles, best.calls, AFTER_CHAIN);
    return best.calls;
}
