/* The main job, from a float model to a verified file. */
#include "jobs/analysis/analysis.h"
#include "jobs/delivery.h"
#include "jobs/gate.h"
#include "jobs/hold_out.h"
#include "jobs/verify/verify.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/retarget.h"
#include "quant/stage.h"
#include "session/arrange.h"
#include "session/label_form.h"

enum { LEAST_VERIFIED = 100 };

/* Verification runs a model three or four times on each sample; this keeps it to minutes on a few cores. */
#define VERIFY_MULTIPLY_BUDGET 4e11

typedef struct quantization {
    qn_job training, evaluation;
    const qn_graph *model;
    const qn_data *eval_data;
    const char *path;
    qn_graph *prepared, *teacher, *exported, *from_file;
    qn_reference reference;
    qn_candidate chosen; /* by the search */
    qn_options *own;     /* the evaluation's, once its batch size has been changed */
    qn_delivery delivery;
    json_t *result, *verification;
} quantization;

/* A rehearsal, which only tries whether a smaller batch fits the device, has one batch of samples and holds none out.
 */
static qn_status choose_samples(bool *is_held_out, quantization *q) {
    if (q->path) return qn_hold_out_evaluation(is_held_out, &q->training, &q->evaluation, q->eval_data);
    if (q->eval_data) QN_TRY(qn_samples_all(&q->evaluation.samples, q->eval_data));
    q->evaluation.samples.count = QN_MIN(q->evaluation.samples.count, q->training.samples.count);
    return QN_OK;
}

static qn_status check_search(const quantization *q, const qn_target *target) {
    if (!qn_option_is(q->training.options, "search", "true"))
        return qn_option_given(q->training.options, "search-seconds")
                   ? qn_fail(QN_ERR_INVALID, "search-seconds needs search")
                   : QN_OK;
    if (qn_stage_of(q->model) != QN_STAGE_FLOAT) return qn_fail(QN_ERR_UNSUPPORTED, "search needs a float model");
    if (!target->finds_ranges_in_runs) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "search needs a target other than '%s'", target->name);
}

/* A metric that the gate or the search would not see is a mistake that nothing else would show. */
static qn_status check_data(const quantization *q) {
    const qn_data *data = q->training.samples.data, *judged = q->eval_data ? q->eval_data : data;
    const bool searches = qn_option_is(q->training.options, "search", "true");
    if (data->callbacks.metric && !judged->callbacks.metric)
        return qn_fail(QN_ERR_INVALID, "the gate judges on the evaluation data, so set the metric on that too");
    if (searches && judged->callbacks.metric && !data->callbacks.metric)
        return qn_fail(QN_ERR_INVALID, "search judges its trials on the training data, so set the metric on that too");
    if (data->calibration &&
        (!q->eval_data || searches || qn_option_int(q->training.options, "validation-samples") > 0))
        return qn_fail(QN_ERR_INVALID, "no samples can be held out of data that has a calibration set of its own: give "
                                       "evaluation data, and neither search nor validation-samples");
    if (!data->calibration && (searches || qn_asks_for_training(q->training.options)))
        QN_TRY(qn_data_require_second_pass(data));
    return qn_data_require_second_pass(judged);
}

static qn_status check_labels(const quantization *q, const qn_target *target) {
    const qn_data *data = q->training.samples.data;
    if (!qn_asks_for_training(q->training.options) || data->callbacks.loss) return QN_OK;
    if (!qn_data_has_labels(data) && !target->finds_ranges_in_runs) return QN_OK;
    return qn_check_labels(q->model, &q->training.samples, qn_job_batch(&q->training), q->training.options);
}

/* Everything that can be refused is refused before the long work starts. */
static qn_status check_and_prepare(quantization *q) {
    const qn_graph *model = q->model;
    const qn_options *options = q->training.options;
    int batch = qn_job_batch(&q->training);
    const qn_target *target = NULL;
    QN_TRY(qn_target_choose(&target, options));
    QN_TRY(check_search(q, target));
    QN_TRY(check_data(q));
    QN_TRY(qn_check_duration(options));
    const bool retargets = qn_can_retarget(model) && target != qn_target_for(model);
    if (!retargets)
        QN_TRY(qn_graph_blame(model, qn_stage_require(model, QN_STAGE_BIT(FLOAT) | QN_STAGE_BIT(QDQ), "quantize")));
    QN_TRY(qn_check_runtime_library(target, options));
    QN_TRY(qn_graph_clone(&q->prepared, model));
    QN_TRY(qn_fit_model(q->prepared, &q->training.samples, &batch));
    QN_TRY(check_labels(q, target));
    if (retargets) QN_TRY(qn_graph_blame(model, qn_retarget(q->prepared, target)));
    QN_TRY(qn_delivery_check(&q->delivery, q->prepared));
    QN_TRY(qn_graph_blame(model, qn_prepare(q->prepared, options)));
    return qn_graph_blame(model, qn_check_calibration(q->prepared, options));
}

