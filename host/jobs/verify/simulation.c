/* The int8 model on integer kernels against the same file simulated: dequantize, float operator, quantize. The
 * simulation runs once, on its own codes. The integer layers are first given those, and then run on their own, so that
 * differences add up. */
#include <math.h>

#include "jobs/verify/drift.h"
#include "jobs/verify/lockstep.h"
#include "jobs/verify/sum_units.h"
#include "quant/stage.h"

/* Over fewer samples the standard error is itself too uncertain to judge the drift by. */
enum { LEAST_SAMPLES_FOR_DRIFT = 100 };

typedef struct simulation_check {
    qn_program simulated;
    qn_lockstep lockstep;
    qn_drift drift;
} simulation_check;

static qn_status begin(qn_checking *c) {
    const qn_verification *v = c->verification;
    simulation_check *check = c->state;
    const qn_target *target = NULL;
    QN_TRY(qn_graph_blame(v->int8, qn_target_of(&target, v->int8)));
    QN_TRY(qn_inference_create(&check->simulated, v->job, v->job->context->device, v->int8, v->deployed->batch,
                               (qn_compile_config){.simulated = true}));
    qn_lockstep_rules rules = {
        .allowance = target->allowance, .subject = "the integer run", .reference = "the simulated run"};
    QN_TRY(qn_find_sum_units(&rules.sum_units, v->deployed));
    QN_TRY(qn_lockstep_begin(&check->lockstep, v->deployed, &check->simulated, rules, &c->finding));
    return qn_drift_begin(&check->drift, v->deployed, &check->simulated);
}

static qn_status compare_layers(qn_checking *c, int samples) {
    simulation_check *check = c->state;
    QN_TRY(qn_share_batch(&check->simulated, c->verification->deployed, &check->lockstep.subject_view));
    return qn_lockstep_run(&check->lockstep, 1, samples);
}

static qn_status add_drift(qn_checking *c, int samples) {
    simulation_check *check = c->state;
    return qn_drift_add(&check->drift, samples);
}

static qn_status finish(qn_checking *c) {
    const qn_verification *v = c->verification;
    simulation_check *check = c->state;
    QN_TRY(qn_drift_judge(&c->finding, c->details, &check->drift,
                          v->job->samples.count < LEAST_SAMPLES_FOR_DRIFT ? INFINITY : v->tolerance));
    QN_TRY(qn_json_set(c->details, "largest_code_gap", json_integer((json_int_t)check->lockstep.largest_code_gap)));
    return qn_json_set(c->details, "values", json_integer(check->lockstep.values));
}

static void release(void *state) {
    simulation_check *check = state;
    qn_lockstep_release(&check->lockstep);
    qn_drift_release(&check->drift);
    qn_program_release(&check->simulated);
}

const qn_check qn_check_simulation = {.key = "simulation",
                                      .state_size = sizeof(simulation_check),
                                      .begin = begin,
                                      .before_run = compare_layers,
                                      .after_run = add_drift,
                                      .finish = finish,
                                      .release = release};
