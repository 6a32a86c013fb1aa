/* quench: quantization of ONNX models, with proof that the quantized model computes what was trained.
 *
 * Conventions: outputs come first. A function that returns qn_status leaves its cause in qn_last_error() and, when
 * it fails, sets its output handle to NULL and leaves its arguments as they were. The caller frees every handle with
 * its _destroy function, which accepts NULL. `options` may always be NULL. A handle belongs to one thread at a time.
 * The library never prints, exits or aborts. docs/reference/api.md lists the options, passes and result keys. */
#ifndef QUENCH_QUENCH_H
#define QUENCH_QUENCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define QN_API __attribute__((visibility("default")))
#else
#define QN_API
#endif

typedef enum qn_status {
    QN_OK = 0,
    QN_ERR_INVALID = 1,     /* a bad argument, or a file that is missing, malformed or inconsistent */
    QN_ERR_UNSUPPORTED = 2, /* valid input that quench cannot handle */
    QN_ERR_SYSTEM = 3,      /* the operating system failed, as on a full disk */
    QN_ERR_NO_MEMORY = 4,   /* on the host or on the device */
    QN_ERR_DEVICE = 5,      /* the device is absent or failed */
    QN_ERR_DIVERGED = 6,    /* training produced values that are not finite */
    QN_ERR_STOPPED = 7      /* by qn_context_stop */
} qn_status;

/* Element types, numbered as ONNX numbers them. */
typedef enum qn_type {
    QN_TYPE_NONE = 0,
    QN_F32 = 1,
    QN_U8 = 2,
    QN_I8 = 3,
    QN_U16 = 4,
    QN_I16 = 5,
    QN_I32 = 6,
    QN_I64 = 7,
    QN_BOOL = 9,
    QN_F16 = 10,
    QN_F64 = 11,
    QN_U32 = 12,
    QN_U64 = 13,
    QN_BF16 = 16,
    QN_F8E4M3 = 17,
    QN_F8E4M3FNUZ = 18,
    QN_F8E5M2 = 19,
    QN_F8E5M2FNUZ = 20,
    QN_U4 = 21, /* in memory these five take a byte for each element; the integers are held as QN_U8 and QN_I8 are */
    QN_I4 = 22,
    QN_F4E2M1 = 23,
    QN_U2 = 25,
    QN_I2 = 26
} qn_type;

typedef struct qn_tensor qn_tensor;   /* a dense row-major array on the host */
typedef struct qn_options qn_options; /* settings, keyed by the command line's flag names without the dashes */
typedef struct qn_result qn_result;   /* what a job found: a JSON object */
typedef struct qn_data qn_data;       /* named arrays; as a data set, their first axis counts samples */
typedef struct qn_model qn_model;     /* an ONNX model at any stage from float to exported */
typedef struct qn_context qn_context; /* an open device */

QN_API const char *qn_version(void);
/* Why the last failing call on this thread failed. Valid until the thread's next call. */
QN_API const char *qn_last_error(void);

/* ---- Tensors ---- */

/* Copies `values`; NULL gives zeros. */
QN_API qn_status qn_tensor_create(qn_tensor **out, qn_type type, int rank, const int64_t *dims, const void *values);
QN_API void qn_tensor_destroy(qn_tensor *tensor);
QN_API qn_type qn_tensor_type(const qn_tensor *tensor);
QN_API int qn_tensor_rank(const qn_tensor *tensor);
QN_API const int64_t *qn_tensor_dims(const qn_tensor *tensor);
QN_API const void *qn_tensor_values(const qn_tensor *tensor);

/* ---- Options and results ---- */

QN_API qn_status qn_options_create(qn_options **out);
/* Refuses an unknown key or a bad value; NULL unsets the key. A call ignores the known keys that do not concern it. */
QN_API qn_status qn_options_set(qn_options *options, const char *key, const char *value);
QN_API void qn_options_destroy(qn_options *options);
/* Describes every option, as {"options": [...]}. Each has "name", "type", "help", and:
 *   "least", "most"   the range of its numbers, or null;
 *   "choices"         the words that it takes, alone or in place of a number;
 *   "default"         its value when it is not set, or null. Where a job chooses, "default_rule" says how;
 *   "commands"        the program's commands that take it as a flag;
 *   "targets"         those that take it. "choice_targets" lists them for each choice that fewer take;
 *   "changes_result"  whether a saved configuration must hold it to repeat a result. */
