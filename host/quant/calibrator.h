/* Calibrators: rules that choose the range to quantize from what was seen of a tensor. */
#ifndef QN_QUANT_CALIBRATOR_H
#define QN_QUANT_CALIBRATOR_H

#include "base/options.h"
#include "quant/target.h"

typedef struct qn_distribution {
    qn_interval range;                 /* of its finite values and 0 */
    int64_t counts[QN_HISTOGRAM_BINS]; /* as the histogram kernel sorts them, for that range */
    double mean_peak;                  /* the mean over samples of each one's greatest magnitude */
} qn_distribution;

typedef struct qn_calibrator {
    const char *name;
    double percentile;
} qn_calibrator;

/* The one that the options choose, or else the target's. */
qn_calibrator qn_calibrator_of(const qn_target *target, const qn_options *options);
/* Whether it reads more than the range. */
bool qn_calibrator_needs_counts(qn_calibrator calibrator);
bool qn_calibrator_needs_peaks(qn_calibrator calibrator);
/* A part of seen->range that holds 0. */
qn_status qn_calibrator_choose(qn_interval *out, qn_calibrator calibrator, const qn_distribution *seen,
                               const qn_quantizer *quantizer);

/* The width of a histogram's bins, and the value in the middle of one. */
double qn_bin_width(const qn_distribution *seen);
double qn_bin_centre(const qn_distribution *seen, int bin);

#endif
