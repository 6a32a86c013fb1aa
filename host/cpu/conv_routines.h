/* The inner loops of a level that let a convolution do fewer multiplications, or cheaper ones, for the same result. */
#ifndef QN_CPU_CONV_ROUTINES_H
#define QN_CPU_CONV_ROUTINES_H

#include "cpu/level.h"

/* Winograd's F(4 x 4, 3 x 3). "Spreading" is the forward transform: it takes a tile of 6 x 6 inputs, a filter, or a
 * tile of 4 x 4 output gradients to one value in each of 36 planes. Within a plane, the convolution is a plain matrix
 * product. "Collecting" is the inverse transform of those products. */
enum { QN_CPU_TILE = 4, QN_CPU_PATCH = 6, QN_CPU_PLANES = 36, QN_CPU_TAPS = 9 };

/* On codes the results are exact as long as they stay below this in magnitude. */
#define QN_CPU_WINOGRAD_LIMIT (INT32_C(1) << 25)

/* Some tiles side by side in an image, and their places in the planes. Pitches are in elements. Whatever lies outside
 * the image reads as 0, and is not written. */
typedef struct qn_cpu_tiles {
    int height, width;
    int top, left, count;
    int channels; /* a multiple of two vectors */
    ptrdiff_t pixel_pitch, tile_pitch, plane_pitch;
} qn_cpu_tiles;

/* A band holds the codes that vpmaddubsw can multiply without saturating. That instruction adds the products of two
 * neighbouring channels in 16 bits. The band of channel c runs from `low` to `low` + widths[c]: with `low` subtracted,
 * any two codes in it times their weights fit in 16 bits. At the least width that holds for any weights. It also holds
 * for any two codes that add up to at most 255, so those count as inside the band too. The widths repeat, for `period`
 * entries and a vector more. */
enum { QN_CPU_LEAST_BAND_WIDTH = 128 };

typedef struct qn_cpu_bands {
    int low, period;
    uint8_t *widths;
} qn_cpu_bands;

/* How far the four codes that one row reads at one step lie outside their band. */
typedef struct qn_cpu_excess {
    int sums_at, step;
    uint32_t above, below;
} qn_cpu_excess;

/* The sparse product takes this many full panels at once, over at most this many steps. */
enum { QN_CPU_SPARSE_PANELS = 4, QN_CPU_SPARSE_STEPS = 64 };

typedef struct qn_cpu_filter_survey {
    int64_t sum, magnitudes;
} qn_cpu_filter_survey;

typedef struct qn_cpu_conv_routines {
    void (*spread_floats)(float *planes, const float *image, const qn_cpu_tiles *tiles);
    /* These two subtract `zero`. */
    void (*spread_codes_as_floats)(float *planes, const uint8_t *image, const qn_cpu_tiles *tiles, int32_t zero);
    void (*spread_codes)(int16_t *planes, const uint8_t *image, const qn_cpu_tiles *tiles, int32_t zero);
    /* Into panels of two vectors, `panel_pitch` apart. Adds each channel's gradients to `sums`. */
    void (*spread_gradients)(float *planes, ptrdiff_t panel_pitch, float *sums, const float *image,
                             const qn_cpu_tiles *tiles);
    /* From nine taps of `words` words each, which is a multiple of the lanes. Codes are int16. */
    void (*spread_float_filters)(void *planes, ptrdiff_t plane_words, const void *taps, int words);
    void (*spread_code_filters)(void *planes, ptrdiff_t plane_words, const void *taps, int words);
    /* The bias may be NULL. */
    void (*collect_floats)(void *image, const void *planes, const qn_cpu_tiles *tiles, const void *bias);
    void (*collect_sums)(void *image, const void *planes, const qn_cpu_tiles *tiles, const void *bias);
    void (*collect_filters)(float *taps, const float *planes, ptrdiff_t plane_words, int words, float factor);

    qn_cpu_filter_survey (*survey_filter)(const int8_t *w, int count);

    /* The rest is NULL where the level has nothing to gain by it, as is Winograd on codes. */

    /* Sets bit k of marks[i] unless row i of a is 0 at step k, and returns how many it has set. The steps lie side by
     * side, in whole vectors. */
    int (*mark_nonzeros)(uint64_t *marks, const qn_cpu_product *product);
    /* multiply_floats over those steps alone, for b and the panels after it. To accumulate, the sums start from c. */
    void (*multiply_marked)(const qn_cpu_product *product, const uint64_t *marks, ptrdiff_t panel_pitch);

    /* uint8 in a and int8 in b, for which the sum of two neighbouring products must fit in 16 bits. */
    qn_cpu_multiply *multiply_narrow;
    /* For each two neighbouring columns of w, which has an even number, the largest magnitude of their sum. */
    void (*survey_pairs)(int16_t *largest, const int8_t *w, qn_cpu_matrix matrix);
    /* With u = max(x - low, 0), y = min(u, max(width, 255 - the neighbour's u)). Reads and writes whole vectors. */
    void (*clamp_to_bands)(uint8_t *y, const uint8_t *x, size_t count, qn_cpu_bands bands);
    /* The product's a is x after that clamping. Lists the excess, which is what clamping cut off, and returns the
     * number of entries. The steps come in runs of `run_steps` consecutive words, each of which may be read a vector
     * past its end. */
    int (*find_excess)(qn_cpu_excess *list, const qn_cpu_product *product, const uint8_t *x, int run_steps, int low);
    /* Adds the excess times b to c. */
    void (*add_excess)(const qn_cpu_product *product, const qn_cpu_excess *list, int count);
} qn_cpu_conv_routines;

#endif
