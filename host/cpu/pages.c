#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise */
#include <sys/mman.h>

#include "cpu/kernel.h"

void qn_cpu_prefer_huge_pages(void *block, size_t bytes) {
#ifdef MADV_HUGEPAGE
    const size_t huge = (size_t)2 << 20, skipped = (huge - (uintptr_t)block % huge) % huge;
    if (bytes >= skipped + huge) madvise((char *)block + skipped, (bytes - skipped) / huge * huge, MADV_HUGEPAGE);
#else
    (void)block;
    (void)bytes;
#endif
}
