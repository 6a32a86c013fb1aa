#include "base/nearest.h"

#include <stdio.h>
#include <string.h>

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static int folded(char c) { return c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }
static bool same(char a, char b) { return folded(a) == folded(b); }

/* How many letters must be added, dropped, changed, or swapped with a neighbour. */
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t edits[QN_LONGEST_SUGGESTION + 1][QN_LONGEST_SUGGESTION + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best =
                    least(edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]), least(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    return edits[a_length][b_length];
}

static void consider(qn_nearest *nearest, const char *prefix, const char *candidate, size_t length) {
    enum { SHORTEST_STEM = 3 };
    if (length > QN_LONGEST_SUGGESTION || nearest->length > QN_LONGEST_SUGGESTION) return;
    const size_t edits = edits_between(nearest->word, nearest->length, candidate, length);
    const size_t shorter = least(length, nearest->length), longer = length + nearest->length - shorter;
    /* As "batch-size" and "batch", or "bits" and "act-bits". */
    const bool is_part = shorter >= SHORTEST_STEM && edits == longer - shorter;
    const double distance = (double)edits / (double)(longer + 1);
    nearest->is_exact |= length == nearest->length && strncmp(nearest->word, candidate, length) == 0;
    if (distance >= nearest->distance || (!is_part && edits > (longer + 2) / 3)) return;
    nearest->distance = distance;
    snprintf(nearest->hint, sizeof nearest->hint, "; did you mean '%s%.*s'?", prefix, (int)length, candidate);
}

qn_nearest qn_nearest_to(const char *word, size_t length) { return (qn_nearest){word, length, 1, false, ""}; }

void qn_nearest_consider(qn_nearest *nearest, const char *prefix, const char *candidates) {
    while (candidates && *candidates) {
        const size_t length = strcspn(candidates, "|");
        consider(nearest, prefix, candidates, length);
        candidates += length + (candidates[length] == '|');
    }
}

qn_nearest qn_nearest_among(const char *word, const char *candidates) {
    qn_nearest nearest = qn_nearest_to(word, strlen(word));
    qn_nearest_consider(&nearest, "", candidates);
    return nearest;
}
