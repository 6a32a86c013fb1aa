/* One tile of a product on tensor cores: 128 rows by 64 or 128 columns, with its sums left in local memory.
 *
 * A slice is lines of 128 bytes: those of the gathered operand, and then those of the plain one. A line is a row or a
 * column of the tile, and runs along the depth. Transposed, it is 64 bf16 or 128 codes at one of the slice's 64 depths.
 * Quad q of line l lies at q ^ (l % 8). That spreads ldmatrix over the banks, and is wgmma's 128-byte swizzle.
 * Slices take turns in two or three slots: one is multiplied while the others arrive. */
#ifndef QN_GPU_KERNELS_TENSOR_TILES_H
#define QN_GPU_KERNELS_TENSOR_TILES_H

#include <stddef.h>

#include "gpu/kernels/implicit.h"

enum {
    QN_WIDEST_TILE = 128,
    QN_SLAB = 64, /* rows of one wgmma, and lines of a transposed block */
    QN_MOST_SLOTS = 3,
    /* How many groups the registers of a multiprocessor hold. */
    QN_WIDE_GROUPS = 2,
    QN_NARROW_GROUPS = 3
};

#define QN_IS_TRANSPOSED(form) ((form) >= QN_OF_BF16_TRANSPOSED)
#define QN_GATHERED_LINES(form) ((form) == QN_OF_CODES_TRANSPOSED ? QN_SLAB : QN_PRODUCT_ROWS)
#define QN_SLOT_QUADS(form, width) ((QN_GATHERED_LINES(form) + (width)) * QN_SLICE_QUADS)
/* Quads from one line of sums to the next; the extra ones keep a warp's stores in different banks. */
#define QN_SUMS_PITCH(form, width) (QN_IS_TRANSPOSED(form) ? QN_PRODUCT_ROWS / 4 + 1 : (width) / 4 + 2)
#define QN_STAGED_QUADS(form, width) ((QN_IS_TRANSPOSED(form) ? (width) : QN_PRODUCT_ROWS) * QN_SUMS_PITCH(form, width))

#define QN_PIPELINE_ARG(LOCAL) LOCAL(qn_quad, pipeline, QN_MOST_SLOTS *QN_SLOT_QUADS(QN_OF_BF16, QN_WIDEST_TILE))

#ifdef QN_DEVICE_CODE

enum { QN_LINES_AT_ONCE = QN_GROUP / QN_SLICE_QUADS, QN_ROW_COPIES = QN_PRODUCT_ROWS / QN_LINES_AT_ONCE };

/* What one thread copies for a tile. The rows of a transposed tile are the gathered depth, and its depth is pixels. */
typedef struct qn_operands {
    const qn_gather *gather;
    const qn_quad *image, *matrix;
    qn_u32 zero_point; /* of an image of codes, in each byte */
    qn_index matrix_pitch, column, first_pixel;
    int sums_columns;             /* transposed: the plain operand's columns are also summed */
    qn_spot spots[QN_ROW_COPIES]; /* of its rows or, transposed, of its quad in each block */
} qn_operands;

QN_FUNCTION qn_index qn_own_line(qn_index n) { return qn_thread() / QN_SLICE_QUADS + n * QN_LINES_AT_ONCE; }
QN_FUNCTION qn_index qn_own_quad(void) { return qn_thread() % QN_SLICE_QUADS; }

/* `lines` is a multiple of 8. Kept apart from `line`, a constant one becomes a constant offset. */
QN_FUNCTION qn_index qn_swizzled(qn_index lines, qn_index line, qn_index quad) {
    return lines * QN_SLICE_QUADS + (line * QN_SLICE_QUADS + (quad ^ line % 8));
}

/* From a thread's quad in one line to that in its next. */
enum { QN_COPY_STEP = QN_LINES_AT_ONCE * QN_SLICE_QUADS };

/* Copies `count` quads of the image. The padding is its zero point, and mostly the copy itself can write that. Where it
 * cannot, the plain stores come last, since a copy has to wait for any before it. */
