/* The instructions of gpu/kernels/dialect_tensor.h, modelled on the PTX manual. */
#ifndef STANDIN_TENSOR_CORES_H
#define STANDIN_TENSOR_CORES_H

#include "threads.h"

/* Before each group runs. Addresses in local memory count from `local`, and the faults spoil every product. */
typedef struct standin_tensor_setting {
    const void *local;
    bool mma_miscomputes, wgmma_miscomputes;
} standin_tensor_setting;
void standin_reset_tensor_cores(standin_tensor_setting setting);

qn_u32 qn_local_address(const qn_quad *local);

/* A copy poisons its destination at once, and lands as late as it may. */
void qn_start_copy(qn_quad *local, const qn_quad *from);
void qn_start_copy_or_zeros(qn_quad *local, const qn_quad *from, int copies_it);
void qn_commit_copies(void);
void qn_await_copies(qn_index left);

void qn_load_fragments(qn_u32 *words, const qn_quad *row, int transposed);
void qn_mma(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b);
void qn_mma_bf16(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b);

/* Sums change only when they are awaited. It is a fault if operands are unpublished, or change before then. */
void qn_publish_operands(void);
static inline void qn_pin_registers(const qn_u32 *words, qn_index count) { (void)words, (void)count; }
void qn_begin_products(qn_u32 *sums, qn_index count);
void qn_start_product(qn_u32 *sums, qn_u64 a, qn_u64 b, qn_index width, int form);
void qn_start_product_of_fragments(qn_u32 *sums, const qn_u32 *a, qn_u64 b, qn_index width);
void qn_commit_products(void);
void qn_await_products(qn_u32 *sums, qn_index count);

#endif
