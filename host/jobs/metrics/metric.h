/* A metric is an accumulator: an array of sums that each batch adds to, that ranks add together, and from which a
 * figure is computed at the end. Some judge a model alone, and some judge it against a reference's outputs.
 *
 * To add one, define a qn_metric_def in a file of its own here, and give it a line in QN_METRIC_LIST. */
#ifndef QN_JOBS_METRICS_METRIC_H
#define QN_JOBS_METRICS_METRIC_H

#include "session/outputs.h"

/* In the order in which results list them. */
/* clang-format off */
#define QN_METRIC_LIST(X) \
    X(LOSS, loss) X(PERPLEXITY, perplexity) X(TOP1, top1) X(TOP5, top5) X(MEAN_IOU, mean_iou) X(R2, r2) \
    X(CALLERS, callers) X(AGREEMENT, agreement) X(KL_DIVERGENCE, kl_divergence) X(OUTPUT_ERROR, output_error) \
    X(SCORE_ERROR, score_error) X(NEAR_CHANGES, near_changes)
/* clang-format on */

#define QN_METRIC_ID(id, name) QN_METRIC_##id,
typedef enum qn_metric_id { QN_METRIC_LIST(QN_METRIC_ID) QN_METRICS } qn_metric_id;

/* What one metric found. Whatever it did not is NaN. */
typedef struct qn_reading {
    double value;
    double drop;      /* how much worse the model is than the reference: what the gate limits */
    double low, high; /* the drop's 95% confidence interval */
} qn_reading;

typedef struct qn_score {
    int64_t samples;
    bool has[QN_METRICS]; /* which applied */
    qn_reading of[QN_METRICS];
    /* From the output error: how many output values were compared, and how many differ at all. */
    int64_t values, mismatches;
    double others_error; /* of the worst output after the first, other than a cache */
    double commonest; /* from the agreement: the fraction of the reference's predictions that its commonest class has */
    int64_t labelled_classes; /* from the mean IoU: how many classes the labels have */
} qn_score;

/* What a pass over the samples has to go by. */
typedef struct qn_observation {
    const qn_program *program;
    bool has_run;             /* its plan computes the outputs, and so also its loss */
    bool has_reference;       /* each batch comes with a reference's outputs */
    bool calls_back;          /* the data's own metric, if it has one, is to see the outputs */
    const qn_score *baseline; /* the reference's own score, or NULL */
    int64_t classes;          /* set by the tally: those of the first batch, or 0 once a batch has had others */
    double *errors;           /* if not NULL, gets the error of each output */

    /* Of the batch that the program has loaded. The arrays are as qn_read_outputs leaves them. */
    int samples;
    const float *outputs, *reference;
} qn_observation;

/* The rows of scores in the batch, where there are classes. */
static inline int64_t qn_score_rows(const qn_observation *seen) {
    const qn_value *scores = seen->program->graph->outputs.port[0].value;
    return qn_output_span(seen->program, scores, seen->samples) / seen->classes;
}

static inline bool qn_row_is_padding(const qn_observation *seen, int64_t row) {
    return qn_is_padding(&seen->program->padding, seen->program->graph->outputs.port[0].value, row * seen->classes);
}

/* When a result has its key. Where the metric does not apply, the value is null. */
typedef enum qn_listing { QN_LISTED_ALWAYS, QN_LISTED_IN_COMPARISONS, QN_LISTED_IF_FOUND, QN_UNLISTED } qn_listing;

typedef struct qn_metric_def {
    const char *name; /* in results */
    qn_listing listing;
    bool needs_no_outputs; /* without a reference it reads only the plan, so they need not be downloaded */
    /* How many sums it keeps, which is 0 where it does not apply. */
    size_t (*size)(const qn_observation *seen);
    qn_status (*add)(double *sums, const qn_observation *seen);
    void (*finish)(qn_score *score, const double *sums, const qn_observation *seen);
} qn_metric_def;

#define QN_DECLARE_METRIC(id, name) extern const qn_metric_def qn_metric_##name;
QN_METRIC_LIST(QN_DECLARE_METRIC)

const char *qn_metric_name(qn_metric_id id);

/* Standard errors on each side of a 95% interval. */
#define QN_Z95 1.96
/* An end of Wilson's interval for a proportion `p` of `n`: the upper one, or for a negative `z` the lower. */
double qn_wilson(double p, double n, double z);
/* The reading for that many predictions, of which `agreeing` are the reference's. */
qn_reading qn_agreement_reading(double agreeing, double predictions);
/* The drop in accuracy, if only the reference gets `lost` of the samples right, and only the model `gained`. */
qn_reading qn_paired_drop(double lost, double gained, double samples);
/* The first class with the highest score. */
int64_t qn_prediction_of(const float *scores, int64_t classes);

#endif
