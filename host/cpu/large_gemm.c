/* A piece is some rows of a over a stretch of k. It stays in the second-level cache while it meets every panel, and
 * that stretch of one panel stays in the first. b is packed a band of stretches at a time, which stays in the third. */
#include "cpu/large_gemm.h"

#include <string.h>

#include "cpu/paired.h"
#include "cpu/panels.h"
#include "cpu/transpose.h"

enum {
    MOST_ROWS = 6 * QN_CPU_TILE_MULTIPLE,
    MOST_STEPS = 256,
    BAND_FLOATS = 512 * 1024,
    STRIP_ROWS = 6,
    PANELS_AT_ONCE = 8, /* of b, while it is packed */
    STEPS_AHEAD = 8,
    LINE_FLOATS = QN_CPU_CACHE_LINE / sizeof(float)
};

struct qn_cpu_large_gemm {
    qn_gemm_params shape;
    const qn_cpu_paired_routines *paired; /* or NULL */
    qn_cpu_panels panels;
    qn_cpu_packed b; /* [stretch][panel][step] */
    int rows, steps; /* of a full piece */
    int band_steps;  /* whole stretches; all of them for a constant b */
    int panel_steps; /* the room for a stretch of a panel */
    int strip_rows;  /* a piece is made of strips, [step][row] */
    int strip_pitch; /* leaves a line between them, so that they fall in different cache sets */
    int row_at[MOST_ROWS], step_at[MOST_STEPS];
    qn_cpu_split split; /* of (block of rows, panel) pairs */
    qn_cpu_scratch piece;
};

/* The size that cuts `count` into the fewest parts of at most `most`, as equal as multiples of `granule` can be. */
static int equal_parts(int count, int most, int granule) {
    const int size = qn_cpu_ceil_div(count, qn_cpu_ceil_div(count, most));
    return QN_MAX(qn_cpu_ceil_div(size, granule) * granule, granule);
}

static bool is_large(const qn_gemm_params *p, int column_multiple) {
    return p->m >= 2 * QN_CPU_TILE_MULTIPLE && p->n >= 128 && p->n % column_multiple == 0 && p->k >= 128 &&
           p->alpha == 1;
}

bool qn_cpu_suits_paired(const qn_cpu_level *level, const qn_gemm_params *shape) {
    return level->paired && is_large(shape, QN_CPU_PAIRED_COLUMNS);
}

qn_status qn_cpu_plan_large_gemm(qn_cpu_large_gemm **out, qn_cpu_setup *setup, const qn_gemm_params *shape, int b_slot,
                                 bool paired) {
    *out = NULL;
    if (!paired && !is_large(shape, setup->level->lanes)) return QN_OK;
    qn_cpu_large_gemm *plan = *out = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_cpu_cut_panels(&plan->panels, setup, (qn_cpu_groups){.count = 1, .columns = shape->n}));
    plan->shape = *shape;
    plan->paired = paired ? setup->level->paired : NULL;
    plan->rows = equal_parts(shape->m, MOST_ROWS, paired ? QN_CPU_PAIRED_ROWS : STRIP_ROWS);
    plan->steps = equal_parts(shape->k, MOST_STEPS, paired ? QN_CPU_PAIRED_GROUP : 1);
    plan->panel_steps = plan->steps + (paired ? QN_CPU_PAIRED_EXTRA_STEPS : 0);
    plan->strip_rows = paired ? QN_CPU_PAIRED_ROWS : shape->transpose_a ? STRIP_ROWS : 1;
    plan->strip_pitch = plan->strip_rows * plan->steps + LINE_FLOATS;
    for (int i = 0; i < plan->rows; i++)
        plan->row_at[i] = i / plan->strip_rows * plan->strip_pitch + i % plan->strip_rows;
    for (int k = 0; k < plan->steps; k++) plan->step_at[k] = k * plan->strip_rows;
    plan->split = qn_cpu_divide(setup->threads, qn_cpu_ceil_div(shape->m, plan->rows) * plan->panels.count, 1,
                                (double)plan->rows * shape->k);
    plan->piece =
        qn_cpu_reserve(setup, plan->split.slices, sizeof(float) * (plan->rows / plan->strip_rows) * plan->strip_pitch);
    int stretches = qn_cpu_ceil_div(shape->k, plan->steps);
    if (!(setup->call->constant_args & QN_ARG_BIT(b_slot)))
        stretches = equal_parts(stretches, QN_MAX(BAND_FLOATS / plan->steps / shape->n, 1), 1);
    plan->band_steps = stretches * plan->steps;
    return qn_cpu_reserve_packed(&plan->b, setup, b_slot, (size_t)stretches * plan->panel_steps * shape->n);
}

