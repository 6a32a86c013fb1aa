/* Choosing the level of the cpu back end. */
#ifndef QN_CPU_CPU_H
#define QN_CPU_CPU_H

#include "cpu/level.h"
#include "device/device.h"

/* The level of that name, or for NULL or "" the best one. Fails if this CPU or this build lacks it. */
qn_status qn_cpu_find_level(const qn_cpu_level **out, const char *name);
/* The processor, as it names itself. */
void qn_cpu_name(char *name, size_t size);

/* Opens the device on the given routines. `config` may be NULL. */
qn_status qn_cpu_open_level(qn_device **out, const qn_cpu_level *level, const qn_device_config *config);

#endif
