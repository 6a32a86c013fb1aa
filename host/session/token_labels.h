/* Labels for tokens, which are a grid of classes as those of pixels are. */
#ifndef QN_SESSION_TOKEN_LABELS_H
#define QN_SESSION_TOKEN_LABELS_H

#include "session/program.h"

/* Sets the members of the form that concern tokens, for a program that was begun and has not been planned. */
qn_status qn_read_token_labels(qn_label_form *form, const qn_program *program, const qn_options *options);

#endif
