/* Data-parallel runs under Open MPI's mpirun, on this machine's loopback interface. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/interrupt.h"
#include "io/json.h"
#include "ops/ops.h"

#define ON_CPU " --device cpu --threads 1"
/* For Open MPI 4 and 5, with `false` in place of ssh, which need not be installed. */
#define MPIRUN                                                                                                         \
    "env HWLOC_COMPONENTS=-opencl,-gl mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 600 "        \
    "--mca plm_rsh_agent false --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo "                          \
    "--mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0"

/* Skips without MPI. Open MPI 5 refuses the loopback interface for talk between launchers; one machine has none. */
static const char *flags_for_version(void) {
    if (access(qn_test_built_path("quench-mpi.so"), R_OK) != 0) qn_test_skip("this build has no MPI module");
    const char *version = qn_test_spawn((const char *[]){"sh", "-c", "mpirun --version", NULL}, NULL).out;
    if (!strstr(version, "Open MPI")) qn_test_skip("needs Open MPI's mpirun");
    return strstr(version, "MPI) 4.") ? "--mca oob_tcp_if_include lo" : "";
}

/* Each rank runs `script` by sh, with the program as its arguments. */
static qn_test_process launch_through(const char *script, int ranks, int status, const char *line) {
    static const char *flags;
    if (!flags) flags = flags_for_version();
    char **words = qn_test_split(qn_test_format(MPIRUN " %s -n %d sh -c SCRIPT", flags, ranks), " ");
    size_t count = 0;
    while (words[count]) count++;
    words[count - 1] = (char *)qn_test_format("export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0; %s", script);
    return qn_test_quench_through((const char *const *)words, status, line);
}

#define EXEC " exec \"$0\" \"$@\""

/* Open MPI leaks from components that it has unloaded. Only whole stacks tell those leaks from ours, and they are so
 * slow to take that one run has them. */
#define CHECKING_LEAKS "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=1:fast_unwind_on_malloc=0"

static qn_test_process launch(int ranks, int status, const char *line) {
    return ranks > 1 ? launch_through(EXEC, ranks, status, line) : qn_test_quench(status, line);
}

/* Fails unless exactly one rank has printed. */
static qn_result *result_of(qn_test_process run) {
    json_t *root = json_loads(run.out, 0, NULL);
    qn_result *result = NULL;
    CHECK_THAT(root, "this is not one JSON object: %s", run.out);
    CHECK_OK(qn_result_finish(&result, root, QN_OK));
    return qn_test_own_result(result);
}

static const char *output_of(int ranks) { return qn_test_temp_path(qn_test_format("out%d.onnx", ranks)); }

static const char *with_output(const char *line, int ranks) {
    return qn_test_format("%s --data @data.npz -o @out%d.onnx --json", line, ranks);
}

static qn_result *write_with(int ranks, const char *line) {
    return result_of(launch(ranks, 0, with_output(qn_test_format("%s" ON_CPU, line), ranks)));
}

static void check_same_score(const qn_result *result, const qn_result *expected, const char *path) {
    static const char *const counts[] = {"samples", "top1", "top5"};
    for (int i = 0; i < QN_COUNTOF(counts); i++) {
        const char *key = qn_test_format("%s%s", path, counts[i]);
        CHECK_NUMBER(result, key, qn_result_number(expected, key));
    }
    const char *loss = qn_test_format("%sloss", path);
    CHECK_NEAR(qn_result_number(result, loss), qn_result_number(expected, loss), 1e-6);
}

static void check_quantizes_as_one_rank(int ranks, const char *flags) {
    const char *line = qn_test_format("quantize @net.onnx --max-drop 1 %s", flags);
    const qn_result *expected = write_with(1, line), *result = write_with(ranks, line);
    CHECK_THAT(qn_test_same_file(output_of(ranks), output_of(1)), "%s: the files differ", flags);
    check_same_score(result, expected, "float.");
    check_same_score(result, expected, "int8.");
    CHECK_NUMBER(result, "int8.agreement", qn_result_number(expected, "int8.agreement"));
    CHECK_NEAR(qn_result_number(result, "int8.output_error"), qn_result_number(expected, "int8.output_error"), 1e-6);
    CHECK_NUMBER(result, "verify.ok", 1);
}

