/* Values are measured in bins from 0, so the greatest magnitude is SIDE. */
#include "quant/calibrator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = QN_HISTOGRAM_SIDE, MSE_TRIES = 128, MSE_ROUNDS = 2, EMD_TRIES = 50, EMD_FIRST_TRY = 15 };

typedef struct span {
    double low, high;
} span;

/* The count, the sum and the sum of squares of some values. */
typedef struct moments {
    double count, sum, squares;
} moments;

/* Of some bins: their count, how many are not empty, and the sum of count * log count. */
typedef struct prefix {
    double count, filled, entropy;
} prefix;

typedef struct survey {
    const qn_distribution *seen;
    const qn_quantizer *quantizer;
    double percentile;
    span whole;
    prefix smaller[SIDE + 1];    /* of the bins before each one in the histogram of |x|, whose first holds 0 too */
    moments below[2 * SIDE + 1]; /* of the values other than 0 that lie below each bin's edge */
} survey;

double qn_bin_width(const qn_distribution *seen) { return fmaxf(-seen->range.low, seen->range.high) / (double)SIDE; }

static double centre_of(int bin) { return bin - SIDE + (bin < SIDE ? 0.5 : bin > SIDE ? -0.5 : 0); }

double qn_bin_centre(const qn_distribution *seen, int bin) { return centre_of(bin) * qn_bin_width(seen); }

static span within(const survey *s, double threshold) {
    return (span){fmax(s->whole.low, -threshold), fmin(s->whole.high, threshold)};
}

enum { LAST_FP8_CODE = 0x7E };

/* Codes from `first` to `last`, counted from the zero point. */
typedef struct grid {
    double step;
    int first, last;
    bool is_fp8; /* a code is then the sign and the other seven bits of a float, in units of `step` */
} grid;

static double value_of(const grid *codes, int code) {
    const uint8_t bits = (uint8_t)abs(code);
    return codes->step * (codes->is_fp8 ? copysign(qn_element_get(QN_F8E4M3, &bits, 0), code) : code);
}

static double round_to(const grid *codes, double x) {
    if (codes->is_fp8) return codes->step * qn_type_round(QN_F8E4M3, qn_type_saturate(QN_F8E4M3, x / codes->step));
    return fmin(fmax(rint(x / codes->step), codes->first), codes->last) * codes->step;
}

static grid grid_of(const survey *s, span range) {
    const qn_bounds *bounds = &s->quantizer->bounds;
    const int steps = (int)(bounds->qmax - bounds->qmin), last = steps / 2;
    if (s->quantizer->formula == &qn_fp8_formula)
        return (grid){fmax(-range.low, range.high) / bounds->qmax, -LAST_FP8_CODE, LAST_FP8_CODE, true};
    if (s->quantizer->is_signed) return (grid){fmax(-range.low, range.high) / last, last - steps, last, false};
    const double step = (range.high - range.low) / steps;
    const int first = (int)rint(range.low / step);
    return (grid){step, first, first + steps, false};
}

static span choose_average(const survey *s) { return within(s, s->seen->mean_peak / qn_bin_width(s->seen)); }

static span choose_percentile(const survey *s) {
    int bin = 0;
    while (bin < SIDE - 1 && s->smaller[bin + 1].count < s->smaller[SIDE].count * s->percentile / 100) bin++;
    return bin == SIDE - 1 ? s->whole : within(s, bin + 0.5);
}

/* From the first `bins` bins, the last with all beyond it, to those bins merged into `groups` and spread again. */
static double divergence(const prefix *before, int bins, int groups) {
    const double all = before[SIDE].count, inside = before[bins].count, outside = all - inside;
    const double last = inside - before[bins - 1].count + outside;
    double sum = before[bins - 1].entropy + last * log(last);
    for (int group = 0, size = bins / groups; group < groups; group++) {
        const bool is_last = group == groups - 1;
        const prefix *first = before + (ptrdiff_t)group * size, *end = is_last ? before + bins : first + size;
        const double total = end->count - first->count;
        if (total > 0) sum -= (total + (is_last ? outside : 0)) * log(total / (end->filled - first->filled));
    }
    return sum / all + log(inside / all);
}

static span choose_kl(const survey *s) {
    const grid whole = grid_of(s, s->whole);
    const int groups = whole.first < 0 && whole.last > 0 ? (whole.last - whole.first) / 2 : whole.last - whole.first;
    double least = INFINITY, threshold = SIDE;
    for (int bins = SIDE / 2 - 1; bins < SIDE; bins++) {
        const double found =
            s->smaller[bins].filled > s->smaller[bins - 1].filled ? divergence(s->smaller, bins, groups) : INFINITY;
        if (found < least) threshold = bins + 0.5;
        least = fmin(least, found);
    }
    return within(s, threshold);
}

/* With `from` the edge of a bin, whose values are taken to be spread evenly. */
static moments add_part_of_bin(moments m, double count, double from, double to) {
    return (moments){m.count + count * (to - from), m.sum + count * (to * to - from * from) / 2,
                     m.squares + count * (to * to * to - from * from * from) / 3};
}

static moments moments_below(const survey *s, double x) {
    const double inside = fmin(fmax(x, -SIDE), SIDE), edge = fmin(floor(inside), SIDE - 1);
    const moments *below = &s->below[(int)edge + SIDE];
    return add_part_of_bin(*below, below[1].count - below->count, edge, inside);
}

