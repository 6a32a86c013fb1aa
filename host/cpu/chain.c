#include "cpu/chain.h"

/* A piece has about this many elements, so that a few of them fit in the first-level cache. */
enum { PIECE = 2048, BUFFERS = 5, IN_MEMORY = -1, LEADERS_PIECE = BUFFERS };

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
    void (*lead)(const qn_cpu_job *job); /* NULL without a leader */
    qn_dequantize_arguments codes;       /* that the leader has taken in, in a call before the members; or zeroed */
    qn_cpu_split split;                  /* of the parts */
    slice_extremes *seen;                /* {0, 0} between runs */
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
    const uint32_t streamed = link->lead ? QN_ARG_BIT(0) : flow->streamed;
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
    const bool has_leader = links[0].lead != NULL;
    for (d->count = 0; d->count < count; d->count++) {
        const qn_cpu_link *link = &links[d->count];
        if (!link->job.flow && !(d->count == 0 && has_leader)) return;
        const int elements = describe_link(d->of[d->count], link);
        const int own = link->lead ? elements : link->job.flow->parts;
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

static void use_buffer(draft *d, int writer, access *written, int buffer) {
    written->buffer = buffer;
    for (int call = writer + 1; call <= written->last; call++)
        for (access *a = d->of[call]; a < d->of[call] + QN_MAX_ARGS; a++)
            if (a->is_read && overlap(a, written)) a->buffer = buffer;
}

static void give_buffer(draft *d, int writer, access *written, int busy_until[BUFFERS]) {
    int buffer = 0;
    while (buffer < BUFFERS && busy_until[buffer] >= writer) buffer++;
    written->last = last_reader(d, writer, written);
    if (buffer == BUFFERS || written->last < 0) return;
    busy_until[buffer] = written->last;
    use_buffer(d, writer, written, buffer);
}

/* Not where the chain writes that memory anyway: a convolution hides its misses behind its arithmetic. */
static void keep_leaders_output(draft *d) {
    access *y = &d->of[0][QN_CONV_Y];
    y->last = last_reader(d, 0, y);
    if (y->last < 0) return;
    for (const access *a = d->of[y->last]; y->last > 0 && a < d->of[y->last] + QN_MAX_ARGS; a++)
        if (a->is_written && a->buffer == IN_MEMORY && overlap(a, y)) return;
    use_buffer(d, 0, y, LEADERS_PIECE);
}

static void give_buffers(draft *d, const qn_cpu_link *first) {
    const bool has_leader = first->lead != NULL;
    int busy_until[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) busy_until[i] = -1;
    for (int call = 0; call < d->count; call++)
        for (int i = 0; i < QN_MAX_ARGS; i++) d->of[call][i].buffer = IN_MEMORY;
    if (d->elements / d->parts[d->count - 1] > PIECE) return;
    for (int call = has_leader; call < d->count; call++)
        for (access *a = d->of[call]; a < d->of[call] + QN_MAX_ARGS; a++)
            if (a->is_written && a->is_streamed) give_buffer(d, call, a, busy_until);
    if (has_leader && first->call->kernel == QN_KERNEL_CONV) keep_leaders_output(d);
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
    chain->lead = links[0].lead;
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

/* Whether the first call dequantizes for the second alone, which is a convolution that can stage the codes itself. */
static bool feeds_leader(const qn_cpu_link *links) {
    const qn_call *first = links[0].call, *second = links[1].call;
    if (first->kernel != QN_KERNEL_DEQUANTIZE || second->kernel != QN_KERNEL_CONV || !links[1].lead) return false;
    if (first->params.quantize.channels != 1 || first->params.quantize.code_type != QN_CODE_U8) return false;
    access of_first[QN_MAX_ARGS], of_second[QN_MAX_ARGS];
    describe_link(of_first, &links[0]);
    describe_link(of_second, &links[1]);
    const access *floats = &of_first[QN_DEQUANTIZE_Y];
    of_second[QN_CONV_X].is_streamed = true;
    return of_second[QN_CONV_X].is_spent && go_together(floats, &of_second[QN_CONV_X]) &&
           !overlap(floats, &of_second[QN_CONV_W]) && !overlap(floats, &of_second[QN_CONV_BIAS]);
}

/* `dequantize` may be NULL. */
static qn_status plan_longest(qn_cpu_chain **out, qn_pool *pool, const qn_cpu_link *links, int count,
                              const qn_cpu_link *dequantize) {
    draft d;
    access *x = &d.of[0][QN_CONV_X], *y = &d.of[0][QN_CONV_Y];
    gather_links(&d, links, count);
    if (dequantize)
        x->region = (qn_mem_region){dequantize->call->arg[QN_DEQUANTIZE_X], x->region.bytes / sizeof(float)};
    for (; d.count > (dequantize ? 0 : 1); d.count--) {
        give_buffers(&d, links);
        if (has_conflict(&d) || (dequantize && conflict(x, y))) continue;
        QN_TRY(make_chain(out, pool, &d, links));
        if (dequantize) (*out)->codes = dequantize->job.arg.dequantize;
        break;
    }
    return QN_OK;
}

qn_status qn_cpu_plan_chain(qn_cpu_chain **out, qn_pool *pool, const qn_cpu_link *links, int count) {
    *out = NULL;
    if (count > 1 && feeds_leader(links)) QN_TRY(plan_longest(out, pool, links + 1, count - 1, links));
    return *out ? QN_OK : plan_longest(out, pool, links, count, NULL);
}

size_t qn_cpu_chain_length(const qn_cpu_chain *chain) {
    return chain ? (size_t)chain->count + (chain->codes.x != NULL) : 1;
}

bool qn_cpu_leader_may_keep_output(const qn_cpu_job *job) {
    return job->chain && job->chain->members[0].buffer[0] == LEADERS_PIECE;
}

const qn_dequantize_arguments *qn_cpu_leaders_codes(const qn_cpu_job *job) {
    return job->chain && job->chain->codes.x ? &job->chain->codes : NULL;
}

typedef struct piece_buffers {
    /* The extra lines keep equal positions from meeting in one cache set. */
    _Alignas(QN_CPU_CACHE_LINE) char of[BUFFERS][PIECE * sizeof(float) + 5 * (size_t)QN_CPU_CACHE_LINE];
} piece_buffers;

/* A kernel counts from the start of an argument, so it is given the address at which the piece falls on the buffer. */
static void run_member(const member *m, piece_buffers *buffers, const float *leaders_piece, qn_cpu_slice parts) {
    qn_cpu_job job = m->job;
    for (int i = 0; i < QN_MAX_ARGS; i++) {
        if (m->buffer[i] == IN_MEMORY) continue;
        const void *piece = m->buffer[i] == LEADERS_PIECE ? (const void *)leaders_piece : buffers->of[m->buffer[i]];
        const uintptr_t start = (uintptr_t)piece - (size_t)parts.begin * m->part_bytes[i];
        job.arg.slot[i] = (void *)start; /* NOLINT(performance-no-int-to-ptr) */
    }
    parts.begin *= m->items_per_part;
    parts.end *= m->items_per_part;
    job.flow->work(&job, NULL, parts);
}

/* The context is the leader's output from the slice's first part on, if there is a leader. */
static void run_parts(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const float *led = context;
    const qn_cpu_chain *chain = job->chain;
    piece_buffers buffers;
    for (int first = slice.begin, count = 0; first < slice.end; first += count) {
        count = QN_MIN(chain->parts_per_piece, slice.end - first);
        for (int call = chain->lead != NULL; call < chain->count; call++)
            run_member(&chain->members[call], &buffers, led ? led + (first - slice.begin) : NULL,
                       (qn_cpu_slice){slice.index, first, first + count, &chain->seen[slice.index].of_call[call]});
    }
}

void qn_cpu_follow(const qn_cpu_job *job, qn_cpu_slice slice, const float *values, ptrdiff_t first, int count) {
    if (job->chain) run_parts(job, values, (qn_cpu_slice){slice.index, (int)first, (int)first + count, NULL});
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

void qn_cpu_run_chain(qn_cpu_chain *chain) {
    if (chain->lead)
        chain->lead(&chain->members[0].job);
    else
        qn_cpu_run(&chain->members[0].job, chain->split, run_parts, NULL);
    for (int call = chain->lead != NULL; call < chain->count; call++)
        if (chain->members[call].job.flow->finish) finish_member(chain, call);
}
