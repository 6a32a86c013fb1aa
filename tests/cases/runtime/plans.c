/* Memory planning, and what a planned step may do. */
#include "base/random.h"
#include "harness/allocations.h"
#include "harness/jobs.h"
#include "jobs/train/trainer.h"
#include "runtime/arena.h"

#define UNIT ((size_t)QN_DEVICE_ALIGNMENT)

static void release_arenas(void *arenas) { qn_arenas_release(arenas); }

static qn_arenas *arenas_of(size_t limit) {
    qn_arenas *arenas = qn_test_alloc(1, sizeof *arenas);
    arenas->limit = limit;
    return qn_test_own(arenas, release_arenas);
}

static qn_block take(qn_arenas *arenas, size_t bytes) {
    qn_block block;
    CHECK_OK(qn_arenas_take(&block, arenas, bytes));
    return block;
}

QN_TEST(Arena, TakesTheSmallestGapAndJoinsNeighbours) {
    static const size_t units[] = {3, 1, 2, 1};
    qn_arenas *arenas = arenas_of(100 * UNIT);
    qn_block blocks[4];
    for (int i = 0; i < 4; i++) blocks[i] = take(arenas, units[i] * UNIT - 1);
    CHECK_OK(qn_arenas_give_back(arenas, blocks[0]));
    CHECK_OK(qn_arenas_give_back(arenas, blocks[2]));
    const qn_block snug = take(arenas, 2 * UNIT);
    CHECK_EQ(snug.offset, 4 * UNIT);
    CHECK_OK(qn_arenas_give_back(arenas, snug));
    CHECK_OK(qn_arenas_give_back(arenas, blocks[1]));
    CHECK_EQ(take(arenas, 6 * UNIT).offset, 0);
    CHECK_OK(qn_arenas_give_back(arenas, blocks[3]));
    CHECK_EQ(take(arenas, 2 * UNIT).offset, 6 * UNIT);
    CHECK_EQ(arenas->size[0], 8 * UNIT);
}

QN_TEST(Arena, LiveBlocksNeverOverlapOrPassTheLimit) {
    enum { SLOTS = 24 };
    qn_arenas *arenas = arenas_of(32 * UNIT);
    qn_block live[SLOTS] = {{0}};
    for (uint64_t turn = 0; turn < 2000; turn++) {
        qn_block *block = &live[qn_random_bits(1, 0, turn) % SLOTS];
        const size_t bytes = qn_random_bits(1, 1, turn) % (10 * UNIT);
        if (block->bytes) CHECK_OK(qn_arenas_give_back(arenas, *block));
        *block = take(arenas, bytes);
        CHECK(block->bytes >= bytes && block->offset % UNIT == 0);
        CHECK(block->offset + block->bytes <= arenas->size[block->arena] && arenas->size[block->arena] <= 32 * UNIT);
        for (const qn_block *other = live; other < live + SLOTS; other++)
            CHECK(other == block || other->arena != block->arena || other->offset + other->bytes <= block->offset ||
                  block->offset + block->bytes <= other->offset);
    }
    CHECK(arenas->count > 1 && arenas->count < SLOTS / 2);
}

QN_TEST(Arena, SearchesABoundedNumberOfGapsAndKeepsTheLargest) {
    enum { BLOCKS = 4 * QN_MAX_GAPS };
    qn_arenas *arenas = arenas_of(SIZE_MAX / 2);
    qn_block *blocks = qn_test_alloc(BLOCKS, sizeof *blocks);
    for (int i = 0; i < BLOCKS; i++) blocks[i] = take(arenas, i == 0 ? 9 * UNIT : UNIT);
    for (int i = 0; i < BLOCKS; i += 2) CHECK_OK(qn_arenas_give_back(arenas, blocks[i]));
    CHECK_EQ(arenas->gap_count, QN_MAX_GAPS);
    CHECK_EQ(take(arenas, 9 * UNIT).offset, 0);
}

static size_t peak_of_chain(int length) {
    qn_context *context = qn_test_context("ref");
    const char *text = "input x0[?,4096]";
    for (int i = 0; i < length; i++) text = qn_test_format("%s; x%d = Sigmoid x%d", text, i + 1, i);
    qn_test_outputs(context, qn_test_model(text), qn_test_data("x0[1,4096]"));
    return context->device->peak_bytes;
}

