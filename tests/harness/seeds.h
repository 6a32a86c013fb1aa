/* The fuzzers' seeds are the small files and models that the tests make. Where QUENCH_KEEP_FILES names a folder, these
 * copy them into it, named by their checksum and extension. */
#ifndef QN_TESTS_SEEDS_H
#define QN_TESTS_SEEDS_H

#include "quench/quench.h"

void qn_test_keep_file(const char *path);
void qn_test_keep_model(const qn_model *model);

#endif
