#include "jobs/verify/other_run.h"

#include "jobs/gate.h"

qn_status qn_describe_other_run(json_t *details, const qn_score *against_ours) {
    QN_TRY(qn_json_set(details, "values", json_integer(against_ours->values)));
    QN_TRY(qn_json_set(details, "mismatches", json_integer(against_ours->mismatches)));
    QN_TRY(qn_json_set(details, "agreement", qn_json_real(against_ours->of[QN_METRIC_AGREEMENT].value)));
    return qn_json_set(details, "output_error", qn_json_real(against_ours->of[QN_METRIC_OUTPUT_ERROR].value));
}

static qn_status score_against_float(const qn_baseline *baseline, const qn_other_run *run) {
    if (run->against_float->samples > 0) return QN_OK;
    if (!baseline->results->outputs)
        QN_TRY(qn_reference_create(baseline->results, baseline->job, baseline->model, "evaluating float"));
    return qn_reference_compare_with(run->against_float, baseline->results, run->model, run->runner, run->state,
                                     run->stage);
}

qn_status qn_gate_other_run(qn_finding *finding, json_t *details, const qn_verification *v, const qn_other_run *run) {
    const qn_score *judged = v->baseline ? run->against_float : &run->against_ours;
    json_t *gate = NULL;
    if (v->baseline) QN_TRY(score_against_float(v->baseline, run));
    QN_TRY(qn_record(details, "gate", &gate, qn_describe_gate(&gate, judged, NULL, v->job->options)));
    const qn_verdict verdict = qn_gate(judged, v->job->options);
    if (!verdict.ok && !finding->failed)
        qn_finding_set(finding, NULL, "in %s it fails the gate: the drop by %s is %.2f%%, and may be %.2f%%",
                       run->where, verdict.measure, 100 * verdict.drop, 100 * verdict.limit);
    return QN_OK;
}
