#include "cpu/walk.h"

#include <string.h>

#include "cpu/transpose.h"

qn_cpu_route qn_cpu_route_of(const qn_walk *walk, int from, int to) {
    /* Built from the innermost axis outward, at the end of these arrays. */
    qn_cpu_route merged = {.count = 1};
    int top = QN_MAX_DIMS;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        const int dim = walk->dim[axis];
        const ptrdiff_t source = walk->stride[from][axis];
        const ptrdiff_t target = to == QN_CPU_DENSE ? merged.count : walk->stride[to][axis];
        merged.count *= dim;
        if (dim == 1) continue;
        if (top < QN_MAX_DIMS && source == merged.from[top] * merged.dim[top] &&
            target == merged.to[top] * merged.dim[top]) {
            merged.dim[top] *= dim;
            continue;
        }
        top--;
        merged.dim[top] = dim;
        merged.from[top] = source;
        merged.to[top] = target;
    }
    while (top > QN_MAX_DIMS - 2) {
        merged.dim[--top] = 1;
        merged.from[top] = merged.to[top] = 1;
    }
    qn_cpu_route route = {.rank = QN_MAX_DIMS - top, .count = merged.count};
    for (int axis = 0; axis < route.rank; axis++) {
        route.dim[axis] = merged.dim[top + axis];
        route.from[axis] = merged.from[top + axis];
        route.to[axis] = merged.to[top + axis];
    }
    return route;
}

static ptrdiff_t offset_by(const qn_cpu_route *route, const ptrdiff_t *stride, int index) {
    ptrdiff_t offset = 0;
    for (int axis = route->rank - 1; index > 0; axis--) {
        offset += index % route->dim[axis] * stride[axis];
        index /= route->dim[axis];
    }
    return offset;
}

ptrdiff_t qn_cpu_source_offset(const qn_cpu_route *route, int index) { return offset_by(route, route->from, index); }

/* Part of the last two axes, with strides in bytes. */
typedef struct rectangle {
    char *y;
    const char *x;
    ptrdiff_t rows, columns, y_row, y_column, x_row, x_column;
} rectangle;

/* The first `filled` bytes, over and over, in ever longer copies. */
static void repeat_bytes(char *y, ptrdiff_t filled, ptrdiff_t total) {
    for (; filled < total; filled *= 2) memcpy(y + filled, y, (size_t)QN_MIN(filled, total - filled));
}

static inline void copy_elements(rectangle r, size_t size) {
    for (ptrdiff_t i = 0; i < r.rows; i++)
        for (ptrdiff_t j = 0; j < r.columns; j++)
            memcpy(r.y + i * r.y_row + j * r.y_column, r.x + i * r.x_row + j * r.x_column, size);
}

static void copy_rows(rectangle r, int size) {
    enum { SHORT_ROW = 8, SHORT_FILL = 64 };
    if (r.y_column == size && r.x_column == size && r.columns >= SHORT_ROW) {
        for (ptrdiff_t i = 0; i < r.rows; i++) memcpy(r.y + i * r.y_row, r.x + i * r.x_row, (size_t)(r.columns * size));
    } else if (r.y_column == size && r.x_column == 0 && r.columns >= SHORT_FILL) {
        for (ptrdiff_t i = 0; i < r.rows; i++) {
            memcpy(r.y + i * r.y_row, r.x + i * r.x_row, (size_t)size);
            repeat_bytes(r.y + i * r.y_row, size, r.columns * size);
        }
    } else if (size == sizeof(float) && r.y_column == size && r.x_row == size) {
        qn_cpu_transpose(r.y, r.y_row / size, r.x, (qn_cpu_matrix){(int)r.columns, (int)r.rows, r.x_column / size});
    } else {
        switch (size) { /* a constant size makes each memcpy one move */
        case 1: copy_elements(r, 1); break;
        case 2: copy_elements(r, 2); break;
        case 4: copy_elements(r, 4); break;
        default: copy_elements(r, 8); break;
        }
    }
}

static void copy_rectangle(rectangle r, int size) {
    const ptrdiff_t row_bytes = r.columns * size, bytes = r.rows * row_bytes;
    const bool repeats_one_row = r.x_row == 0 && r.y_column == size && r.y_row == row_bytes;
    if (repeats_one_row) r.rows = 1;
    copy_rows(r, size);
    if (repeats_one_row) repeat_bytes(r.y, row_bytes, bytes);
}

void qn_cpu_copy_along(const qn_cpu_route *route, void *y, ptrdiff_t y_origin, const void *x, int element_size,
                       int first, int count) {
    const int row_axis = route->rank - 2, column_axis = route->rank - 1;
    const int height = route->dim[row_axis], width = route->dim[column_axis];
    for (int at = first, end = first + count; at < end;) {
        const int column = at % width, columns = QN_MIN(width - column, end - at);
        const int rows = columns < width ? 1 : QN_MIN(height - at / width % height, (end - at) / width);
        const rectangle part = {
            .y = (char *)y + (offset_by(route, route->to, at) - y_origin) * element_size,
            .x = (const char *)x + offset_by(route, route->from, at) * element_size,
            .rows = rows,
            .columns = columns,
            .y_row = route->to[row_axis] * element_size,
            .y_column = route->to[column_axis] * element_size,
            .x_row = route->from[row_axis] * element_size,
            .x_column = route->from[column_axis] * element_size,
        };
        copy_rectangle(part, element_size);
        at += rows * columns;
    }
}

const void *qn_cpu_gather(const qn_cpu_route *route, void *buffer, const void *x, int element_size, int first,
                          int count) {
    const int width = route->dim[route->rank - 1];
    if (route->from[route->rank - 1] == 1 && count <= width - first % width)
        return (const char *)x + qn_cpu_source_offset(route, first) * element_size;
    qn_cpu_copy_along(route, buffer, first, x, element_size, first, count);
    return buffer;
}
