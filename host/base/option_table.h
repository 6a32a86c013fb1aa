/* The table of options. Checking a value, qn_options_list, the program's flags and help, saved configurations and
 * checkpoints all read it, so a new option is a row in option_table.c and the code that uses its value. */
#ifndef QN_BASE_OPTION_TABLE_H
#define QN_BASE_OPTION_TABLE_H

#include "base/options.h"

typedef enum qn_option_type {
    QN_OPTION_BOOLEAN,
    QN_OPTION_CHOICE,
    QN_OPTION_INTEGER,
    QN_OPTION_REAL,
    QN_OPTION_SIZE,        /* N, or HEIGHTxWIDTH */
    QN_OPTION_PER_CHANNEL, /* one number, or one for each of three colours */
    QN_OPTION_TEXT,
    QN_OPTION_FILE,
    QN_OPTION_FOLDER,
    QN_OPTION_LIST,
    QN_OPTION_PATTERNS, /* a list, to which the program adds each time the flag is repeated */
    QN_OPTION_MAPPING   /* a list of PATTERN=N */
} qn_option_type;

/* Choices of an option that only targets with a certain feature take. */
typedef struct qn_choice_group {
    const char *choices; /* with bars between them */
    unsigned needs;      /* a QN_FEATURE_* */
    const char *called;  /* in a refusal */
} qn_choice_group;

typedef struct qn_option {
    const char *key;
    qn_option_type type;
    const char *commands; /* those that take it as a flag, with bars between them; NULL if only the API does */
    const char *help;
    double least, most;        /* of each number */
    const char *choices;       /* with bars between them; a number may have some too, such as "all" */
    const char *default_value; /* as a user would write it */
    const char *default_rule;  /* for the help, in its place: how a job chooses a value. See qn_option_int_or */
    unsigned needs;            /* the QN_FEATURE_* without which a target refuses it */
    qn_choice_group groups[2]; /* further choices */
    bool is_incidental;        /* the same result can be had without it, so a saved configuration leaves it out */
    /* It changes what training computes, but shows neither in the training settings nor in the model's nodes. So a
     * checkpoint stores it under its key, and a run resumes only with the same value. */
    bool is_in_checkpoint;
} qn_option;

/* The row of that number, or NULL past the last. */
const qn_option *qn_option_at(int index);
int qn_option_count(void);

enum { QN_CHOICES_SIZE = 512 };
/* All the choices of an option, with bars between them. Returns `text`. */
const char *qn_option_choices(char text[QN_CHOICES_SIZE], const qn_option *option);
/* The value of an option that is not set, or NULL. A boolean is "false", and a list is empty. */
const char *qn_option_default(const qn_option *option);
/* The group that holds a choice, or NULL if every target that takes the option takes the choice. */
const qn_choice_group *qn_option_group_of(const qn_option *option, const char *choice);

/* Targets and losses are listed by layers that base may not include. These register their lists as the choices of an
 * option: see api/options.c. */
typedef struct qn_choice_list {
    const char *key;
    const char *(*choice_at)(int index); /* NULL past the last */
    bool first_is_default;
    unsigned (*features_at)(int index); /* for the option "target" alone */
} qn_choice_list;

#endif
