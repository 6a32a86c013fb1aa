/* The tiles and pipelines of implicit GEMM. */
#include "base/memory.h"
#include "gpu/lower.h"

enum {
    RESERVED_BYTES = 1024, /* of local memory, which CUDA takes for each group */
    /* A shallower product spends its time in the epilogue, where more and smaller groups wait less for memory. */
    FEWEST_WIDE_SLICES = 3,
    /* What a split of the depth costs beside its slices, in slices: starting it, and its partial sums. */
    SLICES_FOR_A_SPLIT = 8,
    MOST_WAVES = 4
};

static size_t pipeline_bytes(const qn_product *product, int form) {
    const size_t width = product->width, slots = QN_MIN(product->slots, product->slices);
    return sizeof(qn_quad) * QN_MAX(slots * QN_SLOT_QUADS(form, width), QN_STAGED_QUADS(form, width));
}

static size_t groups_on_processor(const qn_gpu *gpu, const qn_product *product, int form) {
    const size_t fitting = gpu->traits.local_bytes_per_processor / (pipeline_bytes(product, form) + RESERVED_BYTES);
    return QN_MIN(fitting, product->width == QN_SLAB ? QN_NARROW_GROUPS : QN_WIDE_GROUPS);
}

static qn_product with_width(qn_product product, qn_index width, int form) {
    const size_t patch = (size_t)product.gather.depth * (form == QN_OF_CODES_TRANSPOSED ? 16 : 8);
    product.width = width;
    product.column_tiles = (qn_index)qn_parts(product.columns, width);
    product.tasks = (qn_index)qn_parts(QN_IS_TRANSPOSED(form) ? patch : product.gather.rows, QN_PRODUCT_ROWS) *
                    product.column_tiles;
    return product;
}

/* A group alone on its multiprocessor leaves the tensor cores idle whenever it waits. So where local memory is short,
 * the pipeline gives up a slot, and then the tile half of its width. */
static qn_product fit_two_groups(const qn_gpu *gpu, qn_product product, int form) {
    for (product.slots = QN_MOST_SLOTS; product.slots >= 2; product.slots--)
        if (groups_on_processor(gpu, &product, form) >= 2) return product;
    product.slots = 2;
    return product.width == QN_SLAB ? product : fit_two_groups(gpu, with_width(product, QN_SLAB, form), form);
}

/* Groups run in waves that fill the device, and the last wave takes as long as any. */
static qn_product split_depth(const qn_gpu *gpu, qn_product product, int form) {
    const size_t wave = gpu->traits.processors * groups_on_processor(gpu, &product, form);
    const size_t tiles = product.tasks, slices = product.slices;
    size_t least_cost = SIZE_MAX;
    for (size_t waves = 1; waves <= MOST_WAVES; waves++) {
        const size_t each = qn_parts(slices, QN_MAX(waves * wave / tiles, 1)), tasks = tiles * qn_parts(slices, each);
        const size_t cost = qn_parts(tasks, wave) * (each + SLICES_FOR_A_SPLIT);
        if (cost >= least_cost) continue;
        least_cost = cost;
        product.slices = (qn_index)each;
        product.tasks = (qn_index)tasks;
    }
    return product;
}

qn_product qn_gpu_product(const qn_script *script, qn_gather gather, qn_index columns, int form) {
    const qn_gpu *gpu = script->gpu;
    const size_t slices =
        QN_IS_TRANSPOSED(form) ? qn_parts(gather.rows, QN_SLAB) : qn_parts(gather.depth, QN_SLICE_QUADS);
    qn_product product = {gather, columns, .slices = (qn_index)slices, .on_warpgroup = script->path == QN_PATH_WGMMA};
    if (script->path == QN_PATH_DOT) return with_width(product, QN_DOT_WIDTH, form);
    product = with_width(product, QN_WIDEST_TILE, form);
    const bool fills_device = QN_IS_TRANSPOSED(form) || product.tasks >= gpu->traits.processors;
    if (columns <= QN_SLAB || slices < FEWEST_WIDE_SLICES || !fills_device)
        product = with_width(product, QN_SLAB, form);
    product = fit_two_groups(gpu, product, form);
    return QN_IS_TRANSPOSED(form) ? split_depth(gpu, product, form) : product;
}

qn_product qn_gpu_in_same_tiles(qn_product product, qn_gather gather) {
    product.gather = gather;
    product.slices = (qn_index)qn_parts(gather.depth, QN_SLICE_QUADS);
    return with_width(product, product.width, QN_OF_BF16);
}

void qn_gpu_launch_tiles(qn_script *script, qn_entry narrow, const qn_product *product, int form, const void *args) {
    const qn_entry entry = (qn_entry)(narrow + (product->width == QN_WIDEST_TILE));
    qn_script_step *step = qn_script_add_launch(script, entry, qn_groups_for_tasks(script, product->tasks), args);
    if (step) step->launch.local_bytes = pipeline_bytes(product, form);
}