typedef struct launch {
    const qn_cpu_large_gemm *plan;
    qn_cpu_gemm_operands operands;
    ptrdiff_t band; /* its first step */
} launch;

typedef struct stretch {
    ptrdiff_t first;
    int steps, padded; /* the paired product takes whole groups of steps */
} stretch;

/* Has no steps if it lies past the band. */
static stretch stretch_at(const launch *l, ptrdiff_t first) {
    const qn_cpu_large_gemm *plan = l->plan;
    const int steps = (int)QN_MIN(plan->steps, QN_MIN(l->band + plan->band_steps, plan->shape.k) - first);
    return (stretch){first, steps, plan->paired ? (int)qn_round_up((size_t)steps, QN_CPU_PAIRED_GROUP) : steps};
}

static stretch stretch_after(const launch *l, stretch s) { return stretch_at(l, s.first + s.steps); }

static float *packed_stretch(const qn_cpu_job *job, const qn_cpu_large_gemm *plan, const qn_cpu_panel *panel,
                             stretch s) {
    const size_t columns_before = (size_t)(s.first % plan->band_steps / plan->steps * plan->shape.n + panel->first);
    return qn_cpu_packed_words(job, &plan->b, columns_before * plan->panel_steps);
}

static void finish_strip(const qn_cpu_large_gemm *plan, float *strip, stretch s, int lines) {
    if (!plan->paired) return;
    memset(strip + (ptrdiff_t)s.steps * lines, 0, sizeof *strip * (s.padded - s.steps) * lines);
    plan->paired->balance(strip, s.padded, lines);
}

/* Deals `count` floats out to strips of `lines` each. */
static inline void deal_lines(float *strip, ptrdiff_t pitch, const float *from, int count, int lines) {
    for (; count >= lines; count -= lines, strip += pitch, from += lines) memcpy(strip, from, sizeof *from * lines);
    if (count > 0) memcpy(strip, from, sizeof *from * count);
}

static void deal(float *strip, ptrdiff_t pitch, const float *from, int count, int lines) {
    switch (lines) { /* a constant size makes each copy a few moves */
    case QN_CPU_PAIRED_ROWS: deal_lines(strip, pitch, from, count, QN_CPU_PAIRED_ROWS); break;
    case STRIP_ROWS: deal_lines(strip, pitch, from, count, STRIP_ROWS); break;
    case QN_CPU_PAIRED_COLUMNS: deal_lines(strip, pitch, from, count, QN_CPU_PAIRED_COLUMNS); break;
    default: deal_lines(strip, pitch, from, count, lines); break;
    }
}

/* Some panels of one width, from a b that is not transposed. */
static void pack_by_rows(const qn_cpu_job *job, const launch *l, const qn_cpu_panel *panel, int panels, stretch s) {
    const ptrdiff_t n = l->plan->shape.n;
    const int width = panel->width, columns = panels * width;
    float *packed = packed_stretch(job, l->plan, panel, s), values[PANELS_AT_ONCE * 2 * QN_CPU_MAX_LANES];
    for (int k = 0; k < s.steps; k++, packed += width) {
        const float *from = l->operands.make_b ? values : l->operands.b + (s.first + k) * n + panel->first;
        if (l->operands.make_b)
            l->operands.make_b(job, values, (int)s.first + k, panel->first, columns);
        else if (k + STEPS_AHEAD < s.steps)
            qn_cpu_fetch(from + STEPS_AHEAD * n, sizeof *from * columns);
        deal(packed, (ptrdiff_t)width * l->plan->panel_steps, from, columns, width);
    }
}

static void pack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const launch *l = context;
    const qn_cpu_large_gemm *plan = l->plan;
    const ptrdiff_t k = plan->shape.k;
    for (stretch s = stretch_at(l, l->band); s.steps > 0; s = stretch_after(l, s)) {
        for (int i = slice.begin, count = 0; i < slice.end; i += count) {
            const qn_cpu_panel *panel = plan->panels.at + i;
            count = plan->shape.transpose_b ? 1 : QN_MIN(PANELS_AT_ONCE, slice.end - i);
            if (panel[count - 1].width != panel->width) count--;
            if (plan->shape.transpose_b)
                qn_cpu_transpose(packed_stretch(job, plan, panel, s), panel->width,
                                 l->operands.b + panel->first * k + s.first, (qn_cpu_matrix){panel->width, s.steps, k});
            else
                pack_by_rows(job, l, panel, count, s);
            for (int j = 0; j < count; j++)
                finish_strip(plan, packed_stretch(job, plan, panel + j, s), s, panel->width);
        }
    }
}

