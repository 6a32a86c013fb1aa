/* A source whose samples lie in many files or lines, and may differ in shape. Those of one shape are brought together.
 */
#ifndef QN_IO_GROUPED_SOURCE_H
#define QN_IO_GROUPED_SOURCE_H

#include "io/data.h"

enum { QN_WHOLE_FILE = -1 };

/* Where a sample is, and what decides its shape. */
typedef struct qn_sample_place {
    int64_t row;               /* in the order that the user gave */
    const qn_array_file *file; /* NULL for an image or a line */
    int64_t row_in_file;       /* or QN_WHOLE_FILE */
    qn_extent stored, fitted;  /* of an image: its size in the file, and as a sample */
    int64_t tokens;            /* of a line, with its padding */
} qn_sample_place;

typedef struct qn_sample_places {
    qn_sample_place *item;
    size_t count, capacity;
    const char *mask; /* the name of the attention mask that lines are to get, or NULL */
} qn_sample_places;

/* Makes a view yield those samples, with the rows of its own arrays beside them. `names` tells what the arrays of its
 * origin's folder are to be called. Unless it `keeps_order`, samples move to join others of their shape, but not far,
 * so that the first ones, which calibration takes, stay the first. If all files have one shape, the view remains one
 * chunk. It may take over the places, and leave their list empty. After a failure it can only be destroyed. */
qn_status qn_data_group(qn_data *view, qn_sample_places *places, const char *const *names, bool keeps_order);

#endif
