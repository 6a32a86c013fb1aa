/* The library's host allocations, which the linker routes through here. Other libraries' are not seen. */
#ifndef QN_TESTS_ALLOCATIONS_H
#define QN_TESTS_ALLOCATIONS_H

/* How many there have been. */
long qn_test_allocations(void);
/* Makes the one fail that brings the count to `number`; 0 makes none fail. */
void qn_test_refuse_allocation(long number);

#endif
