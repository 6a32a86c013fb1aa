/* Where operators that move or pool elements leave the channels. Needs shapes. */
#ifndef QN_PASSES_EQUALIZE_MAPS_H
#define QN_PASSES_EQUALIZE_MAPS_H

#include "passes/equalize/equalize.h"

/* A map with room for its ids, which has none if memory runs out. */
qn_channel_map qn_map_create(qn_equalization *e, qn_shape shape);
/* The shape of a map that has only that axis of the value. */
qn_shape qn_map_shape_along(const qn_value *value, int axis);
bool qn_map_is_along(const qn_channel_map *map, int axis);
/* The entry of a tensor of shape `from`, broadcast to `to`, that lies at `index` there. */
int64_t qn_broadcast_index(const qn_shape *from, const qn_shape *to, int64_t index);

/* The map of that output, given that of input 0. It has no ids if the node mixes channels, or is of another sort. */
qn_channel_map qn_map_moved(qn_equalization *e, const qn_channel_map *map, const qn_node *node, int output);
/* Lays `part` into `whole`, from `start` on along the axis. */
void qn_map_insert(qn_channel_map *whole, const qn_channel_map *part, int axis, int64_t start);

#endif
