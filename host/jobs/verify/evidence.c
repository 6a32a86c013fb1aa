/* The arrays that show a mismatch. */
#include <math.h>
#include <stdio.h>

#include "jobs/verify/checks.h"

const char *qn_operand_role(const qn_node *layer, int slot) {
    static const char *const of_layer[QN_INPUT_SLOTS] = {
        "y_scale", "y_zero_point", "x",    "x_scale",    "x_zero_point",
        "w",       "w_scale",      "bias", "bias_scale", "w_zero_point"};
    static const char *const of_binary[QN_INPUT_SLOTS] = {"y_scale",      "y_zero_point", "x",        "x_scale",
                                                          "x_zero_point", "x2",           "x2_scale", "x2_zero_point"};
    static const char *const of_requantize[QN_INPUT_SLOTS] = {
        "y_scale", "y_zero_point", "x", "x_scale", "x_zero_point", "sums", "w_scale", "w_zero_point"};
    static const char *const of_quantize[QN_INPUT_SLOTS] = {"x", "y_scale", "y_zero_point"};
    static const char *const of_dequantize[QN_INPUT_SLOTS] = {"x", "x_scale", "x_zero_point", "second_scale"};
    static const char *const of_lookup[QN_INPUT_SLOTS] = {"x", "table"};
    static const char *const of_other[QN_INPUT_SLOTS] = {"x", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10"};
    const qn_op *op = layer->op;
    if (qn_is_integer_layer(layer)) return of_layer[slot];
    if (op == &qn_op_qmatmul || op->lower == qn_op_qadd.lower || op->lower == qn_op_qaverage_pool.lower)
        return of_binary[slot];
    if (op == &qn_op_requantize) return of_requantize[slot];
    if (op == &qn_op_quantize) return of_quantize[slot];
    if (op == &qn_op_dequantize) return of_dequantize[slot];
    return op == &qn_op_lookup ? of_lookup[slot] : of_other[slot];
}

qn_status qn_evidence_add(qn_arrays *evidence, const char *name, qn_type type, const qn_shape *shape,
                          const void *values) {
    qn_tensor *tensor = NULL;
    QN_TRY(qn_tensor_create(&tensor, type, shape->rank, shape->dim, values));
    const qn_status status = qn_arrays_add(evidence, name, tensor);
    qn_tensor_destroy(tensor);
    return status;
}

qn_status qn_evidence_compare(qn_arrays *evidence, const qn_tensor *output, const qn_tensor *reference) {
    const qn_shape scalar = {0};
    int64_t mismatches = 0;
    double largest = 0;
    QN_TRY(qn_arrays_add(evidence, "output", output));
    QN_TRY(qn_arrays_add(evidence, "reference", reference));
    QN_TRY(qn_evidence_add(evidence, "difference", QN_F64, &output->shape, NULL));
    double *difference = qn_arrays_find(evidence, "difference")->values;
    for (int64_t i = 0; i < qn_tensor_count(output); i++) {
        difference[i] = qn_tensor_get(output, i) - qn_tensor_get(reference, i);
        mismatches += difference[i] != 0;
        largest = fmax(largest, fabs(difference[i]));
    }
    QN_TRY(qn_evidence_add(evidence, "mismatches", QN_I64, &scalar, &mismatches));
    return qn_evidence_add(evidence, "largest_difference", QN_F64, &scalar, &largest);
}

qn_status qn_evidence_write(json_t *details, const qn_arrays *evidence, const char *folder, const char *check) {
    char path[QN_MESSAGE_SIZE];
    if (!folder || evidence->count == 0) return qn_json_set(details, "dump", json_null());
    if (snprintf(path, sizeof path, "%s/%s.npz", folder, check) >= (int)sizeof path)
        return qn_fail(QN_ERR_INVALID, "%.200s: the path is too long", folder);
    QN_TRY(qn_arrays_write(evidence, path));
    return qn_json_set(details, "dump", qn_json_text(path));
}
