/* Checks a vendor's GEMM against the portable kernel, once for each shape.
 *
 * The library runs at the full shape, because that decides which of its kernels it picks. The rows of A repeat, so the
 * portable kernel computes one tile of rows, and yet every result of the library is compared. Floats hold whole numbers
 * whose sums are exact in any order, so the two must be equal. A stack of products is computed whole by both. */
#include <string.h>

#include "base/memory.h"
#include "gpu/lower.h"

enum {
    PERIOD = 61,             /* a prime, so that no tile size hides a misplaced row */
    WIDEST_AMPLITUDE = 4095, /* more bits than TF32 or bf16 keep */
    NARROW_AMPLITUDE = 127,  /* which they do keep */
    LARGEST_EXACT_SUM = 1 << 24
};

typedef struct gemm_key {
    int m, n, k, transpose_a, transpose_b, type, accumulate, has_factor, products;
    int lead[3]; /* an offset like that of a, b and c */
} gemm_key;

typedef struct qn_gpu_verdict {
    gemm_key key;
    bool sound;
} qn_gpu_verdict;

/* Libraries pick kernels by alignment, and by whether an operand starts its buffer. */
static int lead_of(qn_mem operand) {
    const size_t lowest_bit = operand.offset & (~operand.offset + 1);
    return (int)QN_MIN(lowest_bit, QN_DEVICE_ALIGNMENT);
}

static gemm_key key_of(const qn_gpu_gemm *gemm) {
    const qn_gemm_params *s = &gemm->shape;
    return (gemm_key){s->m,
                      s->n,
                      s->k,
                      s->transpose_a,
                      s->transpose_b,
                      (int)gemm->type,
                      gemm->accumulate,
                      gemm->factor.buffer != NULL,
                      gemm->later_products + 1,
                      {lead_of(gemm->a), lead_of(gemm->b), lead_of(gemm->c)}};
}

static const struct {
    const char *name;
    size_t item_bytes;
    qn_index amplitude;
} types[] = {[QN_GEMM_FLOAT] = {"float", 4, WIDEST_AMPLITUDE},
             [QN_GEMM_INT8] = {"int8", 1, 0},
             [QN_GEMM_TF32] = {"TF32", 4, NARROW_AMPLITUDE},
             [QN_GEMM_BF16] = {"bf16", 2, NARROW_AMPLITUDE}};

/* The library takes the first four, and the portable kernel, which has no bf16, the next three. */
enum { A, B, ACTUAL, FACTOR, FEW_ROWS_OF_A, PORTABLE_B, EXPECTED, DIFFERENCES, BUFFER_COUNT };

typedef struct trial {
    qn_gpu *gpu;
    const gemm_key *key;
    size_t rows, few_rows; /* of all the products together */
    qn_index groups;       /* that count differences */
    qn_mem place[BUFFER_COUNT];
} trial;

static qn_status create_buffers(trial *t) {
    const size_t m = t->rows, n = (size_t)t->key->n, k = (size_t)t->key->k;
    const size_t item = types[t->key->type].item_bytes, portable_item = t->key->type == QN_GEMM_INT8 ? 1 : 4;
    const size_t bytes[BUFFER_COUNT] = {[A] = m * k * item,
                                        [B] = (size_t)t->key->products * n * k * item,
                                        [ACTUAL] = m * n * 4,
                                        [FACTOR] = sizeof(float),
                                        [FEW_ROWS_OF_A] = t->few_rows * k * portable_item,
                                        [PORTABLE_B] = (size_t)t->key->products * n * k * portable_item,
                                        [EXPECTED] = t->few_rows * n * 4,
                                        [DIFFERENCES] = t->groups * sizeof(qn_u32)};
    for (int i = 0; i < BUFFER_COUNT; i++) {
        t->place[i].offset = i <= ACTUAL ? (size_t)t->key->lead[i] : 0;
        QN_TRY(qn_buffer_create(&t->place[i].buffer, &t->gpu->base, t->place[i].offset + bytes[i]));
    }
    return qn_mem_upload(t->place[FACTOR], &(float){2}, sizeof(float));
}

static void fill(qn_script *script, qn_mem matrix, qn_pattern_job job) {
    QN_LAUNCH(script, pattern, qn_groups_for_items(script, (size_t)job.lines * job.depth), .matrix = matrix, .p = job);
}

static qn_gpu_gemm gemm_of(const trial *t) {
    const gemm_key *key = t->key;
    return (qn_gpu_gemm){.shape = {key->m, key->n, key->k, key->transpose_a, key->transpose_b, 1},
                         .type = (qn_gemm_type)key->type,
                         .a = t->place[A],
                         .b = t->place[B],
                         .c = t->place[ACTUAL],
                         .factor = key->has_factor ? t->place[FACTOR] : (qn_mem){0},
                         .later_products = key->products - 1};
}