QN_API qn_status qn_options_list(qn_result **out);

/* A path joins keys and array indices with dots: "verify.freeze.loss_gap", "layers.0.name". */
/* The number at `path`: 0 or 1 for a boolean, the length for an array, NaN for null or a missing key. */
QN_API double qn_result_number(const qn_result *result, const char *path);
/* The string at `path`, or NULL. Like the JSON text, it lives as long as the result. */
QN_API const char *qn_result_text(const qn_result *result, const char *path);
QN_API const char *qn_result_json(const qn_result *result);
QN_API void qn_result_destroy(qn_result *result);
/* Gives {"text"}: what the program prints for the result of that command, or with "draw" for that of qn_model_draw.
 * `input` and `output` are the paths of the model and of the file that was asked for. All three may be NULL. */
QN_API qn_status qn_summarize(qn_result **out, const char *command, const qn_result *result, const char *input,
                              const char *output);
/* Gives {"html"}: the report on a result of "quantize" or "verify". Without the option "report", a job does not try
 * each layer, so those sections are left out. */
QN_API qn_status qn_render_report(qn_result **out, const char *command, const qn_result *result, const char *input);

/* ---- Data ---- */

QN_API qn_status qn_data_create(qn_data **out);
/* Opens IDX, .npy, .npz, safetensors, data.bin, a folder of arrays, or a folder or list of images. Large arrays and
 * images are read as jobs need them, so the files must outlast the handle. Options: "labels", "limit", "threads"; and
 * for pixels, in files or in arrays, "preprocess" and the options that refine it, such as "resize" and "mean". A NULL
 * path gives an empty set, whose added arrays are preprocessed as those options say. */
QN_API qn_status qn_data_load(qn_data **out, const char *path, const qn_options *options);
/* Adds an array under a model input's name, or as "labels". The caller still owns, and may destroy, `tensor`.
 * Jobs refuse an array that no input reads, and bytes for a float input unless the set's options name their scale. */
QN_API qn_status qn_data_add(qn_data *data, const char *name, const qn_tensor *tensor);
/* The array of that name, owned by `data`; "" names the samples of any format but .npz. This reads it wholly into
 * memory: arrays as they are stored, and image files preprocessed, as float32 [N, 3, H, W], from 0 to 1 unless the
 * options name another scale. NULL if there is none, or if it cannot be read. */
QN_API const qn_tensor *qn_data_find(const qn_data *data, const char *name);
/* The name of the array at that index, owned by `data`, or NULL past the last. */
QN_API const char *qn_data_array_name(const qn_data *data, int index);
/* Writes .npz. */
QN_API qn_status qn_data_save(const qn_data *data, const char *path);
QN_API void qn_data_destroy(qn_data *data);

/* ---- Data, losses and metrics from the caller ----
 * Jobs call these functions on their own thread. What they are handed is valid until they return. A status other than
 * QN_OK ends the job with that status. A "distributed" context refuses them. */

/* Adds to `batch`, with qn_data_add, the arrays of the batch that starts at sample `first` of a pass. 0 begins a pass,
 * and each later call goes on where the last batch ended. Batches may differ in size and in shape. */
typedef qn_status qn_source(qn_data *batch, int64_t first, void *user);
/* A data set of `samples` samples a pass, which asks for its first batch at once. Jobs take its batches in order, and
 * cut those that are larger than the option "batch", which defaults to the size of the first. Unless the set is only
 * trained on, each pass must give the same batches. If `can_restart` is 0, a job that needs a second pass fails.
 * It has no whole arrays to find, add to, save or qn_run. Options: those of qn_data_load for pixels. */
