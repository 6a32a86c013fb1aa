#include "io/grouped_source.h"

#include <string.h>

/* Samples are grouped within each run of this many. */
enum { WINDOW = 512 };

typedef struct grouping {
    qn_sample_place *place;
    int64_t count;
    bool *starts_chunk;
    const qn_array_folder *folder; /* may be NULL */
    const char **names;            /* of the folder's arrays */
    const qn_json_lines *lines;    /* may be NULL */
    const char *mask;
    qn_arrays whole; /* the other arrays, in the order that the user gave */
    qn_data *part;   /* the latest chunk */
    int64_t first, end;
} grouping;

/* An array of rank 0 in a batch's file is repeated for each of its samples. */
static bool takes_one_row(const qn_sample_place *place, const qn_array_store *store) {
    return place->row_in_file != QN_WHOLE_FILE && store->layout.shape.rank > 0;
}

/* That of `count` samples like this one, in one of its file's arrays. */
static qn_array_layout layout_of_samples(const qn_sample_place *place, size_t array, int64_t count) {
    const qn_array_store *store = place->file->arrays.item[array].store;
    qn_array_layout layout = store->layout;
    if (!takes_one_row(place, store)) layout.shape = qn_shape_with_batch(&layout.shape, count);
    layout.shape.dim[0] = count;
    return layout;
}

static bool has_same_shape(const qn_sample_place *a, const qn_sample_place *b) {
    for (size_t i = 0; a->file != b->file && i < a->file->arrays.count; i++) {
        const qn_array_layout x = layout_of_samples(a, i, 1), y = layout_of_samples(b, i, 1);
        if (x.type != y.type || !qn_shape_equal(&x.shape, &y.shape)) return false;
    }
    return qn_extent_equal(a->fitted, b->fitted) && a->tokens == b->tokens;
}

/* Each sample goes after the last one before it that has its shape. */
static void group_window(qn_sample_place *place, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const qn_sample_place moved = place[i];
        int64_t to = i;
        while (to > 0 && !has_same_shape(&place[to - 1], &moved)) to--;
        if (to == 0) continue;
        memmove(place + to + 1, place + to, (size_t)(i - to) * sizeof *place);
        place[to] = moved;
    }
}

static qn_status add_from_files(qn_arrays *to, const grouping *g, size_t array, int64_t first, int64_t end) {
    const qn_array_layout layout = layout_of_samples(&g->place[first], array, end - first);
    qn_named_array rows = {0};
    QN_TRY(qn_array_store_create(&rows.store, &layout));
    rows.store->bytes = g->folder->scratch;
    rows.store->bytes.close = NULL; /* the folder does that */
    uint64_t *offsets = rows.store->offsets = qn_alloc((size_t)(end - first), sizeof *offsets);
    for (int64_t i = first; offsets && i < end; i++) {
        const qn_sample_place *place = &g->place[i];
        const qn_array_store *store = place->file->arrays.item[array].store;
        const uint64_t row = takes_one_row(place, store) ? (uint64_t)place->row_in_file : 0;
        offsets[i - first] = store->start + row * qn_layout_row_bytes(&layout);
    }
    const qn_status status = offsets ? qn_arrays_adopt(to, g->names[array], &rows) : QN_ERR_NO_MEMORY;
    qn_array_release(&rows);
    return status;
}

static qn_status add_all_from_files(qn_arrays *to, const grouping *g, int64_t first, int64_t end) {
    for (size_t i = 0; g->folder && i < g->folder->file->arrays.count; i++)
        QN_TRY(add_from_files(to, g, i, first, end));
    return QN_OK;
}

static qn_status fill_chunk(qn_data *part, const grouping *g, int64_t first, int64_t end) {
    int64_t rows[WINDOW];
    for (int64_t i = first; i < end; i++) rows[i - first] = g->place[i].row;
    part->image_size = g->place[first].stored;
    for (size_t i = 0; i < g->whole.count; i++)
        QN_TRY(qn_arrays_add_rows(&part->arrays, &g->whole.item[i], 0, rows, end - first));
    if (g->lines)
        return qn_json_lines_add_rows(&part->arrays, g->lines, rows, end - first, g->place[first].tokens, g->mask);
    return add_all_from_files(&part->arrays, g, first, end);
}

static qn_status count_grouped(int64_t *out, const qn_data *data) {
    *out = ((const grouping *)data->state)->count;
    return QN_OK;
}

