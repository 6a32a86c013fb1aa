/* Where `quantize` puts a result that passed and one that failed, and what it writes beside them. */
#include "jobs/delivery.h"

#include <signal.h>

#include "harness/files.h"
#include "harness/program.h"
#include "harness/shell.h"
#include "io/onnx/onnx.h"
#include "io/report/report.h"

#define JOB "quantize @net.onnx --data @data.npz --device cpu -o @out/int8.onnx"
#define COMPANIONS " --save-prepared @out/prepared.onnx --save-config @out/int8.onnx.yaml"

static const char *at(const char *name) { return qn_test_temp_path(name); }

/* Names and checksums, of hidden files too. */
#define CONTENTS "ls -A out && cksum out/*"

static void write_job(void) {
    qn_test_write_small_job(16);
    qn_test_shell("mkdir out");
}

QN_TEST(Delivery, PutsAFailedSetBesideAGoodOne) {
    const char *good_set = "cd out && cksum int8.onnx prepared.onnx int8.onnx.yaml";
    write_job();
    const qn_result *good = qn_test_quench_json(0, JOB COMPANIONS " --max-drop 1");
    CHECK_NUMBER(good, "ok", 1);
    CHECK_TEXT(good, "output", at("out/int8.onnx"));
    const char *before = qn_test_shell(good_set);
    const qn_result *failed = qn_test_quench_json(1, JOB COMPANIONS " --max-drop -1 --weight-bits 4");
    CHECK_NUMBER(failed, "ok", 0);
    CHECK_TEXT(failed, "output", at("out/int8.failed.onnx"));
    CHECK_TEXT(failed, "prepared", at("out/prepared.failed.onnx"));
    CHECK_TEXT(failed, "config", at("out/int8.failed.onnx.yaml"));
    qn_test_shell_prints(good_set, before);
    qn_test_shell_prints(
        "ls -A out | xargs",
        "int8.failed.onnx int8.failed.onnx.yaml int8.onnx int8.onnx.yaml prepared.failed.onnx prepared.onnx\n");
    qn_test_quench(0, "quantize --config @out/int8.failed.onnx.yaml -o @again.onnx --max-drop 1");
    CHECK(qn_test_same_file(at("again.onnx"), at("out/int8.failed.onnx")));
    qn_test_quench(0, "verify @out/prepared.failed.onnx @out/int8.failed.onnx --data @data.npz --device cpu");
}

static const qn_device_ops *sound_ops;

static qn_status launch_all_but_depthwise(qn_device *device, const qn_call *call, qn_mem workspace) {
    const bool is_skipped = call->kernel == QN_KERNEL_QCONV && call->params.qconv.conv.groups > 1;
    return is_skipped ? QN_OK : sound_ops->launch(device, call, workspace);
}

QN_TEST(Delivery, HoldsBackAModelThatDoesNotVerify) {
    static qn_device_ops faulty_ops;
    qn_context *context = qn_test_context("cpu");
    qn_result *result = NULL;
    write_job();
    sound_ops = context->device->ops;
    faulty_ops = *sound_ops;
    faulty_ops.launch = launch_all_but_depthwise;
    faulty_ops.record = NULL; /* a replay would pass the fault by */
    context->device->ops = &faulty_ops;
    CHECK_OK(qn_quantize(&result, context, qn_test_small_net(), qn_test_small_data(16), NULL, at("out/int8.onnx"),
                         qn_test_options("max-drop=1")));
    qn_test_own_result(result);
    CHECK_NUMBER(result, "gate.ok", 1);
    CHECK_NUMBER(result, "verify.ok", 0);
    CHECK_NUMBER(result, "ok", 0);
    qn_test_shell_prints("ls -A out", "int8.failed.onnx\n");
}

QN_TEST(Delivery, GivesAFailedResultANameThatNothingHas) {
    write_job();
    qn_test_write_text("out/int8.failed.onnx", "the user's");
    qn_test_shell("ln -s nowhere out/prepared.failed-2.onnx");
    const qn_test_process run = qn_test_quench(1, JOB COMPANIONS " --max-drop -1 --report @out/int8.failed-3.onnx");
    CHECK_CONTAINS(run.out, qn_test_format("wrote %s", at("out/int8.failed-4.onnx")));
    qn_test_shell_prints("cat out/int8.failed.onnx", "the user's");
    qn_test_shell_prints("ls -A out | xargs",
                         "int8.failed-3.onnx int8.failed-4.onnx int8.failed-4.onnx.yaml int8.failed.onnx "
                         "prepared.failed-2.onnx prepared.failed-4.onnx\n");
}

