#define CODES_PER_WORD 4
#include "cpu/vector/avx2.h"

#include "cpu/routines/all.h"

const qn_cpu_level qn_cpu_avx_vnni = QN_CPU_LEVEL("avx-vnni");
