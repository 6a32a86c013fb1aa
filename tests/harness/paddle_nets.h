/* The networks of PaddlePaddle's own tests of its quantization passes, with its names for their parameters. */
#ifndef QN_TESTS_PADDLE_NETS_H
#define QN_TESTS_PADDLE_NETS_H

#include "harness/jobs.h"

qn_model *qn_test_linear_fc(void);
qn_model *qn_test_residual_block(void);
/* Its last layer is in the name scope "skip_quant". */
qn_model *qn_test_conv_net(void);
/* The pools are in the first name scope, and the Add and Relu after them in the second. Both may be NULL. */
qn_model *qn_test_quant_dequant_residual_block(const char *pool_scope, const char *add_scope);
/* Each node that stands for a layer has a struct_name. */
qn_model *qn_test_le_net(void);

/* Text of node `index` in the result of inspecting a model, at a path such as "op" or "inputs.1"; "" if absent. */
const char *qn_test_node_text(const qn_result *inspection, int index, const char *path);
bool qn_test_ends_with(const char *text, const char *ending);
/* A tensor's values, which must be floats. */
const float *qn_test_floats(const qn_tensor *tensor);

#endif
