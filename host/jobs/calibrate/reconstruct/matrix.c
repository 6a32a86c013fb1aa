#include "jobs/calibrate/reconstruct/matrix.h"

#include <string.h>

#include "base/memory.h"

qn_status qn_matrix_create(qn_matrix *out, int64_t rows, int64_t columns) {
    *out = (qn_matrix){qn_alloc((size_t)(rows * columns), sizeof(float)), rows, columns, columns, false};
    return out->values ? QN_OK : QN_ERR_NO_MEMORY;
}

void qn_multiplier_release(qn_multiplier *m) {
    for (int i = 0; i < QN_COUNTOF(m->operand); i++) qn_buffer_destroy(m->operand[i]);
    qn_buffer_destroy(m->workspace);
    qn_free(m->staging);
    *m = (qn_multiplier){0};
}

static size_t bytes_of(qn_matrix m) { return (size_t)(m.rows * m.columns) * sizeof(float); }

static qn_status make_room(qn_mem *out, qn_buffer **buffer, qn_device *device, size_t bytes) {
    if (bytes > 0 && (!*buffer || (*buffer)->bytes < bytes)) {
        qn_buffer_destroy(*buffer);
        *buffer = NULL;
        QN_TRY(qn_buffer_create(buffer, device, bytes));
    }
    *out = (qn_mem){*buffer, 0};
    return QN_OK;
}

static qn_status upload(qn_multiplier *m, qn_mem to, qn_matrix from) {
    if (from.stride == from.columns) return qn_mem_upload(to, from.values, bytes_of(from));
    QN_TRY(qn_reserve(&m->staging, &m->staging_count, (size_t)(from.rows * from.columns), sizeof(float)));
    for (int64_t row = 0; row < from.rows; row++)
        memcpy(m->staging + row * from.columns, qn_matrix_row(from, row), (size_t)from.columns * sizeof(float));
    return qn_mem_upload(to, m->staging, bytes_of(from));
}

static qn_status run(qn_multiplier *m, const qn_call *call, qn_matrix y, qn_matrix a, qn_matrix b) {
    qn_mem workspace;
    QN_TRY(make_room(&workspace, &m->workspace, m->device, call->workspace_bytes));
    QN_TRY(upload(m, call->arg[QN_GEMM_A], a));
    QN_TRY(upload(m, call->arg[QN_GEMM_B], b));
    QN_TRY(m->device->ops->launch(m->device, call, workspace));
    QN_TRY(qn_reserve(&m->staging, &m->staging_count, (size_t)(y.rows * y.columns), sizeof(float)));
    QN_TRY(qn_mem_download(m->staging, call->arg[QN_GEMM_Y], bytes_of(y)));
    for (int64_t row = 0; row < y.rows; row++) {
        float *restrict sums = qn_matrix_row(y, row);
        const float *restrict terms = m->staging + row * y.columns;
        for (int64_t i = 0; i < y.columns; i++) sums[i] += terms[i];
    }
    return QN_OK;
}

qn_status qn_add_product(qn_multiplier *m, qn_matrix y, float alpha, qn_matrix a, qn_matrix b) {
    const int64_t length = a.is_transposed ? a.rows : a.columns;
    qn_call call = {.kernel = QN_KERNEL_GEMM,
                    .params.gemm = {(int)y.rows, (int)y.columns, (int)length, a.is_transposed, b.is_transposed, alpha}};
    QN_TRY(make_room(&call.arg[QN_GEMM_Y], &m->operand[0], m->device, bytes_of(y)));
    QN_TRY(make_room(&call.arg[QN_GEMM_A], &m->operand[1], m->device, bytes_of(a)));
    QN_TRY(make_room(&call.arg[QN_GEMM_B], &m->operand[2], m->device, bytes_of(b)));
    QN_TRY(m->device->ops->prepare(m->device, &call));
    const qn_status status = run(m, &call, y, a, b);
    m->device->ops->discard(m->device, &call);
    return status;
}
