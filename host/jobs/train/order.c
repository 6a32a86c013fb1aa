#include "jobs/train/order.h"

#include "base/random.h"

/* The samples from `offset` on in a permutation of a run of one shape. */
typedef struct qn_shape_batch {
    uint64_t first, count, offset;
} qn_shape_batch;

/* Returns how many there are. `batches` may be NULL. */
static uint64_t list_batches(qn_shape_batch *batches, const qn_program *program) {
    uint64_t count = 0;
    for (int64_t first = 0, end = 0; first < program->samples.count; first = end) {
        end = qn_samples_run_end(&program->samples, first);
        for (int64_t offset = 0; offset < end - first; offset += program->whole_batch, count++)
            if (batches) batches[count] = (qn_shape_batch){(uint64_t)first, (uint64_t)(end - first), (uint64_t)offset};
    }
    return count;
}

qn_status qn_training_order_begin(qn_training_order *order, const qn_program *program, bool shuffles) {
    order->shuffles = shuffles;
    if (!qn_data_is_grouped(program->samples.data)) return QN_OK;
    order->batch_count = list_batches(NULL, program);
    order->batches = qn_graph_alloc(program->graph, order->batch_count, sizeof *order->batches);
    list_batches(order->batches, program);
    return program->graph->status;
}

static uint64_t permute(const qn_training_order *order, uint64_t seed, uint64_t epoch, uint64_t index, uint64_t count) {
    return order->shuffles ? qn_random_permute(seed, epoch, index, count) : index;
}

/* Each epoch has its own permutation of the samples. A batch may span two epochs, so that every batch is full. */
static uint64_t shuffled(const qn_training_order *order, const qn_program *program, uint64_t seed, uint64_t step,
                         uint64_t place) {
    const uint64_t count = (uint64_t)program->samples.count, position = step * (uint64_t)program->whole_batch + place;
    return permute(order, seed, position / count, position % count, count);
}

/* Each epoch permutes the batches, and the samples of each run. A run's last batch is filled up from its start. */
static uint64_t shuffled_by_shape(const qn_training_order *order, uint64_t seed, uint64_t step, uint64_t place) {
    const uint64_t count = order->batch_count, epoch = step / count;
    const qn_shape_batch *b = &order->batches[permute(order, seed, epoch, step % count, count)];
    return b->first +
           permute(order, qn_random_bits(seed, epoch, b->first), 0, (b->offset + place) % b->count, b->count);
}

void qn_training_order_rows(int64_t *rows, const qn_training_order *order, const qn_program *program, uint64_t seed,
                            uint64_t step) {
    for (int i = 0; i < program->batch; i++) {
        const uint64_t place = (uint64_t)program->offset + (uint64_t)i;
        const uint64_t sample =
            order->batches ? shuffled_by_shape(order, seed, step, place) : shuffled(order, program, seed, step, place);
        rows[i] = qn_samples_row(&program->samples, (int64_t)sample);
    }
}