QN_FUNCTION void qn_gather_quads(qn_quad *own, const qn_operands *from, const qn_index *at, const int *is_inside,
                                 qn_index count) {
    if (from->zero_point == 0 || !from->gather->has_padding) {
        QN_REPEAT (n, count) qn_start_copy_or_zeros(own + (size_t)n * QN_COPY_STEP, from->image + at[n], is_inside[n]);
        return;
    }
    QN_REPEAT (n, count)
        if (is_inside[n]) qn_start_copy(own + (size_t)n * QN_COPY_STEP, from->image + at[n]);
    QN_REPEAT (n, count)
        if (!is_inside[n]) own[(size_t)n * QN_COPY_STEP] = qn_quad_of(from->zero_point);
}

QN_FUNCTION qn_operands qn_operands_of(const qn_product *product, const qn_quad *image, qn_u32 zero_point,
                                       const qn_quad *packed, qn_index row, qn_index column) {
    qn_operands from = {&product->gather, image, packed, zero_point, product->slices * QN_SLICE_QUADS,
                        column,           0,     0,      {{0, 0, 0}}};
    QN_REPEAT (n, QN_ROW_COPIES) { /* pinned, or they would be worked out again for each slice */
        from.spots[n] = qn_spot_of_row(from.gather, row + qn_own_line(n));
        qn_pin_registers(&from.spots[n].y, 1);
        qn_pin_registers(&from.spots[n].x, 1);
        qn_pin_registers(&from.spots[n].at, 1);
    }
    return from;
}

/* `own` is this thread's first quad of the slot. */
QN_FUNCTION void qn_copy_slice(qn_quad *own, const qn_operands *from, qn_index width, qn_index slice) {
    const qn_index quad = slice * QN_SLICE_QUADS + qn_own_quad(),
                   first = (from->column + qn_own_line(0)) * from->matrix_pitch + quad;
    const qn_spot tap = qn_spot_of_quad(from->gather, quad);
    qn_index at[QN_ROW_COPIES];
    int is_inside[QN_ROW_COPIES];
    QN_REPEAT (n, QN_ROW_COPIES) {
        at[n] = from->spots[n].at + tap.at;
        is_inside[n] = qn_is_inside(from->gather, from->spots[n], tap);
    }
    QN_REPEAT (n, width / QN_LINES_AT_ONCE)
        qn_start_copy(own + (size_t)(QN_ROW_COPIES + n) * QN_COPY_STEP,
                      from->matrix + first + (size_t)from->matrix_pitch * QN_LINES_AT_ONCE * n);
    qn_gather_quads(own, from, at, is_inside, QN_ROW_COPIES);
}

QN_FUNCTION void qn_copy_transposed_slice(qn_quad *own, const qn_operands *from, int form, qn_index width,
                                          qn_index slice) {
    enum { PIXELS = QN_SLAB / QN_LINES_AT_ONCE };
    const qn_index blocks = QN_GATHERED_LINES(form) / QN_SLAB, quad = from->column / 8 + qn_own_quad();
    qn_index at[QN_ROW_COPIES];
    int is_inside[QN_ROW_COPIES];
    QN_REPEAT (n, PIXELS) {
        const qn_index pixel = from->first_pixel + slice * QN_SLAB + qn_own_line(n),
                       first = pixel * from->matrix_pitch + quad;
        const qn_spot corner = qn_spot_of_row(from->gather, pixel);
        QN_REPEAT (block, blocks) {
            const qn_index copy = block * PIXELS + n;
            at[copy] = corner.at + from->spots[block].at;
            is_inside[copy] = qn_is_inside(from->gather, corner, from->spots[block]);
        }
        QN_REPEAT (block, width / QN_SLAB)
            qn_start_copy_or_zeros(own + (size_t)((blocks + block) * PIXELS + n) * QN_COPY_STEP,
                                   from->matrix + first + (size_t)block * QN_SLICE_QUADS,
                                   pixel < from->gather->rows && quad + block * QN_SLICE_QUADS < from->matrix_pitch);
    }
    qn_gather_quads(own, from, at, is_inside, blocks * PIXELS);
}