/* Of the last batch's one sample, two of three ranks get nothing. There are enough samples to try the remedies on. */
QN_TEST(Ranks, CalibrateAndEvaluateAsOneDoes) {
    qn_test_write_small_job(21);
    check_quantizes_as_one_rank(2, "--batch 4 --calibrator mse --report @report.html");
    check_quantizes_as_one_rank(3, "--batch 5 --calibrator avg --bias-correction");
    check_quantizes_as_one_rank(2, "--calibrator minmax --weight-bits 4 --reconstruct blocks --reconstruct-steps 3");
    const char *line = "eval @out1.onnx --data @data.npz --batch 2 --json" ON_CPU;
    check_same_score(result_of(launch(3, 0, line)), result_of(launch(1, 0, line)), "");
}

/* The moving averages of calibration, and the weights' and inputs' ranges in evaluation, depend on the batch. */
QN_TEST(Ranks, FindPaddlesRangesOnTheWholeBatch) {
    qn_test_write_small_job(11);
    check_quantizes_as_one_rank(3, "--batch 5 --target paddle --op-types conv2d,mul,elementwise_add,pool2d");
}

QN_TEST(Ranks, FindDynamicRangesOnTheirOwnShards) {
    qn_test_write_small_job(20);
    CHECK_NUMBER(write_with(2, "quantize @net.onnx --activations dynamic --max-drop 1 --steps 2 --batch 4"),
                 "verify.ok", 1);
    check_same_score(result_of(launch(2, 0, "eval @out2.onnx --data @data.npz --batch 4 --json" ON_CPU)),
                     result_of(launch(1, 0, "eval @out2.onnx --data @data.npz --batch 2 --json" ON_CPU)), "");
}

QN_TEST(Hazard, RangesDifferBetweenWorkers) {
    const qn_model *model = qn_test_model("input x[?,2]; y = Gemm x w[2,2]");
    CHECK_OK(qn_model_save(qn_test_apply(model, "prepare", ""), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[2,2]{-1,1,-10,10}"), qn_test_temp_path("data.npz")));
    write_with(1, "calibrate @net.onnx --calibrator minmax");
    launch_through(CHECKING_LEAKS EXEC, 2, 0, with_output("calibrate @net.onnx --calibrator minmax" ON_CPU, 2));
    CHECK(qn_test_same_file(output_of(2), output_of(1)));
    QN_EACH_NODE (node, qn_test_load(output_of(2))->graph)
        if (node->op == &qn_op_fake_quant && node->in[QN_IN_X]->is_input) {
            CHECK_NEAR(qn_tensor_get(node->in[QN_IN_SCALE]->data, 0), 20.0 / 255, 1e-8);
            return;
        }
    CHECK_THAT(false, "the input has no quantizer");
}

static const char *checkpoint_of(int ranks) { return qn_test_temp_path(qn_test_format("state%d.onnx", ranks)); }

/* After one step of SGD a checkpoint's moments are the gradients, and the rest is the state that they gave. */
static const char *one_step(const char *flags, int ranks) {
    return qn_test_format("train @net.onnx --steps 1 --optimizer sgd --checkpoint @state%d.onnx %s", ranks, flags);
}

static void check_same_first_step(const qn_result *result, const qn_result *expected, int ranks) {
    const qn_model *state = qn_test_load(checkpoint_of(ranks));
    int gradients = 0;
    CHECK_NUMBER(result, "ranks.count", ranks);
    CHECK_NEAR(qn_result_number(result, "first_loss"), qn_result_number(expected, "first_loss"), 1e-5);
    QN_EACH_VALUE (value, qn_test_load(checkpoint_of(1))->graph) {
        if (!value->data) continue;
        const double gap = qn_test_largest_gap(qn_test_initializer(state, value->name), value->data);
        CHECK_THAT(gap <= 1e-5, "'%s' differs by %g", value->name, gap);
        gradients += strstr(value->name, ".moment") != NULL;
    }
    CHECK(gradients >= 4);
}

static qn_result *check_steps_as_one_rank(int ranks, const char *flags) {
    qn_result *expected = write_with(1, one_step(flags, 1)), *result = write_with(ranks, one_step(flags, ranks));
    check_same_first_step(result, expected, ranks);
    return result;
}

static void write_calibrated(const char *options) {
    const qn_model *model =
        qn_test_calibrated(qn_test_context("cpu"), qn_test_small_net(), qn_test_small_data(8), options);
    qn_test_write_small_job(8);
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
}

QN_TEST(Ranks, TrainAFloatModelWithBatchNormOverAllOfThem) {
    qn_test_write_small_job(8);
    check_steps_as_one_rank(3, "--batch 5");
}

QN_TEST(Ranks, AccumulateBatchesByTheirTokens) {
    const qn_model *model = qn_test_model("input input_ids:int64[?,?]; e = Gather table[5,4] input_ids; h = MatMul e "
                                          "v[4,4]; s = Add h b[4]; logits = MatMul s w[4,5]");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("input_ids:int64[8,3]{0,1,2,3,4} labels:int64[8,3]{1,-100,-100,-100,2,0,4}"),
                          qn_test_temp_path("data.npz")));
    check_steps_as_one_rank(2, "--batch 3 --accumulate 2");
}

