/* Times whole steps on random data, loading of the batch included. */
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "jobs/inference.h"
#include "jobs/input_shapes.h"
#include "jobs/tools/profile.h"
#include "jobs/train/trainer.h"
#include "quant/stage.h"
#include "session/shape_fit.h"

enum {
    WARM_UP_STEPS = 3,
    LEAST_STEPS = 5,
    MOST_STEPS = 10000,
    MOST_PROFILED_STEPS = 100,
    GPU_STEPS_BETWEEN_WAITS = 10
};
#define DEFAULT_SECONDS 2.0

typedef struct benchmark {
    qn_job job;
    const char *mode;
    qn_data *data;
    qn_trainer trainer; /* in int8 mode only its program is used */
    int64_t steps_queued;
    bool replays; /* a step runs on the batch that is already loaded */
    double *seconds;
} benchmark;

/* Drawing takes longer than copying, so a large array repeats its start. */
static qn_status add_random_array(qn_data *data, const char *name, qn_type type, qn_shape shape, int64_t classes) {
    enum { MOST_DRAWN = 1000003 };
    qn_tensor *tensor = NULL;
    QN_TRY(qn_tensor_zeros(&tensor, type, &shape));
    float *floats = tensor->values;
    uint8_t *bytes = tensor->values;
    const bool is_pixels = type == QN_U8 && data->preprocessing.key;
    for (int64_t i = 0, count = qn_tensor_count(tensor); i < count; i++) {
        if (type == QN_F32)
            floats[i] = i < MOST_DRAWN ? qn_random_uniform(0, 0, (uint64_t)i, 0, 1) : floats[i - MOST_DRAWN];
        if (is_pixels) bytes[i] = i < MOST_DRAWN ? (uint8_t)qn_random_bits(0, 0, (uint64_t)i) : bytes[i - MOST_DRAWN];
        if (classes > 0) ((int32_t *)tensor->values)[i] = (int32_t)(i % classes);
    }
    const qn_status status = qn_data_add(data, name, tensor);
    qn_tensor_destroy(tensor);
    return status;
}

/* The size of the first axis, if all inputs that have one agree on it and so it may be the batch. Otherwise 0. */
static int64_t common_batch(const qn_graph *model) {
    int64_t batch = 0;
    for (const qn_port *port = model->inputs.port; port < model->inputs.port + model->inputs.count; port++) {
        const qn_shape *shape = &port->value->shape;
        if (shape->rank == 0) continue;
        if ((batch && shape->dim[0] != batch) || (port->shape.dim[0] == QN_RGB && qn_is_one_image(&port->shape)))
            return 0;
        batch = shape->dim[0];
    }
    return batch;
}

/* The option "batch" or, if that is not given, the first size in "input-shape" of an axis that the model leaves open.
 */
static int64_t choose_batch(const qn_graph *model, const qn_options *options) {
    for (const qn_port *port = model->inputs.port; port < model->inputs.port + model->inputs.count; port++) {
        const bool is_assumed =
            qn_option_given(options, "input-shape") && port->has_example && port->example.dim[0] > 0;
        if (is_assumed && port->shape.dim[0] <= 0) return qn_option_int_or(options, "batch", port->example.dim[0]);
    }
    return qn_option_int(options, "batch");
}

/* That of an array for a tensor of the model. A batch of 0 stands for one sample that is the whole tensor. */
static qn_status shape_array(qn_shape *out, const qn_value *value, int64_t batch) {
    if (value->shape.rank == QN_MAX_RANK && !batch)
        return qn_fail(QN_ERR_UNSUPPORTED, "'%s' has too many axes to add one for the samples", value->name);
    *out = batch ? value->shape : qn_shape_with_batch(&value->shape, 1);
    if (batch && out->rank > 0) out->dim[0] = batch;
    return QN_OK;
}

/* Classes for a row of scores, and otherwise targets that are shaped like the output. */
static qn_status add_labels(benchmark *b, const qn_value *output, int64_t batch) {
    qn_shape shape;
    if (batch && qn_holds_scores(output))
        return add_random_array(b->data, QN_LABELS, QN_I32, (qn_shape){1, {batch}}, output->shape.dim[1]);
    QN_TRY(shape_array(&shape, output, batch));
    return add_random_array(b->data, QN_LABELS, QN_F32, shape, 0);
}

