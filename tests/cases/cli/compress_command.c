/* `quench compress`, and compressing float weights. */
#include <sys/stat.h>

#include "harness/allocations.h"
#include "harness/program.h"

static double file_size(const char *path) {
    struct stat status;
    CHECK(stat(path, &status) == 0);
    return (double)status.st_size;
}

/* Each group of 8 holds the same pattern times its own power of 16, so any other grouping loses the small ones. */
QN_DEVICE_TEST(CompressFloat, GroupsAlongTheAxesThatAreSummed) {
    static const struct {
        const char *x, *layer;
        int columns;
    } rows[] = {
        {"x[1,4,2,2]", "Conv x w[3,4,2,2]", 1},
        {"x[1,16]", "Gemm x w[3,16] transB=1", 1},
        {"x[1,16]", "Gemm x w[16,3]", 3},
        {"x[2,1,16]", "MatMul x w[2,16,2]", 2},
    };
    static const float pattern[] = {-8, 7, 1, -3, 0, 5, 2, -6};
    qn_context *context = qn_test_context(device_name);
    for (int r = 0; r < QN_COUNTOF(rows); r++) {
        const qn_model *model = qn_test_model(qn_test_format("input %s; y = %s", rows[r].x, rows[r].layer));
        const qn_tensor *w = qn_test_initializer(model, "w");
        for (int i = 0, columns = rows[r].columns; i < qn_tensor_count(w); i++)
            ((float *)w->values)[i] = ldexpf(pattern[i / columns % 8], -4 * (i / columns / 8 * columns + i % columns));
        const qn_model *compressed = qn_test_apply(model, "compress", "weight-bits=4 group-size=8");
        CHECK_EQ(qn_test_initializer(compressed, "w.groups.codes")->type, QN_I4);
        CHECK_EQ(qn_test_largest_gap(qn_test_read(context, compressed, qn_test_data(rows[r].x), "w"), w), 0);
    }
}

QN_DEVICE_TEST(CompressFloat, StaysWithinHalfAStepOfEachChannel) {
    static const char *const weights[] = {"w = Identity v[4,32]*1", "w = Cast v:float16[4,32]*1 to=1"};
    qn_context *context = qn_test_context(device_name);
    const qn_data *inputs = qn_test_data("x[2,32]");
    for (int i = 0; i < 4; i++) {
        const qn_model *model =
            qn_test_model(qn_test_format("input x[?,32]; %s; y = Gemm x w transB=1", weights[i / 2]));
        const qn_model *compressed = qn_test_apply(model, "compress", i % 2 ? "weight-bits=4" : "weight-bits=8");
        const double gap = qn_test_largest_gap(qn_test_read(context, compressed, inputs, "w"),
                                               qn_test_read(context, model, inputs, "w"));
        CHECK_THAT(gap > 0 && gap <= (i % 2 ? 1.0 / 15 : 1.0 / 255), "row %d is off by %g", i, gap);
        CHECK_EQ(qn_tensor_count(qn_test_initializer(compressed, "w.scale")), 4);
    }
}

QN_TEST(CompressFloat, RaisesTheOperatorSetOnlyForInt4) {
    qn_model *model = qn_test_model("input x[2,8]; g = Gemm x w[8,8]; y = ReduceMean g axes=1");
    model->graph->header.opset = 13;
    const qn_model *wide = qn_test_apply(model, "compress", "weight-bits=8"),
                   *narrow = qn_test_apply(model, "compress", "weight-bits=4");
    CHECK(wide->graph->header.opset == 13 && qn_test_node(wide, "/y")->attributes);
    CHECK(narrow->graph->header.opset == 21 && !qn_test_node(narrow, "/y")->attributes);
    CHECK_EQ(qn_tensor_get(qn_test_node(narrow, "/y")->in[1]->data, 0), 1);
}

