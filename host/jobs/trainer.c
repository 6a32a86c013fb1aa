#include "jobs/trainer.h"

#include <math.h>

#include "base/random.h"
#include "quant/stage.h"

#define ADAM_BETA2 0.999
#define ADAM_EPSILON 1e-8F
#define RANGE_RATE 0.01F
#define PI 3.14159265358979323846

bool qn_trains_with_live_batch_norm(const qn_graph *model, const qn_options *options) {
    if (qn_option_text(options, "batch-norm", NULL)) return qn_option_is(options, "batch-norm", "live");
    return qn_stage_of(model) == QN_STAGE_FLOAT || qn_quantizes_operands(model);
}

/* Paddle's training graph finds its thresholds as it trains. */
qn_status qn_require_trainable(const qn_graph *model, const char *action) {
    const unsigned uncalibrated = qn_quantizes_operands(model) ? QN_STAGE_BIT(PREPARED) : 0;
    QN_TRY(qn_stage_require(model, QN_STAGE_BIT(FLOAT) | QN_STAGE_BIT(CALIBRATED) | uncalibrated, action));
    return qn_require_training_state(model, action);
}

static int narrowest_width(const qn_graph *model) {
    int bits = 32;
    QN_EACH_NODE (node, model) {
        if (node->op != &qn_op_fake_quant && node->op != &qn_op_quantize) continue;
        const qn_quantizer quantizer = qn_quantizer_get(node);
        bits = QN_MIN(bits, qn_quantizer_bits(&quantizer));
    }
    return bits;
}

/* A float model may be untrained. A quantized one only has to make up for rounding, of which wide codes have little. */
static double default_learning_rate(int bits, bool sgd) {
    static const struct {
        int least_bits;
        double adam, sgd;
    } rates[] = {{32, 1e-3, 5e-2}, {7, 1e-4, 1e-3}, {0, 5e-4, 5e-3}};
    int row = 0;
    while (rates[row].least_bits > bits) row++;
    return sgd ? rates[row].sgd : rates[row].adam;
}

static qn_training_settings read_settings(const qn_job *job, const qn_graph *model, int batch) {
    const qn_options *options = job->options;
    const bool sgd = qn_option_is(options, "optimizer", "sgd"), is_quantized = qn_stage_of(model) != QN_STAGE_FLOAT;
    const double samples = (double)qn_option_int(options, "epochs", 1) * (double)job->samples.count;
    return (qn_training_settings){
        .steps = qn_option_int(options, "steps", (int64_t)ceil(samples / batch)),
        .seed = qn_option_int(options, "seed", 0),
        .learning_rate = qn_option_real(options, "lr", default_learning_rate(narrowest_width(model), sgd)),
        .momentum = qn_option_real(options, "momentum", 0.9),
        .weight_decay = qn_option_real(options, "weight-decay", 0),
        .is_quantized = is_quantized,
        .simulated = is_quantized && qn_option_is(options, "arithmetic", "simulated"),
        .live_batch_norm = qn_trains_with_live_batch_norm(model, options),
        .sgd = sgd,
        .cosine = !qn_option_is(options, "schedule", "constant"),
    };
}

static void add_optimizer(qn_graph *graph, const qn_training_settings *settings, const qn_parameter *parameter,
                          qn_value *rates) {
    qn_value *w = parameter->value;
    qn_value *m = qn_graph_add_array(graph, w->name, ".moment", QN_F32, w->shape, NULL);
    qn_value *v = settings->sgd ? NULL : qn_graph_add_array(graph, w->name, ".second_moment", QN_F32, w->shape, NULL);
    qn_node *node = QN_EMIT_NODE(((qn_cursor){graph, NULL, ""}), optimizer, w, m, v, parameter->gradient, rates);
    qn_set_int(node, "rule", settings->sgd ? QN_OPTIMIZER_SGD : QN_OPTIMIZER_ADAM);
    qn_set_float(node, "beta1", (float)settings->momentum);
    qn_set_float(node, "beta2", (float)ADAM_BETA2);
    qn_set_float(node, "epsilon", ADAM_EPSILON);
    qn_set_float(node, "weight_decay", w->shape.rank > 1 ? (float)settings->weight_decay : 0);
}

