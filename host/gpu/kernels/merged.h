/* Many small launches that do not depend on each other, as one. The grid has a layer of groups for each row of a table,
 * and every layer has the same number of groups. Tables hold addresses, which OpenCL does not have. */
#ifndef QN_GPU_KERNELS_MERGED_H
#define QN_GPU_KERNELS_MERGED_H

#include "gpu/kernels/bf16.h"
#include "gpu/kernels/entries.h"

/* The only local memory of these is the scratch. Of their outputs, only `ranges` depend on the number of groups. */
/* clang-format off */
#define QN_MERGED_ENTRIES(X)                                                                                           \
    X(weight_scale) X(quantize) X(quantize_wide) X(dequantize) X(copy) X(map) X(mask) X(pack_weights)                  \
    X(transpose_weights) X(sum_splits) X(optimizer) X(join_ranges) X(update_range) X(update_threshold)           \
    X(chain_sums) X(quantize_runs) X(dequantize_wide)
/* clang-format on */

#define QN_MERGED_KIND(name) QN_MERGED_##name,
enum { QN_MERGED_ENTRIES(QN_MERGED_KIND) QN_MERGED_KINDS };

enum { QN_MERGED_PLACES = 6, QN_MERGED_PARAMS_WORDS = 49 };

typedef struct qn_merged_row {
    qn_u64 address[QN_MERGED_PLACES];
    qn_u32 params[QN_MERGED_PARAMS_WORDS];
    int kind;
} qn_merged_row;

typedef struct qn_merged_job {
    qn_index first_row;
} qn_merged_job;

#define QN_ARGS_merged(OUT, IN, LOCAL, PARAMS) IN(qn_u64, table) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_merged_job)

/* The entry points that only CUDA has, apart from those that need tensor cores. */
#define QN_CUDA_ENTRIES(X) X(merged) X(narrow) X(sum_bf16) X(transpose_weights) X(sum_splits)

#ifdef QN_DEVICE_CODE

#define QN_ROW_MEMORY(type, name) type *name = (type *)qn_memory_at(row->address[place++]);
#define QN_ROW_PARAMS(type) const type p = *(const type *)row->params;
#define QN_RUN_ROW(name)                                                                                               \
    QN_FUNCTION void name##_of_row(const qn_merged_row *row, qn_u32 *scratch) {                                        \
        int place = 0;                                                                                                 \
        (void)scratch;                                                                                                 \
        QN_ARGS_##name(QN_ROW_MEMORY, QN_ROW_MEMORY, QN_SKIP_LOCAL, QN_ROW_PARAMS) QN_CALL_BODY(name);                 \
    }
QN_MERGED_ENTRIES(QN_RUN_ROW)

#define QN_ROW_CASE(name)                                                                                              \
    case QN_MERGED_##name: name##_of_row(row, scratch); break;

QN_KERNEL(merged) {
    const qn_merged_row *row = (const qn_merged_row *)table + p.first_row + qn_layer();
    switch (row->kind) {
        QN_MERGED_ENTRIES(QN_ROW_CASE)
    default: break;
    }
}

#endif
#endif