static double squared_error(const survey *s, span range) {
    const grid codes = grid_of(s, range);
    moments from = {0, 0, 0};
    double error = 0;
    for (int code = codes.first; code <= codes.last; code++) {
        const double value = value_of(&codes, code);
        const double gap = codes.is_fp8 ? value_of(&codes, QN_MIN(code + 1, codes.last)) - value : codes.step;
        const moments to = moments_below(s, code == codes.last ? SIDE : value + gap / 2);
        error += to.squares - from.squares - 2 * value * (to.sum - from.sum) + value * value * (to.count - from.count);
        from = to;
    }
    return error;
}

/* Moves one end at a time. */
static span choose_mse(const survey *s) {
    span best = s->whole;
    double least = squared_error(s, best);
    for (int turn = 0; turn < 2 * MSE_ROUNDS; turn++) {
        for (int n = MSE_TRIES; n > 0; n--) {
            const double clip_ratio = (double)n / MSE_TRIES;
            const span ends =
                turn % 2 ? (span){s->whole.low * clip_ratio, best.high} : (span){best.low, s->whole.high * clip_ratio};
            const span tried = qn_quantizer_is_symmetric(s->quantizer) ? within(s, SIDE * clip_ratio) : ends;
            const double error = squared_error(s, tried);
            if (error < least) best = tried;
            least = fmin(least, error);
        }
    }
    return best;
}

/* The mean and the deviation of the values, after rounding them to `codes` unless that is NULL. */
static span mean_and_deviation(const survey *s, const grid *codes) {
    moments m = {0, 0, 0};
    for (int bin = 0; bin < QN_HISTOGRAM_BINS; bin++) {
        const double count = (double)s->seen->counts[bin], x = centre_of(bin);
        const double y = codes ? round_to(codes, x) : x;
        m = (moments){m.count + count, m.sum + count * y, m.squares + count * y * y};
    }
    const double mean = m.sum / m.count;
    return (span){mean, sqrt(fmax(m.squares / m.count - mean * mean, 0))};
}

static span choose_emd(const survey *s) {
    const span exact = mean_and_deviation(s, NULL);
    span best = s->whole;
    double least = INFINITY;
    for (int n = EMD_FIRST_TRY; n <= EMD_TRIES; n++) {
        const span tried = within(s, (double)SIDE * n / EMD_TRIES);
        const grid codes = grid_of(s, tried);
        const span rounded = mean_and_deviation(s, &codes);
        const double distance = fabs(rounded.low - exact.low) + fabs(rounded.high - exact.high);
        if (distance <= least) best = tried;
        least = fmin(least, distance);
    }
    return best;
}

static const struct {
    const char *name;
    span (*choose)(const survey *s); /* NULL takes the whole range */
} calibrators[] = {
    {"minmax", NULL},    {"kl", choose_kl},       {"percentile", choose_percentile},
    {"mse", choose_mse}, {"avg", choose_average}, {"emd", choose_emd},
};

static int row_of(qn_calibrator calibrator) {
    int row = QN_COUNTOF(calibrators) - 1;
    while (row > 0 && strcmp(calibrators[row].name, calibrator.name) != 0) row--;
    return row;
}

qn_calibrator qn_calibrator_of(const qn_target *target, const qn_options *options) {
    const char *usual = qn_option_given(options, "percentile") ? "percentile" : target->calibrator;
    return (qn_calibrator){qn_option_text_or(options, "calibrator", usual), qn_option_real(options, "percentile")};
}

bool qn_calibrator_needs_counts(qn_calibrator calibrator) { return calibrators[row_of(calibrator)].choose != NULL; }

bool qn_calibrator_needs_peaks(qn_calibrator calibrator) {
    return calibrators[row_of(calibrator)].choose == choose_average;
}

static void sum_up(survey *s) {
    const int64_t *middle = s->seen->counts + SIDE;
    for (int i = 0; i < SIDE; i++) {
        const double count = (double)(middle[i + 1] + middle[-i - 1] + (i == 0 ? *middle : 0));
        const prefix sums = s->smaller[i];
        s->smaller[i + 1] =
            count > 0 ? (prefix){sums.count + count, sums.filled + 1, sums.entropy + count * log(count)} : sums;
    }
    for (int edge = -SIDE; edge < SIDE; edge++)
        s->below[edge + SIDE + 1] =
            add_part_of_bin(s->below[edge + SIDE], (double)middle[edge + (edge >= 0)], edge, edge + 1);
}

qn_status qn_calibrator_choose(qn_interval *out, qn_calibrator calibrator, const qn_distribution *seen,
                               const qn_quantizer *quantizer) {
    const double width = qn_bin_width(seen);
    *out = seen->range;
    if (!qn_calibrator_needs_counts(calibrator) || width == 0) return QN_OK;
    survey *s = qn_alloc(1, sizeof *s);
    if (!s) return QN_ERR_NO_MEMORY;
    s->seen = seen;
    s->quantizer = quantizer;
    s->percentile = calibrator.percentile;
    s->whole = (span){seen->range.low / width, seen->range.high / width};
    sum_up(s);
    const span chosen = calibrators[row_of(calibrator)].choose(s);
    qn_free(s);
    if (chosen.high > chosen.low) *out = (qn_interval){(float)(chosen.low * width), (float)(chosen.high * width)};
    return QN_OK;
}