/* Codes of more than 8 bits stay in floats. */
static qn_status finish_format(quantization *q, const qn_target *target) {
    if (target->has_exact_qdq) return qn_export_qdq(q->exported);
    return qn_weight_bits(q->training.options) <= 8 ? qn_to_int8(q->exported) : QN_OK;
}

static qn_status export_model(quantization *q) {
    const qn_options *options = q->training.options;
    const qn_target *target = qn_target_for(q->prepared);
    if (target->correct_weights && qn_option_is(options, "bias-correction", "true"))
        QN_TRY(qn_graph_blame(q->prepared, target->correct_weights(q->prepared)));
    QN_TRY(qn_graph_clone(&q->exported, q->prepared));
    QN_TRY(qn_graph_blame(q->exported, qn_freeze(q->exported, NULL)));
    QN_TRY(qn_graph_blame(q->exported, finish_format(q, target)));
    QN_TRY(qn_json_set(q->result, "activations", json_string(qn_activations_name(qn_activations_of(q->exported)))));
    QN_TRY(qn_json_set(q->result, "format", json_string(qn_stage_name(qn_stage_of(q->exported)))));
    return qn_delivery_stage(&q->from_file, &q->delivery, q->exported);
}

/* `int8` may be NULL; see qn_baseline. */
static qn_status verify(quantization *q, qn_score *int8) {
    const qn_options *options = q->evaluation.options;
    const qn_baseline baseline = {&q->evaluation, q->model, &q->reference, int8};
    const int64_t all = q->evaluation.samples.count;
    const int64_t asked =
        qn_option_is(options, "verify-samples", "all") ? all : qn_option_int(options, "verify-samples");
    qn_job job;
    QN_TRY(qn_job_within_budget(&job, &q->evaluation, q->from_file, VERIFY_MULTIPLY_BUDGET,
                                asked ? asked : LEAST_VERIFIED, asked ? asked : all));
    return qn_job_verify_against(&q->verification, &job, q->prepared, q->from_file, &baseline);
}

/* A report should show the layers that the search has left in float as they were when they did harm. */
static qn_status analyse_before_search(quantization *q) {
    json_t *calibration = NULL, *sensitivity = NULL;
    if (!qn_option_given(q->training.options, "report")) return QN_OK;
    QN_TRY(qn_record(q->result, "calibrate", &calibration, qn_job_calibrate(&calibration, &q->training, q->prepared)));
    QN_TRY(qn_record(q->result, "sensitivity", &sensitivity,
                     qn_job_sensitivity(&sensitivity, &q->evaluation, q->prepared)));
    return qn_json_set(sensitivity, "before_search", json_true());
}

/* The model that won its trial is the one exported. */
static qn_status search(quantization *q) {
    json_t *found = NULL;
    QN_TRY(qn_record(q->result, "search", &found, qn_job_search(&found, &q->chosen, &q->training, q->model)));
    if (json_array_size(json_object_get(found, "float_layers")) > 0) QN_TRY(analyse_before_search(q));
    q->training.options = q->evaluation.options = q->chosen.options;
    qn_graph_destroy(q->prepared);
    q->prepared = q->chosen.prepared;
    q->chosen.prepared = NULL;
    if (q->chosen.training) QN_TRY(qn_json_set(q->result, "train", json_incref(q->chosen.training)));
    return qn_json_set(q->result, "calibrate", json_incref(q->chosen.calibration));
}

/* One scale for each channel is too coarse for narrow weights, which the runtime stores and multiplies as int8 anyway.
 */
static const char *advice_on_failed_gate(const quantization *q) {
    bool has_product = false;
    QN_EACH_NODE (node, q->prepared) has_product |= node->op == &qn_op_gemm;
    if (!has_product || qn_weight_bits(q->training.options) > 4 ||
        qn_activations_of(q->prepared) == QN_ACTIVATIONS_FLOAT ||
        !(qn_target_for(q->prepared)->features & QN_FEATURE_WEIGHT_ONLY))
        return NULL;
    return "narrow weights have one scale for each channel here, and take a byte each in the file: for a model that is "
           "mostly MatMul and Gemm, use --activations float --weight-bits 4";
}

