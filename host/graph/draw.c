#include "graph/draw.h"

#include "base/options.h"

#define NODE_COLOUR "#303A3A"
#define INITIALIZER_COLOUR "#148b97"
#define VALUE_COLOUR "#999999"

/* Names come from the model, so nothing in them may end the string, or mean anything to Graphviz. */
static void write_escaped(FILE *stream, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') fputc('\\', stream);
        if (*text == '&')
            fputs("&amp;", stream);
        else
            fputc((unsigned char)*text < ' ' ? ' ' : *text, stream);
    }
}

static bool draw_box(FILE *stream, char kind, int id, const char *title, const char *detail, const char *colour,
                     bool marked) {
    fprintf(stream, "  %c%d [label=\"", kind, id);
    write_escaped(stream, title);
    if (detail && detail[0]) {
        fputs("\\n", stream);
        write_escaped(stream, detail);
    }
    fprintf(stream, "\", fillcolor=\"%s\", fontcolor=\"%s\"];\n", marked ? "yellow" : colour,
            marked ? "black" : "white");
    return marked;
}

static bool is_listed(const char *list, const char *name) {
    for (qn_list_item item; qn_list_next(&item, &list);)
        if (qn_list_item_is(item, name)) return true;
    return false;
}

int qn_graph_draw(FILE *stream, const qn_graph *graph, const char *marks) {
    int id = 0, marked = 0;
    fputs("digraph model {\n  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\"];\n", stream);
    QN_EACH_VALUE (value, graph) {
        const qn_short_text shape = qn_shape_text(&value->shape);
        marked +=
            draw_box(stream, 'v', value->id, value->name, value->type ? shape.text : NULL,
                     qn_value_is_initializer(value) ? INITIALIZER_COLOUR : VALUE_COLOUR, is_listed(marks, value->name));
    }
    for (const qn_node *node = graph->first; node; node = node->next, id++) {
        const bool is_marked =
            qn_list_matches(marks, node->op_type, true) || (node->name && qn_list_matches(marks, node->name, true));
        marked += draw_box(stream, 'n', id, node->op_type, node->name, NODE_COLOUR, is_marked);
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i]) fprintf(stream, "  v%d -> n%d;\n", node->in[i]->id, id);
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) fprintf(stream, "  n%d -> v%d;\n", id, node->out[i]->id);
    }
    fputs("}\n", stream);
    return marked;
}
