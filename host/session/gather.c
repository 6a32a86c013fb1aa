#include "session/gather.h"

#include <math.h>
#include <string.h>

#include "base/cores.h"

/* A batch goes in pieces, so that one crosses the bus while the next is gathered. Waking a thread for less than its
 * least bytes costs more than it saves, and the most threads saturate any memory. */
enum { MOST_PIECE_BYTES = 32 << 20, LEAST_THREAD_BYTES = 256 << 10, MOST_THREADS = 32 };

static bool holds_nan(qn_type type, const void *values, int64_t count) {
    int found = 0;
    for (int64_t i = 0; type == QN_F32 && i < count; i++) found |= isnan(((const float *)values)[i]);
    for (int64_t i = 0; type != QN_F32 && qn_type_is_float(type) && i < count; i++)
        found |= isnan(qn_element_get(type, values, i));
    return found;
}

static qn_status convert_one_hot(void *to, const qn_feed *feed, const void *stored, int64_t count) {
    int64_t place = 0, ones = 0, zeros = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = qn_element_get(qn_array_type(feed->source), stored, i);
        if (value == 1) place = i, ones++;
        zeros += value == 0;
    }
    if (ones != 1 || zeros != count - 1) return qn_fail(QN_ERR_INVALID, "it is not one-hot, as the first are");
    return qn_element_set(feed->input->type, to, 0, (double)place);
}

static int64_t row_length(const qn_feed *feed) {
    const qn_shape *shape = qn_array_shape(feed->source);
    return qn_shape_span(shape, 1, shape->rank);
}

/* Padding takes the position of the real token before it, and every token has the type 0. An empty cache has no
 * elements. */
static qn_status convert_implied(void *to, const qn_feed *feed, const void *stored) {
    for (int64_t i = 0, real = 0; i < feed->sample_elements; i++) {
        real += !feed->follows_mask || qn_element_get(qn_array_type(feed->source), stored, i) != 0;
        QN_TRY(
            qn_element_set(feed->input->type, to, i, feed->implied == QN_POSITIONS ? (double)QN_MAX(real - 1, 0) : 0));
    }
    return QN_OK;
}

static bool keeps_row(const qn_feed *feed, bool gives_bytes) {
    if (gives_bytes) return !feed->pixels.is_refitted;
    return !feed->is_pixels && !feed->is_one_hot && !feed->implied && feed->input->type == qn_array_type(feed->source);
}

static qn_status convert(void *to, const qn_feed *feed, const void *stored, bool gives_bytes) {
    const qn_type type = feed->input->type, stored_type = qn_array_type(feed->source);
    const int64_t count = row_length(feed);
    if (keeps_row(feed, gives_bytes)) {
        if (to != stored) memcpy(to, stored, qn_array_row_bytes(feed->source));
        return QN_OK;
    }
    if (gives_bytes) return qn_pixel_array_refit(to, &feed->pixels, stored);
    if (feed->is_pixels) return qn_pixel_array_convert(to, &feed->pixels, stored);
    if (feed->implied) return convert_implied(to, feed, stored);
    if (feed->is_one_hot) return convert_one_hot(to, feed, stored, count);
    if (type != QN_F32) return qn_elements_convert(type, to, stored_type, stored, count);
    for (int64_t i = 0; i < count; i++) ((float *)to)[i] = (float)qn_element_get(stored_type, stored, i);
    return QN_OK;
}

typedef struct reading {
    bool refuses_nan, gives_bytes;
    void *room; /* for a row of a file; with NULL the array's own is used, which only one thread may do */
} reading;

static qn_status read_sample(void *to, const qn_feed *feed, int64_t row, reading how) {
    const int64_t index = feed->kind == QN_FEEDS_ALL ? row : row - feed->first_row;
    const void *stored = how.room;
    QN_TRY(how.room ? qn_array_store_read_row_into(how.room, feed->source->store, index)
                    : qn_array_row(&stored, feed->source, index));
    if (how.refuses_nan && holds_nan(qn_array_type(feed->source), stored, row_length(feed)))
        return qn_fail(QN_ERR_INVALID, "%s holds NaN", qn_data_sample_name(feed->data, row).text);
    const qn_status status = convert(to, feed, stored, how.gives_bytes);
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", qn_data_sample_name(feed->data, row).text);
}

static qn_status name_source(qn_status status, const qn_feed *feed) {
    if (status == QN_OK) return QN_OK;
    if (!feed->source) return qn_fail_in(status, "%s", qn_data_name(feed->data));
    return qn_fail_in(status, "%s: input '%s'", qn_data_name(feed->data), feed->input->name);
}

qn_status qn_feed_gather(void *batch, const qn_feed *feed, const int64_t *rows, int count) {
    if (!feed->source) return name_source(qn_loader_read(batch, feed->loader, rows), feed);
    const qn_shape *shape = qn_array_shape(feed->source);
    const int64_t all_rows = shape->rank == 0                ? 1
                             : feed->kind == QN_FEEDS_SAMPLE ? QN_MIN(shape->dim[0], 1)
                                                             : shape->dim[0];
    if (feed->kind == QN_FEEDS_ALL) rows = NULL;
    const size_t sample_bytes = (size_t)feed->sample_elements * qn_type_size(feed->input->type);
    const reading how = {.refuses_nan = rows != NULL};
    for (int64_t i = 0; row_length(feed) > 0 && i < (rows ? count : all_rows); i++)
        QN_TRY(name_source(read_sample((char *)batch + (size_t)i * sample_bytes, feed, rows ? rows[i] : i, how), feed));
    return QN_OK;
}

