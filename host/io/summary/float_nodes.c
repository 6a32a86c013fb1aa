/* Saying in a few lines what stays in float. The JSON result names every node. */
#include <string.h>

#include "io/summary/summary.h"

enum { MOST_NAMES = 3, MOST_KINDS = 8 };

typedef struct node_list {
    const qn_result *result;
    const char *path;
    int count;
} node_list;

static const char *field(const node_list *list, int index, const char *key) {
    return qn_text_at(list->result, "%s.%d.%s", list->path, index, key);
}

/* How many of the nodes before `end` have the reason of that one, and with `by_op` its operator too. */
static int count_alike(const node_list *list, int index, int end, bool by_op) {
    const char *reason = field(list, index, "reason"), *op = field(list, index, "op");
    int count = 0;
    for (int i = 0; i < end; i++)
        count += strcmp(field(list, i, "reason"), reason) == 0 && (!by_op || strcmp(field(list, i, "op"), op) == 0);
    return count;
}

/* Prints the nodes that have the reason of the first: by name if they are few, and else counted by operator. */
static void print_group(FILE *out, const node_list *list, int first) {
    const int all = count_alike(list, first, list->count, false);
    int shown = 0, entries = 0;
    for (int i = first; shown < all && entries < MOST_KINDS; i++) {
        if (strcmp(field(list, i, "reason"), field(list, first, "reason")) != 0) continue;
        if (all > MOST_NAMES && count_alike(list, i, i, true) > 0) continue;
        const int count = all > MOST_NAMES ? count_alike(list, i, list->count, true) : 1;
        if (all > MOST_NAMES)
            fprintf(out, "%s%d %s", entries ? ", " : "", count, field(list, i, "op"));
        else
            fprintf(out, "%s%s (%s)", entries ? ", " : "", field(list, i, "name"), field(list, i, "op"));
        shown += count;
        entries++;
    }
    if (shown < all) fprintf(out, " and %d more", all - shown);
}

void qn_print_by_reason(FILE *out, const qn_result *result, const char *list, const char *title) {
    const double count = qn_result_number(result, list);
    const node_list nodes = {result, list, count > 0 ? (int)count : 0};
    for (int i = 0; i < nodes.count; i++) {
        const char *reason = field(&nodes, i, "reason");
        int earlier = i - 1;
        while (earlier >= 0 && strcmp(field(&nodes, earlier, "reason"), reason) != 0) earlier--;
        if (earlier >= 0) continue;
        fputs(title, out);
        print_group(out, &nodes, i);
        fprintf(out, "%s%s\n", reason[0] ? ": " : "", reason);
    }
}

void qn_print_tail(FILE *out, const qn_result *result) {
    const double inputs = qn_result_number(result, "tail.inputs"), nodes = qn_result_number(result, "tail.nodes");
    if (!(inputs > 0)) return;
    fprintf(out, "The model ends in a tail of %.0f %s, left as it is. Figures and checks stop at its %s", nodes,
            nodes == 1 ? "node" : "nodes", inputs == 1 ? "input" : "inputs");
    for (int i = 0; i < inputs && i < MOST_NAMES; i++)
        fprintf(out, "%s %s", i ? "," : "", qn_text_at(result, "tail.inputs.%d", i));
    if (inputs > MOST_NAMES) fprintf(out, " and %.0f more", inputs - MOST_NAMES);
    fputs(".\n", out);
    qn_print_by_reason(out, result, "tail.unknown", "  unknown to quench: ");
    qn_print_by_reason(out, result, "tail.layers", "  layers in float: ");
}
