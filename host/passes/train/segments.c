#include "passes/train/segments.h"

#include <math.h>

#include "base/memory.h"

/* From one size of segments to the next that is tried. */
#define GROWTH 1.1

/* The cheapest way to cut up to a place. */
typedef struct way {
    double checkpoints;
    int previous;
} way;

/* The least bytes of checkpoints with which no segment saves more than `most`, which no single node does. `queue` holds
 * the places within reach, cheapest first. */
static double find_ways(way *ways, int *queue, const qn_cut *cuts, int count, double most) {
    int head = 0, tail = 1;
    ways[0] = (way){0, 0};
    queue[0] = 0;
    for (int i = 1; i <= count; i++) {
        while (cuts[i].saved_before - cuts[queue[head]].saved_before > most) head++;
        ways[i] = (way){ways[queue[head]].checkpoints + cuts[i].crossing, queue[head]};
        while (tail > head && ways[queue[tail - 1]].checkpoints > ways[i].checkpoints) tail--;
        queue[tail++] = i;
    }
    return ways[count].checkpoints;
}

static double choose_size(way *ways, int *queue, const qn_cut *cuts, int count) {
    const double all = cuts[count].saved_before;
    double most = 1, best = all, least_memory = all;
    for (int i = 0; i < count; i++) most = fmax(most, cuts[i + 1].saved_before - cuts[i].saved_before);
    while (most < least_memory) {
        const double memory = most + find_ways(ways, queue, cuts, count, most);
        if (memory < least_memory) least_memory = memory, best = most;
        most *= GROWTH;
    }
    return best;
}

qn_status qn_choose_cuts(qn_cut *cuts, int count) {
    way *ways = qn_alloc((size_t)count + 1, sizeof *ways);
    int *queue = qn_alloc((size_t)count + 1, sizeof *queue);
    const qn_status status = ways && queue ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK) find_ways(ways, queue, cuts, count, choose_size(ways, queue, cuts, count));
    for (int i = count; status == QN_OK && i > 0; i = ways[i].previous) cuts[ways[i].previous].is_chosen = true;
    qn_free(ways);
    qn_free(queue);
    return status;
}
