#include "jobs/calibrate/remedies.h"

#include <math.h>

#include "jobs/calibrate/attention.h"
#include "jobs/calibrate/blocks.h"
#include "jobs/calibrate/choose_ranges.h"
#include "jobs/calibrate/equalize.h"
#include "jobs/calibrate/head.h"
#include "jobs/calibrate/trial.h"
#include "ops/if.h"
#include "passes/quantize/head.h"
#include "passes/quantize/widths.h"
#include "quant/stage.h"

/* A trial needs this many calibration samples. Its passes are short, so small batches cost no time and spare memory. */
enum { LEAST_FOR_TRIAL = 16, MOST_BATCH = 4 };

/* A part of the calibration samples: one in so many, within limits. */
typedef struct portion {
    int one_in, least, most;
} portion;

static const portion to_judge = {8, 4, 64}, for_ranges = {12, 4, 32};

typedef struct remedy {
    const char *name;     /* in results */
    const char *option;   /* that forces it on or off */
    const char *recorded; /* the key of the metadata that says that a model has had it */
    qn_remedy_time time;
    portion to_fit;
    /* With this many samples, though too few for a trial, it is applied on its own judgement; 0 if it has none. */
    int least_samples;
    bool (*suits)(const qn_graph *model, const qn_options *options);
    /* It may describe its work in `found`, and leaves `recorded` unset if it finds nothing to do. */
    qn_status (*apply)(json_t *found, const qn_job *job, qn_graph *model);
    /* The rest are optional. */
    double least_gain; /* by how much the trial's error must fall, for a remedy that costs bytes and time */
    /* Stands in for `apply` where no samples can judge it. */
    qn_status (*apply_by_rule)(json_t *found, const qn_job *job, qn_graph *model);
} remedy;

/* A file that was opened again has fixed scales for its weights. */
bool qn_has_no_ranges(const qn_graph *model) {
    bool finds_scales = false;
    QN_EACH_NODE (node, model) finds_scales |= node->op == &qn_op_weight_scale;
    return qn_stage_of(model) == QN_STAGE_PREPARED ||
           (qn_activations_of(model) == QN_ACTIVATIONS_DYNAMIC && finds_scales);
}

/* Ranges that a calibrated model has, and any training since, are for its channels as they are. */
static bool can_equalize(const qn_graph *model, const qn_options *options) {
    (void)options;
    return qn_has_no_ranges(model) && qn_target_for(model)->features & QN_FEATURE_EQUALIZATION;
}

static qn_status split_head(json_t *found, const qn_job *job, qn_graph *model) {
    int channels = 0;
    QN_TRY(qn_job_split_outliers(&channels, job, model, qn_option_given(job->options, "head-outliers")));
    return qn_json_set(found, "channels", json_integer(channels));
}

static qn_status split_head_by_rule(json_t *found, const qn_job *job, qn_graph *model) {
    int channels = 0;
    QN_TRY(qn_split_heads_by_rule(&channels, model, job->options));
    return qn_json_set(found, "channels", json_integer(channels));
}

static qn_status widen_head(json_t *found, const qn_job *job, qn_graph *model) {
    QN_TRY(qn_widen_heads(model, job->options));
    return qn_json_set(found, "weight_bits", json_integer(QN_FULL_WIDTH));
}

static qn_status equalize(json_t *found, const qn_job *job, qn_graph *model) {
    qn_equalized done;
    QN_TRY(qn_job_equalize(&done, job, model));
    QN_TRY(qn_json_set(found, "groups", json_integer(done.groups)));
    return qn_json_set(found, "multiplications", json_integer(done.multiplications));
}

static bool can_float_attention(const qn_graph *model, const qn_options *options) {
    bool has_product = false;
    (void)options;
    QN_EACH_NODE (node, model) has_product |= node->op == &qn_op_matmul;
    return has_product && qn_activations_of(model) == QN_ACTIVATIONS_STATIC &&
           qn_target_for(model)->features & QN_FEATURE_EQUALIZATION;
}

static qn_status float_attention(json_t *found, const qn_job *job, qn_graph *model) {
    int products = 0;
    QN_TRY(qn_job_float_attention(&products, job, model));
    return qn_json_set(found, "products", json_integer(products));
}

/* A target may have a correction of its own, which it makes when it freezes, and reconstruction has one too. */
static bool can_correct_biases(const qn_graph *model, const qn_options *options) {
    return !qn_target_for(model)->correct_weights && !qn_option_given(options, "reconstruct");
}

