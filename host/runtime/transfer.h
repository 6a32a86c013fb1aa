/* Copying a value between the host and a device, which may lay it out differently. */
#ifndef QN_RUNTIME_TRANSFER_H
#define QN_RUNTIME_TRANSFER_H

#include "device/device.h"
#include "graph/graph.h"

/* Whether an array in that layout has its elements in another order than the value. */
bool qn_needs_reordering(const qn_value *value, qn_layout layout);
/* Copies a host array of rank 3 or more into its other layout. */
void qn_reorder(void *to, const void *from, qn_type type, const qn_shape *shape, qn_layout from_layout);

/* `layout` is that of the host's array. `scratch` has room to reorder it in, or is NULL, and then that allocates. */
qn_status qn_upload_value(qn_mem to, const qn_value *value, const void *host, qn_layout layout, void *scratch);
qn_status qn_upload_initializer(qn_mem to, const qn_value *value);
/* Waits for the device. */
qn_status qn_download_value(void *host, qn_mem from, const qn_value *value, qn_layout layout);

#endif
