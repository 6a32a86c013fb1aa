#include "harness/allocations.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static atomic_long made, refused;

long qn_test_allocations(void) { return made; }
void qn_test_refuse_allocation(long number) { refused = number; }

static bool is_granted(void) { return ++made != refused; }

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *counted_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
int real_memalign(void **out, size_t alignment, size_t size) __asm__("__real_posix_memalign");
int counted_memalign(void **out, size_t alignment, size_t size) __asm__("__wrap_posix_memalign");

void *counted_calloc(size_t count, size_t size) { return is_granted() ? real_calloc(count, size) : NULL; }

int counted_memalign(void **out, size_t alignment, size_t size) {
    return is_granted() ? real_memalign(out, alignment, size) : ENOMEM;
}