static qn_status verify_and_deliver(json_t **out, void *state) {
    quantization *q = state;
    if (!q->verification) QN_TRY(verify(q, NULL));
    QN_TRY(qn_json_set(q->result, "verify", json_incref(q->verification)));
    const bool fails_gate = json_is_false(json_object_get(json_object_get(q->result, "gate"), "ok"));
    const bool has_passed = json_is_true(json_object_get(q->verification, "ok")) && !fails_gate;
    QN_TRY(qn_json_set(q->result, "advice", qn_json_text(fails_gate ? advice_on_failed_gate(q) : NULL)));
    QN_TRY(qn_delivery_decide(&q->delivery, q->result, has_passed));
    QN_TRY(qn_report_quantization(q->result, &q->evaluation, q->model, q->prepared));
    QN_TRY(qn_delivery_finish(&q->delivery, &q->training, q->prepared, q->exported));
    return qn_json_give(out, json_incref(q->result));
}

static qn_status set_evaluation_batch(quantization *q, int batch) {
    qn_options *options = NULL;
    QN_TRY(qn_options_copy(&options, q->evaluation.options));
    qn_options_destroy(q->own);
    q->evaluation.options = q->own = options;
    return qn_option_set_int(options, "batch", batch);
}

/* Rank 0 does this alone, at the batch size that it has had so far. */
static qn_status finish(json_t **out, quantization *q) {
    qn_ranks *ranks = q->training.context->ranks;
    const int count = qn_rank_count(ranks), batch = (int)qn_option_int_or(q->evaluation.options, "batch", 0);
    if (count > 1) qn_reference_release(&q->reference); /* each rank has only its part of it */
    if (count > 1 && batch > 0) QN_TRY(set_evaluation_batch(q, (batch + count - 1) / count));
    return qn_ranks_delegate(out, ranks, verify_and_deliver, q);
}

/* Training is judged on the validation samples, or unless their number is given on those of the evaluation. */
static qn_status prepare_to_train(qn_training_inputs *inputs, quantization *q) {
    QN_TRY(qn_graph_clone(&q->teacher, q->prepared));
    *inputs = (qn_training_inputs){.origin = q->model, .teacher = q->teacher};
    if (!q->path) return QN_OK;
    if (qn_option_given(q->training.options, "validation-samples"))
        return qn_hold_out_validation(&q->training, &inputs->held_out, 0);
    inputs->held_out = q->evaluation.samples;
    inputs->reference = &q->reference;
    return QN_OK;
}

static qn_status calibrate(json_t **out, quantization *q) {
    const qn_data *own = q->training.samples.data->calibration;
    if (!own) return qn_job_calibrate(out, &q->training, q->prepared);
    qn_job job = q->training;
    qn_arranged_data arranged;
    qn_status status = qn_arrange_data(&arranged, own, q->model, false);
    if (status == QN_OK) status = qn_samples_all(&job.samples, arranged.data);
    if (!q->path) job.samples.count = QN_MIN(job.samples.count, q->training.samples.count); /* a rehearsal */
    if (status == QN_OK) status = qn_job_calibrate(out, &job, q->prepared);
    qn_arranged_data_release(&arranged);
    return status;
}

static qn_status calibrate_and_train(quantization *q) {
    qn_job *job = &q->training;
    qn_training_inputs inputs;
    json_t *calibration = NULL, *training = NULL;
    const bool trains = qn_asks_for_training(job->options);
    if (trains) QN_TRY(prepare_to_train(&inputs, q));
    if (!trains && q->path && qn_option_given(job->options, "reconstruct"))
        QN_TRY(qn_hold_out_validation(job, &inputs.held_out, 0)); /* as a search did */
    QN_TRY(qn_record(q->result, "calibrate", &calibration, calibrate(&calibration, q)));
    if (trains)
        return qn_record(q->result, "train", &training, qn_job_train_from(&training, job, q->prepared, &inputs));
    if (qn_option_given(job->options, "checkpoint"))
        qn_device_note(job->context->device, "there is no training, and so no checkpoint");
    return QN_OK;
}