/* With the option "bytes", a float input that takes images gets pixels, as with "preprocess" 0-1. */
static qn_status add_input(benchmark *b, const qn_value *input, int64_t samples) {
    qn_shape shape;
    QN_TRY(shape_array(&shape, input, samples));
    const bool takes_bytes = qn_option_is(b->job.options, "bytes", "true") && !b->data->preprocessing.key &&
                             qn_type_is_float(input->type) && shape.rank == 4 &&
                             qn_pixel_layout_of(&shape, false).size.height;
    if (takes_bytes) b->data->preprocessing = (qn_preprocessing){.key = "bytes", .preset = QN_ZERO_TO_ONE};
    return add_random_array(b->data, input->name, takes_bytes ? QN_U8 : input->type, shape, 0);
}

static qn_status make_data(benchmark *b, qn_graph *model, bool with_labels) {
    QN_TRY(qn_data_create(&b->data));
    QN_TRY(qn_graph_blame(model, qn_assume_input_shapes(model, b->job.options)));
    QN_TRY(qn_graph_blame(model, qn_infer_shapes(model)));
    if (model->outputs.count == 0) return qn_fail(QN_ERR_INVALID, "the model has no output");
    const int64_t batch = common_batch(model) ? choose_batch(model, b->job.options) : 0;
    const int64_t samples = batch ? QN_MAX(qn_option_int_or(b->job.options, "samples", batch), batch) : 0;
    for (size_t i = 0; i < model->inputs.count; i++) QN_TRY(add_input(b, model->inputs.port[i].value, samples));
    if (qn_option_is(b->job.options, "bytes", "true") && !b->data->preprocessing.key)
        return qn_fail(QN_ERR_INVALID, "the model takes no images as floats, so bytes cannot apply");
    if (with_labels) QN_TRY(add_labels(b, model->outputs.port[0].value, samples));
    QN_TRY(qn_samples_all(&b->job.samples, b->data));
    if (batch > qn_option_int(b->job.options, "batch")) b->job.samples.own_batch = (int)QN_MIN(batch, INT32_MAX);
    return QN_OK;
}

static qn_status calibrate(benchmark *b, qn_graph *model) {
    json_t *result = NULL;
    if (qn_stage_of(model) == QN_STAGE_FLOAT) QN_TRY(qn_graph_blame(model, qn_prepare(model, b->job.options)));
    if (qn_stage_of(model) != QN_STAGE_PREPARED) return QN_OK;
    const qn_status status = qn_job_calibrate(&result, &b->job, model);
    json_decref(result);
    return status;
}

static qn_status plan(benchmark *b, qn_graph *model) {
    qn_device *device = b->job.context->device;
    const bool infers = strcmp(b->mode, "int8") == 0;
    QN_TRY(make_data(b, model, !infers));
    if (strcmp(b->mode, "float") == 0)
        QN_TRY(qn_graph_blame(model, qn_stage_require(model, QN_STAGE_BIT(FLOAT), "time a float step of")));
    else
        QN_TRY(calibrate(b, model));
    device->peak_bytes = device->bytes_in_use;
    if (!infers) return qn_trainer_create(&b->trainer, &b->job, model);
    if (qn_stage_of(model) == QN_STAGE_CALIBRATED) QN_TRY(qn_graph_blame(model, qn_freeze(model, NULL)));
    return qn_inference_create(&b->trainer.program, &b->job, device, model, qn_job_batch(&b->job),
                               (qn_compile_config){.keeps_constants = true});
}

static qn_status queue_step(benchmark *b) {
    qn_program *program = &b->trainer.program;
    int count = 0;
    if (b->replays) return qn_plan_run(program->plan);
    if (b->trainer.rates) return qn_trainer_step(&b->trainer, b->steps_queued++);
    QN_TRY(qn_program_load_from(program, program->end % program->samples.count, &count));
    return qn_plan_run(program->plan);
}

/* A GPU runs one step while the host loads the next, so it is waited for only after several. */
static int steps_between_waits(const qn_device *device) { return device->is_gpu ? GPU_STEPS_BETWEEN_WAITS : 1; }

static qn_status time_step(double *seconds, benchmark *b) {
    qn_device *device = b->job.context->device;
    const double start = qn_seconds();
    for (int i = 0; i < steps_between_waits(device); i++) QN_TRY(queue_step(b));
    QN_TRY(device->ops->finish(device));
    *seconds = (qn_seconds() - start) / steps_between_waits(device);
    return QN_OK;
}

