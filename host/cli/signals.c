/* SIGINT and SIGTERM, for a job that has a checkpoint to save. Any other job just ends. */
#include <signal.h>
#include <stdatomic.h>

#include "cli/cli.h"

static qn_context *_Atomic running;
static atomic_int received;

/* A second signal changes nothing: `timeout` and some schedulers send each twice. */
static void ask_to_stop(int number) {
    qn_context *context = running;
    received = number;
    if (context) qn_context_stop(context);
}

void stop_on_signals(qn_context *context) {
    struct sigaction action = {.sa_handler = context ? ask_to_stop : SIG_DFL, .sa_flags = SA_RESTART};
    if (!context && !running) return;
    running = context;
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* Another rank may have had the signal. */
void end_by_signal(void) {
    const int number = received ? received : SIGTERM;
    signal(number, SIG_DFL);
    raise(number);
}
