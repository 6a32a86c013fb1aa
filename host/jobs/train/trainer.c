#include "jobs/train/trainer.h"

#include "jobs/train/checkpoint.h"
#include "passes/embedding.h"
#include "passes/quantize/safe_pairs.h"
#include "quant/stage.h"
#include "session/label_form.h"

qn_status qn_require_trainable(const qn_graph *model, const char *action) {
    const unsigned uncalibrated = qn_target_for(model)->finds_ranges_in_runs ? QN_STAGE_BIT(PREPARED) : 0;
    QN_TRY(qn_stage_require(model, QN_STAGE_BIT(FLOAT) | QN_STAGE_BIT(CALIBRATED) | uncalibrated, action));
    return qn_require_training_state(model, action);
}

static qn_status add_updates(qn_trainer *trainer, const qn_objective *objective) {
    const float shard = (float)trainer->program.batch / (float)trainer->program.whole_batch;
    const int batches = trainer->settings.batches;
    qn_graph *graph = trainer->program.graph;
    qn_value *rates = qn_add_optimizers(graph, objective->parameters, &trainer->settings.optimizer);
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, graph));
    QN_TRY(qn_confine_pairs(graph, target));
    QN_TRY(qn_add_scale_optimizers(graph, rates, &trainer->settings.optimizer));
    if (batches > 1) trainer->continues = qn_accumulate_gradients(graph, objective, shard);
    qn_value *loss_sum = qn_graph_add_array(graph, "loss", ".sum", QN_F32, (qn_shape){0}, NULL);
    QN_EMIT_NODE(((qn_cursor){graph, NULL, ""}), moving_average, loss_sum, objective->total);
    trainer->rates = rates;
    trainer->loss_sum = loss_sum;
    return qn_track_ranges(graph, (float)trainer->settings.range_rate / (float)batches);
}

static qn_status settle_model(qn_graph *model, const qn_training_settings *settings) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, model));
    if (target->lacks_float_layers && settings->live_batch_norm && !settings->simulated)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "the integer layer of '%s' has no float result, so live batch norm needs simulated arithmetic",
                       target->name);
    qn_drop_checkpoint_state(model);
    if (!settings->is_quantized) QN_TRY(qn_simplify(model));
    if (!settings->live_batch_norm) QN_TRY(qn_fold_batch_norm(model));
    qn_property_set(model, &model->header.metadata, QN_KEY_ARITHMETIC, settings->simulated ? "simulated" : NULL);
    return model->status;
}

/* GPTQ has left the tables as the teacher has them, so they could only wander, and a tied head shows that most. */
static void fix_tables(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (qn_embedding_table(node)) qn_embedding_table(node)->is_fixed = true;
}

qn_status qn_trainer_build(qn_trainer *trainer, const qn_job *job, qn_graph *model) {
    qn_program *program = &trainer->program;
    const qn_training_settings *settings = &trainer->settings;
    qn_objective objective;
    int batch = 0;
    if (qn_stage_of(model) == QN_STAGE_QDQ) QN_TRY(qn_graph_blame(model, qn_reopen(model, NULL)));
    QN_TRY(qn_graph_blame(model, qn_require_trainable(model, "train")));
    QN_TRY(qn_job_choose_training_batch(&batch, job, model));
    QN_TRY(qn_fit_model_to_ranks(model, job->context, &job->samples, &batch));
    trainer->settings = qn_training_settings_of(job, model, batch, trainer->has_fixed_defaults);
    QN_TRY(qn_graph_blame(model, settle_model(model, settings)));
    /* Folding has changed the weights, which the rate follows from. */
    trainer->settings = qn_training_settings_of(job, model, batch, trainer->has_fixed_defaults);
    QN_TRY(qn_program_begin_unpadded(program, job->context, model, &job->samples, batch));
    QN_TRY(qn_training_order_begin(&trainer->order, program, !qn_option_is(job->options, "shuffle", "false")));
    if (settings->polishes) fix_tables(program->graph);
    qn_objective_config config = {.with_mask = qn_data_has_mask(job->samples.data),
                                  .with_host_loss = settings->with_host_loss,
                                  .distills = settings->distills,
                                  .teacher = trainer->teacher,
                                  .live_batch_norm = settings->live_batch_norm,
                                  .is_sharded = program->batch < batch};
    if (settings->with_labels) QN_TRY(qn_choose_loss(&config.loss, &config.form, program, job->options));
    QN_TRY(qn_graph_blame(model, qn_add_objective(&objective, program->graph, config)));
    if (config.loss) QN_TRY(qn_program_add_loss(program, objective.loss));
    program->host_loss = objective.host;
    return add_updates(trainer, &objective);
}

