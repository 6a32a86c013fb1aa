/* Notes and progress, on standard error. A terminal gets one line that is rewritten; a log gets a line now and then. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"

enum { SECONDS_BETWEEN_LOG_LINES = 5 };

static bool line_is_standing;

void end_progress(void) {
    if (line_is_standing) fputs("\r\033[K", stderr);
    line_is_standing = false;
}

static void print_progress(const qn_result *event) {
    const double done = qn_result_number(event, "done"), total = qn_result_number(event, "total");
    const double loss = qn_result_number(event, "loss"), left = ceil(qn_result_number(event, "seconds_left"));
    const char *unit = qn_result_text(event, "unit");
    fprintf(stderr, "%s on %s: %.0f/%.0f %s", qn_result_text(event, "stage"), qn_result_text(event, "device"), done,
            total, unit);
    if (!isnan(loss)) fprintf(stderr, ", loss %.4f", loss);
    fprintf(stderr, ", %.1f %s/s", qn_result_number(event, "rate"), unit);
    if (done < total) fprintf(stderr, ", %.0f:%02.0f left", floor(left / 60), fmod(left, 60));
}

void show_event(const qn_result *event, void *user) {
    static time_t last_logged;
    const invocation *call = user;
    if (is_follower || (call->quiet && qn_result_number(event, "warning") != 1)) return;
    end_progress();
    if (strcmp(qn_result_text(event, "kind"), "note") == 0) {
        fprintf(stderr, "%s\n", qn_result_text(event, "message"));
        return;
    }
    const bool is_last = qn_result_number(event, "done") == qn_result_number(event, "total");
    if (isatty(STDERR_FILENO) && !is_last) {
        print_progress(event);
        line_is_standing = true;
    } else if (is_last || time(NULL) - last_logged >= SECONDS_BETWEEN_LOG_LINES) {
        print_progress(event);
        fputc('\n', stderr);
        last_logged = time(NULL);
    }
}
