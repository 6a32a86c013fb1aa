#include "session/batch_upload.h"

#include <string.h>

#include "ops/loss.h"
#include "ops/ops.h"

_Static_assert(QN_TABLE_LEVELS == QN_PIXEL_LEVELS, "a recipe's tables are the kernel's");

/* Indices and classes are checked on the host, and a sample of a few bytes is no larger than its index. */
static bool suits_device(const qn_feed *feed, const qn_device *device, int batch) {
    const qn_value *input = feed->input;
    const size_t sample_bytes = (size_t)feed->sample_elements * qn_type_size(input->type);
    return device->has_fast_form[QN_KERNEL_GATHER_BATCH] && batch > 0 && feed->kind == QN_FEEDS_BATCH &&
           input->shape.rank > 0 && input->shape.dim[0] == batch && sample_bytes > sizeof(int64_t) &&
           qn_value_bytes(input) == (size_t)batch * sample_bytes && input->type != QN_I32 && input->type != QN_I64 &&
           !qn_may_hold_indices(input) && !qn_needs_reordering(input, QN_PLAIN);
}

static qn_status reserve_buffer(qn_buffer **buffer, qn_batch_upload *u, size_t bytes) {
    if (*buffer && (*buffer)->bytes >= bytes) return QN_OK;
    qn_buffer_destroy(*buffer);
    const qn_status status = qn_buffer_create(buffer, u->device, bytes);
    u->lacking_bytes = status == QN_ERR_NO_MEMORY ? bytes : 0;
    return status;
}

/* Bytes that the input's type cannot all hold are left to the host, which refuses only those that it meets. */
static qn_status choose_conversion(qn_batch_upload *u) {
    double tables[QN_RGB * QN_PIXEL_LEVELS];
    qn_pixel_layout layout;
    const qn_recipe *recipe = qn_feed_recipe_for_bytes(&layout, u->feed);
    qn_gather_batch_params *p = &u->conversion;
    *p = (qn_gather_batch_params){.picks = u->batch,
                                  .channels = 1,
                                  .area = (int)u->feed->sample_elements,
                                  .element_size = (int)qn_type_size(u->feed->input->type)};
    if (!recipe || qn_recipe_tabulate(tables, recipe) != QN_OK) return QN_OK;
    p->tables = p->channels = layout.channels;
    p->area = (int)layout.area;
    p->x_channels_last = layout.channels_last;
    p->y_channels_last = recipe->channels_last;
    const size_t bytes = (size_t)p->tables * QN_PIXEL_LEVELS * (size_t)p->element_size;
    QN_TRY(reserve_buffer(&u->tables, u, bytes));
    return qn_mem_upload((qn_mem){u->tables, 0}, tables, bytes);
}

static void discard_call(qn_batch_upload *u) {
    if (u->is_prepared) u->device->ops->discard(u->device, &u->call);
    u->is_prepared = false;
}

/* The kernel takes the landed batch as it is, or picks among resident samples. */
static qn_status prepare_call(qn_batch_upload *u, const qn_resident *resident) {
    qn_call call = {.kernel = QN_KERNEL_GATHER_BATCH,
                    .params.gather_batch = u->conversion,
                    .arg = {[QN_GATHER_BATCH_Y] = qn_plan_memory(u->plan, u->feed->input),
                            [QN_GATHER_BATCH_X] = {resident ? resident->samples : u->landing, 0},
                            [QN_GATHER_BATCH_INDICES] = {resident ? u->indices : NULL, 0},
                            [QN_GATHER_BATCH_TABLES] = {u->conversion.tables ? u->tables : NULL, 0}}};
    call.params.gather_batch.samples = resident ? resident->capacity : u->batch;
    if (u->is_prepared && memcmp(call.arg, u->call.arg, sizeof call.arg) == 0 &&
        call.params.gather_batch.samples == u->call.params.gather_batch.samples)
        return QN_OK;
    discard_call(u);
    u->call = call;
    QN_TRY(u->device->ops->prepare(u->device, &u->call));
    u->is_prepared = true;
    return QN_OK;
}

static size_t batch_bytes(const qn_batch_upload *u) { return (size_t)u->batch * u->gatherer.sample_bytes; }

static bool lands_in_input(const qn_batch_upload *u) { return !u->conversion.tables; }

static qn_status prepare_to_stream(qn_batch_upload *u) {
    if (lands_in_input(u)) return QN_OK;
    QN_TRY(reserve_buffer(&u->landing, u, batch_bytes(u)));
    return prepare_call(u, NULL);
}

static qn_resident *find_resident(const qn_batch_upload *u) {
    return u->may_be_resident ? qn_resident_find(u->device, &u->gatherer) : NULL;
}

static qn_status prepare_to_stay(qn_batch_upload *u, const qn_samples *samples) {
    QN_TRY(qn_reserve(&u->slots, &u->slots_capacity, (size_t)u->batch, sizeof *u->slots));
    QN_TRY(qn_reserve(&u->missing, &u->missing_capacity, (size_t)u->batch, sizeof *u->missing));
    QN_TRY(reserve_buffer(&u->indices, u, (size_t)u->batch * sizeof *u->slots));
    return qn_resident_reserve(u->device, &u->gatherer, samples);
}