/* What is compiled apart, so that sums stay in registers: all three must be constants. */
typedef struct qn_tile_kind {
    int form;
    qn_index width;
    int on_warpgroup;
} qn_tile_kind;

/* Commits a batch even past the last slice, so that awaiting can count them. */
QN_FUNCTION void qn_request_slice(qn_quad *slot, const qn_operands *from, qn_tile_kind kind, qn_index slice,
                                  qn_index slices) {
    qn_quad *own = slot + qn_swizzled(0, qn_own_line(0), qn_own_quad());
    if (slice < slices && QN_IS_TRANSPOSED(kind.form))
        qn_copy_transposed_slice(own, from, kind.form, kind.width, slice);
    if (slice < slices && !QN_IS_TRANSPOSED(kind.form)) qn_copy_slice(own, from, kind.width, slice);
    qn_commit_copies();
}

/* The line that this lane gives ldmatrix for 16 rows or columns at one step of 32 bytes. They are the `sixteen`th of
 * the block at `lines`. Bit 3 of the lane picks their second half if `halves_first`, and else that of the step. */
QN_FUNCTION void qn_load_sixteen(qn_u32 *words, const qn_quad *slot, int transposed, qn_index lines, qn_index sixteen,
                                 qn_index step, int halves_first) {
    const qn_index lane = qn_thread() % QN_WARP, low = lane / 8 % 2, high = lane / 16;
    const qn_index across = halves_first ? low : high, along = halves_first ? high : low;
    const qn_index at = transposed ? qn_swizzled(lines + 16 * step + 8 * along, lane % 8, 2 * sixteen + across)
                                   : qn_swizzled(lines + 16 * sixteen + 8 * across, lane % 8, 2 * step + along);
    qn_load_fragments(words, slot + at, transposed);
}

/* Bytes 0 and 2 of the word, less the zero point, as a pair of bf16. That holds 128 plus the low seven bits of a code,
 * and -256 plus its top one. `rest` is a pair of 128 less the zero point. No sum is rounded. */
QN_FUNCTION qn_u32 qn_widen_two_codes(qn_u32 word, qn_u32 rest) {
    const qn_u32 low = qn_keep_and_flip(word, 0x007F007FU, 0x43004300U),
                 top = qn_keep_and_flip(word, 0x00800080U, 0xC380C380U);
    return qn_add_bf16_pairs(qn_add_bf16_pairs(low, top), rest);
}

enum { QN_STEPS = QN_SLICE_QUADS / 2, QN_FRAGMENT_WORDS = 2 * QN_STEPS * 4 };

/* The first operand of each step of each slab, from transposed codes. ldmatrix moves two codes as one item, so a lane's
 * two rows are 2g and 2g + 1 of the warp's 16, and not g and g + 8. */
QN_FUNCTION void qn_widen_slice(qn_u32 *fragments, const qn_quad *slot, qn_u32 zero_point) {
    const qn_u32 rest = (qn_bits_of(128.0F - qn_byte_as_float(zero_point, 0)) >> 16) * 0x10001U;
    QN_REPEAT (part, 4) {
        const qn_index at =
            qn_swizzled(part % 2 * QN_WARP, qn_thread() % QN_WARP, part / 2 * 4 + qn_thread() / QN_WARP);
        qn_u32 codes[4];
        qn_load_fragments(codes, slot + at, 1);
        QN_REPEAT (n, 8) fragments[8 * part + n] = qn_widen_two_codes(codes[n / 2] >> n % 2 * 8, rest);
    }
}

