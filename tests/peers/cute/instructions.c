/* For ctypes: single instructions of the CUDA stand-in, and the kernels' own rules for where an operand lies. */
#include "dialect.h"
#include "standin.h"

#include "gpu/kernels/tensor_tiles.h"

const int form_codes = QN_OF_CODES, form_bf16 = QN_OF_BF16, form_bf16_transposed = QN_OF_BF16_TRANSPOSED,
          form_codes_transposed = QN_OF_CODES_TRANSPOSED;

typedef struct registers {
    qn_u32 a[4], b[2], result[64];
} registers;

typedef struct instruction {
    const qn_quad *local;
    registers *threads;
    qn_u64 a, b; /* descriptors */
    int form, width;
} instruction;

static bool has_faulted;

void standin_fault(CUresult error, const char *format, ...) { (void)error, (void)format, has_faulted = true; }
bool standin_has_faulted(void) { return has_faulted; }

/* Thread t gives row t of local memory. */
void ldmatrix(void *const *arguments) {
    const instruction *i = *arguments;
    qn_load_fragments(i->threads[qn_thread()].result, i->local + qn_thread(), QN_IS_TRANSPOSED(i->form));
}

void mma(void *const *arguments) {
    const instruction *i = *arguments;
    registers *own = &i->threads[qn_thread()];
    (i->form == QN_OF_CODES ? qn_mma : qn_mma_bf16)(own->result, own->a, own->b);
}

void wgmma(void *const *arguments) {
    const instruction *i = *arguments;
    registers *own = &i->threads[qn_thread()];
    const qn_index width = (qn_index)i->width;
    qn_begin_products(own->result, width / 2);
    if (i->form == QN_OF_CODES_TRANSPOSED)
        qn_start_product_of_fragments(own->result, own->a, i->b, width);
    else
        qn_start_product(own->result, i->a, i->b, width, i->form);
    qn_commit_products();
    qn_await_products(own->result, width / 2);
}

/* Runs one of the three above on a whole group, and tells whether the stand-in accepted it. */
bool run(void (*body)(void *const *arguments), instruction *given) {
    has_faulted = false;
    standin_reset_tensor_cores((standin_tensor_setting){.local = given->local});
    return !standin_run_group(body, (void *[]){given}, false) && !has_faulted;
}

qn_u64 kernels_descriptor(const qn_quad *local, qn_index slot_bytes, int form, qn_index first_line, qn_index step) {
    standin_reset_tensor_cores((standin_tensor_setting){.local = local});
    return qn_describe_step(local + slot_bytes / sizeof(qn_quad), form, first_line, step);
}

/* From the start of a slot. */
qn_index kernels_address(qn_index line, qn_index byte) {
    return qn_swizzled(0, line, byte / sizeof(qn_quad)) * sizeof(qn_quad) + byte % sizeof(qn_quad);
}
