#include <stdio.h>
#include <string.h>

#include "base/launcher.h"
#include "cli/flags.h"

static const command *const commands[] = {
    &quantize_command, &prepare_command,  &calibrate_command, &train_command,    &freeze_command,
    &export_command,   &compress_command, &eval_command,      &run_command,      &verify_command,
    &inspect_command,  &bench_command,    &devices_command,   &selftest_command,
};

static void print_overview(FILE *stream) {
    fprintf(stream, "usage: quench COMMAND [ARGUMENTS]\n\n"
                    "Quantizes ONNX models by post-training quantization (PTQ) or quantization-aware training (QAT), "
                    "and proves that they compute what was trained.\n\n");
    for (int i = 0; i < COUNTOF(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(
        stream,
        "\n'quench COMMAND --help' lists a command's flags, with their (defaults) and the [targets] that take them.\n"
        "A flag without a value is turned off by =false.\n"
        "Exit status: 0 done, 1 a check failed, 2 bad usage or input, 3 a device or system failure.\n");
}

static const command *find_command(const char *name) {
    const size_t dashes = strspn(name, "-");
    qn_nearest nearest = qn_nearest_to(name + dashes, strlen(name + dashes));
    for (int i = 0; i < COUNTOF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0) return commands[i];
        qn_nearest_consider(&nearest, "", commands[i]->name);
    }
    qn_nearest_consider(&nearest, "--", "help|version");
    refuse("unknown command '%s'%s", name, nearest.hint[0] ? nearest.hint : "; 'quench --help' lists them");
    return NULL;
}

static int print_help(const command *which) {
    if (!which) return EXIT_BAD_INPUT;
    printf("usage: quench %s %s\n\n%s.\n\n", which->name, which->usage, which->summary);
    return print_flags(which) ? 0 : EXIT_SYSTEM_FAILED;
}

qn_status open_job(invocation *call) {
    if (call->data_path) TRY(qn_data_load(&call->data, call->data_path, call->options));
    if (call->eval_data_path) TRY(qn_data_load(&call->eval_data, call->eval_data_path, call->eval_options));
    TRY(check_paths(call));
    TRY(qn_context_create(&call->context, call->options, show_event, call));
    if (call->writes_files) stop_on_signals(call->context, call->checkpoint_path != NULL);
    return QN_OK;
}

qn_status save_model(const invocation *call) {
    if (is_follower) return QN_OK;
    defer_signals(true);
    const qn_status status = qn_model_save(call->model[0], call->output);
    defer_signals(false);
    return status;
}

qn_status apply_and_save(invocation *call, const char *pass) {
    TRY(qn_model_apply(call->model[0], pass, call->options));
    return save_model(call);
}

/* A rank other than 0 keeps its error for later: printing it makes that rank wait for rank 0, which cannot end until
 * every rank has left MPI. */
static int exit_status(invocation *call, qn_status status) {
    end_progress();
    if (!is_follower)
        refuse("%s", qn_last_error());
    else if (status != QN_ERR_STOPPED)
        call->complaint = keep_text(call, "%s", qn_last_error());
    if (status == QN_ERR_STOPPED) return EXIT_STOPPED;
    if (status == QN_ERR_DIVERGED) return EXIT_CHECK_FAILED;
    return status == QN_ERR_INVALID || status == QN_ERR_UNSUPPORTED ? EXIT_BAD_INPUT : EXIT_SYSTEM_FAILED;
}

static qn_status print_summary(const invocation *call, const char *name, const qn_result *result) {
    qn_result *summary = NULL;
    TRY(qn_summarize(&summary, name, result, call->file[0], call->output));
    fputs(qn_result_text(summary, "text"), stdout);
    qn_result_destroy(summary);
    return QN_OK;
}

static qn_status print_outcome(const invocation *call, const command *which) {
    if (call->json) {
        puts(call->result ? qn_result_json(call->result) : "{}");
        return QN_OK;
    }
    TRY(print_summary(call, which->name, call->result));
    return call->drawing ? print_summary(call, "draw", call->drawing) : QN_OK;
}

static int execute(invocation *call, const command *which, int count, char **arguments) {
    qn_status status = qn_options_create(&call->options);
    if (status == QN_OK) status = qn_options_create(&call->eval_options);
    if (status != QN_OK) return exit_status(call, status);
    if (!parse_arguments(call, which, count, arguments)) return EXIT_BAD_INPUT;
    if (is_follower && (call->help || !which->is_shared)) return 0;
    if (call->help) return print_help(which);
    if (which->is_shared && call->distributed && qn_launch_of_process().count > 1)
        status = qn_options_set(call->options, "distributed", "true");
    for (int i = 0; i < call->file_count && status == QN_OK; i++)
        status = qn_model_load(&call->model[i], call->file[i]);
    /* A command with data checks its paths once that is open. */
    if (status == QN_OK && !(which->flags & (FLAGS_DATA | FLAGS_RUN))) status = check_paths(call);
    if (status == QN_OK) status = which->run(call);
    if (status != QN_OK) return exit_status(call, status);
    end_progress();
    if (!is_follower) status = print_outcome(call, which);
    if (status != QN_OK) return exit_status(call, status);
    return call->check_failed ? EXIT_CHECK_FAILED : 0;
}

static int dispatch(int argc, char **argv) {
    const bool asks_for_help =
        argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"));
    if (asks_for_help && argc > 2) return print_help(find_command(argv[2]));
    if (argc < 2 || asks_for_help) {
        print_overview(asks_for_help ? stdout : stderr);
        return asks_for_help ? 0 : EXIT_BAD_INPUT;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("quench %s\n", qn_version());
        return 0;
    }
    const command *which = find_command(argv[1]);
    if (!which) return EXIT_BAD_INPUT;
    invocation call = {.distributed = true, .writes_files = which->flags & (FLAGS_OUTPUT | FLAGS_VERIFY)};
    watch_signals(&call.output_lock);
    const int status = execute(&call, which, argc - 2, argv + 2);
    qn_lock_release(&call.output_lock);
    watch_signals(NULL);
    qn_result_destroy(call.result);
    qn_result_destroy(call.drawing);
    qn_data_destroy(call.data);
    qn_data_destroy(call.eval_data);
    for (int i = 0; i < MOST_FILES; i++) qn_model_destroy(call.model[i]);
    fflush(stdout); /* the launcher may end this rank as soon as the others have left */
    stop_on_signals(NULL, false);
    qn_context_destroy(call.context);
    if (call.complaint) refuse("%s", call.complaint);
    release_kept_text(&call);
    qn_options_destroy(call.options);
    qn_options_destroy(call.eval_options);
    return status;
}

int main(int argc, char **argv) {
    is_follower = qn_launch_of_process().count > 1 && qn_launch_of_process().rank > 0;
    const int status = dispatch(argc, argv);
    if (status == EXIT_STOPPED) end_by_signal();
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("quench: standard output");
    return EXIT_SYSTEM_FAILED;
}