QN_TEST(CompressCommand, ListsWhatBecameOfEachTensor) {
    CHECK_OK(qn_model_save(
        qn_test_model("input x[?,16]; a = Gemm x shared[16,16]; b = Gemm a shared; c = Gemm b kept[16,12];"
                      "d = Gemm c odd[12,2]; e = Gemm d tiny[2,4];"
                      "q = FakeQuantize sign[4,4] l[]{0} h[]{1} l h levels=2; y = Gemm e q"),
        qn_test_temp_path("in.onnx")));
    const char *line = "compress @in.onnx -o @out.onnx --weight-bits 4 --group-size 8 --skip /c";
    const qn_result *result = qn_test_quench_json(0, line);
    CHECK_NUMBER(result, "weights", 5);
    CHECK_NUMBER(result, "compressed", 2);
    CHECK_TEXT(result, "weights.1.type", "int4");
    CHECK_NUMBER(result, "weights.1.group_size", 8);
    CHECK_TEXT(result, "weights.2.reason", "it is skipped");
    CHECK(isnan(qn_result_number(result, "weights.3.group_size")));
    CHECK_CONTAINS(qn_result_text(result, "weights.4.reason"), "more than its codes save");
    CHECK_NUMBER(result, "bytes_before", 4 * (256 + 192 + 24 + 8 + 16 + 2));
    CHECK_NUMBER(result, "bytes_after", (128 + 32 * 8 + 16) + (12 + 2 * 8) + 4 * (192 + 8 + 16 + 2));
    const char *said = qn_test_quench(0, line).out;
    CHECK_CONTAINS(said, "unchanged   2 levels  sign: only 3 to 256 levels");
    CHECK_CONTAINS(said, qn_test_format("%.0f bytes, from %.0f", file_size(qn_test_temp_path("out.onnx")),
                                        file_size(qn_test_temp_path("in.onnx"))));
    qn_test_outputs(qn_test_context("cpu"), qn_test_load(qn_test_temp_path("out.onnx")), qn_test_data("x[1,16]"));
    CHECK_CONTAINS(qn_test_quench(0, "inspect @out.onnx").out, "Gemm");
}

QN_TEST(CompressCommand, PacksProductsAndTellsEachTensorsError) {
    const qn_model *model =
        qn_test_model("input x[?,2,40]; a = MatMul x shared[40,40]; b = MatMul a shared; f = Flatten b;"
                      "c = Gemm f rows[32,80] bias[32] transB=1; y = Gemm c scaled[32,3] alpha=2");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("in.onnx")));
    const char *line = "compress @in.onnx -o @out.onnx --weight-bits 4 --group-size 16";
    const qn_result *result = qn_test_quench_json(0, line);
    const qn_model *compressed = qn_test_load(qn_test_temp_path("out.onnx"));
    qn_context *context = qn_test_context("cpu");
    const qn_data *inputs = qn_test_data("x[3,2,40]");
    CHECK_NUMBER(result, "compressed", 3);
    CHECK_TEXT(result, "weights.0.name", "shared");
    CHECK_NUMBER(result, "weights.1.packed", 1);
    CHECK_NUMBER(result, "weights.2.packed", 0);
    CHECK_EQ(qn_test_count_nodes(compressed, "MatMulNBits"), 3);
    CHECK(qn_test_node(compressed, "/a")->in[1] == qn_test_node(compressed, "/b")->in[1]);
    CHECK(qn_test_relative_gap(qn_test_read(context, compressed, inputs, "y"),
                               qn_test_read(context, model, inputs, "y")) < 0.2);
    const qn_model *prepared = qn_test_apply(model, "prepare", "activations=float weight-bits=4 group-size=16");
    const double errors[] = {qn_test_relative_gap(qn_test_read(context, prepared, inputs, "rows.quantized"),
                                                  qn_test_initializer(model, "rows")),
                             qn_test_relative_gap(qn_test_read(context, compressed, inputs, "scaled"),
                                                  qn_test_initializer(model, "scaled"))};
    CHECK(errors[0] > 0.03 && fabs(qn_result_number(result, "weights.1.error") - errors[0]) < 1e-6);
    CHECK(errors[1] > 0.03 && fabs(qn_result_number(result, "weights.2.error") - errors[1]) < 1e-6);
    CHECK_CONTAINS(qn_test_quench(0, line).out,
                   qn_test_format("rows, in groups of 16, packed, error %.2f%%", 100 * errors[0]));
    const qn_model *trained = qn_test_trained(NULL, context, compressed, qn_test_classes("x[4,2,40]", 3), "steps=1");
    CHECK(!qn_tensor_equal(qn_test_initializer(trained, "bias"), qn_test_initializer(model, "bias")));
    CHECK(qn_tensor_equal(qn_test_initializer(trained, "rows.scale"), qn_test_initializer(compressed, "rows.scale")));
    CHECK_NUMBER(qn_test_quench_json(0, qn_test_format("%s --target openvino", line)), "weights.0.packed", 0);
}

