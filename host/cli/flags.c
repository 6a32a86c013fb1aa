#include "cli/flags.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/foreign.h"

#define AT(member) offsetof(invocation, member)

/* The program's own flags. The help lists those that name a group of commands before the library's options, and those
 * that every command takes after them. */
static const struct own_flag {
    const char *name, *value;
    unsigned group;
    flag_kind kind;
    size_t field;
    const char *help;
} own_flags[] = {
    {"output", "FILE", FLAGS_OUTPUT, REQUIRED_FIELD, AT(output), "where to write; also -o"},
    {"data", "FILE", FLAGS_DATA, REQUIRED_FIELD, AT(data_path),
     "a folder or list of images; .npy, .npz, safetensors or a folder of them; JSON Lines; IDX or data.bin"},
    {"eval-data", "FILE", FLAGS_QUANTIZE, FIELD, AT(eval_data_path),
     "to evaluate and verify on (a tenth of --data, 1,000 at most)"},
    {"eval-labels", "FILE", FLAGS_QUANTIZE, EVAL_OPTION, 0, "its labels"},
    {"eval-limit", "N", FLAGS_QUANTIZE, EVAL_OPTION, 0, "use only its first N samples"},
    {"inputs", "FILE", FLAGS_RUN, REQUIRED_FIELD, AT(inputs_path), ".npz keyed by the model's input names"},
    {"format", export_formats, FLAGS_EXPORT, CHOICE_FIELD, AT(format), export_formats_help},
    {"draw", "FILE", FLAGS_INSPECT, FIELD, AT(drawing_path), "write the graph as DOT, and as SVG if Graphviz is there"},
    {"distributed", "", 0, SWITCH, AT(distributed), "under mpirun, the ranks share one job (true)"},
    {"config", "FILE", 0, FIELD, AT(config_path), "YAML with any of these flags as keys; the command line wins"},
    {"json", "", 0, SWITCH, AT(json), "print the result as one JSON object"},
    {"quiet", "", 0, SWITCH, AT(quiet), "show no progress"},
    {"help", "", 0, SWITCH, AT(help), "show this"},
};

/* How an option of each type is given. Its choices, if it has any, follow `value`. */
static const struct {
    const char *type, *value;
    flag_kind kind;
} forms[] = {
    {"integer", "N", OPTION},
    {"real", "X", OPTION},
    {"size", "N|HxW", LIST_OPTION},
    {"per-channel", "R,G,B", LIST_OPTION},
    {"text", "NAME", OPTION},
    {"file", "FILE", OPTION},
    {"folder", "DIR", OPTION},
    {"list", "LIST", LIST_OPTION},
    {"patterns", "PATTERN", REPEATED_OPTION},
    {"mapping", "PATTERN=N,...", MAPPING_OPTION},
};

void append_text(char buffer[VALUE_SIZE], const char *separator, const char *text) {
    const size_t used = strlen(buffer);
    snprintf(buffer + used, VALUE_SIZE - used, "%s%s", used ? separator : "", text);
}

static void describe_own_flag(flag *f, const struct own_flag *own, const command *which) {
    *f = (flag){own->name,           .kind = own->kind, .help = own->help,
                .field = own->field, .option = -1,      .is_taken = !own->group || own->group & which->flags};
    append_text(f->value, "", own->value);
}

static void describe_option(flag *f, const qn_result *options, int index, const command *which) {
    const char *type = qn_text_at(options, "options.%d.type", index);
    *f = (flag){qn_text_at(options, "options.%d.name", index), .kind = OPTION,
                .help = qn_text_at(options, "options.%d.help", index), .option = index};
    for (int i = 0; i < qn_number_at(options, "options.%d.commands", index); i++)
        f->is_taken |= strcmp(qn_text_at(options, "options.%d.commands.%d", index, i), which->name) == 0;
    if (strcmp(type, "boolean") == 0) return;
    for (int i = 0; i < COUNTOF(forms); i++) {
        if (strcmp(forms[i].type, type) != 0) continue;
        f->kind = forms[i].kind;
        append_text(f->value, "", forms[i].value);
    }
    for (int i = 0; i < qn_number_at(options, "options.%d.choices", index); i++)
        append_text(f->value, "|", qn_text_at(options, "options.%d.choices.%d", index, i));
}

bool load_flags(flag_list *out, const command *which) {
    *out = (flag_list){0};
    if (qn_options_list(&out->options) != QN_OK) return refuse("%s", qn_last_error());
    const int count = (int)qn_result_number(out->options, "options");
    assert(count + COUNTOF(own_flags) <= MOST_FLAGS);
    flag *next = out->flags = calloc((size_t)count + COUNTOF(own_flags) + 1, sizeof *out->flags);
    if (!next) return refuse("out of memory");
    for (int i = 0; i < COUNTOF(own_flags); i++)
        if (own_flags[i].group) describe_own_flag(next++, &own_flags[i], which);
    for (int i = 0; i < count; i++)
        if (qn_number_at(out->options, "options.%d.commands", i) > 0) describe_option(next++, out->options, i, which);
    for (int i = 0; i < COUNTOF(own_flags); i++)
        if (!own_flags[i].group) describe_own_flag(next++, &own_flags[i], which);
    return true;
}

void release_flags(flag_list *list) {
    free(list->flags);
    qn_result_destroy(list->options);
}

flag *find_flag(const flag_list *list, const char *name, size_t length) {
    for (flag *f = list->flags; f->name; f++)
        if (strlen(f->name) == length && strncmp(f->name, name, length) == 0) return f;
    return NULL;
}
