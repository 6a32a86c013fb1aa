/* The kernels that the stand-in can run in place of those in a fat binary. */
#ifndef STANDIN_KERNELS_H
#define STANDIN_KERNELS_H

#include <stddef.h>

enum { STANDIN_MAX_ARGUMENTS = 24 };

typedef struct standin_argument {
    enum { STANDIN_MEMORY, STANDIN_LOCAL, STANDIN_PARAMS } kind;
    size_t bytes; /* of one element, of the whole array, and of the struct */
} standin_argument;

typedef struct standin_kernel {
    const char *symbol;
    void (*entry)(void *const *arguments);
    standin_argument argument[STANDIN_MAX_ARGUMENTS]; /* the last is STANDIN_PARAMS */
} standin_kernel;

/* Ends with an empty one. */
extern const standin_kernel standin_kernels[];

/* Under QUENCH_STANDIN_FAULT=qconv, spoils what a launch has just written. */
void standin_inject_fault(const char *symbol, void *const *arguments);

#endif