const qn_recipe *qn_feed_recipe_for_bytes(qn_pixel_layout *layout, const qn_feed *feed) {
    const qn_recipe *recipe = feed->source ? &feed->pixels.recipe : &feed->recipe;
    const bool is_fitted = !feed->source || (feed->is_pixels && feed->pixels.is_refitted);
    *layout = is_fitted ? qn_pixel_layout_when_fitted(recipe) : feed->pixels.layout;
    return is_fitted || (feed->is_pixels && feed->pixels.type == QN_U8) ? recipe : NULL;
}

static bool is_in_file(const qn_feed *feed) { return feed->source && !feed->source->tensor; }

static int threads_worth_waking(int samples, size_t sample_bytes) {
    const size_t worthwhile = QN_MAX((size_t)samples * sample_bytes / LEAST_THREAD_BYTES, 1);
    return (int)QN_MIN(worthwhile, (size_t)QN_MIN(samples, MOST_THREADS));
}

qn_status qn_threads_to_gather(int *threads, qn_device *device, int samples, size_t sample_bytes) {
    const int worthwhile = threads_worth_waking(samples, sample_bytes);
    if (device->has_launcher && !device->team && worthwhile > 1)
        QN_TRY(qn_team_create(&device->team, QN_MIN(qn_thread_count(device->config.threads), MOST_THREADS)));
    *threads = QN_MIN(worthwhile, qn_team_size(device->team));
    return QN_OK;
}

static size_t bytes_touched(const qn_gatherer *g) {
    return QN_MAX(g->sample_bytes, g->feed->source ? qn_array_row_bytes(g->feed->source) : 0);
}

qn_status qn_gatherer_prepare(qn_gatherer *g, qn_device *device, qn_feed *feed, int batch, bool gives_bytes) {
    g->feed = feed;
    g->gives_bytes = gives_bytes;
    g->batch = batch;
    g->sample_bytes = (size_t)feed->sample_elements * (gives_bytes ? 1 : qn_type_size(feed->input->type));
    QN_TRY(qn_threads_to_gather(&g->threads, device, batch, bytes_touched(g)));
    g->team = device->team;
    /* A row that a file holds just as it is needed is read straight into its place. */
    const qn_array_store *store = is_in_file(feed) ? feed->source->store : NULL;
    const bool needs_room = store && (store->layout.column_major || !keeps_row(feed, gives_bytes));
    g->room_bytes = needs_room ? qn_round_up(qn_array_store_room_bytes(store), _Alignof(max_align_t)) : 0;
    return qn_reserve(&g->rooms, &g->rooms_capacity, (size_t)g->threads * g->room_bytes, 1);
}

void qn_gatherer_release(qn_gatherer *g) {
    qn_free(g->rooms);
    *g = (qn_gatherer){0};
}

/* The samples of a batch from `first` on. */
typedef struct piece {
    const qn_gatherer *gatherer;
    const int64_t *rows;
    int first;
    void *samples;
} piece;

static qn_status gather_sample(const void *context, int index, int thread) {
    const piece *p = context;
    const qn_gatherer *g = p->gatherer;
    char *to = (char *)p->samples + (size_t)index * g->sample_bytes;
    if (!g->feed->source) {
        memcpy(to, qn_loader_pixels(g->feed->loader, (size_t)p->first + (size_t)index), g->sample_bytes);
        return QN_OK;
    }
    char *room = g->room_bytes ? g->rooms + (size_t)thread * g->room_bytes : is_in_file(g->feed) ? to : NULL;
    return read_sample(to, g->feed, p->rows[p->first + index], (reading){true, g->gives_bytes, room});
}

/* In equal pieces, and where possible in whole rounds of the threads. */
static int samples_in_piece(const qn_gatherer *g, int count) {
    size_t most = QN_MAX(MOST_PIECE_BYTES / g->sample_bytes, 1);
    if (most >= (size_t)count) return count;
    if (most < (size_t)g->threads) return (int)most;
    most -= most % (size_t)g->threads;
    const size_t pieces = qn_round_up((size_t)count, most) / most;
    return (int)qn_round_up(qn_round_up((size_t)count, pieces) / pieces, (size_t)g->threads);
}

qn_status qn_gatherer_upload(qn_mem to, const qn_gatherer *g, const int64_t *rows, int count) {
    qn_feed *feed = g->feed;
    if (count == 0) return QN_OK;
    QN_TRY(qn_feed_open(feed, g->batch));
    if (!feed->source) QN_TRY(name_source(qn_loader_decode(feed->loader, rows), feed));
    const int most = samples_in_piece(g, count);
    for (int first = 0; first < count; first += most) {
        const int samples = QN_MIN(most, count - first);
        const int threads = QN_MIN(g->threads, threads_worth_waking(samples, bytes_touched(g)));
        const qn_mem place = {to.buffer, to.offset + (size_t)first * g->sample_bytes};
        const size_t bytes = (size_t)samples * g->sample_bytes;
        piece p = {g, rows, first, NULL};
        QN_TRY(qn_mem_stage(&p.samples, place, bytes));
        QN_TRY(name_source(qn_team_for_each(g->team, threads, samples, gather_sample, &p), feed));
        QN_TRY(qn_mem_send(place, bytes));
    }
    return QN_OK;
}