QN_TEST(Ranks, RecomputeToTheSameBytes) {
    static const char line[] = "train @net.onnx --steps 2 --batch 4 --accumulate 2 --batch-norm live";
    write_calibrated("calibrator=minmax");
    write_with(2, line);
    const qn_model *kept = qn_test_load(output_of(2));
    write_with(2, qn_test_format("%s --recompute", line));
    CHECK(qn_test_same_model(qn_test_load(output_of(2)), kept));
}

QN_TEST(Ranks, TrainWithObserversAndLiveBatchNorm) {
    write_calibrated("calibrator=minmax");
    check_steps_as_one_rank(2, "--batch 7 --batch-norm live");
}

QN_TEST(Ranks, TrainLearnedScalesAndDistilInOneBucket) {
    write_calibrated("calibrator=minmax weight-bits=4 act-bits=4");
    const qn_result *result = check_steps_as_one_rank(3, "--batch 7 --distill");
    /* The size of the teacher's outputs, the gradients, the loss, and the ranges. */
    CHECK_THAT(qn_result_number(result, "ranks.calls_per_step") <= 4, "%s", qn_result_json(result));
}

QN_TEST(Ranks, RepeatTheirBitsAndFreezeExactly) {
    const char *line = "quantize @net.onnx --batch 4 --steps 12 --lr 0.01 --max-drop 1 --validation-samples 0";
    qn_test_write_small_job(10);
    const qn_result *result = write_with(3, line);
    CHECK_NUMBER(result, "verify.freeze.loss_gap", 0);
    CHECK_NUMBER(result, "verify.ok", 1);
    CHECK_NUMBER(result, "train.ranks.calls_per_step", 2);
    const qn_model *first = qn_test_load(output_of(3));
    write_with(3, line);
    CHECK(qn_test_same_model(qn_test_load(output_of(3)), first));
}

QN_TEST(Ranks, AllUndoHarmfulTraining) {
    qn_test_write_small_job(20);
    check_quantizes_as_one_rank(2, "--batch 4 --calibrator minmax --steps 2 --lr 1");
}

static const char *training(int steps) {
    return qn_test_format(
        "train @net.onnx -o @out.onnx --data @data.npz --batch 6 --optimizer sgd --lr 1e-4 --schedule "
        "constant --steps %d --quiet --checkpoint @state0.onnx --checkpoint-every 2 --resume" ON_CPU,
        steps);
}

static qn_test_process signal_rank_1(int ranks, const char *signal_name) {
    const char *script = qn_test_format("[ $OMPI_COMM_WORLD_RANK = 1 ] ||" EXEC "; %s",
                                        qn_test_signalling_script(signal_name, checkpoint_of(0), 0));
    return launch_through(script, ranks, -1, training(1000000000));
}

QN_TEST(Ranks, EndWhenOneDiesAndResumeAsAnotherNumber) {
    qn_test_write_small_job(8);
    /* The status is that of the dead rank or of one that lost it, whichever the launcher hears of first. */
    const qn_test_process killed = signal_rank_1(3, "KILL");
    CHECK_THAT(killed.status != 0 && !strstr(killed.err, "time limit") && !strstr(killed.out, "time limit"),
               "exit status %d: %s", killed.status, killed.err);
    const int killed_at = qn_test_checkpoint_step(checkpoint_of(0));
    const qn_test_process stopped = signal_rank_1(2, "TERM");
    const int stopped_at = qn_test_checkpoint_step(checkpoint_of(0));
    CHECK_EQ(stopped.status, 128 + SIGTERM);
    CHECK_CONTAINS(stopped.err, qn_test_format("stopped on request after step %d of", stopped_at));
    CHECK(stopped_at > killed_at && access(qn_test_temp_path("out.onnx"), F_OK) != 0);
    launch(1, 0, training(stopped_at + 2));
    const qn_model *resumed = qn_test_load(qn_test_temp_path("out.onnx"));
    unlink(checkpoint_of(0));
    launch(1, 0, training(stopped_at + 2));
    const qn_model *unbroken = qn_test_load(qn_test_temp_path("out.onnx"));
    CHECK(qn_test_relative_gap(qn_test_initializer(resumed, "mix.w"), qn_test_initializer(unbroken, "mix.w")) < 1e-4);
}

