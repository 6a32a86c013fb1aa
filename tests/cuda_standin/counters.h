/* What the stand-in's libcuda has been asked to do so far. Tests find `standin_counters` with dlsym. */
#ifndef STANDIN_COUNTERS_H
#define STANDIN_COUNTERS_H

typedef struct standin_counts {
    long allocations, waits, launches, gemms; /* the last two also count what goes into a graph, once */
    long graph_launches, device_copies;
} standin_counts;

extern __attribute__((visibility("default"))) standin_counts standin_counters;

#endif
