/* When a plan starts the ranks' reductions, and when it waits for them. The host here only keeps a log. */
#include "harness/compiled.h"
#include "jobs/train/trainer.h"
#include "ops/ops.h"
#include "passes/train/data_parallel.h"

/* 's' for a start, 'w' for a wait, and 'p' for one product or several in a row. */
static char events[64];
static int starts_until_failure;

static void note(char event) {
    const size_t length = strlen(events);
    if (length + 1 < sizeof events && !(event == 'p' && length > 0 && events[length - 1] == 'p'))
        events[length] = event;
}

static qn_status note_launch(qn_device *device, const qn_call *call, qn_mem workspace) {
    (void)device, (void)workspace;
    if (call->kernel == QN_KERNEL_GEMM) note('p');
    return QN_OK;
}

static qn_status start(const qn_node *node, qn_mem output, void *user) {
    (void)node, (void)output, (void)user;
    note('s');
    return --starts_until_failure == 0 ? qn_fail(QN_ERR_SYSTEM, "a peer has failed") : QN_OK;
}

static qn_status await(void *user) {
    (void)user;
    note('w');
    return starts_until_failure == 0 ? qn_fail(QN_ERR_DEVICE, "what follows from that") : QN_OK;
}

static void release_trainer(void *trainer) { qn_program_release(&((qn_trainer *)trainer)->program); }
static void destroy_plan(void *plan) { qn_plan_destroy(plan); }

/* A float training step, whose optimizers all stand at the end of its graph. Its kernels are not run. */
static qn_plan *plan_step(const char *model) {
    qn_job job = {.context = qn_test_context("ref"), .options = qn_test_options("batch=2 steps=1 optimizer=sgd")};
    CHECK_OK(qn_samples_all(&job.samples, qn_test_classes("x[2,3]", 2)));
    qn_trainer *trainer = qn_test_own(qn_test_alloc(1, sizeof *trainer), release_trainer);
    CHECK_OK(qn_trainer_create(trainer, &job, qn_test_model(model)->graph));
    qn_graph *graph = trainer->program.graph;
    CHECK_OK(qn_all_reduce_updates(graph, 0.5F));
    qn_plan *plan = NULL;
    CHECK_OK(qn_plan_create(&plan, job.context->device, graph));
    qn_plan_set_host(qn_test_own(plan, destroy_plan), (qn_plan_host){start, await, NULL});

    static qn_device_ops ops;
    ops = *job.context->device->ops;
    ops.launch = note_launch;
    job.context->device->ops = &ops;
    memset(events, 0, sizeof events);
    starts_until_failure = -1;
    return plan;
}

#define TWO_BUCKETS "input x[?,3]; h = Gemm x w[3,136]; r = Relu h; y = Gemm r v[136,2000]"

QN_TEST(ReductionsInFlight, LastUntilTheBackwardPassHasEnded) {
    CHECK_OK(qn_plan_run(plan_step(TWO_BUCKETS)));
    CHECK_THAT(strcmp(events, "pspsw") == 0, "%s", events);
}

QN_TEST(ReductionsInFlight, AreOneForASmallModel) {
    CHECK_OK(qn_plan_run(plan_step("input x[?,3]; h = Gemm x w[3,4]; r = Relu h; y = Gemm r v[4,2]")));
    CHECK_THAT(strcmp(events, "psw") == 0, "%s", events);
}

QN_TEST(ReductionsInFlight, EndAtOnceInARunByNodes) {
    qn_plan *plan = plan_step(TWO_BUCKETS);
    for (size_t i = 0; i < qn_plan_node_count(plan); i++) CHECK_OK(qn_plan_run_node(plan, i));
    CHECK_THAT(strcmp(events, "pswpsw") == 0, "%s", events);
}

QN_TEST(ReductionsInFlight, AreAwaitedWhenARunFails) {
    qn_plan *plan = plan_step(TWO_BUCKETS);
    starts_until_failure = 2;
    CHECK_FAILS(qn_plan_run(plan), QN_ERR_SYSTEM, "a peer has failed");
    CHECK_THAT(strcmp(events, "pspsw") == 0, "%s", events);
}