/* A warp takes 16 rows of each slab, as under wgmma. */
QN_FUNCTION void qn_multiply_by_warps(qn_u32 *sums, qn_u32 *fragments, const qn_quad *slot, qn_tile_kind kind) {
    const int transposed = QN_IS_TRANSPOSED(kind.form);
    QN_REPEAT (step, QN_STEPS) {
        QN_REPEAT (slab, kind.form == QN_OF_CODES_TRANSPOSED ? 0 : 2) {
            const qn_index of_a = 4 * (slab * QN_STEPS + step);
            qn_load_sixteen(fragments + of_a, slot, transposed, slab * QN_SLAB, qn_thread() / QN_WARP, step, 1);
        }
        QN_REPEAT (sixteen, kind.width / 16) {
            qn_u32 b[4];
            qn_load_sixteen(b, slot, transposed, QN_GATHERED_LINES(kind.form) + sixteen / 4 * QN_SLAB, sixteen % 4,
                            step, 0);
            QN_REPEAT (n, 4) {
                const qn_index slab = n / 2, of_a = 4 * (slab * QN_STEPS + step), of_b = n % 2 * 2;
                const qn_index first = slab * kind.width / 2 + 8 * sixteen + 2 * of_b;
                if (kind.form == QN_OF_CODES)
                    qn_mma(sums + first, fragments + of_a, b + of_b);
                else
                    qn_mma_bf16(sums + first, fragments + of_a, b + of_b);
            }
        }
    }
}

#ifdef QN_HAS_WGMMA
/* The matrix descriptor of one step of the block at `lines`. From the low end, in quads: its start, the distance to the
 * next transposed block, and that to the next 8 lines. Bit 62 is the 128-byte swizzle. */
QN_FUNCTION qn_u64 qn_describe_step(const qn_quad *slot, int form, qn_index lines, qn_index step) {
    const int transposed = QN_IS_TRANSPOSED(form);
    const qn_u32 of_slot = (qn_local_address(slot) & 0x3FFFF) / 16 | (transposed ? QN_SLAB * QN_SLICE_QUADS : 1U) << 16;
    return (of_slot + lines * QN_SLICE_QUADS + step * (transposed ? 16 * QN_SLICE_QUADS : 2)) |
           (qn_u64)(8 * QN_SLICE_QUADS) << 32 | (qn_u64)1 << 62;
}

QN_FUNCTION void qn_start_products(qn_u32 *sums, qn_u32 *fragments, const qn_quad *slot, qn_tile_kind kind) {
    if (kind.form == QN_OF_CODES_TRANSPOSED) qn_pin_registers(fragments, QN_FRAGMENT_WORDS);
    qn_begin_products(sums, kind.width);
    QN_REPEAT (n, 2 * QN_STEPS) {
        const qn_index step = n / 2, slab = n % 2, first = slab * kind.width / 2, of_a = 4 * (slab * QN_STEPS + step);
        const qn_u64 b = qn_describe_step(slot, kind.form, QN_GATHERED_LINES(kind.form), step);
        if (kind.form == QN_OF_CODES_TRANSPOSED)
            qn_start_product_of_fragments(sums + first, fragments + of_a, b, kind.width);
        else
            qn_start_product(sums + first, qn_describe_step(slot, kind.form, slab * QN_SLAB, step), b, kind.width,
                             kind.form);
    }
    qn_commit_products();
}
#endif

/* The product of the plain operand's columns with ones. A warp takes 16 of each block; `totals` has four words for
 * each. */
QN_FUNCTION void qn_sum_columns(qn_u32 *totals, const qn_quad *slot, qn_tile_kind kind) {
    const qn_u32 ones[] = {0x3F803F80U, 0x3F803F80U};
    QN_REPEAT (n, kind.width / QN_SLAB * QN_STEPS) {
        const qn_index block = n / QN_STEPS, first = 4 * block;
        qn_u32 columns[4];
        qn_load_sixteen(columns, slot, 1, QN_GATHERED_LINES(kind.form) + block * QN_SLAB, qn_thread() / QN_WARP,
                        n % QN_STEPS, 1);
        qn_mma_bf16(totals + first, columns, ones);
    }
}

