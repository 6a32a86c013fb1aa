/* What a binding needs beside the jobs: results in words, and the names of ports and arrays. */
#include "harness/jobs.h"

static const char *summary_of(const char *command, const qn_result *result, const char *output) {
    qn_result *summary = NULL;
    CHECK_OK(qn_summarize(&summary, command, result, NULL, output));
    return qn_result_text(qn_test_own_result(summary), "text");
}

QN_TEST(Summaries, PutAResultIntoWordsAndIntoAPage) {
    const char *path = qn_test_temp_path("int8.onnx");
    qn_result *result = NULL, *page = NULL;
    CHECK_OK(qn_quantize(&result, qn_test_context("cpu"), qn_test_model("input x[?,6]; y = Gemm x w[6,3] b[3]"),
                         qn_test_data("x[8,6]"), NULL, path, NULL));
    const char *text = summary_of("quantize", qn_test_own_result(result), path);
    CHECK_CONTAINS(text, "gate passed: the output error is");
    CHECK_CONTAINS(text, qn_test_format("wrote %s: ", path));
    CHECK(strcmp(summary_of("prepare", NULL, NULL), "") == 0);

    CHECK_OK(qn_render_report(&page, "quantize", result, "folder/net.onnx"));
    CHECK_CONTAINS(qn_result_text(qn_test_own_result(page), "html"), "<h1>net.onnx</h1>");
    CHECK_CONTAINS(qn_result_text(page, "html"), "Float against quantized");
    CHECK_EQ(qn_render_report(&page, "eval", result, NULL), QN_ERR_INVALID);
    CHECK_EQ(qn_summarize(&page, "quantise", result, NULL, NULL), QN_ERR_INVALID);
    CHECK(!page);
}

QN_TEST(Summaries, PortsAndArraysAreListedInOrder) {
    const qn_model *model = qn_test_model("input x[?,6]; y = Gemm x w[6,3] b[3]");
    const qn_data *outputs = qn_test_outputs(qn_test_context("cpu"), model, qn_test_data("x[2,6]"));
    qn_result *ports = NULL;
    CHECK_OK(qn_model_ports(&ports, model));
    CHECK_NUMBER(qn_test_own_result(ports), "inputs", 1);
    CHECK_NUMBER(ports, "inputs.0.shape.1", 6);
    CHECK_TEXT(ports, "outputs.0.name", qn_data_array_name(outputs, 0));
    CHECK(!qn_data_array_name(outputs, 1) && !qn_data_array_name(outputs, -1));
}