static int64_t end_of_chunk(const qn_data *data, int64_t row) {
    const grouping *g = data->state;
    for (row++; row < g->count && !g->starts_chunk[row];) row++;
    return row;
}

static qn_status fetch_grouped(qn_chunk *out, const qn_data *data, int64_t row) {
    grouping *g = data->state;
    if (row < g->first || row >= g->end) {
        const int64_t end = end_of_chunk(data, row);
        while (!g->starts_chunk[row]) row--;
        qn_data_destroy(g->part);
        g->first = g->end = 0;
        QN_TRY(qn_data_create_view(&g->part, data));
        const qn_status status = fill_chunk(g->part, g, row, end);
        if (status != QN_OK) return qn_fail_in(status, "%s", qn_data_name(data));
        g->first = row;
        g->end = end;
    }
    *out = (qn_chunk){g->part, g->first, g->end};
    return QN_OK;
}

static void release_grouped(void *state) {
    grouping *g = state;
    qn_data_destroy(g->part);
    qn_arrays_release(&g->whole);
    qn_free(g->place);
    qn_free(g->starts_chunk);
    qn_free(g->names);
    qn_free(g);
}

static const qn_source_ops grouped_source = {
    .count = count_grouped, .fetch = fetch_grouped, .release = release_grouped, .chunk_end = end_of_chunk};

/* Gives the view its own list of the samples' files, in their new order. */
static qn_status list_files(qn_data *view, const grouping *g) {
    if (g->folder || g->lines) {
        view->sample_paths = qn_alloc((size_t)g->count, sizeof *view->sample_paths);
        for (int64_t i = 0; view->sample_paths && i < g->count; i++)
            view->sample_paths[i] = g->lines ? g->lines->line[g->place[i].row].name : g->place[i].file->path;
        return view->sample_paths ? QN_OK : QN_ERR_NO_MEMORY;
    }
    const qn_images *given = view->images;
    QN_TRY(qn_images_create(&view->images, given->threads));
    qn_images *images = view->images;
    QN_TRY(qn_reserve(&images->file, &images->capacity, given->count, sizeof *images->file));
    for (; images->count < given->count; images->count++)
        images->file[images->count] = given->file[g->place[images->count].row];
    return QN_OK;
}

static qn_status become_grouped(qn_data *view, grouping *g, const char *const *names, bool keeps_order) {
    const size_t name_count = g->folder ? g->folder->file->arrays.count : 0;
    g->names = qn_alloc(name_count, sizeof *g->names);
    g->starts_chunk = qn_alloc((size_t)g->count, sizeof *g->starts_chunk);
    if (!g->names || !g->starts_chunk) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < name_count; i++) g->names[i] = names[i];
    for (int64_t first = 0; !keeps_order && first < g->count; first += WINDOW)
        group_window(g->place + first, QN_MIN(WINDOW, g->count - first));
    for (int64_t i = 0; i < g->count; i++)
        g->starts_chunk[i] = i % WINDOW == 0 || !has_same_shape(&g->place[i - 1], &g->place[i]);
    QN_TRY(list_files(view, g));
    return fill_chunk(view, g, 0, end_of_chunk(view, 0));
}

static qn_status stay_one_chunk(qn_data *view, const grouping *g) {
    if (!g->folder) return QN_OK;
    QN_TRY(list_files(view, g));
    return add_all_from_files(&view->arrays, g, 0, g->count);
}

qn_status qn_data_group(qn_data *view, qn_sample_places *places, const char *const *names, bool keeps_order) {
    grouping initial = {.place = places->item,
                        .count = (int64_t)places->count,
                        .folder = view->origin->folder,
                        .lines = view->origin->lines,
                        .mask = places->mask};
    bool varies = initial.lines != NULL; /* a chunk of lines is in memory, and so must stay small */
    for (int64_t i = 1; i < initial.count; i++) varies |= !has_same_shape(initial.place, &initial.place[i]);
    if (!varies) {
        initial.names = (const char **)names;
        return stay_one_chunk(view, &initial);
    }
    grouping *g = view->state = qn_alloc(1, sizeof *g);
    if (!g) return QN_ERR_NO_MEMORY;
    *g = initial;
    g->whole = view->arrays;
    *places = (qn_sample_places){0};
    view->arrays = (qn_arrays){0};
    view->ops = &grouped_source;
    return become_grouped(view, g, names, keeps_order);
}
