#include "tensor_cores.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "standin.h"

/* These loops stay within arrays of this file, or within operands that were checked whole. */
#define HOT_LOOP __attribute__((noinline, no_sanitize("address", "undefined")))

enum { MOST_COPIES = 64, MOST_PRODUCTS = 8, MOST_RESULTS = 2, ROWS = 64, WIDEST = 128, DEPTH_BYTES = 32 };

typedef struct copy {
    qn_quad *to;
    const qn_quad *from;
    int batch;
} copy;

typedef struct thread_state {
    int copy_count, batches, products;
    bool unpublished, has_begun, has_committed;
    qn_u32 *sums[MOST_RESULTS];
} thread_state;

typedef struct product {
    qn_u64 a, b, checksum; /* `a` is 0 if that operand is in registers */
    qn_index width;
    int form, result;
} product;

static standin_tensor_setting current;
static thread_state threads[QN_GROUP];
static copy copies[QN_GROUP][MOST_COPIES];

/* What the group has started and not all of it has awaited. The first thread to start a product computes all of it.
 * That many products of codes are exact in float. */
static product products[MOST_PRODUCTS];
static int product_count, result_count, threads_done;
static float results[MOST_RESULTS][ROWS][WIDEST];

void standin_reset_tensor_cores(standin_tensor_setting setting) {
    current = setting;
    memset(threads, 0, sizeof threads);
    product_count = result_count = threads_done = 0;
}

static bool require(bool condition, const char *rule) {
    if (!condition && !standin_has_faulted()) standin_fault(CUDA_ERROR_LAUNCH_FAILED, "%s", rule);
    return condition;
}