static qn_status correct_biases(json_t *found, const qn_job *job, qn_graph *model) {
    (void)found;
    return qn_job_run_block_method(job, model, &qn_bias_correction);
}

/* A divergence of 0.01 is about 1% of perplexity. */
static const remedy remedies[] = {
    {.name = "head_outliers",
     .option = "head-outliers",
     .recorded = QN_KEY_HEAD_OUTLIERS,
     .time = QN_BEFORE_RANGES,
     .to_fit = {16, 4, 16},
     .least_samples = 1,
     .suits = qn_can_split_heads,
     .apply = split_head,
     .least_gain = 0.002,
     .apply_by_rule = split_head_by_rule},
    {.name = "wide_head",
     .option = "wide-head",
     .recorded = QN_KEY_WIDE_HEAD,
     .time = QN_BEFORE_RANGES,
     .to_fit = {1, 1, 1},
     .least_samples = LEAST_FOR_TRIAL,
     .suits = qn_can_widen_heads,
     .apply = widen_head,
     .least_gain = 0.01,
     .apply_by_rule = widen_head},
    {.name = "equalization",
     .option = "equalize",
     .recorded = QN_KEY_EQUALIZATION,
     .time = QN_BEFORE_RANGES,
     .to_fit = {3, 16, 128},
     .least_samples = 4,
     .suits = can_equalize,
     .apply = equalize},
    {.name = "float_attention",
     .option = "float-attention",
     .recorded = QN_KEY_FLOAT_ATTENTION,
     .time = QN_AFTER_RANGES,
     .to_fit = {32, 2, 16},
     .least_samples = 1,
     .suits = can_float_attention,
     .apply = float_attention},
    {.name = "bias_correction",
     .option = "bias-correction",
     .recorded = QN_KEY_BIAS_CORRECTION,
     .time = QN_AFTER_RANGES,
     .to_fit = {4, 12, 128},
     .suits = can_correct_biases,
     .apply = correct_biases},
};

static int64_t count_of(portion p, int64_t all) { return QN_MIN(QN_MAX(all / p.one_in, p.least), p.most); }

/* Takes samples from all over stored data, which may be sorted, and the first ones of a stream. `rest` may be NULL. */
static qn_job take(const qn_job *job, int64_t count, qn_job *rest) {
    const qn_samples *all = &job->samples;
    qn_job taken = *job, left = *job;
    count = QN_MIN(count, all->count);
    if (all->data->ops->is_stream || all->skipped || count == all->count) {
        taken.samples.count = count;
        left.samples.skipped += count;
        left.samples.count -= count;
    } else if (count <= all->count / 2) {
        qn_samples_split(&left.samples, &taken.samples, *all, count);
    } else {
        qn_samples_split(&taken.samples, &left.samples, *all, all->count - count);
    }
    if (rest) *rest = left;
    return taken;
}

typedef struct attempt {
    const remedy *remedy;
    json_t *found;
    qn_options *options;
    qn_graph *changed;
    qn_graph *calibrated[2]; /* the model and the changed one, if the trial has to give them ranges */
} attempt;

static qn_status use_small_batches(qn_job *job, attempt *a, const qn_graph *model) {
    int batch = 0;
    if (qn_option_given(job->options, "batch") || job->samples.own_batch) return QN_OK;
    QN_TRY(qn_job_choose_batch(&batch, job, model));
    QN_TRY(qn_options_copy(&a->options, job->options));
    job->options = a->options;
    return qn_option_set_int(a->options, "batch", QN_MIN(batch, MOST_BATCH * qn_rank_count(job->context->ranks)));
}

static qn_status try_out(bool *helps, attempt *a, const qn_job *judging, const qn_job *ranging, const qn_graph *model) {
    const qn_graph *contenders[] = {model, a->changed};
    qn_trial trial;
    for (int i = 0; a->remedy->time == QN_BEFORE_RANGES && i < QN_COUNTOF(contenders); i++) {
        QN_TRY(qn_graph_clone(&a->calibrated[i], contenders[i]));
        QN_TRY(qn_choose_ranges(ranging, a->calibrated[i]));
        contenders[i] = a->calibrated[i];
    }
    QN_TRY(qn_run_trial(&trial, judging, contenders[0], contenders[1]));
    *helps = trial.with < trial.without - a->remedy->least_gain;
    QN_TRY(qn_json_set(a->found, "samples", json_integer(judging->samples.count)));
    QN_TRY(qn_json_set(a->found, "measure", json_string(trial.measure)));
    QN_TRY(qn_json_set(a->found, "error_without", qn_json_real(trial.without)));
    return qn_json_set(a->found, "error_with", qn_json_real(trial.with));
}

