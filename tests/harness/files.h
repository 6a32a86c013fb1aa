/* Writing the files that a user would bring, in the case's folder. Each returns the path, and makes its folders. */
#ifndef QN_TESTS_FILES_H
#define QN_TESTS_FILES_H

#include "harness/harness.h"

const char *qn_test_write_bytes(const char *name, const void *bytes, size_t size);
const char *qn_test_write_text(const char *name, const char *text);

/* `pixels` is as PNG lays them out, with each row starting at a whole byte. */
typedef struct qn_test_png {
    int height, width, colour_type, bits;
    const uint8_t *pixels;
    bool is_interlaced;
} qn_test_png;

/* A palette's entry i is (i, 10 i, 100 + i), and the first is transparent. */
const char *qn_test_write_png(const char *name, qn_test_png image);
/* 16 x 24 pixels of one colour: grey, RGB or stored CMYK, by the count of channels. */
const char *qn_test_write_jpeg(const char *name, const uint8_t *colour, int channels, bool is_progressive);

#endif
