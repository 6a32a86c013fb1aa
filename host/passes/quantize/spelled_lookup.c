#include "passes/quantize/spelled_lookup.h"

#include "ops/sequence.h"
#include "ops/view.h"

/* The first `count` codes of those rows, as a matrix of floats. */
static qn_value *emit_codes(qn_cursor at, qn_value *packed, int bits, qn_value *rows, int64_t count) {
    const int64_t bytes = qn_shape_span(&packed->shape, 1, packed->shape.rank), stored = bytes * 8 / bits;
    qn_value *codes = qn_emit_cast(at, qn_emit_gather(at, packed, rows, 0), QN_F32);
    if (bits == 4) {
        qn_value *both = qn_emit_reshape(at, codes, QN_DIMS(-1, bytes, 1)), *sixteen = qn_emit_float(at, 16);
        qn_value *high = QN_EMIT(at, floor, QN_EMIT(at, div, both, sixteen));
        codes = qn_emit_concat(at, 2, QN_INPUTS(QN_EMIT(at, sub, both, QN_EMIT(at, mul, high, sixteen)), high));
    }
    codes = qn_emit_reshape(at, codes, QN_DIMS(-1, stored));
    return count < stored ? qn_emit_slice(at, codes, 1, 0, count, 1) : codes;
}

qn_value *qn_emit_spelled_lookup(qn_cursor at, const qn_grouped_codes *table, qn_value *indices) {
    const int64_t groups = table->scale->shape.dim[1], padded = groups * table->group_size;
    const qn_shape each_group = QN_DIMS(-1, groups, 1);
    qn_value *rows = qn_emit_reshape(at, indices, QN_DIMS(-1));
    qn_value *zero = qn_emit_reshape(at, emit_codes(at, table->zero, table->bits, rows, groups), each_group);
    qn_value *scale = qn_emit_reshape(at, qn_emit_gather(at, table->scale, rows, 0), each_group);
    qn_value *y = emit_codes(at, table->codes, table->bits, rows, padded);
    y = QN_EMIT(at, sub, qn_emit_reshape(at, y, QN_DIMS(-1, groups, table->group_size)), zero);
    y = QN_EMIT(at, mul, y, scale);
    if (padded > table->length)
        y = qn_emit_slice(at, qn_emit_reshape(at, y, QN_DIMS(-1, padded)), 1, 0, table->length, 1);
    qn_value *sizes = QN_EMIT(at, shape, indices);
    return qn_emit_reshape_to(at, y, qn_emit_concat(at, 0, QN_INPUTS(sizes, qn_emit_ints(at, &table->length, 1))));
}
