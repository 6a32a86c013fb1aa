/* Copies: as a chain, through tiles, or element by element. */
#include "gpu/chain.h"
#include "gpu/fuse.h"

enum { COALESCED_ELEMENTS = 32 };

/* Elements of other sizes move as words where their runs allow it. */
static bool chain_as_words(qn_script *script, const qn_call *call, qn_walk walk) {
    const int64_t size = call->params.copy.element_size;
    const int last = walk.rank - 1, has_x = call->arg[QN_COPY_X].buffer != NULL;
    bool fits = size != 4 && (call->arg[QN_COPY_X].offset | call->arg[QN_COPY_Y].offset) % 4 == 0 &&
                walk.dim[last] * size % 4 == 0 && qn_gpu_walk_count(&walk) * size / 4 <= INT32_MAX;
    for (int k = !has_x; k < 2; k++) {
        fits &= walk.stride[k][last] == 1;
        for (int d = 0; d < last; d++) {
            fits &= walk.stride[k][d] * size % 4 == 0 && walk.stride[k][d] * size * walk.dim[d] / 4 <= INT32_MAX / last;
            walk.stride[k][d] = (int)(walk.stride[k][d] * size / 4);
        }
    }
    if (!fits) return false;
    walk.dim[last] = (int)(walk.dim[last] * size / 4);
    qn_call words = *call;
    words.params.copy = (qn_copy_params){walk, 4};
    return qn_gpu_lower_as_chain(script, &words);
}

/* The shape of tile that needs the fewest, among those that cut neither side into runs too short to coalesce. */
static void choose_tiles(qn_transposed_side *side) {
    size_t fewest = SIZE_MAX;
    for (qn_index bits = 2; bits <= QN_TRANSPOSED_BITS - 2; bits++) {
        qn_transposed_side tried[2] = {side[0], side[1]};
        bool coalesces = true;
        for (int n = 0; n < 2; n++) {
            tried[n].tile_bits = n == 0 ? bits : QN_TRANSPOSED_BITS - bits;
            tried[n].tiles = qn_gpu_divisor((qn_index)qn_parts(side[n].length, (size_t)1 << tried[n].tile_bits));
            coalesces &= 1U << tried[n].tile_bits >= QN_MIN(side[n].length, COALESCED_ELEMENTS);
        }
        const size_t tiles = (size_t)tried[0].tiles.value * tried[1].tiles.value;
        if (coalesces && tiles < fewest) fewest = tiles, side[0] = tried[0], side[1] = tried[1];
    }
}

/* `walk` follows y. */
static bool transpose(qn_script *script, const qn_call *call, qn_walk walk) {
    const int size = call->params.copy.element_size, last = walk.rank - 1;
    int along_x = -1;
    for (int d = 0; d < walk.rank; d++) {
        if (walk.stride[0][d] < 0 || walk.stride[1][d] < 0) return false;
        if (d < last && walk.stride[0][d] == 1) along_x = d;
    }
    if (!call->arg[QN_COPY_X].buffer || (size != 1 && size != 4) || along_x < 0 || walk.stride[1][last] != 1 ||
        (size_t)walk.dim[along_x] * (size_t)walk.dim[last] < QN_MIN(script->gpu->fewest_chained, 2 * QN_GROUP) ||
        qn_gpu_walk_count(&walk) < script->gpu->fewest_chained)
        return false;
    qn_tiled_copy_job job = {
        .side = {{.length = (qn_index)walk.dim[along_x], .stride = (qn_index)walk.stride[1][along_x]},
                 {.length = (qn_index)walk.dim[last], .stride = (qn_index)walk.stride[0][last]}},
        .element_size = size};
    choose_tiles(job.side);
    walk.dim[along_x] = walk.dim[last] = 1;
    job.outer = qn_gpu_simplify_walk(&walk, 2);
    job.tasks = qn_gpu_walk_count(&job.outer) * job.side[0].tiles.value * job.side[1].tiles.value;
    QN_LAUNCH_CALL(script, tiled_copy, qn_groups_for_tasks(script, job.tasks), call, job);
    return true;
}

bool qn_gpu_copies_nothing(const qn_call *copy) {
    return qn_same_region(qn_region_of(copy, QN_COPY_X), qn_region_of(copy, QN_COPY_Y)) &&
           qn_are_both_dense(&copy->params.copy.walk);
}

void qn_gpu_lower_copy(qn_script *script, const qn_call *call) {
    const qn_walk *walk = &call->params.copy.walk, sorted = qn_gpu_sort_walk(walk, 1);
    if (qn_gpu_copies_nothing(call) || chain_as_words(script, call, sorted) || qn_gpu_lower_as_chain(script, call) ||
        transpose(script, call, sorted))
        return;
    qn_copy_job job = {call->params.copy, qn_gpu_walk_count(walk), (qn_index)qn_walk_origin(walk, 0),
                       (qn_index)qn_walk_origin(walk, 1)};
    job.copy.walk = qn_gpu_simplify_walk(&job.copy.walk, 2);
    QN_LAUNCH_CALL(script, copy, qn_groups_for_items(script, job.count), call, job);
}