static void stage_piece(const launch *l, float *piece, ptrdiff_t row, int rows, stretch s) {
    const qn_cpu_large_gemm *plan = l->plan;
    const ptrdiff_t m = plan->shape.m, k = plan->shape.k;
    const int lines = plan->strip_rows;
    if (rows % lines) memset(piece + plan->row_at[rows - rows % lines], 0, sizeof *piece * s.steps * lines);
    for (ptrdiff_t step = 0; plan->shape.transpose_a && step < s.steps; step++) {
        const float *from = l->operands.a + (s.first + step) * m + row;
        if (step + STEPS_AHEAD < s.steps) qn_cpu_fetch(from + STEPS_AHEAD * m, sizeof *from * rows);
        deal(piece + step * lines, plan->strip_pitch, from, rows, lines);
    }
    for (int i = 0; i < rows; i += lines) {
        float *strip = piece + plan->row_at[i];
        if (!plan->shape.transpose_a) {
            const float *from = l->operands.a + (row + i) * k + s.first;
            if (lines == 1)
                memcpy(strip, from, sizeof *from * s.steps);
            else
                qn_cpu_transpose(strip, lines, from, (qn_cpu_matrix){QN_MIN(lines, rows - i), s.steps, k});
        }
        finish_strip(plan, strip, s, lines);
    }
}

static void add_row_sums(const qn_cpu_job *job, const launch *l, ptrdiff_t row, int rows, stretch s) {
    const ptrdiff_t m = l->plan->shape.m;
    float sums[MOST_ROWS], *totals = l->operands.row_sums + row;
    job->level->sum_columns(sums, l->operands.a + s.first * m + row, (qn_cpu_matrix){s.steps, rows, m});
    for (int i = 0; i < rows; i++) totals[i] = s.first == 0 ? sums[i] : totals[i] + sums[i];
}

/* The rows of y from `y` on, in one panel. */
typedef struct block {
    float *y;
    const float *piece;
    const qn_cpu_panel *panel, *next;
    int rows;
} block;

static void multiply_block(const qn_cpu_job *job, const launch *l, block b, stretch s) {
    const qn_cpu_large_gemm *plan = l->plan;
    const float *bias = l->operands.bias, *packed = packed_stretch(job, plan, b.panel, s);
    if (plan->paired)
        plan->paired->multiply(&(qn_cpu_paired_product){
            .a = b.piece,
            .b = packed,
            .next_b = packed_stretch(job, plan, b.next, s),
            .c = b.y + b.panel->first,
            .strip_pitch = plan->strip_pitch,
            .c_stride = plan->shape.n,
            .rows = b.rows,
            .steps = s.padded,
            .accumulate = s.first > 0,
        });
    else
        job->level->multiply_floats(&(qn_cpu_product){
            .a = b.piece,
            .b = packed,
            .row_at = plan->row_at,
            .step_at = plan->step_at,
            .initial = bias && s.first == 0 ? bias + b.panel->first : NULL,
            .c = b.y + b.panel->first,
            .c_stride = plan->shape.n,
            .rows = b.rows,
            .steps = s.steps,
            .width = b.panel->width,
            .accumulate = s.first > 0,
        });
}

static void multiply_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const launch *l = context;
    const qn_cpu_large_gemm *plan = l->plan;
    float *piece = qn_cpu_slot(job, plan->piece, slice.index);
    for (int i = slice.begin, count = 0; i < slice.end; i += count) {
        const qn_cpu_panel *first = plan->panels.at + i % plan->panels.count;
        const ptrdiff_t row = (ptrdiff_t)(i / plan->panels.count) * plan->rows;
        const int rows = (int)QN_MIN(plan->rows, plan->shape.m - row);
        float *y = l->operands.y + row * plan->shape.n;
        count = QN_MIN(plan->panels.count - i % plan->panels.count, slice.end - i);
        for (stretch s = stretch_at(l, l->band); s.steps > 0; s = stretch_after(l, s)) {
            stage_piece(l, piece, row, rows, s);
            if (l->operands.row_sums && first == plan->panels.at) add_row_sums(job, l, row, rows, s);
            for (int j = 0; j < count; j++)
                multiply_block(job, l, (block){y, piece, first + j, first + QN_MIN(j + 1, count - 1), rows}, s);
        }
    }
}

void qn_cpu_run_large_gemm(const qn_cpu_job *job, qn_cpu_large_gemm *plan, qn_cpu_gemm_operands operands) {
    const double panel_cycles = (double)plan->band_steps * plan->panels.at[0].width;
    for (launch l = {plan, operands, 0}; l.band < plan->shape.k; l.band += plan->band_steps) {
        if (!plan->b.ready)
            qn_cpu_run(job, qn_cpu_divide(job->threads, plan->panels.count, 1, panel_cycles), pack_slice, &l);
        qn_cpu_run(job, plan->split, multiply_slice, &l);
    }
    plan->b.ready = plan->b.kept != NULL;
}
