/* Gathers what a report shows. */
#include "io/report/report.h"

#include "jobs/analysis/analysis.h"
#include "jobs/calibrate/gptq/gptq.h"
#include "jobs/reference.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

/* Where quantizers find their ranges as they run, no layer can be tried apart from the rest. */
static bool can_analyse(const qn_graph *prepared) { return prepared && !qn_target_for(prepared)->finds_ranges_in_runs; }

static qn_status add_sensitivity(json_t *result, const qn_job *job, const qn_graph *prepared) {
    json_t *sensitivity = NULL;
    if (!can_analyse(prepared)) return qn_json_set(result, "sensitivity", json_null());
    return qn_record(result, "sensitivity", &sensitivity, qn_job_sensitivity(&sensitivity, job, prepared));
}

static qn_status add_sensitivity_before_gptq(json_t *result, const qn_job *job, const qn_graph *model) {
    qn_graph *plain = NULL;
    int batch = qn_job_batch(job);
    qn_status status = qn_graph_clone(&plain, model);
    if (status == QN_OK) status = qn_fit_model(plain, &job->samples, &batch);
    if (status == QN_OK) status = qn_prepare(plain, job->options);
    if (status == QN_OK) status = qn_calibrate_without_gptq(job, plain);
    if (status == QN_OK) status = add_sensitivity(result, job, plain);
    qn_graph_destroy(plain);
    return status == QN_OK ? qn_json_set(json_object_get(result, "sensitivity"), "before_gptq", json_true()) : status;
}

/* Takes the reference to `findings`. */
static qn_status write_report(json_t *findings, const qn_job *job, const char *command, const qn_graph *named,
                              const qn_graph *quantized) {
    const qn_target *target = NULL;
    qn_status status = findings ? qn_target_of(&target, quantized) : qn_fail_no_memory();
    if (status == QN_OK) status = qn_json_set(findings, "command", json_string(command));
    if (status == QN_OK) status = qn_json_set(findings, "model", qn_json_text(named->header.source));
    if (status == QN_OK) status = qn_json_set(findings, "target", json_string(target->name));
    if (status == QN_OK) status = qn_write_report(findings, qn_option_text(job->options, "report"));
    json_decref(findings);
    return status;
}

qn_status qn_report_quantization(json_t *result, const qn_job *job, const qn_graph *model, const qn_graph *prepared) {
    if (!qn_option_given(job->options, "report")) return QN_OK;
    if (!json_object_get(result, "sensitivity"))
        QN_TRY(qn_has_had_gptq(prepared) ? add_sensitivity_before_gptq(result, job, model)
                                         : add_sensitivity(result, job, prepared));
    return write_report(json_copy(result), job, "quantize", model, prepared);
}

typedef struct verification {
    qn_graph *reopened, *exact;
    qn_reference reference;
    json_t *findings;
} verification;

static qn_status add_scores(verification *v, const qn_job *job, const qn_graph *prepared, const qn_graph *int8) {
    json_t *before = NULL, *after = NULL;
    qn_score comparison;
    if (!can_analyse(prepared))
        return qn_record(v->findings, "int8", &after, qn_job_evaluate(&after, job, int8, "evaluating int8"));
    QN_TRY(qn_graph_clone(&v->exact, prepared));
    QN_TRY(qn_bypass_quantizers(v->exact));
    QN_TRY(qn_reference_create(&v->reference, job, v->exact, "evaluating float"));
    QN_TRY(qn_reference_compare(&comparison, &v->reference, int8, "evaluating int8"));
    QN_TRY(qn_record(v->findings, "float", &before,
                     qn_describe_score(&before, job->context->device, &v->reference.score, false)));
    return qn_record(v->findings, "int8", &after, qn_describe_score(&after, job->context->device, &comparison, true));
}

/* A QDQ file alone has no float weights, but shows what its activations' quantizers do. */
static qn_status reopen(verification *v, const qn_graph *int8) {
    if (qn_stage_of(int8) != QN_STAGE_QDQ) return QN_OK;
    QN_TRY(qn_graph_clone(&v->reopened, int8));
    const qn_status status = qn_reopen(v->reopened, NULL);
    if (status != QN_ERR_UNSUPPORTED) return status;
    qn_graph_destroy(v->reopened);
    v->reopened = NULL;
    return QN_OK;
}

static qn_status report_verification(json_t *result, verification *v, const qn_job *job, const qn_graph *prepared,
                                     const qn_graph *int8) {
    QN_TRY(qn_json_give(&v->findings, json_pack("{s:s, s:O}", "device", job->context->device->name, "verify", result)));
    QN_TRY(add_scores(v, job, prepared, int8));
    if (!prepared) QN_TRY(reopen(v, int8));
    QN_TRY(add_sensitivity(result, job, prepared ? prepared : v->reopened));
    QN_TRY(qn_json_set(v->findings, "sensitivity", json_incref(json_object_get(result, "sensitivity"))));
    return write_report(json_incref(v->findings), job, "verify", int8, int8);
}

qn_status qn_report_verification(json_t *result, const qn_job *job, const qn_graph *prepared, const qn_graph *int8) {
    verification v = {0};
    const qn_status status =
        qn_option_given(job->options, "report") ? report_verification(result, &v, job, prepared, int8) : QN_OK;
    qn_reference_release(&v.reference);
    qn_graph_destroy(v.reopened);
    qn_graph_destroy(v.exact);
    json_decref(v.findings);
    return status;
}