QN_TEST(CompressCommand, SaysWhatIsWrong) {
    qn_test_write_small_job(4);
    CHECK_CONTAINS(qn_test_quench(0, "compress @net.onnx -o @out.onnx").out, "that --weight-bits asks for");
    CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("net.onnx")));
    CHECK_CONTAINS(qn_test_quench(2, "compress @net.onnx -o @out.onnx --weight-bits 5").err, "8 or 4");
    CHECK_CONTAINS(qn_test_quench(2, "compress @net.onnx -o @out.onnx --group-size 8").err, "needs weight-bits");
    qn_test_quench(0, "prepare @net.onnx -o @prepared.onnx");
    CHECK_CONTAINS(qn_test_quench(2, "compress @prepared.onnx -o @out.onnx").err, "prepared.onnx: cannot compress");
    CHECK_OK(qn_model_save(qn_test_model("input x[1,8]; y = Gemm x w[8,1]{1,nan}"), qn_test_temp_path("nan.onnx")));
    CHECK_CONTAINS(qn_test_quench(2, "compress @nan.onnx -o @out.onnx --weight-bits 8").err,
                   "nan.onnx: Gemm '/y': 'w' holds NaN");
}

QN_TEST(CompressCommand, ShrinksTheSampleConvnet) {
    qn_test_quench(0, "compress sample:models/convnet.onnx -o @out.onnx --weight-bits 8");
    CHECK(file_size(qn_test_sample_path("models/convnet.onnx")) >= 3.5 * file_size(qn_test_temp_path("out.onnx")));
}

static qn_status compress_and_compare(const qn_model *model, const qn_options *options) {
    qn_model *copy = NULL;
    qn_status status = qn_model_clone(&copy, model);
    if (status == QN_OK) status = qn_model_apply(copy, "openvino_remove_casts", NULL);
    if (status == QN_OK) status = qn_model_compress(NULL, copy, options);
    if (status == QN_OK) status = qn_model_compare(NULL, copy, copy, NULL);
    qn_model_destroy(copy);
    return status;
}

QN_TEST(Failure, OfAnyAllocationWhileCompressingIsReported) {
    const qn_model *model =
        qn_test_model("input x[1,16]; w = Cast h:float16[16,16] to=1; a = Gemm x w; b = Gemm a u[16,2];"
                      "q = FakeQuantize v[2,2] l[]{-127} m[]{128} l m levels=256; y = Gemm b q");
    const qn_options *options = qn_test_options("weight-bits=4 group-size=8 model-type=float16");
    const long before = qn_test_allocations();
    CHECK_OK(compress_and_compare(model, options));
    for (long point = qn_test_allocations() - before; point > 0; point--) {
        qn_test_refuse_allocation(qn_test_allocations() + point);
        const qn_status status = compress_and_compare(model, options);
        qn_test_refuse_allocation(0);
        CHECK_THAT(status == QN_ERR_NO_MEMORY, "failure %ld gave status %d: %s", point, status, qn_last_error());
    }
}