/* On a GPU this tells whether the device or the host's loading sets the pace. */
static qn_status add_time_without_loading(json_t *result, benchmark *b, int64_t steps) {
    if (!b->job.context->device->is_gpu && !qn_option_is(b->job.options, "profile", "true")) return QN_OK;
    const size_t count = (size_t)QN_MIN(steps, LEAST_STEPS);
    b->replays = true;
    for (size_t i = 0; i < count; i++) QN_TRY(time_step(&b->seconds[i], b));
    return qn_json_set(result, "ms_without_loading", json_real(1e3 * qn_median(b->seconds, count)));
}

/* Samples stay on a device from their first use, so there the warm-up takes a whole pass over them. */
static int64_t count_warm_up_steps(const benchmark *b) {
    const qn_device *device = b->job.context->device;
    const int64_t at_a_time = (int64_t)b->trainer.program.batch * steps_between_waits(device);
    return WARM_UP_STEPS + (device->residents ? b->job.samples.count / at_a_time : 0);
}

/* Of the last step. */
static qn_status add_loading(json_t *result, const benchmark *b) {
    const qn_program *program = &b->trainer.program;
    bool is_resident = false;
    size_t sent = 0;
    for (size_t i = 0; i < program->feed_count; i++) {
        is_resident |= program->uploads[i].was_resident;
        sent += program->uploads[i].sent_bytes;
    }
    return qn_json_set(result, "loading",
                       json_pack("{s:s, s:I, s:b, s:I}", "way", is_resident ? "resident" : "streamed", "samples",
                                 (json_int_t)program->samples.count, "as_bytes", b->data->preprocessing.key != NULL,
                                 "bytes_per_step", (json_int_t)sent));
}

static qn_status add_profile(json_t *result, benchmark *b, int64_t steps) {
    json_t *profile = NULL;
    if (!qn_option_is(b->job.options, "profile", "true")) return QN_OK;
    QN_TRY(qn_profile(&profile, b->trainer.program.plan, b->job.context->device,
                      (size_t)QN_MIN(steps, MOST_PROFILED_STEPS)));
    return qn_json_set(result, "profile", profile);
}

static qn_status bench(json_t **out, benchmark *b, qn_graph *model) {
    const qn_device *device = b->job.context->device;
    if (device->is_simulated)
        return qn_fail(QN_ERR_DEVICE, "%s is %s: timing it would mean nothing", device->name, device->description);
    const int64_t asked = QN_MIN(qn_option_int(b->job.options, "steps"), MOST_STEPS), most = asked ? asked : MOST_STEPS;
    b->seconds = qn_alloc((size_t)most, sizeof(double));
    if (!b->seconds) return QN_ERR_NO_MEMORY;
    const double start = qn_seconds();
    QN_TRY(plan(b, model));
    const double planning = qn_seconds() - start;
    const int64_t warm_up_steps = count_warm_up_steps(b);
    b->trainer.settings.steps = (warm_up_steps + most) * steps_between_waits(device);
    for (int64_t step = 0; step < warm_up_steps; step++) QN_TRY(time_step(b->seconds, b));
    int64_t steps = 0;
    for (double total = 0; steps < most && (asked || steps < LEAST_STEPS || total < DEFAULT_SECONDS); steps++) {
        QN_TRY(time_step(&b->seconds[steps], b));
        total += b->seconds[steps] * steps_between_waits(device);
    }
    const double median = qn_median(b->seconds, (size_t)steps);
    QN_TRY(
        qn_json_give(out, json_pack("{s:s, s:o, s:s, s:i, s:I, s:f, s:f, s:f, s:f, s:I}", "device", device->name,
                                    "hardware", qn_json_text(device->description), "mode", b->mode, "batch",
                                    b->trainer.program.batch, "steps", (json_int_t)steps, "ms_per_step", 1e3 * median,
                                    "ms_fastest", 1e3 * b->seconds[0], "ms_slowest", 1e3 * b->seconds[steps - 1],
                                    "ms_to_plan", 1e3 * planning, "peak_bytes", (json_int_t)device->peak_bytes)));
    QN_TRY(add_loading(*out, b));
    QN_TRY(add_time_without_loading(*out, b, steps));
    return add_profile(*out, b, steps);
}

qn_status qn_job_bench(json_t **out, const qn_context *context, qn_graph *model, const qn_options *options) {
    benchmark b = {.job = {context, options, {0}}, .mode = qn_option_text(options, "mode")};
    const qn_status status = bench(out, &b, model);
    qn_program_release(&b.trainer.program);
    qn_data_destroy(b.data);
    qn_free(b.seconds);
    return status;
}
