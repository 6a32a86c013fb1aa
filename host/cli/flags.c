/* The flags, and reading them. Most are the library's options under the same name, which it checks. */
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

typedef enum flag_kind { OPTION, DATA_OPTION, SKIP_OPTION, EVAL_OPTION, FIELD, REQUIRED_FIELD, SWITCH } flag_kind;

typedef struct flag {
    const char *name, *value; /* `value` is NULL for a flag that takes none */
    unsigned groups;
    flag_kind kind;
    size_t field; /* where in the invocation a FIELD or SWITCH goes */
    const char *help;
} flag;

#define AT(member) offsetof(invocation, member)

static const flag flags[] = {
    {"output", "FILE", FLAGS_OUTPUT, REQUIRED_FIELD, AT(output), "where to write; also -o"},
    {"data", "FILE", FLAGS_DATA, REQUIRED_FIELD, AT(data_path),
     "a folder or list of images, IDX, .npy, .npz or data.bin"},
    {"labels", "FILE", FLAGS_DATA, DATA_OPTION, 0, "its labels, unless they are inside it or beside it"},
    {"limit", "N", FLAGS_DATA, DATA_OPTION, 0, "use only its first N samples"},
    {"eval-data", "FILE", FLAGS_QUANTIZE, FIELD, AT(eval_data_path),
     "to evaluate and verify on (a tenth of --data, 1,000 at most)"},
    {"eval-labels", "FILE", FLAGS_QUANTIZE, EVAL_OPTION, 0, "its labels"},
    {"eval-limit", "N", FLAGS_QUANTIZE, EVAL_OPTION, 0, "use only its first N samples"},
    {"preprocess", "imagenet", FLAGS_DATA, OPTION, 0, "images: resize 256, crop 224, ImageNet's mean and deviation"},
    {"resize", "N|HxW", FLAGS_DATA, OPTION, 0, "images: bring the short side to N, or both sides to HxW"},
    {"crop", "N|HxW", FLAGS_DATA, OPTION, 0, "images: then keep the centre (the model's size)"},
    {"filter", "NAME", FLAGS_DATA, OPTION, 0, "images: resize with bilinear, bicubic or lanczos (bilinear)"},
    {"mean", "R,G,B", FLAGS_DATA, OPTION, 0, "images: subtract this from pixels of 0 to 1 (0)"},
    {"std", "R,G,B", FLAGS_DATA, OPTION, 0, "images: then divide by this (1)"},
    {"inputs", "FILE", FLAGS_RUN, REQUIRED_FIELD, AT(inputs_path), ".npz keyed by the model's input names"},
    {"save-prepared", "FILE", FLAGS_QUANTIZE, OPTION, 0, "also write the prepared model, for 'quench verify'"},
    {"max-drop", "X", FLAGS_QUANTIZE, OPTION, 0, "exit with 1 if top-1 falls by more than this fraction (0.01)"},
    {"format", "qdq|int8|mobile", FLAGS_EXPORT, FIELD, AT(format), "standard operators only (qdq), or quench's own"},
    {"draw", "FILE", FLAGS_INSPECT, FIELD, AT(drawing_path), "write the graph as DOT, and as SVG if Graphviz is there"},
    {"mark", "LIST", FLAGS_INSPECT, OPTION, 0, "in the drawing, the nodes whose operator or name holds one of these"},
    {"mode", "qat|float|int8", FLAGS_BENCH, OPTION, 0, "a quantized or float training step, or int8 inference (qat)"},
    {"profile", NULL, FLAGS_BENCH, OPTION, 0, "list each kernel's time, bytes and operations"},
    {"target", "NAME", FLAGS_PREPARE, OPTION, 0, "the runtime: ort, tensorrt, openvino, paddle or nnpi (ort)"},
    {"op-types", "LIST", FLAGS_PREPARE, OPTION, 0, "quantize only these operators, such as conv2d,mul,pool2d"},
    {"skip", "PATTERN", FLAGS_PREPARE | FLAGS_COMPRESS, SKIP_OPTION, 0,
     "leave in float the nodes whose name holds this; may be repeated"},
    {"act-range", "NAME", FLAGS_PREPARE, OPTION, 0,
     "paddle: abs_max, range_abs_max or moving_average_abs_max (abs_max)"},
    {"weight-range", "NAME", FLAGS_PREPARE, OPTION, 0, "paddle: those, or channel_wise_abs_max (abs_max)"},
    {"window-size", "N", FLAGS_PREPARE, OPTION, 0, "paddle: steps that range_abs_max looks back (10000)"},
    {"moving-rate", "X", FLAGS_PREPARE, OPTION, 0, "paddle: of moving_average_abs_max (0.9)"},
    {"rounding", "away|even", FLAGS_PREPARE, OPTION, 0, "paddle: where ties go (away)"},
    {"bias-correction", NULL, FLAGS_FREEZE | FLAGS_CALIBRATE, OPTION, 0,
     "keep each layer's mean output; for paddle, the weights' mean and deviation"},
    {"act-bits", "N", FLAGS_PREPARE, OPTION, 0, "paddle: 2 to 16 (8)"},
    {"weight-bits", "N", FLAGS_PREPARE, OPTION, 0, "2 to 8, or for paddle to 16 (8)"},
    {"reduce-range", NULL, FLAGS_PREPARE, OPTION, 0, "7-bit weights: exact in ONNX Runtime on x86 without VNNI too"},
    {"weight-bits", "8|4", FLAGS_COMPRESS, OPTION, 0, "also quantize the weights that have no FakeQuantize"},
    {"group-size", "N", FLAGS_COMPRESS, OPTION, 0, "with a scale for each N weights (for each output channel)"},
    {"model-type", "float32|float16", FLAGS_COMPRESS, OPTION, 0, "what to dequantize in (the weights' own type)"},
    {"codes", "signed|unsigned", FLAGS_COMPRESS, OPTION, 0,
     "of a FakeQuantize (unsigned if its values are never negative)"},
    {"calib-samples", "N", FLAGS_CALIBRATE, OPTION, 0, "calibrate on the first N samples (512)"},
    {"calibrator", "NAME", FLAGS_CALIBRATE, OPTION, 0, "minmax, kl, percentile, mse, avg or emd (mse)"},
    {"percentile", "X", FLAGS_CALIBRATE, OPTION, 0, "the share of values that 'percentile' keeps (99.999)"},
    {"steps", "N", FLAGS_TRAIN, OPTION, 0, "how many steps"},
    {"epochs", "N", FLAGS_TRAIN, OPTION, 0, "or how many passes over the data (quantize: 0, train: 1)"},
    {"lr", "X", FLAGS_TRAIN, OPTION, 0, "learning rate (suits the optimizer and the bit width)"},
    {"optimizer", "adam|sgd", FLAGS_TRAIN, OPTION, 0, "(adam)"},
    {"momentum", "X", FLAGS_TRAIN, OPTION, 0, "SGD's momentum, or Adam's beta1 (0.9)"},
    {"weight-decay", "X", FLAGS_TRAIN, OPTION, 0, "on weights, not on biases or batch norm (0)"},
    {"schedule", "cosine|constant", FLAGS_TRAIN, OPTION, 0, "of the learning rate (cosine)"},
    {"arithmetic", "integer|simulated", FLAGS_TRAIN, OPTION, 0, "of a quantized forward pass (integer)"},
    {"batch-norm", "fold|live", FLAGS_TRAIN, OPTION, 0, "(fold; for a float model, live)"},
    {"backward", "bf16|fp32", FLAGS_TRAIN, OPTION, 0, "of the backward products, where a device has bf16 (bf16)"},
    {"loss", "NAME", FLAGS_LOSS, OPTION, 0, "cross-entropy, or after a final Softmax cross-entropy-probabilities"},
    {"ref-samples", "N|all", FLAGS_VERIFY, OPTION, 0, "how many samples to compare with the reference kernels (8)"},
    {"dump", "DIR", FLAGS_VERIFY, OPTION, 0, "write the first mismatch of each failed check there, as .npz"},
    {"tolerance", "X", FLAGS_VERIFY, OPTION, 0, "for mean losses that need not be equal (0.005)"},
    {"device", "NAME", 0, OPTION, 0, "auto, cuda[:N], opencl[:N], cpu or ref (auto)"},
    {"threads", "N", 0, OPTION, 0, "for cpu, and for decoding images (all cores)"},
    {"batch", "N", 0, OPTION, 0, "samples at a time (128)"},
    {"seed", "N", 0, OPTION, 0, "for the order of samples (0)"},
    {"json", NULL, 0, SWITCH, AT(json), "print the result as one JSON object"},
    {"quiet", NULL, 0, SWITCH, AT(quiet), "show no progress"},
    {"help", NULL, 0, SWITCH, AT(help), "show this"},
};

