#include "jobs/reference.h"
#include "ops/decomposition.h"
#include "ops/groups.h"
#include "passes/compile/import_fp8.h"
#include "passes/layer.h"
#include "passes/quantize/placement.h"
#include "quant/stage.h"

void qn_note_float_layers(const qn_job *job, const qn_graph *model, const qn_graph *compiled) {
    if (qn_stage_of(model) == QN_STAGE_FLOAT || qn_is_simulated(model)) return;
    int count = 0;
    QN_EACH_NODE (node, compiled)
        count += qn_is_layer(node) && !qn_multiplies_groups(node) && !qn_multiplies_fp8(node) &&
                 !qn_property_get(node->metadata, QN_KEY_PART_OF) && !qn_property_get(node->metadata, QN_KEY_WHY_FLOAT);
    if (count)
        qn_device_note(job->context->device, "%d Conv or Gemm layer(s) run in float; inspecting the model tells why",
                       count);
}

typedef struct evaluation {
    qn_program program;
    float *outputs; /* NULL unless a metric reads them */
    size_t capacity;
} evaluation;

static qn_status score_batch(qn_tally *tally, evaluation *e, int64_t first) {
    int count = 0;
    QN_TRY(qn_program_load_from(&e->program, first, &count));
    QN_TRY(qn_plan_run(e->program.plan));
    if (qn_tally_needs_outputs(tally)) {
        QN_TRY(qn_reserve(&e->outputs, &e->capacity, qn_output_count(&e->program) + 1, sizeof(float)));
        QN_TRY(qn_read_outputs(e->outputs, &e->program));
    }
    return qn_tally_add(tally, e->outputs, NULL, count);
}

static qn_status evaluate(json_t **out, evaluation *e, const qn_job *job, const qn_graph *model, const char *stage) {
    qn_device *device = job->context->device;
    qn_program *program = &e->program;
    qn_tally tally;
    qn_score score;
    int batch = 0;
    QN_TRY(qn_job_choose_batch(&batch, job, model));
    QN_TRY(qn_inference_create_sharded(program, job, model, batch));
    qn_note_float_layers(job, model, program->graph);
    QN_TRY(qn_tally_begin(&tally, (qn_observation){.program = program, .has_run = true, .calls_back = true}));
    qn_progress progress = qn_progress_begin(job->context, stage, "samples", job->samples.count);
    for (int64_t first = 0; first < job->samples.count; first = program->end) {
        QN_TRY(score_batch(&tally, e, first));
        qn_report_pass(&progress, &tally);
    }
    QN_TRY(device->ops->finish(device));
    QN_TRY(qn_tally_finish(&score, &tally));
    return qn_describe_score(out, device, &score, false);
}

qn_status qn_job_evaluate(json_t **out, const qn_job *job, const qn_graph *model, const char *stage) {
    evaluation e = {0};
    const qn_status status = evaluate(out, &e, job, model, stage);
    qn_program_release(&e.program);
    qn_free(e.outputs);
    return status;
}
