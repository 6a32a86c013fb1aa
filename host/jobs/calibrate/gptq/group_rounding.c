#include "jobs/calibrate/gptq/group_rounding.h"

#include <math.h>
#include <string.h>

#include "jobs/calibrate/reconstruct/nearest_plane.h"
#include "session/gather.h"

/* The grids that are tried span a group's range, give or take this many steps. Narrower ones are tried too for each
 * doubling of the group beyond USUAL_GROUP, since its extremes lie further out. */
#define MOST_STEPS_OFF 1.6F
#define STEPS_FOR_DOUBLING 0.6F

enum { GRIDS = 12, USUAL_GROUP = 32 };
/* So many outputs are rounded together: in the loops that the compiler vectorizes, and in the products. */
enum { LANES = 16, PANEL = 2048 };

typedef struct lanes {
    float of[LANES];
} lanes;

typedef struct grid {
    lanes scale, zero;
} grid;

/* One group of LANES outputs. Each array has an entry for each of the group's inputs. */
typedef struct tile {
    int64_t size;
    qn_matrix factor; /* the group's own block of U */
    float qmax;
    lanes *wanted; /* the values at which it would miss nothing */
    lanes *image;  /* U times those */
    lanes *error;  /* on the latest grid */
    lanes *steps;  /* its codes less the zero point */
} tile;

enum { TILE_ARRAYS = 4 };

/* Matrices have a row for each row of the system, and a column for each output of the panel. */
typedef struct rounder {
    const qn_site *site;
    const qn_site_system *system;
    qn_team *team;
    int threads;
    float qmax;
    qn_matrix before, after; /* the panel's weights, as the layer has them */
    qn_matrix scales, zeros; /* and those of its groups */
    qn_matrix work;
    lanes *scratch;     /* the arrays of each thread's tile */
    int64_t first, end; /* the rows of the group in hand */
} rounder;

