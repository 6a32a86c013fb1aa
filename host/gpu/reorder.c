/* Moves the small launches of a sequence to its start or its end, as far as the memory that they touch allows. */
#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"
#include "device/describe.h"
#include "gpu/sequence.h"

static qn_status add_access(qn_accesses *accesses, qn_access access) {
    QN_TRY(qn_reserve(&accesses->item, &accesses->capacity, accesses->count + 1, sizeof access));
    accesses->item[accesses->count++] = access;
    return QN_OK;
}

/* A launch may touch all of any argument that one of its places lies in. Sets place->bytes to the largest. */
static qn_status note_arguments(qn_accesses *accesses, qn_access *place, const qn_call *const *calls, size_t count) {
    for (size_t n = 0; n < count; n++) {
        const qn_call_info info = qn_call_describe(calls[n]);
        for (int i = 0; i < QN_MAX_ARGS; i++) {
            const qn_mem arg = calls[n]->arg[i];
            if (arg.buffer != place->start.buffer) continue;
            const size_t bytes = qn_arg_bytes(&info.arg[i]);
            if (place->start.offset < arg.offset || place->start.offset >= arg.offset + bytes) continue;
            place->bytes = QN_MAX(place->bytes, bytes);
            QN_TRY(add_access(accesses, (qn_access){arg, bytes, place->step, place->writes,
                                                    calls[n]->constant_args & QN_ARG_BIT(i)}));
        }
    }
    return QN_OK;
}

qn_status qn_gpu_note_accesses(qn_accesses *accesses, qn_script *script, size_t first_step, const qn_call *const *calls,
                               size_t count) {
    for (size_t index = first_step; index < script->step_count; index++) {
        qn_script_step *step = &script->steps[index];
        qn_mem *places[QN_MAX_PLACES];
        for (int k = qn_step_places(places, step); k-- > 0;) {
            qn_access access = {*places[k], 0, index, step->is_gemm ? k == 0 : step->launch.entry->uses[k] == 'w',
                                false};
            if (!access.start.buffer) continue;
            access.bytes = qn_script_block(&access.start, script);
            QN_TRY(access.bytes ? add_access(accesses, access) : note_arguments(accesses, &access, calls, count));
            step->bytes += access.bytes;
        }
    }
    return QN_OK;
}

/* Memory is cut into pieces at both ends of every access, so that each access covers whole pieces. A step's level is
 * its depth in the graph of dependences. A piece holds the greatest level of any step that has touched it, and of any
 * that has written it. */
typedef struct piece {
    qn_mem start;
    int touched, written;
} piece;

typedef struct analysis {
    qn_script *script;
    const qn_accesses *accesses;
    size_t *first_access; /* of each step, and the count */
    piece *pieces;
    size_t piece_count;
} analysis;

static int by_place(const void *first, const void *second) {
    const qn_mem a = ((const piece *)first)->start, b = ((const piece *)second)->start;
    if (a.buffer != b.buffer) return (uintptr_t)a.buffer < (uintptr_t)b.buffer ? -1 : 1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

static void cut_memory(analysis *a) {
    const size_t ends = 2 * a->accesses->count;
    for (size_t i = 0; i < ends; i++) {
        const qn_access *access = &a->accesses->item[i / 2];
        a->pieces[i].start = qn_mem_after(access->start, i % 2 * access->bytes);
    }
    qsort(a->pieces, ends, sizeof(piece), by_place);
    for (size_t i = 0; i < ends; i++)
        if (a->piece_count == 0 || by_place(&a->pieces[i], &a->pieces[a->piece_count - 1]) != 0)
            a->pieces[a->piece_count++] = a->pieces[i];
}

#define FOR_EACH_ACCESS(access, a, step)                                                                               \
    for (const qn_access *access = (a)->accesses->item + (a)->first_access[step];                                      \
         (access) < (a)->accesses->item + (a)->first_access[(step) + 1]; (access)++)
#define FOR_EACH_PIECE(p, a, access)                                                                                   \
    for (piece *p =                                                                                                    \
             bsearch(&(piece){.start = (access)->start}, (a)->pieces, (a)->piece_count, sizeof(piece), by_place);      \
         (p)->start.offset < (access)->start.offset + (access)->bytes; (p)++)

/* One more than the level of any step so far that this one must wait for; QN_STAYS if either cannot move. */
static int level_of(analysis *a, size_t step) {
    int level = qn_gpu_can_merge(a->script->gpu, &a->script->steps[step]) ? 1 : QN_STAYS;
    FOR_EACH_ACCESS(access, a, step)
    FOR_EACH_PIECE(p, a, access) level = QN_MAX(level, 1 + (access->writes ? p->touched : p->written));
    level = QN_MIN(level, QN_STAYS);
    FOR_EACH_ACCESS(access, a, step)
    FOR_EACH_PIECE(p, a, access) {
        p->touched = QN_MAX(p->touched, level);
        if (access->writes) p->written = level;
    }
    return level;
}

static bool only_prepares_constants(const analysis *a, size_t step) {
    FOR_EACH_ACCESS(access, a, step)
    if (access->writes ? !qn_is_kept(access->start) : !access->is_constant) return false;
    return true;
}

static void rank_steps(analysis *a) {
    qn_script_step *steps = a->script->steps;
    for (size_t i = 0; i < a->accesses->count; i++) a->first_access[a->accesses->item[i].step + 1]++;
    for (size_t i = 0; i < a->script->step_count; i++) a->first_access[i + 1] += a->first_access[i];
    cut_memory(a);
    for (size_t i = 0; i < a->script->step_count; i++) {
        steps[i].rank = only_prepares_constants(a, i) ? QN_RUNS_ONCE : level_of(a, i);
        steps[i].written_as = i;
    }
    /* Then the same backward, for those that are left. */
    for (size_t i = 0; i < a->piece_count; i++) a->pieces[i].touched = a->pieces[i].written = 0;
    for (size_t i = a->script->step_count; i-- > 0;) {
        const int level = steps[i].rank == QN_STAYS ? level_of(a, i) : QN_STAYS;
        if (level != QN_STAYS) steps[i].rank = INT_MAX - level;
    }
}

static int by_rank(const void *first, const void *second) {
    const qn_script_step *a = first, *b = second;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    return (a->written_as > b->written_as) - (a->written_as < b->written_as);
}

qn_status qn_gpu_reorder(qn_script *script, const qn_accesses *accesses) {
    if (accesses->count == 0) return QN_OK;
    analysis a = {script, accesses, qn_alloc(script->step_count + 1, sizeof(size_t)),
                  qn_alloc(2 * accesses->count, sizeof(piece)), 0};
    const bool has_memory = a.first_access && a.pieces;
    if (has_memory) {
        rank_steps(&a);
        qsort(script->steps, script->step_count, sizeof *script->steps, by_rank);
    }
    qn_free(a.first_access);
    qn_free(a.pieces);
    return has_memory ? QN_OK : QN_ERR_NO_MEMORY;
}