QN_API qn_status qn_data_from_source(qn_data **out, qn_source *source, void *user, int64_t samples, int can_restart,
                                     const qn_options *options);

/* Makes qn_quantize calibrate on `calibration`, which must outlast the job, so that `data` is only trained on and may
 * give other batches in each pass. The job must then have `eval_data`, and hold no samples out. NULL undoes this. */
QN_API void qn_data_set_calibration(qn_data *data, const qn_data *calibration);

/* In the two below, `outputs` has the model's outputs by name, as float32, and `batch` has the same samples of each of
 * the data's arrays. Data with a loss or a metric may hold arrays that no input reads, such as a detector's boxes. */

/* Sets *loss, and adds to `gradients`, under an output's name, the float32 gradient of *loss for that output. An output
 * that is left out gets zeros. */
typedef qn_status qn_loss(double *loss, qn_data *gradients, const qn_data *outputs, const qn_data *batch, void *user);
/* Makes training on `data` minimize that loss instead of the one on "labels". NULL undoes this. */
QN_API void qn_data_set_loss(qn_data *data, qn_loss *loss, void *user);

/* Accumulates a batch, starting anew if `first`, its first sample, is 0. `value` is NULL until the last batch, and must
 * then be set to the figure for the whole pass. Higher is better. */
typedef qn_status qn_metric(double *value, const qn_data *outputs, const qn_data *batch, int64_t first, void *user);
/* Makes evaluation on `data` give that figure as "metric", instead of those from "labels". The gate of qn_quantize then
 * lets it fall by "max-drop", or else by 0.01. NULL undoes this. */
QN_API void qn_data_set_metric(qn_data *data, qn_metric *metric, void *user);

/* ---- Models ---- */

QN_API qn_status qn_model_load(qn_model **out, const char *path);
QN_API qn_status qn_model_save(const qn_model *model, const char *path);
QN_API qn_status qn_model_clone(qn_model **out, const qn_model *model);
QN_API void qn_model_destroy(qn_model *model);

/* Starts an empty model for that ONNX operator set. Define each tensor before the node that reads it. */
QN_API qn_status qn_model_create(qn_model **out, int opset);
/* A negative dimension is symbolic. */
QN_API qn_status qn_model_add_input(qn_model *model, const char *name, qn_type type, int rank, const int64_t *dims);
QN_API qn_status qn_model_add_initializer(qn_model *model, const char *name, const qn_tensor *tensor);
/* `inputs` and `outputs` end with NULL; "" leaves an optional one out. `attributes` reads like
 * "strides=2,2 auto_pad=SAME_UPPER". `name` and `attributes` may be NULL. */
QN_API qn_status qn_model_add_node(qn_model *model, const char *op, const char *name, const char *const *inputs,
                                   const char *const *outputs, const char *attributes);
QN_API qn_status qn_model_add_output(qn_model *model, const char *name);

/* Properties are text that is saved with the model. `name` is a node's or its output's, an initializer's, or NULL for
 * the model itself. A NULL value removes the key; an absent key reads as NULL. */
QN_API qn_status qn_model_set_property(qn_model *model, const char *name, const char *key, const char *value);
/* Valid until the model next changes. */
QN_API const char *qn_model_property(const qn_model *model, const char *name, const char *key);
/* Gives each parameter and scale of `model` the value that the one of the same name has in `source` now. */
QN_API qn_status qn_model_share_parameters(qn_model *model, const qn_model *source);

/* Applies a pass in place, such as "prepare", "freeze" or "export". */
QN_API qn_status qn_model_apply(qn_model *model, const char *pass, const qn_options *options);
/* Stores weights as int8 or int4 codes, and lists what became of each. Options: "weight-bits", "group-size", "skip",
 * "model-type", "codes". `out` may be NULL. */
QN_API qn_status qn_model_compress(qn_result **out, qn_model *model, const qn_options *options);
/* Gives {"equal", "node", "difference"}, with the first place where `model` is not what `reference` states.
 * Options: "compare", "from". */
QN_API qn_status qn_model_compare(qn_result **out, const qn_model *model, const qn_model *reference,
                                  const qn_options *options);
