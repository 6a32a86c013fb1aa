#include "base/option_table.h"

#define MANY 1e15

/* Sets of commands. */
#define PREPARES "quantize|prepare|bench"
#define CALIBRATES "quantize|calibrate"
#define TRAINS "quantize|train"
#define TIMES_OR_TRAINS TRAINS "|bench"
#define VERIFIES "quantize|verify"
#define READS_DATA "quantize|calibrate|train|eval|verify"
#define READS_PIXELS READS_DATA "|run"
#define EVERY_COMMAND READS_PIXELS "|prepare|freeze|export|compress|inspect|bench|devices|selftest"

/* What act-range and weight-range have in common. */
#define SCALES                                                                                                         \
    { "learned|observed", QN_FEATURE_MIXED_WIDTHS, "a learned or observed range" }
#define THRESHOLDS "abs_max|range_abs_max|moving_average_abs_max"
#define RANGE_RULE "observed, or learned below 8 bits; or else abs_max"

/* In the order of the help. */
static const qn_option table[] = {
    /* Data. */
    {"labels", QN_OPTION_FILE, READS_DATA,
     .help =
         "the labels of --data, unless they are inside it or beside it: an array, a text file, or a folder of masks"},
    {"ignore-label", QN_OPTION_INTEGER, TRAINS "|eval|verify",
     .help = "pixels or tokens with this label do not count, nor do those with a negative one", .least = -1e9,
     .most = 1e9, .default_rule = "255, unless that is a class", .is_in_checkpoint = true},
    {"shift-labels", QN_OPTION_BOOLEAN, TRAINS "|eval|verify",
     .help = "a token's scores are for the next token's label", .default_rule = "if the labels are a copy of the ids",
     .is_in_checkpoint = true},
    {"limit", QN_OPTION_INTEGER, READS_DATA, .help = "use only the first N samples of --data", .least = 1,
     .most = MANY},
    {"preprocess", QN_OPTION_CHOICE, READS_PIXELS,
     .help = "pixels: divide by 255, keep as stored, or resize 256, crop 224 and normalize as for ImageNet",
     .choices = "0-1|0-255|imagenet", .is_in_checkpoint = true},
    {"resize", QN_OPTION_SIZE, READS_PIXELS, .help = "images: bring the short side to N, or both sides to HxW",
     .least = 1, .most = 16384, .is_in_checkpoint = true},
    {"crop", QN_OPTION_SIZE, READS_PIXELS, .help = "images: then keep the centre", .least = 1, .most = 16384,
     .choices = "none", .default_rule = "the model's size", .is_in_checkpoint = true},
    {"letterbox", QN_OPTION_BOOLEAN, READS_PIXELS,
     .help = "images: scale them to fit the model's size or --resize, and pad the rest", .is_in_checkpoint = true},
    {"pad-value", QN_OPTION_INTEGER, READS_PIXELS, .help = "the grey of --letterbox", .least = 0, .most = 255,
     .default_value = "114", .is_in_checkpoint = true},
    {"pad-at", QN_OPTION_CHOICE, READS_PIXELS,
     .help = "where --letterbox pads: on both sides, or at the bottom and the right", .choices = "both|end",
     .default_value = "both", .is_in_checkpoint = true},
    {"bgr", QN_OPTION_BOOLEAN, READS_PIXELS, .help = "images: give the model blue, green and red, in that order",
     .is_in_checkpoint = true},
    {"filter", QN_OPTION_CHOICE, READS_PIXELS, .help = "images: the filter that resizes them",
     .choices = "bilinear|bicubic|lanczos", .default_value = "bilinear", .is_in_checkpoint = true},
    {"mean", QN_OPTION_PER_CHANNEL, READS_PIXELS, .help = "pixels: bring them to 0 to 1, and subtract this", .least = 0,
     .most = 1, .default_rule = "0, or that of --preprocess", .is_in_checkpoint = true},
    {"std", QN_OPTION_PER_CHANNEL, READS_PIXELS, .help = "pixels: then divide by this", .least = 1e-6, .most = 10,
     .default_rule = "1, or that of --preprocess", .is_in_checkpoint = true},

    /* The whole job of `quantize`. */
    {"save-prepared", QN_OPTION_FILE, "quantize", .help = "also write the prepared model, for 'quench verify'",
     .is_incidental = true},
    {"max-drop", QN_OPTION_REAL, "quantize",
     .help = "fail if top-1, mean IoU or R^2 falls, or perplexity rises, by more than this fraction", .least = -1,
     .most = 1, .default_rule = "0.01, or 0.05 of perplexity, beyond noise"},
    {"search", QN_OPTION_BOOLEAN, "quantize", .help = "try what it takes to pass the gate", .is_incidental = true},
    {"search-seconds", QN_OPTION_REAL, "quantize", .help = "after this long, the search takes the best that it has",
     .least = 0, .most = 1e9, .default_value = "1800", .is_incidental = true},
    {"save-config", QN_OPTION_FILE, "quantize", .help = "write the settings that repeat the result",
     .default_rule = "with --search, OUT.yaml", .is_incidental = true},

    /* Placing quantizers. */
    {"target", QN_OPTION_CHOICE, PREPARES "|export", .help = "the runtime that is to run the model"},
    {"activations", QN_OPTION_CHOICE, PREPARES,
     .help = "quantize them by calibrated ranges or by each run's own, or quantize only the weights",
     .choices = "static", .default_value = "static",
     .groups = {{"dynamic", QN_FEATURE_DYNAMIC, "dynamic quantization"},
                {"float", QN_FEATURE_WEIGHT_ONLY, "weight-only quantization"}}},
    {"op-types", QN_OPTION_LIST, PREPARES, .help = "quantize only these operators, such as conv2d,mul,pool2d"},
    {"skip", QN_OPTION_PATTERNS, PREPARES "|compress",
     .help = "leave in float the nodes whose name holds this; may be repeated"},
    {"act-range", QN_OPTION_CHOICE, PREPARES, .help = "how the range of an activation is found",
     .default_rule = RANGE_RULE, .groups = {SCALES, {THRESHOLDS, QN_FEATURE_THRESHOLDS, "this act-range"}}},
    {"weight-range", QN_OPTION_CHOICE, PREPARES, .help = "how the range of a weight is found",
     .default_rule = RANGE_RULE,
     .groups = {SCALES, {THRESHOLDS "|channel_wise_abs_max", QN_FEATURE_THRESHOLDS, "this weight-range"}}},
    {"window-size", QN_OPTION_INTEGER, PREPARES, .help = "steps that range_abs_max looks back", .least = 1,
     .most = 1 << 24, .default_value = "10000", .needs = QN_FEATURE_THRESHOLDS},
    {"moving-rate", QN_OPTION_REAL, PREPARES, .help = "how much of the old range moving_average_abs_max keeps",
     .least = 0, .most = 1, .default_value = "0.9", .needs = QN_FEATURE_THRESHOLDS},
    {"rounding", QN_OPTION_CHOICE, PREPARES, .help = "where ties go", .choices = "away|even",
     .default_rule = "away, or even in the linear form of the quantizers", .needs = QN_FEATURE_THRESHOLDS},
    {"act-bits", QN_OPTION_INTEGER, PREPARES,
     .help = "of the inputs of Conv and Gemm: 2 to 8, or to 16 if the target allows", .least = 2, .most = 16,
     .default_value = "8"},
    {"weight-bits", QN_OPTION_INTEGER, PREPARES "|compress",
     .help = "2 to 8, or to 16 if the target allows. compress takes 8 or 4, and quantizes float weights only if this "
             "is given",
     .least = 2, .most = 16, .default_value = "8"},
    {"group-size", QN_OPTION_INTEGER, PREPARES "|compress",
     .help = "with float activations, and for compress: give each N weights a scale", .least = 2, .most = 1 << 30,
     .default_rule = "32; compress: one for each output channel"},
    {"layer-act-bits", QN_OPTION_MAPPING, PREPARES, .help = "act-bits of the layers whose name holds a pattern",
     .needs = QN_FEATURE_MIXED_WIDTHS},
    {"layer-weight-bits", QN_OPTION_MAPPING, PREPARES, .help = "weight-bits of the layers whose name holds a pattern",
     .needs = QN_FEATURE_MIXED_WIDTHS},
    {"reduce-range", QN_OPTION_BOOLEAN, PREPARES, .help = "at most 7-bit weights, in every layer"},

    /* Post-training quantization (PTQ). */
    {"calib-samples", QN_OPTION_INTEGER, CALIBRATES, .help = "calibrate on the first N samples", .least = 1,
     .most = MANY, .default_value = "512", .is_in_checkpoint = true},
    {"calibrator", QN_OPTION_CHOICE, CALIBRATES, .help = "how post-training quantization (PTQ) finds ranges",
     .choices = "minmax|kl|percentile|mse|avg|emd", .default_rule = "suits the target; mostly mse",
     .needs = QN_FEATURE_CALIBRATORS, .is_in_checkpoint = true},
    {"percentile", QN_OPTION_REAL, CALIBRATES,
     .help = "the percentage of values that the calibrator 'percentile' keeps", .least = 50, .most = 100,
     .default_value = "99.999", .needs = QN_FEATURE_CALIBRATORS, .is_in_checkpoint = true},
    {"equalize", QN_OPTION_BOOLEAN, CALIBRATES, .help = "bring the channels that share a scale to like ranges",
     .default_rule = "if it helps", .needs = QN_FEATURE_EQUALIZATION},
    {"float-attention", QN_OPTION_BOOLEAN, CALIBRATES,
     .help = "do not round attention weights that are spread too thin for 8 bits", .default_rule = "if it helps",
     .needs = QN_FEATURE_EQUALIZATION},
    {"bias-correction", QN_OPTION_BOOLEAN, CALIBRATES "|freeze",
     .help = "keep each layer's mean output; for a target without calibrators, the weights' mean and deviation",
     .default_rule = "if it helps; without calibrators, off"},
    {"reconstruct", QN_OPTION_CHOICE, CALIBRATES,
     .help = "round weights so that each layer keeps its outputs; or then also learn the rounding block by block",
     .choices = "layers|blocks", .needs = QN_FEATURE_MIXED_WIDTHS, .is_in_checkpoint = true},
    {"reconstruct-steps", QN_OPTION_INTEGER, CALIBRATES, .help = "how many steps each block learns for", .least = 1,
     .most = 1e9, .default_value = "200", .needs = QN_FEATURE_MIXED_WIDTHS, .is_in_checkpoint = true},

    /* Training: of a float model, or quantization-aware (QAT). */
    {"steps", QN_OPTION_INTEGER, TIMES_OR_TRAINS,
     .help = "how many steps to train; of a quantized model, this is quantization-aware training (QAT)", .least = 0,
     .most = 1e9},
    {"epochs", QN_OPTION_INTEGER, TRAINS, .help = "or how many passes over the data", .least = 0, .most = 1e6,
     .default_rule = "quantize: 0, train: 1"},
    {"accumulate", QN_OPTION_INTEGER, TRAINS, .help = "batches in each step, whose gradients are averaged", .least = 1,
     .most = 1 << 16, .default_value = "1", .is_in_checkpoint = true},
    {"lr", QN_OPTION_REAL, TIMES_OR_TRAINS, .help = "learning rate", .least = 0, .most = 1e6,
     .default_rule = "suits the optimizer, the bit width and the model"},
    {"optimizer", QN_OPTION_CHOICE, TIMES_OR_TRAINS, .help = "how gradients update the parameters",
     .choices = "adam|sgd", .default_value = "adam"},
    {"momentum", QN_OPTION_REAL, TIMES_OR_TRAINS, .help = "SGD's momentum, or Adam's beta1", .least = 0, .most = 0.9999,
     .default_value = "0.9"},
    {"weight-decay", QN_OPTION_REAL, TIMES_OR_TRAINS, .help = "on weights, not on biases or batch norm", .least = 0,
     .most = 1e6, .default_value = "0"},
    {"schedule", QN_OPTION_CHOICE, TIMES_OR_TRAINS, .help = "of the learning rate", .choices = "cosine|constant",
     .default_value = "cosine"},
    {"warmup", QN_OPTION_INTEGER, TRAINS, .help = "steps over which the learning rate rises", .least = 0, .most = 1e9,
     .default_rule = "a tenth of QAT at the default rate; else 0", .is_in_checkpoint = true},
    {"validation-samples", QN_OPTION_INTEGER, TRAINS,
     .help = "keep N of --data out of QAT, and undo it if it does harm on them; with 0 it is never undone", .least = 0,
     .most = 1e9, .default_rule = "quantize: the evaluation samples; train: a tenth, unless --lr is given"},
    {"arithmetic", QN_OPTION_CHOICE, TIMES_OR_TRAINS, .help = "of the forward pass of QAT",
     .choices = "integer|simulated", .default_value = "integer"},
    {"batch-norm", QN_OPTION_CHOICE, TIMES_OR_TRAINS,
     .help = "fold it into the weights, or train it on each batch's statistics", .choices = "fold|live",
     .default_rule = "fold; for a float model, live"},
    {"distill", QN_OPTION_BOOLEAN, TIMES_OR_TRAINS,
     .help = "also learn the float model's outputs; without labels, only those"},
    {"backward", QN_OPTION_CHOICE, TIMES_OR_TRAINS,
     .help = "on tensor cores: products of gradients in bf16 and of a teacher in TF32, or all in fp32",
     .choices = "bf16|fp32", .default_value = "bf16"},
    {"checkpoint", QN_OPTION_FILE, TRAINS,
     .help = "save the state of training there, also on SIGINT, SIGTERM and SIGHUP", .is_incidental = true},
    {"checkpoint-every", QN_OPTION_INTEGER, TRAINS, .help = "steps between checkpoints", .least = 1, .most = 1e9,
     .default_value = "1000", .is_incidental = true},
    {"resume", QN_OPTION_BOOLEAN, TRAINS, .help = "go on from the checkpoint, if there is one yet",
     .is_incidental = true},
    {"loss", QN_OPTION_CHOICE, TRAINS "|eval|verify", .help = "what training lowers and evaluation measures",
     .default_rule = "suits the labels and the output", .is_in_checkpoint = true},

    /* Verification. */
    {"report", QN_OPTION_FILE, VERIFIES, .help = "write an HTML report, with each layer's sensitivity",
     .is_incidental = true},
    {"sensitivity-runs", QN_OPTION_INTEGER, VERIFIES,
     .help = "how often the report may run the model to try its layers; trying all of them takes two runs for each",
     .least = 3, .most = MANY, .choices = "all", .default_value = "400", .is_incidental = true},
    {"verify-samples", QN_OPTION_INTEGER, "quantize", .help = "how many of the evaluation samples to verify on",
     .least = 1, .most = MANY, .choices = "all"},
    {"ref-samples", QN_OPTION_INTEGER, VERIFIES,
     .help = "how many samples to compare with the reference kernels; unless this is given, a large model gets fewer",
     .least = 1, .most = MANY, .choices = "all", .default_value = "8"},
    {"dump", QN_OPTION_FOLDER, VERIFIES, .help = "write the first mismatch of each failed check there, as .npz",
     .is_incidental = true},
    {"runtime-library", QN_OPTION_FILE, VERIFIES, .help = "the library of the target's runtime, to run the file in",
     .default_rule = "the system's"},
    {"tolerance", QN_OPTION_REAL, VERIFIES, .help = "for mean losses that need not be equal", .least = 0, .most = 1e6,
     .default_value = "0.005"},

    /* Tools. */
    {"model-type", QN_OPTION_CHOICE, "compress", .help = "what to dequantize in", .choices = "float32|float16",
     .default_rule = "the weights' own type"},
    {"codes", QN_OPTION_CHOICE, "compress", .help = "of a FakeQuantize", .choices = "signed|unsigned",
     .default_rule = "unsigned if its values are never negative"},
    {"mark", QN_OPTION_LIST, "inspect", .help = "in the drawing, the nodes whose operator or name holds one of these"},
    {"input-shape", QN_OPTION_PATTERNS, "prepare|freeze|export|inspect|bench",
     .help = "the sizes to assume for open axes, as INPUT=1x3x48x320 or AXIS=48; may be repeated",
     .is_incidental = true},
    {"mode", QN_OPTION_CHOICE, "bench", .help = "a step of QAT or of float training, or int8 inference",
     .choices = "qat|float|int8", .default_value = "qat"},
    {"samples", QN_OPTION_INTEGER, "bench", .help = "how many random samples the batches are drawn from", .least = 1,
     .most = 1e9, .default_rule = "one batch"},
    {"bytes", QN_OPTION_BOOLEAN, "bench", .help = "store images as bytes, which loading normalizes, and not as floats"},
    {"profile", QN_OPTION_BOOLEAN, "bench", .help = "list each kernel's time, bytes and operations"},

    /* Every command. */
    {"device", QN_OPTION_TEXT, EVERY_COMMAND, .help = "auto, cuda[:N], opencl[:N], cpu or ref",
     .default_value = "auto"},
    {"threads", QN_OPTION_INTEGER, EVERY_COMMAND, .help = "for cpu, and for loading batches", .least = 1, .most = 1024,
     .default_rule = "all cores"},
    {"resident-share", QN_OPTION_REAL, READS_DATA "|bench",
     .help = "a data set stays on a GPU if it fits this share of the free memory", .least = 0, .most = 0.9,
     .default_value = "0.25", .is_incidental = true},
    {"batch", QN_OPTION_INTEGER, EVERY_COMMAND,
     .help = "samples at a time; unless this is given, a large model gets fewer", .least = 1, .most = 1 << 20,
     .default_value = "128"},
    {"seed", QN_OPTION_INTEGER, EVERY_COMMAND, .help = "for the order of samples", .least = 0, .most = 0x1p63,
     .default_value = "0"},

    /* The API alone. */
    {"distributed", QN_OPTION_BOOLEAN, NULL, .help = "the processes that mpirun started share each job"},
    {"weight-rounding", QN_OPTION_CHOICE, NULL, .help = "whether freezing rounds the weights, or AdaRound has done so",
     .choices = "round|adaround", .default_value = "round"},
    {"remain-weight", QN_OPTION_BOOLEAN, NULL, .help = "when observers become quantizers, leave the weights in float"},
    {"for-test", QN_OPTION_BOOLEAN, NULL, .help = "place quantizers for inference, which do not update their ranges"},
    {"compare", QN_OPTION_CHOICE, NULL, .help = "what qn_model_compare requires to be the same",
     .choices = "operators|values|exact", .default_value = "operators"},
    {"from", QN_OPTION_TEXT, NULL, .help = "the tensor at which qn_model_compare starts"},
};

const qn_option *qn_option_at(int index) { return index < QN_COUNTOF(table) ? &table[index] : NULL; }

int qn_option_count(void) { return QN_COUNTOF(table); }
