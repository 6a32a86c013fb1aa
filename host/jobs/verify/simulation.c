/* The int8 model on integer kernels against the same file run literally: dequantize, float operator, quantize. */
#include <math.h>

#include "jobs/verify/lockstep.h"
#include "quant/stage.h"

/* Over fewer samples, the codes that round the other way move the mean loss too much to judge by it. */
enum { LEAST_SAMPLES_FOR_LOSS = 100 };

static qn_status compare_outputs(double *gap, json_t *details, const qn_verification *v) {
    qn_graph *literal = NULL;
    QN_TRY(qn_graph_clone(&literal, v->int8));
    qn_property_set(literal, &literal->header.metadata, QN_KEY_ARITHMETIC, "simulated");
    const qn_status status = qn_compare_outputs(gap, details, v->job, v->int8, literal);
    qn_graph_destroy(literal);
    return status;
}

static qn_status run_check(qn_finding *finding, json_t *details, const qn_verification *v, qn_program *literal,
                           qn_lockstep *lockstep) {
    const qn_job *job = v->job;
    const qn_target *target = NULL;
    QN_TRY(qn_graph_blame(v->int8, qn_target_of(&target, v->int8)));
    QN_TRY(qn_inference_create(literal, job, job->context->device, v->int8, v->deployed->batch,
                               (qn_compile_config){.literal = true}));
    const qn_lockstep_rules rules = {
        .allowance = target->allowance, .leader = "the integer run", .follower = "the literal run"};
    QN_TRY(qn_lockstep_begin(lockstep, v->deployed, literal, rules, finding));

    qn_progress progress = qn_progress_begin(job->context, "verifying simulation", "samples", job->samples.count);
    qn_score on_integers = {0}, on_floats = {0};
    while (on_integers.samples < job->samples.count) {
        int count = 0;
        QN_TRY(qn_lockstep_run_from(lockstep, on_integers.samples, &count));
        QN_TRY(qn_inference_score(&on_integers, v->deployed, count));
        if (literal->loss) QN_TRY(qn_plan_run(literal->plan)); /* now on its own codes, so that differences add up */
        QN_TRY(qn_inference_score(&on_floats, literal, count));
        qn_progress_update(&progress, on_integers.samples, qn_mean_loss(&on_floats, literal));
    }
    double gap = fabs(qn_mean_loss(&on_integers, literal) - qn_mean_loss(&on_floats, literal));
    QN_TRY(qn_json_set(details, "loss_gap", qn_json_real(gap)));
    if (!literal->loss) QN_TRY(compare_outputs(&gap, details, v));
    if (job->samples.count >= LEAST_SAMPLES_FOR_LOSS && !(gap <= v->tolerance) && !finding->failed)
        qn_finding_set(finding, NULL, "%s is %g, more than %g", qn_gap_name(v), gap, v->tolerance);
    QN_TRY(qn_json_set(details, "largest_code_gap", json_integer((json_int_t)lockstep->largest_code_gap)));
    return qn_json_set(details, "values", json_integer(lockstep->values));
}

qn_status qn_check_simulation(qn_finding *finding, json_t *details, const qn_verification *v) {
    qn_program literal = {0};
    qn_lockstep lockstep = {0};
    const qn_status status = run_check(finding, details, v, &literal, &lockstep);
    qn_lockstep_release(&lockstep);
    qn_program_release(&literal);
    return status;
}