static bool takes(const command *which, const flag *f) { return !f->groups || f->groups & which->flags; }

void print_flags(const command *which) {
    for (const flag *f = flags; f < flags + COUNTOF(flags); f++) {
        char left[48];
        snprintf(left, sizeof left, "--%s %s", f->name, f->value ? f->value : "");
        if (takes(which, f)) printf("  %-31s %s\n", left, f->help);
    }
}

__attribute__((format(printf, 1, 2))) static bool refuse(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("quench: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    return false;
}

/* Two commands may give one name different meanings. */
static const flag *find_flag(const command *which, const char *argument) {
    if (strcmp(argument, "-o") == 0) argument = "--output";
    if (strcmp(argument, "-h") == 0) argument = "--help";
    const size_t length = strcspn(argument + 2, "=");
    for (const flag *f = flags; argument[1] == '-' && f < flags + COUNTOF(flags); f++)
        if (takes(which, f) && strlen(f->name) == length && strncmp(f->name, argument + 2, length) == 0) return f;
    return NULL;
}

static const char **text_field(invocation *call, const flag *f) { return (const char **)((char *)call + f->field); }

static bool add_skip_pattern(invocation *call, const char *pattern) {
    const size_t used = call->skip ? strlen(call->skip) : 0, added = strlen(pattern) + sizeof ",";
    char *list = realloc(call->skip, used + added);
    if (!list) return refuse("out of memory");
    call->skip = list;
    snprintf(list + used, added, "%s,", pattern);
    return qn_options_set(call->options, "skip", list) == QN_OK || refuse("%s", qn_last_error());
}

static bool store(invocation *call, const flag *f, const char *value) {
    if (f->kind == SKIP_OPTION) return add_skip_pattern(call, value ? value : "");
    if (f->kind == SWITCH) *(bool *)((char *)call + f->field) = true;
    if (f->kind == FIELD || f->kind == REQUIRED_FIELD) *text_field(call, f) = value;
    if (!value) value = "true";
    if (((f->kind == OPTION || f->kind == DATA_OPTION) && qn_options_set(call->options, f->name, value) != QN_OK) ||
        (f->kind == OPTION && qn_options_set(call->eval_options, f->name, value) != QN_OK))
        return refuse("--%s", qn_last_error());
    if (f->kind != EVAL_OPTION) return true;
    call->eval_flag = f->name;
    return qn_options_set(call->eval_options, f->name + strlen("eval-"), value) == QN_OK ||
           refuse("--eval-%s", qn_last_error());
}

/* Long work must not end in a file that cannot be written. */
static bool check_output(const char *path) {
    char folder[4096];
    const char *slash = strrchr(path, '/');
    struct stat status;
    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - path) + 1 : 1, slash ? path : ".");
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) return refuse("%s: cannot write: it is a folder", path);
    return access(folder, W_OK) == 0 || refuse("%s: cannot write: %s", path, strerror(errno));
}