QN_FUNCTION void qn_sum_slices(qn_u32 *sums, qn_u32 *column_totals, qn_quad *pipeline, const qn_operands *from,
                               qn_tile_kind kind, qn_index slices, qn_index slots) {
    const qn_index slot_quads = QN_SLOT_QUADS(kind.form, kind.width), last = (slots - 1) * slot_quads;
    qn_request_slice(pipeline, from, kind, 0, slices);
    if (slots == QN_MOST_SLOTS) qn_request_slice(pipeline + slot_quads, from, kind, 1, slices);
    for (qn_index slice = 0, full = 0, empty = last; slice < slices; slice++) {
        qn_u32 fragments[QN_FRAGMENT_WORDS];
        qn_await_copies(slots - 2);
#ifdef QN_HAS_WGMMA
        if (kind.on_warpgroup) qn_publish_operands();
#endif
        qn_barrier();
        if (kind.form == QN_OF_CODES_TRANSPOSED) qn_widen_slice(fragments, pipeline + full, from->zero_point);
        if (QN_IS_TRANSPOSED(kind.form) && from->sums_columns) qn_sum_columns(column_totals, pipeline + full, kind);
#ifdef QN_HAS_WGMMA
        if (kind.on_warpgroup) qn_start_products(sums, fragments, pipeline + full, kind);
#endif
        qn_request_slice(pipeline + empty, from, kind, slice + slots - 1, slices);
#ifdef QN_HAS_WGMMA
        if (kind.on_warpgroup) qn_await_products(sums, kind.width);
#endif
        if (!kind.on_warpgroup) qn_multiply_by_warps(sums, fragments, pipeline + full, kind);
        empty = full;
        full = full == last ? 0 : full + slot_quads;
    }
}

/* `slabs` of 64 rows, each with width / 2 words in a thread. */
QN_FUNCTION void qn_stage_sums(qn_quad *pipeline, const qn_u32 *sums, int form, qn_index width, qn_index slabs) {
    const qn_index pitch = 4 * QN_SUMS_PITCH(form, width);
    const qn_index down = QN_IS_TRANSPOSED(form) ? 1 : pitch, across = QN_IS_TRANSPOSED(form) ? pitch : 1;
    const qn_index lane_rows = form == QN_OF_CODES_TRANSPOSED ? 2 : 1,
                   second_row = form == QN_OF_CODES_TRANSPOSED ? 1 : 8;
    const qn_index corner =
        (qn_thread() / QN_WARP * 16 + qn_thread() % QN_WARP / 4 * lane_rows) * down + qn_thread() % 4 * 2 * across;
    qn_u32 *staged = (qn_u32 *)pipeline + corner;
    QN_REPEAT (n, slabs * width / 2) {
        const qn_index slab = n / (width / 2), eight = n % (width / 2) / 4;
        const qn_index at = (slab * QN_SLAB + n / 2 % 2 * second_row) * down + (8 * eight + n % 2) * across;
        staged[at] = sums[n];
    }
}

QN_FUNCTION void qn_multiply_as(qn_quad *pipeline, qn_u32 *column_totals, const qn_operands *from, qn_tile_kind kind,
                                qn_index slices, qn_index slots) {
    qn_u32 sums[QN_WIDEST_TILE];
    QN_REPEAT (n, kind.width) sums[n] = 0;
    qn_sum_slices(sums, column_totals, pipeline, from, kind, slices, slots);
    qn_barrier();
    qn_stage_sums(pipeline, sums, kind.form, kind.width, 2);
    qn_barrier();
}

/* Leaves the sums at the start of `pipeline`: a line for each row or, transposed, for each column. A barrier must come
 * between reading them and the next tile. The form and the width must be constants. */
QN_FUNCTION void qn_multiply_tile(qn_quad *pipeline, qn_u32 *column_totals, const qn_operands *from,
                                  const qn_product *product, qn_index slices, int form, qn_index width) {
#ifdef QN_HAS_WGMMA
    if (product->on_warpgroup) {
        const qn_tile_kind by_warpgroup = {form, width, 1};
        qn_multiply_as(pipeline, column_totals, from, by_warpgroup, slices, product->slots);
        return;
    }
#endif
    const qn_tile_kind by_warps = {form, width, 0};
    qn_multiply_as(pipeline, column_totals, from, by_warps, slices, product->slots);
}

#endif
#endif
