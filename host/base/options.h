/* Reading options, which option_table.c lists. qn_options_set has checked every value, so reading cannot fail.
 * `options` may be NULL. */
#ifndef QN_BASE_OPTIONS_H
#define QN_BASE_OPTIONS_H

#include "base/status.h"

/* These give the value that is set, or else the default in the table. With neither, they give NULL or 0. */
const char *qn_option_text(const qn_options *options, const char *key);
int64_t qn_option_int(const qn_options *options, const char *key);
double qn_option_real(const qn_options *options, const char *key);
bool qn_option_is(const qn_options *options, const char *key, const char *value);
enum { QN_MOST_OPTION_NUMBERS = 3 };
/* The numbers of a size, or of a value for each channel. Returns how many there are. */
int qn_option_numbers(double *numbers, const qn_options *options, const char *key);

/* The text that the caller set, or NULL. */
const char *qn_option_given(const qn_options *options, const char *key);

/* For a default that depends on the job, as that of "lr" does: `usual` stands in for the table's. */
static inline const char *qn_option_text_or(const qn_options *options, const char *key, const char *usual) {
    return qn_option_given(options, key) ? qn_option_text(options, key) : usual;
}

static inline int64_t qn_option_int_or(const qn_options *options, const char *key, int64_t usual) {
    return qn_option_given(options, key) ? qn_option_int(options, key) : usual;
}

static inline double qn_option_real_or(const qn_options *options, const char *key, double usual) {
    return qn_option_given(options, key) ? qn_option_real(options, key) : usual;
}

/* The key of that number, whether it is set or not; NULL past the last. */
const char *qn_option_key(int index);
/* Whether it takes the option to repeat a result. One that only names a further file to write does not. */
bool qn_option_shapes_result(const char *key);
/* Whether a checkpoint stores the option as it was given, so as to resume only with the same value. */
bool qn_option_is_in_checkpoint(const char *key);
qn_status qn_option_set_int(qn_options *options, const char *key, int value);
qn_status qn_options_copy(qn_options **out, const qn_options *options);

/* What a target must have for an option to mean anything. */
enum {
    QN_FEATURE_THRESHOLDS = 1 << 0,   /* range rules that each training run applies, and a choice of rounding */
    QN_FEATURE_MIXED_WIDTHS = 1 << 1, /* a width for each layer, and learned scales */
    QN_FEATURE_CALIBRATORS = 1 << 2,  /* ranges that a calibrator finds from the float model's activations */
    /* Ranges that need not follow a reference's rule, and a weight scale for each channel to take up its factor. */
    QN_FEATURE_EQUALIZATION = 1 << 3,
    QN_FEATURE_DYNAMIC = 1 << 4,    /* activations that the runtime quantizes by each run's own range */
    QN_FEATURE_WEIGHT_ONLY = 1 << 5 /* products of float activations with weights that are quantized in groups */
};

/* Refuses the first option that is set and needs a feature that the target lacks. */
qn_status qn_check_options_suit(unsigned features, const char *target_name, const qn_options *options);

/* A list has commas between its items; spaces around an item do not count. */
typedef struct qn_list_item {
    const char *text; /* not terminated */
    size_t length;
} qn_list_item;

/* Takes the next item from *rest, unless there is none. */
bool qn_list_next(qn_list_item *item, const char **rest);
bool qn_list_item_is(qn_list_item item, const char *text);
/* Whether any item is a part of `text`. */
bool qn_list_matches(const char *list, const char *text, bool ignoring_case);

#endif
