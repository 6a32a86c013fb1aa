/* How to train, from the options and from defaults that suit the model. */
#include <math.h>

#include "base/pi.h"
#include "jobs/calibrate/gptq/gptq.h"
#include "jobs/train/trainer.h"
#include "passes/layer.h"
#include "quant/stage.h"

/* At the usual learning rate, a learned scale changes by about this fraction in a step. */
#define SCALE_RATE 1e-2
/* Adam's first steps move every weight by the whole rate, and a quantized model takes about this many to recover. */
#define SHORTEST_FULL_RUN 100.0
/* After GPTQ little is left to distil, and at more than this part of the rate the noise of the steps outweighs it. */
#define PART_AFTER_GPTQ 0.35
/* At that rate, an observed range moves this part of the way to each batch's extremes. */
#define RANGE_RATE 0.01
/* The usual rates suit models up to this gain, which is that of a small ResNet. */
#define USUAL_GAIN 2500.0

/* The rate rises over a tenth of the run, within these limits. A constant schedule takes the least. */
enum { WARMUP_PART = 10, LEAST_WARMUP = 10, MOST_WARMUP = 500 };

bool qn_trains_with_live_batch_norm(const qn_graph *model, const qn_options *options) {
    if (qn_option_given(options, "batch-norm")) return qn_option_is(options, "batch-norm", "live");
    return qn_stage_of(model) == QN_STAGE_FLOAT || qn_target_for(model)->keeps_batch_norm;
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

/* By what fraction of themselves the outputs can change, when each weight moves by 1 in the direction that changes them
 * most, as in Adam's steps. A layer adds its number of inputs over the norm of a channel's weights. */
static double gain_of(const qn_graph *model) {
    double gain = 0;
    QN_EACH_NODE (node, model) {
        const qn_tensor *w = qn_layer_is_plain(node) ? qn_layer_parameter(node, QN_LAYER_WEIGHTS)->data : NULL;
        if (!w || w->type != QN_F32) continue;
        const float *values = w->values;
        const int64_t count = qn_tensor_count(w);
        double squares = 0;
        for (int64_t i = 0; i < count; i++) squares += (double)values[i] * values[i];
        if (squares > 0) gain += (double)count / sqrt(squares * (double)w->shape.dim[0]);
    }
    return gain;
}

static int64_t default_warmup(int64_t steps, bool cosine) {
    return cosine ? QN_MIN(QN_MIN(QN_MAX(steps / WARMUP_PART, LEAST_WARMUP), MOST_WARMUP), steps / 2) : LEAST_WARMUP;
}

qn_training_settings qn_training_settings_of(const qn_job *job, const qn_graph *model, int batch,
                                             bool has_fixed_defaults) {
    const qn_options *options = job->options;
    const bool sgd = qn_option_is(options, "optimizer", "sgd"), is_quantized = qn_stage_of(model) != QN_STAGE_FLOAT;
    const bool with_host_loss = job->samples.data->callbacks.loss != NULL;
    const bool has_labels = with_host_loss || qn_data_has_labels(job->samples.data);
    const bool distills = qn_option_is(options, "distill", "true") ||
                          (!has_labels && is_quantized && !qn_target_for(model)->finds_ranges_in_runs);
    const double usual_rate = default_learning_rate(narrowest_width(model), sgd);
    const double samples = (double)qn_option_int_or(options, "epochs", 1) * (double)job->samples.count;
    const int batches = (int)qn_option_int(options, "accumulate");
    const int64_t steps = qn_option_int_or(options, "steps", (int64_t)ceil(samples / batch / batches));
    const bool cosine = !qn_option_is(options, "schedule", "constant");
    const bool adapts = is_quantized && !has_fixed_defaults && !qn_option_given(options, "lr");
    const double for_length = is_quantized && !sgd && cosine ? fmin((double)steps / SHORTEST_FULL_RUN, 1) : 1;
    const bool polishes = !has_labels && qn_has_had_gptq(model);
    const double part = fmin(for_length, polishes ? PART_AFTER_GPTQ : 1) *
                        (adapts && !sgd ? USUAL_GAIN / fmax(gain_of(model), USUAL_GAIN) : 1);
    return (qn_training_settings){
        .steps = steps,
        .batches = batches,
        .warmup = qn_option_int_or(options, "warmup", adapts ? default_warmup(steps, cosine) : 0),
        .range_rate = RANGE_RATE * (adapts && steps > 0 ? part : 1),
        .seed = qn_option_int(options, "seed"),
        .learning_rate = qn_option_real_or(options, "lr", part * usual_rate),
        .full_rate = qn_option_real_or(options, "lr", usual_rate),
        .optimizer = {sgd, qn_option_real(options, "momentum"), qn_option_real(options, "weight-decay"),
                      SCALE_RATE / usual_rate},
        .is_quantized = is_quantized,
        .simulated = is_quantized && qn_option_is(options, "arithmetic", "simulated"),
        .live_batch_norm = qn_trains_with_live_batch_norm(model, options),
        .with_labels = !with_host_loss && (has_labels || !distills),
        .with_host_loss = with_host_loss,
        .distills = distills,
        .polishes = polishes,
        .cosine = cosine,
        .recomputes = qn_option_is(options, "recompute", "true"),
    };
}

double qn_learning_rate_at(const qn_training_settings *settings, int64_t step) {
    const double decay = settings->cosine ? (1 + cos(QN_PI * (double)step / (double)settings->steps)) / 2 : 1;
    return settings->learning_rate * decay * fmin((double)(step + 1) / (double)(settings->warmup + 1), 1);
}
