/* The cpu device at each of its levels. A level that this CPU lacks runs the same sources on a software model of its
 * instructions, which checks the sources but not the machine code, and is many times slower. */
#ifndef QN_TESTS_CPU_LEVELS_H
#define QN_TESTS_CPU_LEVELS_H

#include "cpu/level.h"
#include "device/device.h"

/* X(identifier, name), for one test case per level. avx2-zen3 has tests of its own for what it adds to avx2. */
#define QN_TEST_CPU_LEVELS(X)                                                                                          \
    X(portable, "portable") X(avx2, "avx2") X(avx_vnni, "avx-vnni") X(avx512_vnni, "avx512-vnni")

/* The name of level `index`, from portable up; NULL past the last. */
const char *qn_test_cpu_level_name(int index);

/* The level, or its model. Skips the case where there is neither. */
const qn_cpu_level *qn_test_cpu_level(const char *name);

/* The device, closed when the case ends; 0 threads takes every core. On a model it has is_simulated, and its
 * description says so. Skips the case where the level has neither hardware nor a model. */
qn_device *qn_test_open_cpu_level(const char *name, int threads);
/* The same for a level that a test has changed. */
qn_device *qn_test_open_own_level(const qn_cpu_level *level, int threads);

#endif
