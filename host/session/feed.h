/* Matching a data set's arrays to a model's inputs. */
#ifndef QN_SESSION_FEED_H
#define QN_SESSION_FEED_H

#include "graph/graph.h"
#include "io/images/loader.h"
#include "io/images/pixel_array.h"
#include "io/samples.h"
#include "passes/tokens/ports.h"

typedef enum qn_feed_kind {
    QN_FEEDS_BATCH,  /* the input's first axis is the batch */
    QN_FEEDS_SAMPLE, /* it has no batch axis, and so takes one row at a time */
    QN_FEEDS_ALL     /* it takes the whole array, whatever the samples */
} qn_feed_kind;

typedef struct qn_feed {
    qn_feed_kind kind;
    const qn_value *input;
    const qn_data *data;
    const qn_named_array *source; /* NULL for images */
    int64_t first_row;            /* the row of the data set that the array starts with */
    int64_t sample_elements;      /* as the input gets them */
    bool is_pixels;               /* the array is preprocessed, as `pixels` says */
    bool is_one_hot;              /* the input gets the place of each row's 1 */
    qn_token_role implied;        /* see qn_implied_role */
    bool follows_mask;            /* the array that implies it is an attention mask */
    qn_pixel_array pixels;
    qn_recipe recipe; /* for images */
    qn_loader *loader;
} qn_feed;

/* Finds the array for an input, and gives the port the array's shape, as the model spells it, for its example: see
 * shape_fit.h. Refuses pixels for a float input if nothing says what numbers they stand for. */
qn_status qn_feed_match(qn_feed *feed, qn_port *port, const qn_graph *graph, const qn_data *data);
/* The same for another chunk. An open feed stays open if the chunk's images have the same size. */
qn_status qn_feed_match_again(qn_feed *feed, qn_port *port, const qn_graph *graph, const qn_data *data);
/* How the image files of a data set become samples for that input. A side that nothing else decides is that of
 * `stored`, or if that is 0, of the first image. */
qn_status qn_recipe_for_input(qn_recipe *out, const qn_data *data, const qn_port *port, qn_extent stored);
/* Takes an array that the data has, such as its labels, with its own shape and without preprocessing. */
void qn_feed_match_as_stored(qn_feed *feed, qn_port *port, const qn_data *data, const char *array);
static inline void qn_feed_read_as_one_hot(qn_feed *feed) {
    feed->is_one_hot = true;
    feed->sample_elements = 1;
}

/* Gets ready for batches of that size, or with 0 for the whole array, unless it is open. Only a feed that was opened
 * needs closing. */
qn_status qn_feed_open(qn_feed *feed, int batch);
void qn_feed_close(qn_feed *feed);

#endif
