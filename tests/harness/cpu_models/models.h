/* The routines of the VNNI levels, compiled against SIMDe's portable versions of their instructions. */
#ifndef QN_TESTS_CPU_MODELS_H
#define QN_TESTS_CPU_MODELS_H

#include "cpu/level.h"

extern const qn_cpu_level qn_test_avx_vnni_model, qn_test_avx512_vnni_model;

#endif
