/* What the gate will say on other samples, judged from a trial's. */
#ifndef QN_JOBS_ANALYSIS_SEARCH_FORECAST_H
#define QN_JOBS_ANALYSIS_SEARCH_FORECAST_H

#include "jobs/gate.h"

typedef struct qn_forecast {
    double drop;     /* as measured */
    double expected; /* on other samples */
    double margin;   /* by which that should stay short of the limit, for chance */
    double limit;
} qn_forecast;

qn_forecast qn_forecast_gate(const qn_score *comparison, const qn_options *options);

static inline bool qn_is_likely_to_pass(const qn_forecast *f) { return f->expected <= f->limit; }
static inline bool qn_is_safe(const qn_forecast *f) { return f->expected + f->margin <= f->limit; }

#endif