/* For |x| below 2^22. Unlike rintf, it vectorizes on every processor. */
static inline float nearest_whole(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

static inline float clamped(float x, float low, float high) {
    const float raised = x > low ? x : low;
    return raised < high ? raised : high;
}

static inline void subtract_multiple(lanes *restrict y, float factor, const lanes *restrict x) {
    for (int k = 0; k < LANES; k++) y->of[k] -= factor * x->of[k];
}

/* Returns the squared miss that is left once the scale is multiplied by *refit. */
static lanes round_on_grid(lanes *refit, const tile *t, grid g) {
    lanes squares = {0}, along = {0}, norms = {0}, inverse, low, high;
    for (int k = 0; k < LANES; k++) {
        inverse.of[k] = 1 / g.scale.of[k];
        low.of[k] = -g.zero.of[k];
        high.of[k] = t->qmax - g.zero.of[k];
    }
    for (int64_t j = t->size - 1; j >= 0; j--) {
        const float *u = qn_matrix_row(t->factor, j), pivot = u[j], per_pivot = 1 / pivot;
        const lanes wanted = t->wanted[j], image = t->image[j];
        lanes owed = {0}, steps, error;
        for (int64_t i = j + 1; i < t->size; i++) subtract_multiple(&owed, u[i], &t->error[i]);
        for (int k = 0; k < LANES; k++) {
            const float best = (wanted.of[k] + owed.of[k] * per_pivot) * inverse.of[k];
            steps.of[k] = nearest_whole(clamped(best, low.of[k], high.of[k]));
            error.of[k] = steps.of[k] * g.scale.of[k] - wanted.of[k];
            const float miss = pivot * error.of[k] - owed.of[k], reached = image.of[k] + miss;
            squares.of[k] += miss * miss;
            along.of[k] += miss * reached;
            norms.of[k] += reached * reached;
        }
        t->steps[j] = steps;
        t->error[j] = error;
    }
    for (int k = 0; k < LANES; k++) {
        const float excess = norms.of[k] > 0 ? clamped(along.of[k] / norms.of[k], -0.5F, 0.5F) : 0;
        refit->of[k] = 1 - excess;
        squares.of[k] -= excess * (2 * along.of[k] - excess * norms.of[k]);
    }
    return squares;
}

/* Its span is that part of the range from `low` to `high`, and its middle is as near to theirs as 0 allows. */
static grid grid_for(const lanes *low, const lanes *high, float part, float qmax) {
    grid g;
    for (int k = 0; k < LANES; k++) {
        g.scale.of[k] = QN_MAX((high->of[k] - low->of[k]) * part / qmax, 2 * QN_SMALLEST_SCALE);
        g.zero.of[k] = nearest_whole(clamped((qmax - (low->of[k] + high->of[k]) / g.scale.of[k]) / 2, 0, qmax));
    }
    return g;
}

/* Leaves the tile's codes on the grid that it returns. */
static grid choose_grid(const tile *t) {
    const float narrowest = MOST_STEPS_OFF + STEPS_FOR_DOUBLING * log2f(fmaxf((float)t->size / USUAL_GROUP, 1));
    const float least = fmaxf(1 - narrowest / t->qmax, 0.3F), most = 1 + MOST_STEPS_OFF / t->qmax;
    lanes low = {0}, high = {0}, least_cost = {0}, refit;
    grid best = {0};
    for (int64_t j = 0; j < t->size; j++)
        for (int k = 0; k < LANES; k++) {
            low.of[k] = QN_MIN(low.of[k], t->wanted[j].of[k]);
            high.of[k] = QN_MAX(high.of[k], t->wanted[j].of[k]);
        }
    for (int n = 0; n < GRIDS; n++) {
        const grid g = grid_for(&low, &high, least + (most - least) * (float)n / (GRIDS - 1), t->qmax);
        const lanes cost = round_on_grid(&refit, t, g);
        for (int k = 0; k < LANES; k++) {
            if (n > 0 && !(cost.of[k] < least_cost.of[k])) continue;
            least_cost.of[k] = cost.of[k];
            best.scale.of[k] = g.scale.of[k];
            best.zero.of[k] = g.zero.of[k];
        }
    }
    round_on_grid(&refit, t, best);
    for (int k = 0; k < LANES; k++) best.scale.of[k] *= refit.of[k];
    return best;
}

static void load_tile(const tile *t, const rounder *r, int64_t column, int count) {
    for (int64_t j = t->size - 1; j >= 0; j--) {
        const float *u = qn_matrix_row(t->factor, j);
        lanes *change = &t->error[j], image = {0};
        *change = (lanes){0};
        memcpy(change->of, qn_matrix_row(r->work, r->first + j) + column, (size_t)count * sizeof(float));
        for (int64_t i = j + 1; i < t->size; i++) subtract_multiple(change, u[i], &t->error[i]);
        for (int k = 0; k < LANES; k++) {
            change->of[k] /= u[j];
            t->wanted[j].of[k] =
                k < count ? change->of[k] + qn_matrix_row(r->before, column + k)[r->system->input_of[r->first + j]] : 0;
        }
        for (int64_t i = j; i < t->size; i++) subtract_multiple(&image, -u[i], &t->wanted[i]);
        t->image[j] = image;
    }
}

static void store_tile(const rounder *r, const tile *t, const grid *g, int64_t column, int count) {
    const int64_t *input_of = r->system->input_of + r->first, group = input_of[0] / r->site->group_size;
    for (int k = 0; k < count; k++) {
        const float *before = qn_matrix_row(r->before, column + k);
        float *after = qn_matrix_row(r->after, column + k);
        for (int64_t j = 0; j < t->size; j++) {
            after[input_of[j]] = t->steps[j].of[k] * g->scale.of[k];
            qn_matrix_row(r->work, r->first + j)[column + k] = after[input_of[j]] - before[input_of[j]];
        }
        qn_matrix_row(r->scales, column + k)[group] = g->scale.of[k];
        qn_matrix_row(r->zeros, column + k)[group] = g->zero.of[k];
    }
}

static void round_tiles(void *state, int thread) {
    const rounder *r = state;
    const int64_t size = r->end - r->first, tiles = (r->work.columns + LANES - 1) / LANES;
    const qn_matrix factor = qn_matrix_columns(qn_matrix_rows(r->system->factor, r->first, r->end), r->first, r->end);
    lanes *arrays = r->scratch + thread * size * TILE_ARRAYS;
    const tile t = {size, factor, r->qmax, arrays, arrays + size, arrays + 2 * size, arrays + 3 * size};
    for (int64_t i = tiles * thread / r->threads; i < tiles * (thread + 1) / r->threads; i++) {
        const int count = (int)QN_MIN(r->work.columns - i * LANES, LANES);
        load_tile(&t, r, i * LANES, count);
        const grid g = choose_grid(&t);
        store_tile(r, &t, &g, i * LANES, count);
    }
}

static void round_group(const void *state, int64_t first, int64_t end) {
    rounder r = *(const rounder *)state;
    r.first = first;
    r.end = end;
    qn_team_run(r.team, r.threads, round_tiles, &r);
}

/* `layer` has the matrices of all outputs. */
static qn_status round_panel(const rounder *layer, int64_t first, int64_t end, qn_multiplier *multiplier) {
    const qn_matrix lack = layer->system->lack;
    const bool is_of_inputs = layer->site->target == layer->site->x;
    const size_t row_bytes = (size_t)(end - first) * sizeof(float);
    rounder r = *layer;
    qn_matrix *const by_output[] = {&r.before, &r.after, &r.scales, &r.zeros};
    for (int i = 0; i < QN_COUNTOF(by_output); i++) *by_output[i] = qn_matrix_rows(*by_output[i], first, end);
    r.work.columns = r.work.stride = end - first;
    for (int64_t j = 0; j < r.work.rows; j++)
        if (lack.columns && !is_of_inputs)
            memcpy(qn_matrix_row(r.work, j), qn_matrix_row(lack, j) + first, row_bytes);
        else
            memset(qn_matrix_row(r.work, j), 0, row_bytes);
    if (lack.columns && is_of_inputs) QN_TRY(qn_add_product(multiplier, r.work, 1, lack, qn_transposed(r.before)));
    return qn_substitute_back(
        &(qn_substitution){multiplier, r.system->factor, r.work, r.site->group_size, round_group, &r});
}

/* What a layer gets, by the quantizer's slots. */
enum { RESULTS = QN_IN_ZERO + 1 };

static qn_status round_layer(qn_tensor **results, rounder *r, qn_node *quantizer, qn_multiplier *multiplier) {
    qn_matrix *const views[RESULTS] = {[QN_IN_X] = &r->after, [QN_IN_SCALE] = &r->scales, [QN_IN_ZERO] = &r->zeros};
    const int64_t outputs = r->before.rows, panel = QN_MIN(outputs, PANEL);
    const size_t size = (size_t)QN_MIN(r->site->group_size, r->site->length);
    QN_TRY(qn_threads_to_gather(&r->threads, multiplier->device, (int)((panel + LANES - 1) / LANES),
                                GRIDS * size * size * sizeof(lanes)));
    r->team = multiplier->device->team;
    if (!(r->scratch = qn_alloc((size_t)r->threads * TILE_ARRAYS * size, sizeof(lanes)))) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_matrix_create(&r->work, r->site->length, panel));
    for (int slot = 0; slot < RESULTS; slot++) {
        QN_TRY(qn_tensor_zeros(&results[slot], QN_F32, &quantizer->in[slot]->shape));
        *views[slot] = qn_matrix_of(results[slot]);
    }
    for (int64_t first = 0; first < outputs; first += PANEL)
        QN_TRY(round_panel(r, first, QN_MIN(first + PANEL, outputs), multiplier));
    if (!qn_tensor_is_finite(results[QN_IN_SCALE]))
        return qn_fail(QN_ERR_INVALID, "its weights or inputs are too large");
    for (int slot = 0; slot < RESULTS; slot++) qn_value_set_data(quantizer->in[slot], results[slot]);
    return QN_OK;
}

qn_status qn_round_groups(qn_node *layer, const qn_site *site, const qn_site_system *system,
                          qn_multiplier *multiplier) {
    qn_node *quantizer = qn_group_quantizer(layer);
    qn_tensor *results[RESULTS] = {NULL};
    rounder r = {.site = site,
                 .system = system,
                 .qmax = qn_quantizer_get(quantizer).bounds.qmax,
                 .before = qn_weights_of(layer)};
    const qn_status status = round_layer(results, &r, quantizer, multiplier);
    for (int slot = 0; slot < RESULTS; slot++) qn_tensor_destroy(results[slot]);
    qn_free(r.scratch);
    qn_free(r.work.values);
    return status;
}
