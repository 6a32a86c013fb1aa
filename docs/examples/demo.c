/* Builds a small convolutional network, trains it on Fashion-MNIST, quantizes it with training, and verifies it. */
#include <math.h>
#include <quench/quench.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { TEXT_SIZE = 4096, MOST_WEIGHTS = 32 * 7 * 7 * 10 };

static void check(qn_status status) {
    if (status == QN_OK) return;
    fprintf(stderr, "demo: %s\n", qn_last_error());
    exit(EXIT_FAILURE);
}

/* A tensor named layer + part, filled with `centre` plus uniform noise of up to `spread`. */
static void add_parameter(char name[TEXT_SIZE], qn_model *model, const char *layer, const char *part, int rank,
                          const int64_t *dims, float centre, float spread) {
    static float values[MOST_WEIGHTS];
    static uint32_t state = 1;
    for (int i = 0; i < MOST_WEIGHTS; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = centre + spread * ((float)(state >> 8) / (1 << 23) - 1);
    }
    qn_tensor *tensor = NULL;
    snprintf(name, TEXT_SIZE, "%s.%s", layer, part);
    check(qn_tensor_create(&tensor, QN_F32, rank, dims, values));
    check(qn_model_add_initializer(model, name, tensor));
    qn_tensor_destroy(tensor);
}

/* Convolution, batch norm, ReLU and pooling, from the tensor x to the tensor y. */
static void add_block(qn_model *model, const char *x, const char *y, int64_t inputs, int64_t outputs) {
    char w[TEXT_SIZE], norm[4][TEXT_SIZE], step[3][TEXT_SIZE];
    static const char *const parts[] = {"gamma", "beta", "mean", "variance"}, *const steps[] = {"conv", "norm", "relu"};
    add_parameter(w, model, y, "weight", 4, (int64_t[]){outputs, inputs, 3, 3}, 0, sqrtf(1.0F / (float)(9 * inputs)));
    for (int i = 0; i < 4; i++) add_parameter(norm[i], model, y, parts[i], 1, &outputs, i == 0 || i == 3, 0);
    for (int i = 0; i < 3; i++) snprintf(step[i], TEXT_SIZE, "%s.%s", y, steps[i]);
    check(qn_model_add_node(model, "Conv", NULL, NAMES(x, w), NAMES(step[0]), "pads=1,1,1,1"));
    check(qn_model_add_node(model, "BatchNormalization", NULL, NAMES(step[0], norm[0], norm[1], norm[2], norm[3]),
                            NAMES(step[1]), NULL));
    check(qn_model_add_node(model, "Relu", NULL, NAMES(step[1]), NAMES(step[2]), NULL));
    check(qn_model_add_node(model, "MaxPool", NULL, NAMES(step[2]), NAMES(y), "kernel_shape=2,2 strides=2,2"));
}

static qn_model *build_network(void) {
    qn_model *model = NULL;
    char w[TEXT_SIZE], bias[TEXT_SIZE];
    check(qn_model_create(&model, 17));
    check(qn_model_add_input(model, "image", QN_F32, 4, (int64_t[]){-1, 1, 28, 28}));
    add_block(model, "image", "block1", 1, 16);
    add_block(model, "block1", "block2", 16, 32);
    check(qn_model_add_node(model, "Flatten", NULL, NAMES("block2"), NAMES("features"), NULL));
    add_parameter(w, model, "head", "weight", 2, (int64_t[]){10, 32 * 7 * 7}, 0, 0.02F);
    add_parameter(bias, model, "head", "bias", 1, (int64_t[]){10}, 0, 0);
    check(qn_model_add_node(model, "Gemm", "head", NAMES("features", w, bias), NAMES("logits"), "transB=1"));
    check(qn_model_add_output(model, "logits"));
    return model;
}

static void show_event(const qn_result *event, void *user) {
    (void)user;
    if (strcmp(qn_result_text(event, "kind"), "note") == 0) {
        fprintf(stderr, "%s\n", qn_result_text(event, "message"));
        return;
    }
    const double done = qn_result_number(event, "done"), total = qn_result_number(event, "total");
    const double loss = qn_result_number(event, "loss");
    const bool is_terminal = isatty(STDERR_FILENO); /* a log gets only the last line of each stage */
    if (!is_terminal && done < total) return;
    fprintf(stderr, "%s%-22s %5.0f/%-5.0f %3.0f s left", is_terminal ? "\r" : "", qn_result_text(event, "stage"), done,
            total, qn_result_number(event, "seconds_left"));
    if (!isnan(loss)) fprintf(stderr, "  loss %.4f", loss);
    if (done == total) fputc('\n', stderr);
}

static const char *join(char path[TEXT_SIZE], const char *folder, const char *name) {
    snprintf(path, TEXT_SIZE, "%s/%s", folder, name);
    return path;
}

static void print_model(const char *kind, double top1, const char *path) {
    struct stat file;
    printf("%-5s  top-1 %.2f%%  %6lld bytes  %s\n", kind, 100 * top1, stat(path, &file) ? 0 : (long long)file.st_size,
           path);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: quench_demo FASHION_MNIST_FOLDER OUTPUT_FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    char path[TEXT_SIZE], float_path[TEXT_SIZE], int8_path[TEXT_SIZE];
    qn_data *training = NULL, *test = NULL;
    qn_options *options = NULL;
    qn_context *context = NULL;
    qn_result *result = NULL;
    qn_model *model = build_network();
    check(qn_data_load(&training, join(path, argv[1], "train-images-idx3-ubyte.gz"), NULL));
    check(qn_data_load(&test, join(path, argv[1], "t10k-images-idx3-ubyte.gz"), NULL));
    check(qn_context_create(&context, NULL, show_event, NULL));
    check(qn_options_create(&options));

    check(qn_options_set(options, "steps", "900"));
    check(qn_options_set(options, "lr", "0.003"));
    check(qn_train(NULL, context, model, training, options));
    check(qn_model_save(model, join(float_path, argv[2], "float.onnx")));

    check(qn_options_set(options, "steps", "200"));
    check(qn_options_set(options, "lr", NULL));
    check(qn_quantize(&result, context, model, training, test, join(int8_path, argv[2], "int8.onnx"), options));

    const int ok = qn_result_number(result, "verify.ok") == 1;
    printf("\nFashion-MNIST, %.0f test images, on %s\n", qn_result_number(result, "int8.samples"),
           qn_result_text(result, "device"));
    print_model("float", qn_result_number(result, "float.top1"), float_path);
    print_model("int8", qn_result_number(result, "int8.top1"), int8_path);
    if (ok)
        printf("parity: PASSED. The int8 file computes what was trained: %.0f values equal, loss gap %g.\n",
               qn_result_number(result, "verify.freeze.values"), qn_result_number(result, "verify.freeze.loss_gap"));
    else
        printf("parity: FAILED\n%s\n", qn_result_json(result));

    qn_result_destroy(result);
    qn_options_destroy(options);
    qn_context_destroy(context);
    qn_data_destroy(test);
    qn_data_destroy(training);
    qn_model_destroy(model);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