qn_status qn_batch_upload_prepare(qn_batch_upload *u, qn_feed *feed, qn_plan *plan, qn_device *device, int batch,
                                  const qn_samples *lasting) {
    discard_call(u);
    u->feed = feed;
    u->plan = plan;
    u->device = device;
    u->batch = batch;
    u->converts_on_host = !suits_device(feed, device, batch);
    if (!u->converts_on_host) QN_TRY(choose_conversion(u));
    if (!u->converts_on_host && !feed->source) u->converts_on_host = !u->conversion.tables; /* files give only bytes */
    u->may_be_resident = !u->converts_on_host && lasting && device->has_launcher && device->config.resident_share > 0;
    if (u->converts_on_host)
        return qn_reserve(&u->converted, &u->converted_capacity, qn_value_bytes(feed->input) + 1, 1);
    QN_TRY(qn_gatherer_prepare(&u->gatherer, device, feed, batch, u->conversion.tables > 0));
    if (u->may_be_resident) QN_TRY(prepare_to_stay(u, lasting));
    const qn_resident *resident = find_resident(u);
    return resident ? prepare_call(u, resident) : prepare_to_stream(u);
}

void qn_batch_upload_release(qn_batch_upload *u) {
    discard_call(u);
    qn_gatherer_release(&u->gatherer);
    qn_buffer_destroy(u->landing);
    qn_buffer_destroy(u->tables);
    qn_buffer_destroy(u->indices);
    qn_free(u->converted);
    qn_free(u->slots);
    qn_free(u->missing);
    *u = (qn_batch_upload){0};
}

static qn_status convert_on_host(qn_batch_upload *u, const int64_t *rows) {
    qn_feed *feed = u->feed;
    QN_TRY(qn_feed_open(feed, u->batch));
    QN_TRY(qn_feed_gather(u->converted, feed, rows, u->batch));
    qn_status status = qn_check_input_indices(feed->input, u->converted);
    if (status == QN_OK) status = qn_check_input_classes(feed->input, u->converted);
    if (status != QN_OK) return qn_fail_in(status, "%s", qn_data_name(feed->data));
    u->sent_bytes = qn_value_bytes(feed->input);
    return qn_plan_write(u->plan, feed->input, u->converted, QN_PLAIN);
}

static qn_status launch(qn_batch_upload *u) { return u->device->ops->launch(u->device, &u->call, (qn_mem){0}); }

static qn_status stream(qn_batch_upload *u, const int64_t *rows) {
    u->sent_bytes = batch_bytes(u);
    if (lands_in_input(u))
        return qn_gatherer_upload(qn_plan_memory(u->plan, u->feed->input), &u->gatherer, rows, u->batch);
    QN_TRY(prepare_to_stream(u));
    QN_TRY(qn_gatherer_upload((qn_mem){u->landing, 0}, &u->gatherer, rows, u->batch));
    return launch(u);
}

/* The missing samples have the last slots that are in use. */
static qn_status pick(qn_batch_upload *u, qn_resident *resident, int missing) {
    const size_t sample_bytes = u->gatherer.sample_bytes, index_bytes = (size_t)u->batch * sizeof *u->slots;
    const qn_mem free_slots = {resident->samples, (size_t)(resident->used - missing) * sample_bytes};
    const qn_status status = qn_gatherer_upload(free_slots, &u->gatherer, u->missing, missing);
    if (status != QN_OK) {
        qn_resident_withdraw(resident, u->missing, missing);
        return status;
    }
    u->was_resident = missing == 0;
    u->sent_bytes = (size_t)missing * sample_bytes + index_bytes;
    QN_TRY(qn_mem_upload((qn_mem){u->indices, 0}, u->slots, index_bytes));
    QN_TRY(prepare_call(u, resident));
    return launch(u);
}

qn_status qn_batch_upload_run(qn_batch_upload *u, const int64_t *rows) {
    u->was_resident = false;
    if (u->converts_on_host) return convert_on_host(u, rows);
    qn_resident *resident = find_resident(u);
    const int missing = resident ? qn_resident_admit(u->slots, u->missing, resident, rows, u->batch) : -1;
    if (missing < 0) return stream(u, rows);
    resident->is_pinned = true;
    const qn_status status = pick(u, resident, missing);
    resident->is_pinned = false;
    return status;
}

void qn_batch_upload_read_ahead(qn_batch_upload *u, const int64_t *rows) {
    if (!u->feed->loader) return;
    qn_resident *resident = find_resident(u);
    const int missing = resident ? qn_resident_admit(u->slots, u->missing, resident, rows, u->batch) : -1;
    if (missing > 0) qn_resident_withdraw(resident, u->missing, missing);
    if (missing != 0) qn_loader_start(u->feed->loader, missing > 0 ? u->missing : rows);
}
