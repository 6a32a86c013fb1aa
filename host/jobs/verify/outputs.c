/* What stands in for the mean loss where there are no labels: the loss that distillation would see. */
#include "jobs/reference.h"
#include "jobs/verify/checks.h"

qn_status qn_compare_outputs(double *loss, json_t *details, const qn_job *job, const qn_graph *model,
                             const qn_graph *other) {
    qn_reference reference = {0};
    qn_comparison comparison;
    qn_status status = qn_reference_create(&reference, job, model, "keeping outputs");
    if (status == QN_OK) status = qn_reference_compare(&comparison, &reference, other, NULL);
    qn_reference_release(&reference);
    QN_TRY(status);
    *loss = comparison.error * comparison.error;
    QN_TRY(qn_json_set(details, "output_error", qn_json_real(comparison.error)));
    return qn_json_set(details, "agreement", qn_json_real(comparison.agreement));
}
