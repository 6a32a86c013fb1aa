/* Interrupting training, from inside the process or from outside. */
#ifndef QN_TESTS_INTERRUPT_H
#define QN_TESTS_INTERRUPT_H

#include "harness/program.h"

/* From now on the context's next job stops, one step after it has saved a checkpoint. */
void qn_test_stop_after_checkpoint(qn_context *context);
/* The step that a checkpoint holds. It must be whole. */
int qn_test_checkpoint_step(const char *path);

/* A script for `sh -c`, whose arguments are a program. It becomes that program, and once that has written `path` anew
 * and `seconds` more have passed, it gets the signal. */
const char *qn_test_signalling_script(const char *signal_name, const char *path, double seconds);

#endif