static bool check_complete(invocation *call, const command *which) {
    if (call->file_count < which->least_files)
        return refuse("a model is missing; usage: quench %s %s", which->name, which->usage);
    for (const flag *f = flags; f < flags + COUNTOF(flags); f++)
        if (f->kind == REQUIRED_FIELD && takes(which, f) && !*text_field(call, f))
            return refuse("--%s is missing; usage: quench %s %s", f->name, which->name, which->usage);
    if (call->eval_flag && !call->eval_data_path) return refuse("--%s needs --eval-data", call->eval_flag);
    if (call->format && strcmp(call->format, "qdq") != 0 && strcmp(call->format, "int8") != 0 &&
        strcmp(call->format, "mobile") != 0)
        return refuse("--format: '%s' is not one of qdq|int8|mobile", call->format);
    return !call->output || check_output(call->output);
}

bool parse_arguments(invocation *call, const command *which, int count, char **arguments) {
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (argument[0] != '-' || !argument[1]) {
            if (call->file_count == which->most_files)
                return refuse("unexpected argument '%s'; usage: quench %s %s", argument, which->name, which->usage);
            call->file[call->file_count++] = argument;
            continue;
        }
        const flag *f = find_flag(which, argument);
        if (!f) return refuse("%s has no flag %s; 'quench %s --help' lists them", which->name, argument, which->name);
        const char *value = strchr(argument, '=') ? strchr(argument, '=') + 1 : NULL;
        if (!f->value && value) return refuse("--%s takes no value", f->name);
        if (f->value && !value && i + 1 < count && strncmp(arguments[i + 1], "--", 2) != 0) value = arguments[++i];
        if (f->value && !value) return refuse("--%s needs a value: %s", f->name, f->value);
        if (!store(call, f, value)) return false;
    }
    return call->help || check_complete(call, which);
}
