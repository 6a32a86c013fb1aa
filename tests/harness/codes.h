/* What the tests of tables share. */
#ifndef QN_TESTS_CODES_H
#define QN_TESTS_CODES_H

#include "harness/notation.h"

/* The input "q", as one sample. */
static inline qn_data *every_code(void) {
    uint8_t codes[256];
    qn_tensor *tensor = NULL;
    qn_data *data = qn_test_data("");
    for (int i = 0; i < 256; i++) codes[i] = (uint8_t)i;
    CHECK_OK(qn_tensor_create(&tensor, QN_U8, 2, (int64_t[]){1, 256}, codes));
    CHECK_OK(qn_data_add(data, "q", qn_test_own_tensor(tensor)));
    return data;
}

static inline double swish(double x) { return x / (1 + exp(-x)); }

#endif