/* Gives just the "inputs" and "outputs" of qn_model_inspect, without any analysis. */
QN_API qn_status qn_model_ports(qn_result **out, const qn_model *model);
/* Describes layers, quantizers, what stays in float and why, and unsupported operators. */
QN_API qn_status qn_model_inspect(qn_result **out, const qn_model *model);
/* Writes the graph as DOT and, where Graphviz is installed, as SVG. Option: "mark". */
QN_API qn_status qn_model_draw(qn_result **out, const qn_model *model, const char *path, const qn_options *options);

/* ---- Files ---- */

/* Refuses, before any work, outputs that would replace an input or one another, by any spelling or link. Each job does
 * this for the files that it knows; this is for a caller that reads or writes more. The outputs are `output`, the
 * `drawing` of qn_model_draw, and those that the options name. The inputs are the files behind `models` and `data`,
 * and `others`, where each path comes after what to call it. Any argument may be NULL, and the lists end with NULL. */
QN_API qn_status qn_check_paths(const char *output, const char *drawing, const qn_model *const *models,
                                const qn_data *const *data, const char *const *others, const qn_options *options);

/* ---- Devices ---- */

/* Receives events during a job: {"kind": "note", "message", "warning"} or
 * {"kind": "progress", "stage", "device", "done", "total", "unit", "rate", "seconds_left", "loss"}. */
typedef void qn_listener(const qn_result *event, void *user);

/* Lists the devices found, and why any back end has none. */
QN_API qn_status qn_devices(qn_result **out);
/* Options: "device", "threads", "resident-share", "distributed". `listener` may be NULL. With "distributed", the
 * processes that mpirun started share each qn_evaluate, qn_calibrate, qn_train and qn_quantize, and so all make the
 * same calls. */
QN_API qn_status qn_context_create(qn_context **out, const qn_options *options, qn_listener *listener, void *user);
/* Makes the running job, or else the next, fail with QN_ERR_STOPPED after its current batch. Training saves its
 * "checkpoint" first. Any thread, a listener or a signal handler may call this. */
QN_API void qn_context_stop(qn_context *context);
QN_API void qn_context_destroy(qn_context *context);

/* ---- Jobs ----
 * A check that fails is a result with "ok": false, not an error. The qn_result output may be NULL. */

/* One forward pass on whole tensors. Returns the tensors in `names` (which ends with NULL, and may name any tensor
 * of the model), or with NULL the model's outputs, in ONNX order. */
QN_API qn_status qn_run(qn_data **out, qn_context *context, const qn_model *model, const qn_data *inputs,
                        const char *const *names, const qn_options *options);
QN_API qn_status qn_evaluate(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                             const qn_options *options);
/* Finds the activation ranges of a prepared model. */
QN_API qn_status qn_calibrate(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                              const qn_options *options);
/* Trains a float model, or a prepared and calibrated one. */
QN_API qn_status qn_train(qn_result **out, qn_context *context, qn_model *model, const qn_data *data,
                          const qn_options *options);
/* Without `prepared` (NULL), shows that `int8` is consistent, but not that it is what was trained. */
QN_API qn_status qn_verify(qn_result **out, qn_context *context, const qn_model *prepared, const qn_model *int8,
                           const qn_data *data, const qn_options *options);
/* The main job: prepares, calibrates, trains, freezes, exports, and verifies the file. That becomes `path` only if the
 * result is "ok"; "output" says where it is. Without `eval_data` (NULL), part of `data` is held out. */
QN_API qn_status qn_quantize(qn_result **out, qn_context *context, const qn_model *model, const qn_data *data,
                             const qn_data *eval_data, const char *path, const qn_options *options);
/* Times a training step or int8 inference on random data. */
QN_API qn_status qn_bench(qn_result **out, qn_context *context, const qn_model *model, const qn_options *options);
/* Runs every kernel of the device against the reference. */
QN_API qn_status qn_selftest(qn_result **out, qn_context *context);

#ifdef __cplusplus
}
#endif
#endif
