/* A kernel made wrong on purpose. It spoils codes, in a way that no self-check sees. */
#include <string.h>

#include "gpu/kernels/entries.h"
#include "gpu/kernels/tensor_entries.h"
#include "kernels.h"
#include "standin.h"

/* The arguments of an entry point by name, from the pointers that it was run with. */
#define FIELD_MEMORY(type, name) type *name;
#define FIELD_LOCAL(type, name, count) type *name;
#define FIELD_PARAMS(type) const type *p;
#define UNPACK(name, arguments)                                                                                        \
    struct {                                                                                                           \
        QN_ARGS_##name(FIELD_MEMORY, FIELD_MEMORY, FIELD_LOCAL, FIELD_PARAMS)                                          \
    } launch;                                                                                                          \
    memcpy(&launch, arguments, sizeof launch)

/* Changes the first code of each sample that starts among those pixels. */
static void spoil_codes(qn_u8 *y, const float *scale, const qn_conv_shape *conv, size_t first, size_t pixels) {
    if (!y || !scale) return;
    const size_t per_sample = conv->out_pixels / (size_t)conv->window.batch;
    for (size_t pixel = first; pixel < first + pixels; pixel++)
        if (pixel % per_sample == 0) y[pixel * conv->out_channels] ^= 1;
}

/* The same for a product, in its own codes or else in their sum with others. */
static void spoil_product(qn_u8 *y, qn_u32 *total, const float *scale, const qn_product *product) {
    const qn_gather *gather = &product->gather;
    const qn_conv_shape conv = {.window.batch = (int)(gather->rows / gather->height.value / gather->width.value),
                                .out_channels = product->columns,
                                .out_pixels = gather->rows};
    spoil_codes(y ? y : (qn_u8 *)total, scale, &conv, 0, gather->rows);
}

void standin_inject_fault(const char *symbol, void *const *arguments) {
    if (!standin_fault_is("qconv")) return;
    if (strcmp(symbol, "quench_requantize") == 0) {
        UNPACK(requantize, arguments);
        spoil_codes(launch.y, launch.scale, &launch.p->conv, launch.p->first, launch.p->pixels);
    } else if (strcmp(symbol, "quench_qconv_tiled") == 0) {
        UNPACK(qconv_tiled, arguments);
        spoil_codes(launch.y, launch.scale, &launch.p->conv, 0, launch.p->conv.out_pixels);
    } else if (strstr(symbol, "quench_qconv_tensor")) {
        UNPACK(qconv_tensor_64, arguments);
        spoil_product(launch.y, launch.total, launch.scale, &launch.p->product);
    } else if (strcmp(symbol, "quench_qconv_dot") == 0) {
        UNPACK(qconv_dot, arguments);
        spoil_product(launch.y, launch.total, launch.scale, &launch.p->product);
    } else if (strcmp(symbol, "quench_qconv_direct") == 0) {
        UNPACK(qconv_direct, arguments);
        spoil_codes(launch.y, launch.scale, &launch.p->conv, 0, launch.p->conv.out_pixels);
    }
}