static qn_status add_updates(qn_trainer *trainer, const qn_objective *objective) {
    qn_graph *graph = trainer->program.graph;
    qn_value *rates = qn_graph_add_value(graph, "rates", "");
    qn_graph_add_input(graph, (qn_port){.value = rates, .type = QN_F32, .has_shape = true, .shape = {1, {3}}});
    for (const qn_parameter *parameter = objective->parameters; parameter; parameter = parameter->next)
        add_optimizer(graph, &trainer->settings, parameter, rates);
    qn_value *loss_sum = qn_graph_add_array(graph, "loss", ".sum", QN_F32, (qn_shape){0}, NULL);
    QN_EMIT_NODE(((qn_cursor){graph, NULL, ""}), moving_average, loss_sum, objective->mean_loss);
    trainer->rates = rates;
    trainer->loss_sum = loss_sum;
    return qn_track_ranges(graph, RANGE_RATE);
}

static qn_status settle_model(qn_graph *model, const qn_training_settings *settings) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, model));
    if (qn_is_nnpi(target->formula) && settings->live_batch_norm && !settings->simulated)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "the integer layer of '%s' has no float result, so live batch norm needs simulated arithmetic",
                       target->name);
    if (!settings->is_quantized) QN_TRY(qn_simplify(model));
    if (!settings->live_batch_norm) QN_TRY(qn_fold_batch_norm(model));
    qn_property_set(model, &model->header.metadata, QN_KEY_ARITHMETIC, settings->simulated ? "simulated" : NULL);
    return model->status;
}

qn_status qn_trainer_create(qn_trainer *trainer, const qn_job *job, qn_graph *model) {
    qn_program *program = &trainer->program;
    qn_objective objective;
    int batch = qn_job_batch(job);
    QN_TRY(qn_graph_blame(model, qn_require_trainable(model, "train")));
    QN_TRY(qn_fit_model(model, &job->samples, &batch));
    trainer->settings = read_settings(job, model, batch);
    QN_TRY(qn_graph_blame(model, settle_model(model, &trainer->settings)));
    QN_TRY(qn_program_begin(program, model, &job->samples, batch));
    QN_TRY(qn_graph_blame(
        model, qn_add_objective(&objective, program->graph, trainer->settings.live_batch_norm, job->options)));
    QN_TRY(qn_program_add_labels(program, objective.labels));
    QN_TRY(add_updates(trainer, &objective));
    return qn_program_plan(program, job->context->device, (qn_compile_config){.literal = trainer->settings.simulated});
}

double qn_learning_rate_at(const qn_training_settings *settings, int64_t step) {
    const double decay = settings->cosine ? (1 + cos(PI * (double)step / (double)settings->steps)) / 2 : 1;
    return settings->learning_rate * decay;
}

qn_status qn_trainer_step(qn_trainer *trainer, int64_t step) {
    const qn_training_settings *settings = &trainer->settings;
    qn_program *program = &trainer->program;
    const uint64_t count = (uint64_t)program->samples.count;
    /* Epochs follow each other without a gap, so every batch is full. */
    for (int i = 0; i < program->batch; i++) {
        const uint64_t position = (uint64_t)step * (uint64_t)program->batch + (uint64_t)i;
        const uint64_t sample = qn_random_permute((uint64_t)settings->seed, position / count, position % count, count);
        program->rows[i] = qn_samples_row(&program->samples, (int64_t)sample);
    }
    const float rates[] = {(float)qn_learning_rate_at(settings, step),
                           (float)(1 / (1 - pow(settings->momentum, (double)step + 1))),
                           (float)(1 / (1 - pow(ADAM_BETA2, (double)step + 1)))};
    QN_TRY(qn_program_load(program));
    QN_TRY(qn_plan_write(program->plan, trainer->rates, rates, QN_PLAIN));
    return qn_plan_run(program->plan);
}

qn_status qn_trainer_take_loss(double *sum, qn_trainer *trainer) {
    static const float zero = 0;
    float value = 0;
    QN_TRY(qn_plan_read(&value, trainer->program.plan, trainer->loss_sum, QN_PLAIN));
    *sum = value;
    return qn_plan_write(trainer->program.plan, trainer->loss_sum, &zero, QN_PLAIN);
}