static void write_inputs_and_expected(qn_script *script, const trial *t) {
    const gemm_key *key = t->key;
    const qn_index m = (qn_index)t->rows, n = (qn_index)key->n, k = (qn_index)key->k;
    const qn_index columns = n * (qn_index)key->products;
    const qn_index amplitude = QN_MIN(QN_MAX(LARGEST_EXACT_SUM / 2 / k, 1), types[key->type].amplitude);
    const bool int8 = key->type == QN_GEMM_INT8, bf16 = key->type == QN_GEMM_BF16;
    qn_pattern_job a = {m, k, (qn_index)t->few_rows, 0, key->transpose_a, .amplitude = amplitude, .as_bf16 = bf16};
    qn_pattern_job b = {columns, k, columns, 1, !key->transpose_b, .amplitude = !int8, .as_bf16 = bf16};
    fill(script, t->place[A], a);
    fill(script, t->place[B], b);
    /* Shows a result that is left unwritten, or added to. */
    fill(script, t->place[ACTUAL], (qn_pattern_job){m, n, m, 2, .amplitude = WIDEST_AMPLITUDE});
    a.lines = (qn_index)t->few_rows;
    a.flip = 0x80;
    a.as_bf16 = b.as_bf16 = false;
    fill(script, t->place[FEW_ROWS_OF_A], a);
    fill(script, t->place[PORTABLE_B], b);

    qn_gpu_gemm portable = gemm_of(t);
    portable.shape.m = (int)t->few_rows / key->products;
    portable.shape.alpha = key->accumulate || key->has_factor ? 2 : 1;
    portable.a = t->place[FEW_ROWS_OF_A];
    portable.b = t->place[PORTABLE_B];
    portable.c = t->place[EXPECTED];
    if (int8)
        qn_gpu_portable_int8_gemm(script, &portable);
    else
        qn_gpu_portable_gemm(script, &portable, (qn_mem){0});
}

static void write_library_calls(qn_script *script, const trial *t) {
    qn_gpu_gemm gemm = gemm_of(t);
    qn_script_add_gemm(script, &gemm);
    gemm.accumulate = t->key->accumulate;
    if (gemm.accumulate) qn_script_add_gemm(script, &gemm);
}

static void write_comparison(qn_script *script, const trial *t) {
    const qn_index n = (qn_index)t->key->n;
    QN_LAUNCH(script, compare, t->groups, .differences = t->place[DIFFERENCES], .actual = t->place[ACTUAL],
              .expected = t->place[EXPECTED],
              .p = {(qn_index)t->rows * n, (qn_index)t->few_rows * n, t->key->type != QN_GEMM_INT8});
}

static qn_status perform(const trial *t, void (*write)(qn_script *, const trial *)) {
    qn_script script = {.gpu = t->gpu};
    write(&script, t);
    const qn_status status = script.status == QN_OK ? qn_script_run(&script, (qn_mem){0}) : script.status;
    qn_script_clear(&script);
    return status;
}

static qn_status count_differences(size_t *total, const trial *t) {
    QN_TRY(perform(t, write_comparison));
    qn_u32 *counts = qn_alloc(t->groups, sizeof *counts);
    if (!counts) return QN_ERR_NO_MEMORY;
    const qn_status status = qn_mem_download(counts, t->place[DIFFERENCES], t->groups * sizeof *counts);
    for (qn_index i = 0; i < t->groups; i++) *total += counts[i];
    qn_free(counts);
    return status;
}

static qn_status judge(bool *sound, const trial *t) {
    const gemm_key *key = t->key;
    const char *library = t->gpu->traits.library, *type = types[key->type].name;
    QN_TRY(perform(t, write_inputs_and_expected));
    const qn_status status = perform(t, write_library_calls);
    if (status == QN_ERR_NO_MEMORY) return status;
    if (status != QN_OK) {
        qn_device_note(&t->gpu->base, "%s refused the %s GEMM %d x %d x %d (%s): using the portable kernel", library,
                       type, key->m, key->n, key->k, qn_last_error());
        return QN_OK;
    }
    size_t differences = 0;
    QN_TRY(count_differences(&differences, t));
    *sound = differences == 0;
    if (!*sound)
        qn_device_note(&t->gpu->base, "%s miscomputed the %s GEMM %d x %d x %d (%zu wrong): using the portable kernel",
                       library, type, key->m, key->n, key->k, differences);
    return QN_OK;
}

qn_status qn_gpu_check_library(bool *sound, qn_gpu *gpu, const qn_gpu_gemm *gemm) {
    const gemm_key key = key_of(gemm);
    *sound = false;
    for (size_t i = 0; i < gpu->verdict_count; i++) {
        if (memcmp(&gpu->verdicts[i].key, &key, sizeof key) != 0) continue;
        *sound = gpu->verdicts[i].sound;
        return QN_OK;
    }
    QN_TRY(qn_reserve(&gpu->verdicts, &gpu->verdict_capacity, gpu->verdict_count + 1, sizeof *gpu->verdicts));
    trial t = {.gpu = gpu, .key = &key, .rows = (size_t)key.m * (size_t)key.products};
    t.few_rows = key.products > 1 ? t.rows : QN_MIN(t.rows, PERIOD);
    t.groups = qn_groups_for_items(&(qn_script){.gpu = gpu}, t.rows * (size_t)key.n);
    qn_status status = create_buffers(&t);
    if (status == QN_OK) status = judge(sound, &t);
    for (int i = 0; i < BUFFER_COUNT; i++) qn_buffer_destroy(t.place[i].buffer);
    if (status == QN_OK) gpu->verdicts[gpu->verdict_count++] = (qn_gpu_verdict){key, *sound};
    return status;
}
