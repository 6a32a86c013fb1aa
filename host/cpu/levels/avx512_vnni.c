#include "cpu/vector/avx512.h"

#include "cpu/routines/all.h"

const qn_cpu_level qn_cpu_avx512_vnni = QN_CPU_LEVEL("avx512-vnni");
