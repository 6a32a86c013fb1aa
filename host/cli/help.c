/* A command's flags, one on each line. The man page and the shell's completion are made from this text. */
#include <stdio.h>
#include <string.h>

#include "cli/flags.h"

enum { FLAG_WIDTH = 31 };

/* The names of the targets that take an option, or with a `choice` that choice of it. Empty if all targets do. */
static void name_targets(char names[VALUE_SIZE], const flag_list *list, const flag *f, const char *choice) {
    const int all =
        (int)qn_number_at(list->options, "options.%d.choices", find_flag(list, "target", strlen("target"))->option);
    char path[VALUE_SIZE];
    snprintf(path, sizeof path, "options.%d.%s%s", f->option, choice ? "choice_targets." : "targets",
             choice ? choice : "");
    const double count = qn_result_number(list->options, path);
    names[0] = '\0';
    for (int i = 0; count < all && i < count; i++)
        append_text(names, ", ", qn_text_at(list->options, "%s.%d", path, i));
}

/* Neighbouring choices that the same targets take are named together. */
static void print_targets_of_choices(const flag_list *list, const flag *f) {
    char choices[VALUE_SIZE] = "", targets[VALUE_SIZE], targets_of_next[VALUE_SIZE];
    for (int i = 0; i < qn_number_at(list->options, "options.%d.choices", f->option); i++) {
        const char *choice = qn_text_at(list->options, "options.%d.choices.%d", f->option, i);
        name_targets(targets, list, f, choice);
        name_targets(targets_of_next, list, f, qn_text_at(list->options, "options.%d.choices.%d", f->option, i + 1));
        if (targets[0]) append_text(choices, ", ", choice);
        if (!targets[0] || strcmp(targets, targets_of_next) == 0) continue;
        printf(" [%s: %s]", targets, choices);
        choices[0] = '\0';
    }
}

static void print_default_and_targets(const flag_list *list, const flag *f) {
    char targets[VALUE_SIZE];
    const char *usual = qn_text_at(list->options, "options.%d.default_rule", f->option);
    if (!usual[0] && f->value[0]) usual = qn_text_at(list->options, "options.%d.default", f->option);
    if (usual[0]) printf(" (%s)", usual);
    name_targets(targets, list, f, NULL);
    if (targets[0]) printf(" [%s]", targets);
    print_targets_of_choices(list, f);
}

bool print_flags(const command *which) {
    flag_list list;
    const bool is_loaded = load_flags(&list, which);
    for (const flag *f = list.flags; is_loaded && f->name; f++) {
        if (!f->is_taken) continue;
        const int width = printf("  --%s %s", f->name, f->value) - (int)strlen("  ");
        printf("%*s%s", width < FLAG_WIDTH ? FLAG_WIDTH + 1 - width : 2, "", f->help);
        if (f->option >= 0) print_default_and_targets(&list, f);
        putchar('\n');
    }
    release_flags(&list);
    return is_loaded;
}
