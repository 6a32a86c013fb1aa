#include "cpu/vector/avx512.h"

#include "cpu/routines/all.h"
#include "cpu/routines/fixed_point.h"

const qn_cpu_level qn_cpu_avx512_vnni = QN_CPU_LEVEL("avx512-vnni", NULL, &fixed_routines);
