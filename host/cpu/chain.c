#include "cpu/chain.h"

/* A piece has about this many elements, so that a few of them fit in the first-level cache. */
enum { PIECE = 2048, BUFFERS = 5, IN_MEMORY = -1 };

/* What a call does with one argument. */
typedef struct access {
    qn_mem_region region; /* no bytes if it is left out */
    bool is_read, is_written, is_streamed, is_spent;
    bool is_late; /* written when the whole chain has run */
    int buffer;   /* that holds each piece in place of the region, or IN_MEMORY */
    int last;     /* the last call that reads what this one writes to a buffer */
} access;

typedef struct member {
    qn_cpu_job job;
    int items_per_part;
    int buffer[QN_MAX_ARGS];
    size_t part_bytes[QN_MAX_ARGS];
} member;

/* Padded to a cache line, since each thread writes its own. */
typedef struct slice_extremes {
    qn_cpu_extremes of_call[QN_CPU_LONGEST_CHAIN + QN_CPU_CACHE_LINE / sizeof(qn_cpu_extremes)];
} slice_extremes;

struct qn_cpu_chain {
    int count, parts_per_piece;
    bool has_leader;
    qn_cpu_split split;   /* of the parts */
    slice_extremes *seen; /* {0, 0} between runs */
    member members[];
};

/* Calls that might form a chain. */
typedef struct draft {
    access of[QN_CPU_LONGEST_CHAIN][QN_MAX_ARGS];
    int parts[QN_CPU_LONGEST_CHAIN]; /* that the calls up to this one have in common */
    int count, elements;
} draft;

static int common_divisor(int a, int b) { return b == 0 ? a : common_divisor(b, a % b); }

/* Returns the elements of its largest streamed argument. */
static int describe_link(access *of, const qn_cpu_link *link) {
    const qn_call_info info = qn_call_describe(link->call);
    const qn_cpu_flow *flow = link->job.flow;
    const uint32_t streamed = link->can_lead ? QN_ARG_BIT(0) : flow->streamed;
    int64_t elements = 0;
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        const qn_arg_info *arg = &info.arg[i];
        of[i] = (access){.region = {link->call->arg[i], arg->count ? qn_arg_bytes(arg) : 0},
                         .is_read = arg->count && arg->read,
                         .is_written = arg->count && arg->written,
                         .is_streamed = streamed & QN_ARG_BIT(i),
                         .is_spent = link->call->spent_args & QN_ARG_BIT(i)};
        of[i].is_late = of[i].is_written && !of[i].is_streamed;
        if (of[i].is_streamed) elements = QN_MAX(elements, arg->count);
    }
    return (int)elements;
}

static void gather_links(draft *d, const qn_cpu_link *links, int count) {
    const bool has_leader = links[0].can_lead;
    for (d->count = 0; d->count < count; d->count++) {
        const qn_cpu_link *link = &links[d->count];
        if (!link->job.flow && !(d->count == 0 && has_leader)) return;
        const int elements = describe_link(d->of[d->count], link);
        const int own = link->can_lead ? elements : link->job.flow->parts;
        if (d->count == 0) d->elements = elements;
        const int parts = d->parts[d->count] = d->count == 0 ? own : common_divisor(d->parts[d->count - 1], own);
        if (elements != d->elements || elements < PIECE) return;
        /* A leader's pieces may begin anywhere, and long parts would leave threads without work. */
        if (has_leader ? parts != elements : elements / parts > QN_CPU_LONGEST_PART) return;
    }
}

/* Whether the two touch the same bytes in each piece. */
static bool go_together(const access *a, const access *b) {
    return a->is_streamed && b->is_streamed && a->region.start.buffer == b->region.start.buffer &&
           a->region.start.offset == b->region.start.offset && a->region.bytes == b->region.bytes;
}

static bool overlap(const access *a, const access *b) {
    return a->region.bytes && b->region.bytes && qn_mem_overlap(a->region, b->region);
}

/* The last call to read what call `writer` has written, if all its readers take it piece by piece; or else -1. */
static int last_reader(const draft *d, int writer, const access *written) {
    if (written->is_spent) return writer;
    for (int call = writer + 1; call < d->count; call++) {
        bool is_spent = false, is_overwritten = false;
        for (const access *a = d->of[call]; a < d->of[call] + QN_MAX_ARGS; a++) {
            if (!overlap(a, written)) continue;
            if (!go_together(a, written)) return -1;
            is_spent |= a->is_read && a->is_spent;
            is_overwritten |= a->is_written;
        }
        if (is_spent || is_overwritten) return call;
    }
    return -1;
}

static void give_buffer(draft *d, int writer, access *written, int busy_until[BUFFERS]) {
    int buffer = 0;
    while (buffer < BUFFERS && busy_until[buffer] >= writer) buffer++;
    written->last = last_reader(d, writer, written);
    if (buffer == BUFFERS || written->last < 0) return;
    busy_until[buffer] = written->last;
    written->buffer = buffer;
    for (int call = writer + 1; call <= written->last; call++)
        for (access *a = d->of[call]; a < d->of[call] + QN_MAX_ARGS; a++)
            if (a->is_read && overlap(a, written)) a->buffer = buffer;
}

static void give_buffers(draft *d, bool has_leader) {
    int busy_until[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) busy_until[i] = -1;
    for (int call = 0; call < d->count; call++)
        for (int i = 0; i < QN_MAX_ARGS; i++) d->of[call][i].buffer = IN_MEMORY;
    if (d->elements / d->parts[d->count - 1] > PIECE) return;
    for (int call = has_leader; call < d->count; call++)
        for (access *a = d->of[call]; a < d->of[call] + QN_MAX_ARGS; a++)
            if (a->is_written && a->is_streamed) give_buffer(d, call, a, busy_until);
}

