/* The reference kernels: scalar, plain, and with wide accumulators. Every other back end is tested against them, so
 * they share no code with any. device/kernels.h gives their contracts. */
#ifndef QN_REF_REF_H
#define QN_REF_REF_H

#include "device/device.h"

/* `arg` holds the address of each argument, or NULL for one left out. */
#define QN_REF_DECLARE(id, name, member) void qn_ref_##name(const qn_##member##_params *p, void *const *arg);
QN_KERNELS(QN_REF_DECLARE)
#undef QN_REF_DECLARE

#endif
