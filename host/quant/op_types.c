#include "quant/op_types.h"

#include <string.h>

#include "base/options.h"
#include "graph/attribute.h"

#define EITHER (QN_WITH_WEIGHTS | QN_WITHOUT_WEIGHTS)
#define UNARY QN_WITHOUT_WEIGHTS, 1, "Out"
#define BINARY QN_WITHOUT_WEIGHTS, 2, "Out"

static const qn_op_type types[] = {
    {"conv2d", "Conv", QN_WITH_WEIGHTS, 2, "Output"},
    {"depthwise_conv2d", "Conv", QN_WITH_WEIGHTS, 2, "Output"},
    {"conv2d_transpose", "ConvTranspose", QN_WITH_WEIGHTS, 2, "Output"},
    {"mul", "Gemm", EITHER, 2, "Out"},
    {"matmul", "MatMul", EITHER, 2, "Out"},
    {"matmul_v2", "MatMul", EITHER, 2, "Out"},
    {"matmul", "BatchMatMul", EITHER, 2, "Out"},
    {"matmul_v2", "BatchMatMul", EITHER, 2, "Out"},
    {"elementwise_add", "Add", BINARY},
    {"elementwise_sub", "Sub", BINARY},
    {"elementwise_mul", "Mul", BINARY},
    {"elementwise_div", "Div", BINARY},
    {"pool2d", "MaxPool", UNARY},
    {"pool2d", "AveragePool", UNARY},
    {"pool2d", "GlobalAveragePool", UNARY},
    {"batch_norm", "BatchNormalization", QN_WITHOUT_WEIGHTS, 1, "Y"},
    {"batch_norm", "LiveBatchNorm", QN_WITHOUT_WEIGHTS, 1, "Y"},
    {"concat", "Concat", QN_WITHOUT_WEIGHTS, 0, "Out"},
    {"softmax", "Softmax", UNARY},
    {"relu", "Relu", UNARY},
    {"clip", "Clip", UNARY},
    {"relu6", "Clip", UNARY},
    {"sigmoid", "Sigmoid", UNARY},
    {"hard_sigmoid", "HardSigmoid", UNARY},
    {"hard_swish", "HardSwish", UNARY},
    {"swish", "Swish", UNARY},
    {"tanh", "Tanh", UNARY},
    {"gelu", "Gelu", UNARY},
    {"leaky_relu", "LeakyRelu", UNARY},
    {"sqrt", "Sqrt", UNARY},
    {"reduce_mean", "ReduceMean", UNARY},
    {"reduce_sum", "ReduceSum", UNARY},
    {"reshape2", "Reshape", UNARY},
    {"reshape", "Reshape", UNARY},
    {"flatten_contiguous_range", "Flatten", UNARY},
    {"flatten2", "Flatten", UNARY},
    {"flatten", "Flatten", UNARY},
    {"transpose2", "Transpose", UNARY},
    {"transpose", "Transpose", UNARY},
    {"squeeze2", "Squeeze", UNARY},
    {"squeeze", "Squeeze", UNARY},
    {"unsqueeze2", "Unsqueeze", UNARY},
};

static bool describes(const qn_op_type *type, const qn_node *node) {
    if (strcmp(type->op, node->op_type) != 0) return false;
    if (strcmp(type->op, "Conv") != 0) return true;
    const bool is_depthwise = qn_get_int(node, "group", 1) > 1 && node->in[1]->shape.dim[1] == 1;
    return is_depthwise == (strcmp(type->name, "depthwise_conv2d") == 0);
}

const qn_op_type *qn_op_type_of(const qn_node *node) {
    for (int i = 0; i < QN_COUNTOF(types); i++)
        if (describes(&types[i], node)) return &types[i];
    return NULL;
}

static bool names(qn_list_item item, const qn_op_type *type) {
    return qn_list_item_is(item, type->name) || qn_list_item_is(item, type->op);
}

bool qn_op_type_is_listed(const qn_node *node, const char *list) {
    for (qn_list_item item; qn_list_next(&item, &list);)
        for (int i = 0; i < QN_COUNTOF(types); i++)
            if (names(item, &types[i]) && describes(&types[i], node)) return true;
    return false;
}

qn_status qn_op_types_check(const char *list, unsigned kinds) {
    for (qn_list_item item; qn_list_next(&item, &list);) {
        unsigned found = 0;
        for (int i = 0; i < QN_COUNTOF(types); i++) found |= names(item, &types[i]) ? types[i].kinds : 0;
        if (!(found & kinds))
            return qn_fail(QN_ERR_INVALID, "op-types: '%.*s' is %s", (int)item.length, item.text,
                           found ? "not a type that this pass quantizes" : "not a known operator type");
    }
    return QN_OK;
}
