#define CODES_PER_WORD 2
#include "cpu/vector/avx2.h"

#include "cpu/routines/all.h"

const qn_cpu_level qn_cpu_avx2 = QN_CPU_LEVEL("avx2");
