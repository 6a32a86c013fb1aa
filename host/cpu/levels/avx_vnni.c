#define CODES_PER_WORD 4
#include "cpu/vector/avx2.h"

#include "cpu/routines/all.h"
#include "cpu/routines/fixed_point.h"

const qn_cpu_level qn_cpu_avx_vnni = QN_CPU_LEVEL("avx-vnni", NULL, &fixed_routines);