/* Quantizers can make samples mix that do not in float. The float model then runs at their batch size too. */
static qn_status follow_fixed_batch(quantization *q) {
    const int asked = qn_job_batch(&q->evaluation);
    int batch = asked;
    QN_TRY(qn_fit_model(q->prepared, &q->evaluation.samples, &batch));
    return batch == asked ? QN_OK : set_evaluation_batch(q, batch * qn_rank_count(q->training.context->ranks));
}

static qn_status evaluate_float(quantization *q) {
    json_t *score = NULL;
    QN_TRY(follow_fixed_batch(q));
    QN_TRY(qn_reference_create(&q->reference, &q->evaluation, q->model, "evaluating float"));
    if (qn_is_at_chance(&q->reference))
        qn_device_note(q->training.context->device,
                       "the float model is no better than chance on the labels of %s, so the gate will fail",
                       qn_data_name(q->evaluation.samples.data));
    return qn_record(q->result, "float", &score,
                     qn_describe_score(&score, q->evaluation.context->device, &q->reference.score, false));
}

/* Verification runs the model on the first of the same samples, so a rank that is alone tries to do both at once. */
static qn_status evaluate_int8(quantization *q) {
    json_t *score = NULL, *gate = NULL;
    qn_score int8 = {0};
    double share = 0;
    QN_TRY(qn_job_integer_share(&share, &q->evaluation, q->from_file));
    QN_TRY(qn_json_set(q->result, "integer_share", qn_json_real(share)));
    if (qn_rank_count(q->training.context->ranks) == 1) QN_TRY(verify(q, &int8));
    if (int8.samples == 0) QN_TRY(qn_reference_compare(&int8, &q->reference, q->from_file, "evaluating int8"));
    QN_TRY(qn_record(q->result, "int8", &score, qn_describe_score(&score, q->evaluation.context->device, &int8, true)));
    return qn_record(q->result, "gate", &gate, qn_describe_gate(&gate, &int8, &q->reference, q->evaluation.options));
}

static qn_status quantize(json_t **out, quantization *q) {
    const bool searches = qn_option_is(q->training.options, "search", "true");
    bool is_held_out = false;
    QN_TRY(qn_delivery_begin(&q->delivery, &q->training, q->model, q->eval_data, q->path));
    QN_TRY(check_and_prepare(q));
    QN_TRY(choose_samples(&is_held_out, q));
    QN_TRY(qn_json_give(&q->result,
                        json_pack("{s:s, s:b, s:b, s:n, s:n}", "device", q->training.context->device->name, "held_out",
                                  is_held_out, "has_eval_data", q->eval_data != NULL, "train", "search")));
    QN_TRY(evaluate_float(q));
    QN_TRY(searches && q->path ? search(q) : calibrate_and_train(q));
    QN_TRY(export_model(q));
    QN_TRY(evaluate_int8(q));
    return finish(out, q);
}

/* A run that resumes keeps the mode of its checkpoint. */
static qn_status choose_activations(qn_options *options, const qn_job *job, const qn_graph *model) {
    const qn_target *target = NULL;
    bool resumes = false, has_mode = false;
    if (qn_option_given(options, "activations") || qn_stage_of(model) != QN_STAGE_FLOAT) return QN_OK;
    QN_TRY(qn_target_find(&target, qn_option_text(options, "target")));
    const qn_activations mode = qn_usual_activations(model, target, options);
    if (mode == QN_ACTIVATIONS_STATIC) return QN_OK;
    QN_TRY(qn_resumed_model_has(&resumes, &has_mode, job, QN_KEY_ACTIVATIONS));
    return resumes && !has_mode ? QN_OK : qn_options_set(options, "activations", qn_activations_name(mode));
}

qn_status qn_job_quantize(json_t **out, qn_job job, const qn_graph *model, const qn_data *eval_data, const char *path) {
    qn_options *options = NULL;
    qn_status status = qn_delivery_choose_options(&options, job.options, model, path);
    job.options = options;
    if (status == QN_OK) status = choose_activations(options, &job, model);
    quantization q = {.training = job, .evaluation = job, .model = model, .eval_data = eval_data, .path = path};
    if (status == QN_OK) status = quantize(out, &q);
    qn_options_destroy(options);
    qn_reference_release(&q.reference);
    qn_candidate_release(&q.chosen);
    qn_options_destroy(q.own);
    qn_delivery_release(&q.delivery);
    qn_graph_destroy(q.prepared);
    qn_graph_destroy(q.teacher);
    qn_graph_destroy(q.exported);
    qn_graph_destroy(q.from_file);
    json_decref(q.result);
    json_decref(q.verification);
    return status;
}