static float float_of(qn_u32 bits) {
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static void add_float(qn_u32 *sum, float term) {
    const float total = float_of(*sum) + term;
    memcpy(sum, &total, sizeof total);
}

qn_u32 qn_local_address(const qn_quad *local) { return (qn_u32)((const char *)local - (const char *)current.local); }

/* ---- cp.async ---- */

void qn_start_copy(qn_quad *local, const qn_quad *from) {
    thread_state *self = &threads[standin_here.thread];
    if (!require(((uintptr_t)local | (uintptr_t)from) % sizeof(qn_quad) == 0, "a copy is misaligned") ||
        !require(self->copy_count < MOST_COPIES, "too many copies are under way"))
        return;
    *local = (qn_quad){{~0U, ~0U, ~0U, ~0U}};
    copies[standin_here.thread][self->copy_count++] = (copy){local, from, self->batches};
}

void qn_start_copy_or_zeros(qn_quad *local, const qn_quad *from, int copies_it) {
    static const qn_quad zeros;
    qn_start_copy(local, copies_it ? from : &zeros);
}

void qn_commit_copies(void) { threads[standin_here.thread].batches++; }

void qn_await_copies(qn_index left) {
    thread_state *self = &threads[standin_here.thread];
    copy *own = copies[standin_here.thread];
    int landed = 0;
    for (; landed < self->copy_count && own[landed].batch < self->batches - (int)left; landed++)
        *own[landed].to = *own[landed].from;
    self->copy_count -= landed;
    for (int i = 0; i < self->copy_count; i++) own[i] = own[i + landed];
    self->unpublished = true;
}

/* ---- ldmatrix and mma ---- */

static qn_u32 half_of(qn_u32 word, qn_index n) { return word >> 16 * n & 0xFFFF; }

void qn_load_fragments(qn_u32 *words, const qn_quad *row, int transposed) {
    const standin_lane *rows =
        standin_exchange((standin_lane){{row->word[0], row->word[1], row->word[2], row->word[3]}});
    const qn_index g = standin_here.thread % STANDIN_WARP / 4, t = standin_here.thread % 4;
    for (qn_index m = 0; m < 4; m++) {
        const qn_index even = 8 * m + 2 * t;
        words[m] = transposed
                       ? half_of(rows[even].word[g / 2], g % 2) | half_of(rows[even + 1].word[g / 2], g % 2) << 16
                       : rows[8 * m + g].word[t];
    }
}

/* Lane 4g + t holds bytes 4t to 4t + 3 of each half of rows g and g + 8 of a, and of column g of b, and the sums of
 * columns 2t and 2t + 1 of those rows. */
HOT_LOOP static void multiply_fragments(qn_u32 *sums, const standin_lane *lanes, bool is_bf16) {
    const qn_index lane = standin_here.thread % STANDIN_WARP;
    for (qn_index n = 0; n < 4; n++) {
        const qn_index row = lane / 4 + n / 2 * 8, column = lane % 4 * 2 + n % 2;
        float sum = (float)current.mma_miscomputes;
        for (qn_index word = 0; word < DEPTH_BYTES / 4; word++) {
            const qn_u32 a = lanes[row % 8 * 4 + word % 4].word[row / 8 + word / 4 * 2];
            const qn_u32 b = lanes[column * 4 + word % 4].word[4 + word / 4];
            for (qn_index k = 0; is_bf16 && k < 2; k++)
                sum += float_of(half_of(a, k) << 16) * float_of(half_of(b, k) << 16);
            for (qn_index k = 0; !is_bf16 && k < 4; k++) sum += (float)((qn_u8)(a >> 8 * k) * (qn_s8)(b >> 8 * k));
        }
        if (is_bf16)
            add_float(&sums[n], sum);
        else
            sums[n] += (qn_u32)(int)sum;
    }
}

void qn_mma(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b) {
    multiply_fragments(sums, standin_exchange((standin_lane){{a[0], a[1], a[2], a[3], b[0], b[1]}}), false);
}

void qn_mma_bf16(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b) {
    multiply_fragments(sums, standin_exchange((standin_lane){{a[0], a[1], a[2], a[3], b[0], b[1]}}), true);
}

/* ---- wgmma ---- */

static size_t field_of(qn_u64 descriptor, int bit) { return (size_t)(descriptor >> bit & 0x3FFF) * 16; }

/* The manual's canonical layouts for the 128-byte swizzle, in 16-byte pieces. Along the depth, piece n holds half of
 * line n / 2. Transposed, it holds lines 8 * (n / 16) and on at depth n % 16. */
static qn_quad piece_of(qn_u64 descriptor, size_t n, int form) {
    const size_t leading = field_of(descriptor, 16), stride = field_of(descriptor, 32);
    const size_t address =
        field_of(descriptor, 0) + (form == QN_OF_BF16_TRANSPOSED
                                       ? n / 16 % 8 * 16 + n / 128 * leading + n % 8 * 128 + n % 16 / 8 * stride
                                       : n / 2 % 8 * 128 + n / 16 * stride + n % 2 * 16);
    return *(const qn_quad *)((const char *)current.local + (address ^ (address >> 7 & 7) << 4));
}

typedef struct operand {
    float at[DEPTH_BYTES][WIDEST];
    size_t lines, depth; /* beyond these, all is zero */
    bool is_finite;
} operand;

static qn_u64 with_piece(qn_u64 checksum, qn_quad piece) {
    qn_u64 halves[2];
    memcpy(halves, &piece, sizeof halves);
    return (checksum + halves[0]) * 3 + halves[1] * 0x9E3779B97F4A7C15U;
}

HOT_LOOP static qn_u64 checksum_of(const product *p) {
    qn_u64 checksum = 0;
    for (size_t n = 0; p->a && n < (size_t)2 * ROWS; n++) checksum = with_piece(checksum, piece_of(p->a, n, p->form));
    for (size_t n = 0; n < (size_t)2 * p->width; n++) checksum = with_piece(checksum, piece_of(p->b, n, p->form));
    return checksum;
}

HOT_LOOP static void decode(operand *out, qn_u64 descriptor, size_t lines, int form, bool is_signed) {
    const size_t items = form == QN_OF_CODES ? 16 : 8;
    const bool transposed = form == QN_OF_BF16_TRANSPOSED;
    for (size_t k = 0; k < 2 * items; k++) memset(out->at[k], 0, lines * sizeof(float));
    out->lines = out->depth = 0;
    out->is_finite = true;
    for (size_t n = 0; n < 2 * lines; n++) {
        const qn_quad piece = piece_of(descriptor, n, form);
        if (!(piece.word[0] | piece.word[1] | piece.word[2] | piece.word[3])) continue;
        const size_t line = transposed ? n / 16 * 8 : n / 2, k = transposed ? n % 16 : n % 2 * items;
        const size_t end_line = line + (transposed ? items : 1), end_k = k + (transposed ? 1 : items);
        out->lines = end_line > out->lines ? end_line : out->lines;
        out->depth = end_k > out->depth ? end_k : out->depth;
        for (size_t i = 0; form == QN_OF_CODES && i < items; i++) {
            const qn_u32 byte = piece.word[i / 4] >> 8 * (i % 4);
            out->at[k + i][line] = is_signed ? (float)(qn_s8)byte : (float)(qn_u8)byte;
        }
        for (size_t i = 0; form != QN_OF_CODES && i < items; i++) {
            const float value = float_of(half_of(piece.word[i / 2], i % 2) << 16);
            out->at[transposed ? k : k + i][transposed ? line + i : line] = value;
            out->is_finite &= isfinite(value) != 0;
        }
    }
}

/* Tiles of small layers are mostly zeros, which are passed over unless they would make a NaN. */
HOT_LOOP static void multiply_operands(float (*result)[WIDEST], const product *p) {
    enum { RUN = 16 };
    static operand a, b;
    decode(&b, p->b, p->width, p->form, true);
    if (p->form == QN_OF_CODES && b.lines == 0) return;
    decode(&a, p->a, ROWS, p->form, false);
    const bool skips = a.is_finite && b.is_finite;
    const size_t depth = skips ? b.depth : DEPTH_BYTES / 2;
    for (size_t row = 0; row < (skips ? a.lines : ROWS); row++)
        for (size_t first = 0; first < (skips ? b.lines : p->width); first += RUN) {
            float sums[RUN] = {0};
            for (size_t k = 0; k < depth; k++)
                for (size_t i = 0; i < RUN; i++) sums[i] += a.at[k][row] * b.at[k][first + i];
            for (size_t i = 0; i < RUN; i++) result[row][first + i] += sums[i];
        }
}

/* Of the products whose first operand is in registers. Each thread adds its own part of those. */
static operand second_operands[MOST_PRODUCTS];

static void compute_product(product p, qn_u32 *sums) {
    thread_state *self = &threads[standin_here.thread];
    const qn_u64 fields = 0x3FFF3FFF3FFF, swizzle = (qn_u64)1 << 62;
    require((!p.a || (p.a & ~fields) == swizzle) && (p.b & ~fields) == swizzle,
            "only the 128-byte swizzle is modelled");
    for (int i = 0; i < QN_GROUP; i++) require(!threads[i].unpublished, "wgmma reads operands that were not published");
    while (p.result < result_count && self->sums[p.result] != sums) p.result++;
    if (!require(p.result < MOST_RESULTS && product_count < MOST_PRODUCTS, "too many products are under way")) return;
    if (p.result == result_count) {
        memset(results[result_count++], 0, sizeof *results);
        results[p.result][0][0] = (float)current.wgmma_miscomputes;
    }
    if (p.a)
        multiply_operands(results[p.result], &p);
    else
        decode(&second_operands[product_count], p.b, p.width, p.form, true);
    p.checksum = checksum_of(&p);
    products[product_count++] = p;
}

void qn_publish_operands(void) { threads[standin_here.thread].unpublished = false; }

void qn_begin_products(qn_u32 *sums, qn_index count) {
    (void)sums, (void)count;
    threads[standin_here.thread].has_begun = true;
}

void qn_start_product(qn_u32 *sums, qn_u64 a, qn_u64 b, qn_index width, int form) {
    thread_state *self = &threads[standin_here.thread];
    if (self->products == product_count) compute_product((product){a, b, 0, width, form, 0}, sums);
    if (self->products == product_count) return;
    const product *p = &products[self->products++];
    require(self->has_begun && p->a == a && p->b == b, "wgmma needs a fence, and the same operands in all threads");
    self->sums[p->result] = sums;
    self->has_committed = false;
}

/* The words are those of mma's first operand. */
HOT_LOOP static void add_own_depths(float (*result)[WIDEST], const qn_u32 *a, const operand *b, qn_index width) {
    const qn_index thread = standin_here.thread;
    for (qn_index n = 0; n < 8; n++) {
        const qn_index row = thread / STANDIN_WARP * 16 + thread % STANDIN_WARP / 4 + n / 2 % 2 * 8;
        const float factor = float_of(half_of(a[n / 2], n % 2) << 16),
                    *line = b->at[n / 4 * 8 + thread % 4 * 2 + n % 2];
        for (size_t i = 0; i < (isfinite(factor) ? b->lines : width); i++) result[row][i] += factor * line[i];
    }
}

void qn_start_product_of_fragments(qn_u32 *sums, const qn_u32 *a, qn_u64 b, qn_index width) {
    const int index = threads[standin_here.thread].products;
    qn_start_product(sums, 0, b, width, QN_OF_BF16_TRANSPOSED);
    if (index < product_count) add_own_depths(results[products[index].result], a, &second_operands[index], width);
}

void qn_commit_products(void) { threads[standin_here.thread].has_committed = true; }

HOT_LOOP static void add_result(qn_u32 *sums, float (*result)[WIDEST], qn_index width, int form) {
    const qn_index thread = standin_here.thread, row = thread / STANDIN_WARP * 16 + thread % STANDIN_WARP / 4;
    for (qn_index n = 0; n < width / 2; n++) {
        const float term = result[row + n / 2 % 2 * 8][n / 4 * 8 + thread % 4 * 2 + n % 2];
        if (form == QN_OF_CODES)
            sums[n] += (qn_u32)(int)term;
        else
            add_float(&sums[n], term);
    }
}

void qn_await_products(qn_u32 *sums, qn_index count) {
    (void)sums, (void)count;
    thread_state *self = &threads[standin_here.thread];
    if (!require(self->has_committed && self->products == product_count, "a thread did not commit every wgmma")) return;
    if (!products[0].a) standin_exchange((standin_lane){{0}}); /* so that the whole warp has added its part */
    for (int i = 0; i < result_count; i++) add_result(self->sums[i], results[i], products[0].width, products[0].form);
    self->products = 0;
    self->has_begun = false;
    if (++threads_done < QN_GROUP) return;
    for (int i = 0; i < product_count; i++)
        require(checksum_of(&products[i]) == products[i].checksum, "operands changed while wgmma was reading them");
    product_count = result_count = threads_done = 0;
}