/* `is_settled` skips the trial. */
static qn_status apply_if_it_helps(attempt *a, qn_job job, qn_graph *model, bool is_settled) {
    const int64_t all = job.samples.count;
    bool helps = true;
    QN_TRY(use_small_batches(&job, a, model));
    qn_job others = job;
    const qn_job judging = all < LEAST_FOR_TRIAL ? job : take(&job, count_of(to_judge, all), &others);
    const qn_job fitting = take(&others, count_of(a->remedy->to_fit, all), NULL);
    const qn_job ranging = take(&others, count_of(for_ranges, all), NULL);
    QN_TRY(qn_graph_clone(&a->changed, model));
    QN_TRY(a->remedy->apply(a->found, &fitting, a->changed));
    if (!qn_property_get(a->changed->header.metadata, a->remedy->recorded)) return QN_OK;
    if (!is_settled && all >= LEAST_FOR_TRIAL) QN_TRY(try_out(&helps, a, &judging, &ranging, model));
    if (helps) qn_graph_swap(model, a->changed);
    return QN_OK;
}

/* A part of the samples may not take each branch of an If. */
static bool can_judge(const remedy *r, const qn_job *job, const qn_graph *model) {
    return job->samples.count >= (r->least_samples ? r->least_samples : LEAST_FOR_TRIAL) &&
           !job->samples.data->is_one_pass && !qn_graph_has_if(model);
}

/* A run that resumes must come to the model that its checkpoint has, whatever a trial would say now. */
static qn_status consider(attempt *a, const qn_job *job, qn_graph *model) {
    const remedy *r = a->remedy;
    bool resumes = false, had_it = false;
    if (!r->suits(model, job->options) || qn_option_is(job->options, r->option, "false")) return QN_OK;
    const bool is_forced = qn_option_given(job->options, r->option), is_by_rule = !can_judge(r, job, model);
    if (!is_forced) {
        if (is_by_rule && !r->apply_by_rule) return QN_OK;
        QN_TRY(qn_resumed_model_has(&resumes, &had_it, job, r->recorded));
        if (resumes && !had_it) return QN_OK;
    }
    QN_TRY(qn_json_give(&a->found, json_pack("{s:s}", "name", r->name)));
    if (is_forced) return r->apply(a->found, job, model);
    return is_by_rule ? r->apply_by_rule(a->found, job, model) : apply_if_it_helps(a, *job, model, resumes);
}

static qn_status record(json_t *result, const attempt *a, const qn_graph *model) {
    const bool is_applied = a->found && qn_property_get(model->header.metadata, a->remedy->recorded);
    QN_TRY(qn_json_set(result, a->remedy->name, json_boolean(is_applied)));
    if (!a->found) return QN_OK;
    QN_TRY(qn_json_set(a->found, "applied", json_boolean(is_applied)));
    return json_array_append(json_object_get(result, "remedies"), a->found) == 0 ? QN_OK : qn_fail_no_memory();
}

/* A model that needs no ranges counts as calibrated from the start. */
static bool is_due_without_ranges(const remedy *r, const qn_graph *model) {
    return r->apply_by_rule && qn_activations_of(model) != QN_ACTIVATIONS_STATIC &&
           !qn_property_get(model->header.metadata, QN_KEY_RECONSTRUCTION);
}

qn_status qn_apply_remedies(json_t *result, const qn_job *job, qn_graph *model, qn_remedy_time time, bool is_fresh) {
    qn_status status = QN_OK;
    for (int i = 0; status == QN_OK && i < QN_COUNTOF(remedies); i++) {
        attempt a = {.remedy = &remedies[i]};
        if (remedies[i].time != time) continue;
        if (is_fresh || is_due_without_ranges(&remedies[i], model) || qn_option_given(job->options, remedies[i].option))
            status = consider(&a, job, model);
        if (status == QN_OK) status = record(result, &a, model);
        json_decref(a.found);
        qn_options_destroy(a.options);
        qn_graph_destroy(a.changed);
        for (int k = 0; k < QN_COUNTOF(a.calibrated); k++) qn_graph_destroy(a.calibrated[k]);
    }
    return status;
}