static void check_told_once(qn_test_process run, const char *message) {
    CHECK_CONTAINS(run.err, message);
    CHECK_THAT(!strstr(strstr(run.err, message) + 1, message) && !run.out[0], "too much: %s%s", run.out, run.err);
}

QN_TEST(Ranks, LoseNoInputNoCheckpointAndNoEarlierResult) {
    const char *job = "quantize @net.onnx --data @data.npz --batch 4 --steps 2 --quiet" ON_CPU;
    qn_test_write_small_job(8);
    check_told_once(launch(2, -1, qn_test_format("%s -o @data.npz", job)), "would replace the data");
    launch(2, 0, qn_test_format("%s -o @out2.onnx --max-drop 1 --checkpoint @state0.onnx", job));
    const qn_model *good = qn_test_load(output_of(2));
    check_told_once(launch(2, 2, qn_test_format("%s -o @out2.onnx --checkpoint @state0.onnx", job)),
                    "the checkpoint exists");
    const qn_result *failed =
        result_of(launch(2, 1, qn_test_format("%s -o @out2.onnx --max-drop -1 --weight-bits 4 --json", job)));
    CHECK_TEXT(failed, "output", qn_test_temp_path("out2.failed.onnx"));
    CHECK(!qn_test_same_model(qn_test_load(qn_result_text(failed, "output")), good));
    CHECK(qn_test_same_model(qn_test_load(output_of(2)), good));
}

