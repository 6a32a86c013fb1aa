#define CODES_PER_WORD 2
#include "cpu/vector/avx2.h"

#include "cpu/routines/all.h"
#include "cpu/routines/fixed_point.h"
#include "cpu/routines/paired.h"

const qn_cpu_level qn_cpu_avx2 = QN_CPU_LEVEL("avx2", NULL, &fixed_routines);
const qn_cpu_level qn_cpu_avx2_zen3 = QN_CPU_LEVEL("avx2-zen3", &paired_routines, &fixed_routines);