static void stop_at_int8(const qn_result *event, void *context) {
    const char *stage = qn_result_text(event, "stage");
    if (stage && strstr(stage, "int8")) qn_context_stop(context);
}

QN_TEST(Delivery, LeavesNothingAfterAStopOrALateError) {
    write_job();
    qn_test_quench(0, JOB COMPANIONS " --max-drop 1");
    const char *before = qn_test_shell(CONTENTS);
    qn_context *context = qn_test_context("cpu");
    context->listener = stop_at_int8;
    context->user = context;
    const char *options = qn_test_format("weight-bits=4 max-drop=1 save-prepared=%s", at("out/prepared.onnx"));
    CHECK_FAILS(qn_quantize(NULL, context, qn_test_small_net(), qn_test_small_data(8), NULL, at("out/int8.onnx"),
                            qn_test_options(options)),
                QN_ERR_STOPPED, "stopped");
    qn_test_shell_prints(CONTENTS, before);
    /* There is room for the models, but not for the report. */
    const char *launcher[] = {"env", "--ignore-signal=XFSZ", "prlimit", "--fsize=12000", NULL};
    const char *line = JOB COMPANIONS " --max-drop 1 --weight-bits 4 --quiet --report @report.html";
    CHECK_CONTAINS(qn_test_quench_through(launcher, 3, line).err, "report.html: cannot write");
    qn_test_shell_prints(CONTENTS, before);
}

static void signal_once_locked(int number, const char *name, const char *line) {
    const char *script = qn_test_format("(until ls '%s'/.quench-*.lock; do kill -0 $$ || exit; sleep 0.01; done;"
                                        " kill -%s $$) >/dev/null 2>&1 & exec \"$0\" \"$@\"",
                                        at("out"), name);
    qn_test_quench_through((const char *[]){"env", "--default-signal=HUP,INT", "sh", "-c", script, NULL}, 128 + number,
                           qn_test_format("%s --steps 1000000000 --threads 1", line));
}

QN_TEST(Delivery, LeavesNothingAfterASignalAndRecoversFromAKill) {
    write_job();
    signal_once_locked(SIGINT, "INT", JOB);
    signal_once_locked(SIGHUP, "HUP", JOB);
    signal_once_locked(SIGTERM, "TERM", "train @net.onnx --data @data.npz --device cpu -o @out/int8.onnx");
    qn_test_shell_prints("ls -A out", "");
    const char *launcher[] = {"env", "--default-signal=XFSZ", "prlimit", "--fsize=16", "--core=0", NULL};
    qn_test_quench_through(launcher, 128 + SIGXFSZ, JOB " --quiet --max-drop 1");
    qn_test_shell_prints("ls -A out | cut -d. -f3 | xargs", "lock tmp\n");
    qn_test_quench(0, JOB " --max-drop 1");
    qn_test_shell_prints("ls -A out", "int8.onnx\n");
}

static void release(void *delivery) { qn_delivery_release(delivery); }

/* The staged file is written again as a model over 2 GiB would be. */
static void deliver_with_external_data(const qn_model *model) {
    qn_delivery *delivery = qn_test_own(qn_test_alloc(1, sizeof *delivery), release);
    qn_job job = {.context = qn_test_context("ref")};
    qn_graph *read = NULL;
    CHECK_OK(qn_samples_all(&job.samples, qn_test_small_data(2)));
    CHECK_OK(qn_delivery_begin(delivery, &job, model->graph, NULL, at("out/int8.onnx")));
    CHECK_OK(qn_delivery_stage(&read, delivery, model->graph));
    const char *staged = qn_test_format("%s", read->header.source);
    qn_graph_destroy(read);
    CHECK_OK(qn_onnx_write_split(model->graph, staged));
    CHECK(qn_test_same_model(qn_test_load(staged), model));
    const char *checked = qn_test_shell(qn_test_format("stat -c %%i '%s'", staged));
    CHECK_OK(qn_delivery_finish(delivery, &job, model->graph, model->graph));
    qn_delivery_release(delivery);
    qn_test_shell_prints("stat -c %i out/int8.onnx", checked);
    CHECK(qn_test_same_model(qn_test_load(at("out/int8.onnx")), model));
}