QN_TEST(Ranks, AllEndWithTheErrorOfOne) {
    const char *line = "quantize @net.onnx -o @out.onnx --data @data.npz --batch 2" ON_CPU;
    CHECK_OK(qn_model_save(qn_test_model("input x[?,1]; y = Gemm x w[1,2]"), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[4,1]{1,2,3,nan} labels:int64[4]{0,1}"), qn_test_temp_path("data.npz")));
    check_told_once(launch(2, 2, line),
                    qn_test_format("quench: rank 1: %s: input 'x': sample 3 holds NaN", qn_test_temp_path("data.npz")));
    check_told_once(launch_through(EXEC " --limit $((2 + OMPI_COMM_WORLD_RANK))", 2, 2, line), "the ranks disagree");
    const char *train = "train @net.onnx -o @out.onnx --data @data.npz" ON_CPU;
    check_told_once(launch(3, 2, qn_test_format("%s --limit 2", train)), "3 ranks cannot train on a batch of 2");
    CHECK_OK(qn_data_save(qn_test_data("x[4,1]{1,2,3,inf} labels:int64[4]{0,1}"), qn_test_temp_path("data.npz")));
    check_told_once(launch(3, 1, train), "the first bad tensor is 'x' (an input)");
    CHECK(access(qn_test_temp_path("out.onnx"), F_OK) != 0);
}

/* These need no MPI: the variables are those that mpirun sets. */
QN_TEST(Ranks, LeaveOtherCommandsToTheFirst) {
    const char *line = "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 prepare @net.onnx -o @out.onnx";
    qn_test_write_small_job(2);
    CHECK(!qn_test_quench(0, line).out[0] && access(qn_test_temp_path("out.onnx"), F_OK) != 0);
    CHECK_CONTAINS(qn_test_quench(0, qn_test_format("%s --distributed=false", line)).out, "out.onnx");
}

QN_TEST(Ranks, RefuseToStartWithoutTheModule) {
    qn_test_write_small_job(2);
    const char *script = qn_test_format("cp -P \"$0\" '%s'libquench.so* '%s' && LD_LIBRARY_PATH='%s' "
                                        "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=0 exec '%s' \"$@\"",
                                        qn_test_built_path(""), qn_test_temp_path(""), qn_test_temp_path(""),
                                        qn_test_temp_path("quench"));
    const qn_test_process run = qn_test_quench_through((const char *[]){"sh", "-c", script, NULL}, 3,
                                                       with_output("quantize @net.onnx" ON_CPU, 2));
    CHECK_CONTAINS(run.err, "started as one of 2 ranks, but the MPI module cannot be loaded");
    CHECK(access(output_of(2), F_OK) != 0);
}

static qn_test_process launch_on_standin(const char *variables, int status, const char *line) {
    if (access(qn_test_built_path("standin/nccl/libnccl.so.2"), R_OK) != 0)
        qn_test_skip("this build has no NCCL stand-in");
    const char *script = qn_test_format("LD_LIBRARY_PATH='%s:%s':$LD_LIBRARY_PATH %s" EXEC,
                                        qn_test_built_path("standin"), qn_test_built_path("standin/nccl"), variables);
    return launch_through(script, 2, status, qn_test_format("%s --device cuda --backward fp32", line));
}

QN_TEST(Nccl, TrainsAsOneRankDoes) {
    write_calibrated("calibrator=minmax");
    const qn_result *expected = write_with(1, one_step("--batch 3", 1));
    const qn_test_process run =
        launch_on_standin("QUENCH_STANDIN_DEVICES=2", 0, with_output(one_step("--batch 3", 2), 2));
    check_same_first_step(result_of(run), expected, 2);
}

static void write_tiny_job(void) {
    CHECK_OK(qn_model_save(qn_test_model("input x[?,3]; y = Gemm x w[3,2]"), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_classes("x[5,3]", 2), qn_test_temp_path("data.npz")));
}

QN_TEST(Nccl, CalibratesAsOneRankDoes) {
    const char *line = "quantize @net.onnx --batch 4 --max-drop 1";
    write_tiny_job();
    write_with(1, line);
    CHECK_NUMBER(result_of(launch_on_standin("QUENCH_STANDIN_DEVICES=2", 0, with_output(line, 2))), "verify.ok", 1);
    CHECK(qn_test_same_file(output_of(2), output_of(1)));
}

QN_TEST(Nccl, RefusesTwoRanksOnOneDevice) {
    write_tiny_job();
    check_told_once(launch_on_standin("", 3, with_output("train @net.onnx", 2)), "NCCL: invalid usage: Duplicate GPU");
}

QN_TEST(Nccl, GivesUpAReductionWhosePeerIsLost) {
    const char *line = "train @net.onnx --steps 9 --checkpoint @state2.onnx --checkpoint-every 1";
    write_tiny_job();
    check_told_once(
        launch_on_standin("QUENCH_STANDIN_DEVICES=2 QUENCH_STANDIN_FAULT=nccl-peer-lost", 3, with_output(line, 2)),
        "NCCL: remote process exited");
    CHECK_EQ(qn_test_checkpoint_step(checkpoint_of(2)), 2);
}

static void check_ends_when_one_rank_fails(const char *fault) {
    const char *variables = qn_test_format("QUENCH_STANDIN_DEVICES=2 QUENCH_STANDIN_FAULT=%s", fault);
    write_tiny_job();
    check_told_once(launch_on_standin(variables, 3, with_output("train @net.onnx", 2)),
                    "rank 1: NCCL: remote process exited");
}

/* In these two, NCCL itself never tells rank 0. */
QN_TEST(Nccl, GivesUpJoiningWhenAPeerFails) { check_ends_when_one_rank_fails("nccl-join-fails"); }
QN_TEST(Nccl, GivesUpConnectingWhenAPeerFails) { check_ends_when_one_rank_fails("nccl-connect-fails"); }

/* The gradient of v fills a bucket, which leaves one for those of w and b. */
QN_TEST(Nccl, ReducesBesideTheBackwardPass) {
    const char *line = "train @net.onnx --steps 2 --batch 3 --optimizer sgd --lr 0.1 --schedule constant";
    CHECK_OK(
        qn_model_save(qn_test_model("input x[?,3]; h = Gemm x w[3,136] b[136]; r = Tanh h; y = Gemm r v[136,2000]"),
                      qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_classes("x[6,3]", 2), qn_test_temp_path("data.npz")));
    const qn_test_process run = launch_on_standin("QUENCH_STANDIN_DEVICES=2 NCCL_DEBUG=INFO", 0, with_output(line, 2));
    CHECK_NUMBER(result_of(run), "ranks.calls_per_step", 2);
    CHECK_CONTAINS(run.err, "2 of 4 reductions ran beside a graph");
    write_with(1, line);
    const qn_model *start = qn_test_load(qn_test_temp_path("net.onnx"));
    const qn_model *expected = qn_test_load(output_of(1)), *trained = qn_test_load(output_of(2));
    for (char **name = qn_test_split("w b v", " "); *name; name++) {
        const qn_tensor *values = qn_test_initializer(expected, *name);
        const double step = qn_test_largest_gap(values, qn_test_initializer(start, *name));
        CHECK_THAT(step > 0 && qn_test_largest_gap(qn_test_initializer(trained, *name), values) <= 1e-3 * step,
                   "'%s' differs", *name);
    }
}
