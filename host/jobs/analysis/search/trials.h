/* The state of a search, and its trials: each quantizes the model in one way, and compares it with float. */
#ifndef QN_JOBS_ANALYSIS_SEARCH_TRIALS_H
#define QN_JOBS_ANALYSIS_SEARCH_TRIALS_H

#include "jobs/analysis/analysis.h"
#include "jobs/analysis/search/forecast.h"

/* A remedy that does not meet the limit is kept if it leaves at most this fraction of the output error. */
#define QN_WORTHWHILE_FRACTION 0.95

enum { QN_LEAST_WIDE_BITS = 7 };

/* What a trial changes in the job's options. */
typedef struct qn_search_recipe {
    const char *calibrator;
    const char *reconstruction; /* may be NULL */
    bool trains;
    const bool *in_float; /* by layer; NULL for none */
} qn_search_recipe;

/* Whether it fits the weights to the samples, and so must be judged on others. */
static inline bool qn_fits_weights(const qn_search_recipe *r) { return r->reconstruction || r->trains; }

typedef struct qn_trial_outcome {
    qn_forecast gate;
    double error; /* see qn_distance_of */
    double output_error, integer_share;
} qn_trial_outcome;

typedef struct qn_search {
    const qn_job *job;
    const qn_graph *model;
    int64_t steps;   /* 0 if the options say how long to train */
    double deadline; /* by qn_seconds; 0 while a trial has to finish */
    /* Trials that fit the weights are judged on the validation samples, which they leave out, and the others on the
     * job's first samples. */
    qn_reference reference, validation;
    int validation_count;
    qn_candidate latest, *chosen;
    qn_owners owners;
    json_t *trials;
    qn_search_recipe best;
    qn_trial_outcome reached;
} qn_search;

enum { QN_RECIPE_TEXT_SIZE = 128 };
/* Returns `text`. */
const char *qn_describe_recipe(char text[QN_RECIPE_TEXT_SIZE], const qn_search *s, qn_search_recipe r);

/* Makes s->latest. These two fail with QN_ERR_STOPPED once the deadline has passed. */
qn_status qn_build_candidate(qn_search *s, qn_search_recipe r);
/* Also judges it, and records that. Training that diverges only loses its trial, unless it was asked for. */
qn_status qn_try_recipe(qn_trial_outcome *out, qn_search *s, qn_search_recipe r);
/* Makes s->latest the chosen one. */
qn_status qn_choose_latest(qn_search *s, qn_search_recipe r, qn_trial_outcome reached);

/* Leaves as little work in float as the gate allows, on top of the chosen recipe. */
qn_status qn_search_float_layers(qn_search *s);

#endif