QN_TEST(Plan, ADeeperChainNeedsNoMoreMemory) { CHECK_EQ(peak_of_chain(20), peak_of_chain(3)); }

QN_TEST(Plan, ResultsDoNotDependOnHowMemoryIsShared) {
    qn_context *shared = qn_test_context("cpu"), *apart = qn_test_context("cpu");
    apart->device->separate_buffers = true;
    const qn_data *data = qn_test_small_data(8);
    const qn_model *prepared = qn_test_calibrated(qn_test_context("cpu"), qn_test_small_net(), data, "batch=8");
    for (char **mode = qn_test_split("arithmetic=integer batch-norm=live arithmetic=simulated", " "); *mode; mode++) {
        const char *options = qn_test_format("steps=3 batch=8 %s", *mode);
        CHECK(qn_test_same_model(qn_test_trained(NULL, shared, prepared, data, options),
                                 qn_test_trained(NULL, apart, prepared, data, options)));
    }
    CHECK(shared->device->peak_bytes < apart->device->peak_bytes);
}

enum { BATCH = 7 }; /* no other dimension of the net has this size */

static void release_trainer(void *trainer) { qn_program_release(&((qn_trainer *)trainer)->program); }

static qn_trainer *plan_step(qn_context *context, const char *mode) {
    const qn_data *data = qn_test_small_data(BATCH);
    const char *options = qn_test_format("batch=%d steps=10 %s", BATCH, mode);
    const qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, options);
    qn_job job = {.context = context, .options = qn_test_options(options)};
    CHECK_OK(qn_samples_all(&job.samples, data));
    qn_trainer *trainer = qn_test_own(qn_test_alloc(1, sizeof *trainer), release_trainer);
    CHECK_OK(qn_trainer_create(trainer, &job, prepared->graph));
    return trainer;
}

QN_DEVICE_TEST(Plan, AStepOnlyUploadsAndLaunches) {
    qn_context *context = qn_test_context(device_name);
    qn_device *device = context->device;
    qn_trainer *trainer = plan_step(context, "batch-norm=live");
    const qn_device_ops *all = device->ops;
    qn_device_ops allowed = {.upload = all->upload,
                             .launch = all->launch,
                             .replay = all->replay,
                             .stage = all->stage,
                             .send = all->send}; /* others crash */
    const long allocations = qn_test_allocations();
    qn_status status = QN_OK;
    device->ops = &allowed;
    for (int step = 0; step < 3 && status == QN_OK; step++) status = qn_trainer_step(trainer, step);
    device->ops = all;
    CHECK_OK(status);
    CHECK_EQ(qn_test_allocations(), allocations);
    double loss = 0;
    CHECK_OK(qn_trainer_take_loss(&loss, trainer));
    CHECK(loss > 0);
}

/* Counts the reads, after the loss, of float activations from before it. */
static int floats_kept_for_backward(const char *mode) {
    const qn_program *program = &plan_step(qn_test_context("cpu"), mode)->program;
    bool *is_forward = qn_test_alloc((size_t)program->graph->value_count, sizeof(bool)), backward = false;
    int kept = 0;
    for (size_t n = 0; n < qn_plan_node_count(program->plan); n++) {
        const qn_node *node = qn_plan_node(program->plan, n);
        for (int i = 0; backward && i < node->input_count; i++) {
            const qn_value *x = node->in[i];
            kept += x && is_forward[x->id] && x->type == QN_F32 && x->shape.dim[0] == BATCH;
        }
        backward |= node->op == &qn_op_cross_entropy;
        if (!backward && node->out[0]) is_forward[node->out[0]->id] = true;
    }
    CHECK(backward);
    return kept;
}

QN_TEST(Plan, IntegerTrainingKeepsNoFloatActivation) {
    CHECK_EQ(floats_kept_for_backward("arithmetic=integer"), 0);
    CHECK(floats_kept_for_backward("arithmetic=simulated") > 0);
}