QN_TEST(Delivery, MovesTheVeryFileThatWasCheckedWithItsExternalData) {
    const qn_model *first = qn_test_model("input x[1,32]; y = Gemm x w[32,32]");
    const qn_model *second = qn_test_model("input x[1,32]; y = Gemm x v[32,32]*2");
    write_job();
    deliver_with_external_data(first);
    qn_test_shell("chmod 640 out/int8.onnx");
    deliver_with_external_data(first);
    deliver_with_external_data(second);
    qn_test_shell_prints("ls -A out | wc -l; stat -c %a out/int8.onnx", "2\n640\n");
    /* A model that was renamed still reads data under its old name. */
    qn_test_shell("mv out/int8.onnx out/kept.onnx");
    deliver_with_external_data(first);
    deliver_with_external_data(first);
    CHECK(qn_test_same_model(qn_test_load(at("out/kept.onnx")), second));
}

QN_TEST(SavedConfiguration, ReplacesOnlyWhatQuenchWroteAndNobodyEdited) {
    const char *line = JOB " --eval-data @data.npz --search --max-drop 1";
    write_job();
    qn_test_quench(0, line);
    qn_test_quench(0, line);
    for (char **edit = qn_test_split("echo 'seed: 1' >>|echo 'seed: 1' >", "|"); *edit; edit++) {
        qn_test_shell(qn_test_format("%sout/int8.onnx.yaml", *edit));
        const char *before = qn_test_shell(CONTENTS);
        CHECK_CONTAINS(qn_test_quench(2, line).err,
                       "int8.onnx.yaml: the saved configuration would replace a file that");
        CHECK_CONTAINS(qn_test_quench(2, JOB COMPANIONS).err, "quench did not write");
        qn_test_shell_prints(CONTENTS, before);
    }
}

static void quench_in(const char *folder, const char *line) {
    const char *script = qn_test_format("cd '%s' && exec \"$0\" \"$@\"", folder);
    qn_test_quench_through((const char *[]){"sh", "-c", script, NULL}, 0, line);
}

/* The case's folder has a name of its own, which a path that climbs to the root would spell out too. */
static void check_hides_the_folder(const char *name) {
    const char *text = qn_test_shell(qn_test_format("cat %s", name));
    CHECK_THAT(!strstr(text, qn_test_split(qn_test_shell("basename \"$PWD\""), "\n")[0]), "%s holds a path: %s", name,
               text);
}

QN_TEST(SavedConfiguration, HoldsNoAbsolutePathAndRepeatsTheJob) {
    const char *folders[] = {at(""), at("out"), "/", "/usr/bin"};
    write_job();
    CHECK_OK(qn_data_save(qn_test_data("x[8,2,6,6]"), at("x.npz")));
    CHECK_OK(qn_data_save(qn_test_data("labels:int64[8]{0,1}"), at("y.npz")));
    for (int i = 0; i < QN_COUNTOF(folders); i++) {
        quench_in(folders[i],
                  "quantize @net.onnx --data @x.npz --labels @y.npz --eval-data @x.npz --eval-labels @y.npz "
                  "--device cpu -o @out/int8.onnx --search --max-drop 1 --report @report.html");
        check_hides_the_folder("out/int8.onnx.yaml");
        check_hides_the_folder("report.html");
        quench_in(folders[i], "quantize --config @out/int8.onnx.yaml -o @again.onnx");
        CHECK(qn_test_same_file(at("again.onnx"), at("out/int8.onnx")));
    }
}

QN_TEST(Report, NamesFilesWithoutTheirFoldersEvenInMessages) {
    const char *file = qn_test_write_text("my data/x.npz", "");
    const char *cause = qn_test_format("'/stem/Conv' cannot read %s: no", file);
    json_t *findings = json_pack("{s:s, s:{s:b, s:{s:b, s:s, s:s, s:s}}}", "model", at("net.onnx"), "verify", "ok", 0,
                                 "kernels", "ok", 0, "layer", "/stem/Conv", "cause", cause, "dump", at("kernels.npz"));
    const qn_status status = qn_write_report(findings, at("report.html"));
    json_decref(findings);
    CHECK_OK(status);
    check_hides_the_folder("report.html");
    for (char **part = qn_test_split("<code>/stem/Conv<|;/stem/Conv&|read x.npz: no|<code>kernels.npz<", "|"); *part;
         part++)
        CHECK_CONTAINS(qn_test_shell("cat report.html"), *part);
}
