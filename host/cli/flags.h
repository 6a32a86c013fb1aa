/* The table of flags, and giving them values from the command line or from a file. */
#ifndef QN_CLI_FLAGS_H
#define QN_CLI_FLAGS_H

#include "base/nearest.h"
#include "cli/cli.h"

typedef enum flag_kind {
    OPTION,      /* the library's option of the same name, which checks the value */
    LIST_OPTION, /* the same, and a file may give it as a list; if `value` has a "=", also as a mapping */
    SKIP_OPTION, /* the same, and it may be repeated */
    DATA_OPTION, /* an option for --data alone */
    EVAL_OPTION, /* an option for --eval-data alone, after "eval-" */
    FIELD,
    REQUIRED_FIELD,
    CHOICE_FIELD, /* one of the words in `value` */
    SWITCH
} flag_kind;

typedef struct flag {
    const char *name, *value; /* `value` is NULL for a flag that takes none */
    unsigned groups;
    flag_kind kind;
    size_t field; /* where in the invocation a field or a switch goes */
    const char *help;
} flag;

/* Ends with a row that has no name. */
extern const flag flags[];

enum { MOST_FLAGS = 128 };

typedef struct flag_set {
    bool has[MOST_FLAGS]; /* by row */
} flag_set;

static inline bool takes(const command *which, const flag *f) { return !f->groups || f->groups & which->flags; }
/* Two commands may give one name different meanings. With NULL for `which`, any command's flag is found. */
const flag *find_flag(const command *which, const char *name, size_t length);
void consider_flags(qn_nearest *nearest, const command *which, const char *prefix);

/* Prints one line on standard error, and returns false. */
bool refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Text that lasts as long as the invocation. Refuses and gives NULL without memory. */
const char *keep_text(invocation *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* `value` must last as long as the invocation. A complaint has `origin`, such as "--", before the flag's name. */
bool set_flag(invocation *call, const flag *f, const char *value, const char *origin);

#endif
