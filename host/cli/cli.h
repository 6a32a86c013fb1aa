/* The program. It uses the public API only. */
#ifndef QN_CLI_CLI_H
#define QN_CLI_CLI_H

#include <stdbool.h>

#include "base/replacement.h"
#include "base/result_path.h"
#include "quench/quench.h"

#define COUNTOF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        const qn_status try_status = (call);                                                                           \
        if (try_status != QN_OK) return try_status;                                                                    \
    } while (0)

enum { EXIT_CHECK_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_SYSTEM_FAILED = 3, EXIT_STOPPED = 128 };

/* Which of the program's own flags a command takes. The library's options name their commands themselves. */
enum {
    FLAGS_OUTPUT = 1 << 0,
    FLAGS_DATA = 1 << 1,
    FLAGS_QUANTIZE = 1 << 2,
    FLAGS_EXPORT = 1 << 3,
    FLAGS_RUN = 1 << 4,
    FLAGS_INSPECT = 1 << 5,
    FLAGS_VERIFY = 1 << 6 /* it has no flag of the program's own, but its options can make it write files */
};

enum { MOST_FILES = 2 };

/* One run of a command: what was asked, and what has been opened for it. main releases all of it. */
typedef struct invocation {
    const char *file[MOST_FILES];
    int file_count;
    const char *output, *data_path, *eval_data_path, *inputs_path, *format, *drawing_path, *config_path;
    const char *checkpoint_path;
    const char *others_output; /* the `output` of a configuration file that is for another command */
    const char *eval_flag;     /* one that was given, and needs --eval-data */
    bool json, quiet, help, distributed, makes_output_folder, writes_files;
    struct kept_text *kept; /* owns the values that are not in the arguments */
    qn_options *options, *eval_options;

    qn_lock output_lock;
    qn_context *context;
    qn_model *model[MOST_FILES];
    qn_data *data, *eval_data;
    qn_result *result, *drawing;
    bool check_failed;
    const char *complaint; /* the error of a rank other than 0, printed last in case rank 0 has not reported it */
} invocation;

typedef struct command {
    const char *name, *usage, *summary;
    int least_files, most_files;
    unsigned flags;
    bool is_shared;         /* among the ranks under mpirun; any other command is left to rank 0 */
    bool job_writes_output; /* the library's job locks and writes the output; otherwise the program does */
    qn_status (*run)(invocation *call);
} command;

extern const command quantize_command, prepare_command, calibrate_command, train_command, freeze_command,
    export_command, compress_command, eval_command, run_command, verify_command, inspect_command, bench_command,
    devices_command, selftest_command;

/* Under mpirun, any rank but 0. It neither prints nor writes. */
extern bool is_follower;

/* Reads the arguments after the command's name. Prints what is wrong with them, and then returns false. */
bool parse_arguments(invocation *call, const command *which, int count, char **arguments);
void release_kept_text(invocation *call);
/* Returns false after printing why it cannot. */
bool print_flags(const command *which);

/* Locks the output. Prints why, and returns false, if it cannot be written or another run is writing it. */
bool claim_output(invocation *call, const command *which);
/* Refuses outputs that would replace each other or an input, of those that have been loaded. */
qn_status check_paths(const invocation *call);

/* Loads the data that the flags name, checks the paths, and opens the device. */
qn_status open_job(invocation *call);
/* Saves the first model as the output. Under mpirun, only rank 0 does. */
qn_status save_model(const invocation *call);
/* Applies a pass to the model, and saves it. */
qn_status apply_and_save(invocation *call, const char *pass);

/* From now on SIGINT, SIGTERM and SIGHUP release `lock` before they end the process; with NULL, no longer. */
void watch_signals(qn_lock *lock);
/* Makes those signals ask the context's job to stop instead; with NULL, no longer. A job that saves a checkpoint gets
 * as long as it needs for that, and any other gets a time limit. */
void stop_on_signals(qn_context *context, bool saves_checkpoint);
/* While this is on, those signals are held back, so that a file is not left half written. */
void defer_signals(bool defers);
/* Ends the process by the signal that stopped its job, so that a shell or a scheduler sees the cause. */
void end_by_signal(void);

/* The listener that writes notes and progress to standard error. */
void show_event(const qn_result *event, void *user);
/* Clears a progress line that is still standing. */
void end_progress(void);

#endif
