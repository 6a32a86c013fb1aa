#include "cpu/vector/portable.h"

#include "cpu/routines/all.h"

const qn_cpu_level qn_cpu_portable = QN_CPU_LEVEL("portable", NULL, NULL);