/* Values share memory by their lifetimes as separate calls, which a chain stretches. */
static bool conflict(const access *earlier, const access *later) {
    if (earlier->buffer != IN_MEMORY || later->buffer != IN_MEMORY || later->is_late) return false;
    return (earlier->is_written || later->is_written) && overlap(earlier, later) && !go_together(earlier, later);
}

static bool has_conflict(const draft *d) {
    for (int later = 1; later < d->count; later++)
        for (const access *b = d->of[later]; b < d->of[later] + QN_MAX_ARGS; b++)
            for (int earlier = 0; b->region.bytes && earlier < later; earlier++)
                for (const access *a = d->of[earlier]; a < d->of[earlier] + QN_MAX_ARGS; a++)
                    if (conflict(a, b)) return true;
    return false;
}

static qn_status make_chain(qn_cpu_chain **out, qn_pool *pool, const draft *d, const qn_cpu_link *links) {
    const int threads = links[0].job.threads, parts = d->parts[d->count - 1], part_elements = d->elements / parts;
    qn_cpu_chain *chain = *out = qn_pool_alloc(pool, 1, sizeof *chain + (size_t)d->count * sizeof(member));
    if (!chain) return QN_ERR_NO_MEMORY;
    chain->count = d->count;
    chain->has_leader = links[0].can_lead;
    chain->parts_per_piece = QN_MAX(PIECE / part_elements, 1);
    chain->split = qn_cpu_divide(threads, parts, qn_cpu_ceil_div(QN_CPU_CACHE_LINE, part_elements),
                                 0.4 * d->count * part_elements);
    for (int call = 0; call < d->count; call++) {
        member *m = &chain->members[call];
        m->job = links[call].job;
        m->items_per_part = m->job.flow ? m->job.flow->split.items / parts : 1;
        for (int i = 0; i < QN_MAX_ARGS; i++) {
            m->buffer[i] = d->of[call][i].buffer;
            m->part_bytes[i] = d->of[call][i].region.bytes / (size_t)parts;
        }
    }
    chain->members[0].job.chain = chain;
    chain->seen = qn_pool_alloc(pool, (size_t)threads, sizeof *chain->seen);
    return chain->seen ? QN_OK : QN_ERR_NO_MEMORY;
}

qn_status qn_cpu_plan_chain(qn_cpu_chain **out, qn_pool *pool, const qn_cpu_link *links, int count) {
    draft d;
    *out = NULL;
    for (gather_links(&d, links, count); d.count > 1; d.count--) {
        give_buffers(&d, links[0].can_lead);
        if (!has_conflict(&d)) return make_chain(out, pool, &d, links);
    }
    return QN_OK;
}

size_t qn_cpu_chain_length(const qn_cpu_chain *chain) { return chain ? (size_t)chain->count : 1; }

typedef struct piece_buffers {
    /* The extra lines keep equal positions from meeting in one cache set. */
    _Alignas(QN_CPU_CACHE_LINE) char of[BUFFERS][PIECE * sizeof(float) + 5 * (size_t)QN_CPU_CACHE_LINE];
} piece_buffers;

/* A kernel counts from the start of an argument, so it is given the address at which the piece falls on the buffer. */
static void run_member(const member *m, piece_buffers *buffers, qn_cpu_slice parts) {
    qn_cpu_job job = m->job;
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        if (m->buffer[i] == IN_MEMORY) continue;
        const uintptr_t start = (uintptr_t)buffers->of[m->buffer[i]] - (size_t)parts.begin * m->part_bytes[i];
        job.arg.slot[i] = (void *)start; /* NOLINT(performance-no-int-to-ptr) */
    }
    parts.begin *= m->items_per_part;
    parts.end *= m->items_per_part;
    job.flow->work(&job, NULL, parts);
}

static void run_parts(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_cpu_chain *chain = job->chain;
    piece_buffers buffers;
    for (int first = slice.begin, count = 0; first < slice.end; first += count) {
        count = QN_MIN(chain->parts_per_piece, slice.end - first);
        for (int call = chain->has_leader; call < chain->count; call++)
            run_member(&chain->members[call], &buffers,
                       (qn_cpu_slice){slice.index, first, first + count, &chain->seen[slice.index].of_call[call]});
    }
}

void qn_cpu_follow(const qn_cpu_job *job, qn_cpu_slice slice, ptrdiff_t first, int count) {
    if (job->chain) run_parts(job, NULL, (qn_cpu_slice){slice.index, (int)first, (int)first + count, NULL});
}

static void finish_member(qn_cpu_chain *chain, int call) {
    const qn_cpu_job *job = &chain->members[call].job;
    qn_cpu_extremes all = {0, 0};
    for (int slice = 0; slice < job->threads; slice++) {
        qn_cpu_extremes *seen = &chain->seen[slice].of_call[call];
        all = qn_cpu_join_extremes(all, *seen);
        *seen = (qn_cpu_extremes){0, 0};
    }
    job->flow->finish(job, all);
}

void qn_cpu_run_chain(qn_cpu_chain *chain, void (*lead)(const qn_cpu_job *job)) {
    if (chain->has_leader)
        lead(&chain->members[0].job);
    else
        qn_cpu_run(&chain->members[0].job, chain->split, run_parts, NULL);
    for (int call = chain->has_leader; call < chain->count; call++)
        if (chain->members[call].job.flow->finish) finish_member(chain, call);
}