qn_status qn_trainer_plan(qn_trainer *trainer) {
    return qn_program_plan(&trainer->program, trainer->program.context->device,
                           (qn_compile_config){.simulated = trainer->settings.simulated,
                                               .keeps_constants = true,
                                               .recomputes = trainer->settings.recomputes});
}

qn_status qn_trainer_create(qn_trainer *trainer, const qn_job *job, qn_graph *model) {
    QN_TRY(qn_trainer_build(trainer, job, model));
    return qn_trainer_plan(trainer);
}

/* Each run takes the stream's next batch, and after the last comes the first. To reach any batch but the next,
 * those before it have to be asked for again. */
static qn_status load_from_stream(qn_trainer *trainer, int64_t batch) {
    qn_program *program = &trainer->program;
    if (batch < trainer->next_batch) trainer->next_batch = trainer->next_sample = 0;
    for (int64_t end = 0; trainer->next_batch < batch; trainer->next_batch++) {
        qn_chunk skipped;
        QN_TRY(qn_samples_fetch(&skipped, &end, &program->samples, trainer->next_sample, program->whole_batch));
        trainer->next_sample = end % program->samples.count;
    }
    QN_TRY(qn_program_load_unpadded(program, trainer->next_sample));
    trainer->next_batch++;
    trainer->next_sample = program->end % program->samples.count;
    return QN_OK;
}

static qn_status load_shuffled(qn_trainer *trainer, int64_t batch) {
    qn_program *program = &trainer->program;
    const uint64_t seed = (uint64_t)trainer->settings.seed;
    qn_training_order_rows(program->rows, &trainer->order, program, seed, (uint64_t)batch);
    QN_TRY(qn_program_load(program));
    qn_training_order_rows(program->later_rows, &trainer->order, program, seed, (uint64_t)batch + 1);
    qn_program_read_ahead(program);
    return QN_OK;
}

qn_status qn_trainer_load(qn_trainer *trainer, int64_t step, int batch) {
    const qn_training_settings *settings = &trainer->settings;
    qn_program *program = &trainer->program;
    const int64_t index = step * settings->batches + batch;
    const float continues = batch > 0 ? 1 : 0;
    qn_rates rates = {{0}};
    if (batch == settings->batches - 1)
        rates = qn_rates_at(&settings->optimizer, qn_learning_rate_at(settings, step), step);
    QN_TRY(program->samples.data->ops->is_stream ? load_from_stream(trainer, index) : load_shuffled(trainer, index));
    if (trainer->continues) QN_TRY(qn_plan_write(program->plan, trainer->continues, &continues, QN_PLAIN));
    return qn_plan_write(program->plan, trainer->rates, rates.of, QN_PLAIN);
}

qn_status qn_trainer_step(qn_trainer *trainer, int64_t step) {
    trainer->has_begun_step = false;
    for (int batch = 0; batch < trainer->settings.batches; batch++) {
        QN_TRY(qn_trainer_load(trainer, step, batch));
        trainer->has_begun_step = true;
        QN_TRY(qn_plan_run(trainer->program.plan));
    }
    return QN_OK;
}

qn_status qn_trainer_take_loss(double *sum, qn_trainer *trainer) {
    static const float zero = 0;
    float value = 0;
    QN_TRY(qn_plan_read(&value, trainer->program.plan, trainer->loss_sum, QN_PLAIN));
    *sum = (double)value / trainer->settings.batches;
    return qn_plan_write(trainer->program.plan, trainer->loss_sum, &zero, QN_PLAIN);
}
