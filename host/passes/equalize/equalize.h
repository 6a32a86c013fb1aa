/* Equalization: channels that share one activation scale are brought to like ranges, and the model computes the same.
 *
 * A channel is followed from the parameters that make it, through operators that commute with a positive factor, to the
 * layers that read it. It is multiplied by its factor at the one end and divided at the other. Channels that meet in a
 * tensor form a group, which is equalized as a whole or not at all. This covers cross-layer equalization (Nagel et al.,
 * 2019) and SmoothQuant (Xiao et al., 2023).
 *
 * The steps are: trace a prepared model, fill in the statistics of each tensor, choose the factors, and rescale. */
#ifndef QN_PASSES_EQUALIZE_EQUALIZE_H
#define QN_PASSES_EQUALIZE_EQUALIZE_H

#include "passes/function.h"
#include "quant/quantizer.h"

/* Which channel each element of a value belongs to. */
typedef struct qn_channel_map {
    qn_shape shape; /* of the value's rank, with 1 for each axis that does not matter */
    int *id;        /* NULL if its channels are not followed */
} qn_channel_map;

typedef struct qn_channel {
    int same, group; /* links toward the channel that stands for those with its factor, and for its group */
    bool is_fixed;   /* something reads it that cannot undo a factor */
    bool is_gate;    /* it scales another channel as a whole, as in squeeze-and-excitation */
    bool is_product; /* its factor is that of the channel `data` times that of the channel `gate` */
    int data, gate;
    float factor; /* at least 1 */
} qn_channel;

/* The samples are dealt into two halves, so that factors from the one can be judged on both. */
enum { QN_HALVES = 2 };

typedef struct qn_channel_statistics {
    qn_interval range[QN_HALVES]; /* holds 0 */
    double mean, mean_square;
} qn_channel_statistics;

/* What lies between two tensors of a group, apart from operators that keep each channel's size. */
enum { QN_VIA_SCALING = 1 << 0, QN_VIA_FUNCTION = 1 << 1 };

/* A list of the nearest tensors that a value is computed from. */
typedef struct qn_origin {
    size_t tensor;
    unsigned via;
    const struct qn_origin *next;
} qn_origin;

/* A tensor that is quantized with a range of its own, or that a layer reads. */
typedef struct qn_traced_tensor {
    qn_value *value;
    qn_channel_map map;
    const qn_origin *origins;
    qn_channel_statistics *seen; /* for each entry of the map; NULL unless its group can be equalized */
    qn_interval useful;          /* see passes/quantize/useful_range.h */
    int64_t values_seen;         /* of each entry */
} qn_traced_tensor;

typedef enum qn_rescaling_kind {
    QN_RESCALE_OPERAND,     /* a constant operand is multiplied */
    QN_RESCALE_LAYER_OUT,   /* a layer's weights and bias are multiplied */
    QN_RESCALE_LAYER_IN,    /* a layer's weights are divided */
    QN_RESCALE_NORM_IN,     /* a batch norm's statistics follow its input */
    QN_RESCALE_CEILING,     /* a quantizer that has absorbed a Clip notes where that now cuts */
    QN_RESCALE_GATE,        /* in x * g(x) on codes, an integer multiplication gives g its former input */
    QN_RESCALE_IMAGE_GATE,  /* for the channels of an image, a depthwise layer does */
    QN_RESCALE_FUNCTION_IN, /* a float multiplication does that for a whole function */
    QN_RESCALE_FUNCTION_OUT /* and one after it applies the factors */
} qn_rescaling_kind;

/* One change that factors call for. */
typedef struct qn_rescaling {
    qn_rescaling_kind kind;
    qn_node *node; /* for a function, its last */
    int slot;      /* of an operand */
    qn_channel_map map;
    const qn_function *function;
} qn_rescaling;

/* A layer that reads followed channels, perhaps through a batch norm that folds into it. */
typedef struct qn_channel_reader {
    const qn_node *layer, *norm;
    size_t tensor;         /* that it reads */
    qn_channel_map output; /* of the layer, or of the batch norm after it */
} qn_channel_reader;

/* Zero it first, and release it whatever happens. Failures stay in the graph's status. */
typedef struct qn_equalization {
    qn_graph *graph;
    qn_pool pool;
    qn_channel *channel;
    qn_traced_tensor *tensor;
    qn_rescaling *rescaling;
    qn_channel_reader *reader;
    size_t channel_count, tensor_count, rescaling_count, reader_count;
    size_t channel_room, tensor_room, rescaling_room, reader_room;
    int groups, multiplications; /* that are given factors, and that this adds to the model */
} qn_equalization;

/* Needs shapes. Afterwards `same` and `group` lead to their ends in one step, and the only readers listed are those
 * of groups that can be equalized. */
qn_status qn_trace_channels(qn_equalization *e, qn_graph *graph);
/* Gives factors to each group where they lower the estimated rounding noise by enough. */
qn_status qn_choose_factors(qn_equalization *e);
qn_status qn_rescale_channels(qn_equalization *e);
void qn_equalization_release(qn_equalization *e);

static inline int qn_map_size(const qn_channel_map *map) { return (int)qn_shape_count(&map->shape); }
static inline int qn_map_group(const qn_equalization *e, const qn_channel_map *map) {
    return e->channel[map->id[0]].group;
}
static inline int qn_map_channel(const qn_equalization *e, const qn_channel_map *map, int64_t entry) {
    return e->channel[map->id[entry]].same;
}
static inline float qn_entry_factor(const qn_equalization *e, const qn_channel_map *map, int64_t entry) {
    return e->channel[qn_map_channel(e, map, entry)].factor;
}
static inline bool qn_adds_multiplication(const qn_rescaling *rescaling) { return rescaling->function != NULL; }
/* The factors of a gate are QN_GATE_STEPS / n, so that the codes of their reciprocals are exact. */
enum { QN_GATE_STEPS = 255 };

/* A channel may reach this much further than it did in the samples that give the factors. */
#define QN_HEADROOM 1.5F

#endif
