/* Work that tests count instead of timing it: calls that the linker routes through here, which any loop over names,
 * nodes' properties or the items of a result makes. */
#ifndef QN_TESTS_LOOKUPS_H
#define QN_TESTS_LOOKUPS_H

typedef enum qn_test_lookup { QN_LOOKUP_NAME, QN_LOOKUP_PROPERTY, QN_LOOKUP_ITEM, QN_LOOKUP_KINDS } qn_test_lookup;

/* How many this thread has made. */
long qn_test_lookups(qn_test_lookup kind);

#endif
