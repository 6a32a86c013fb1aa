#include "session/context.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/options.h"
#include "io/json.h"

#define SECONDS_BETWEEN_EVENTS 0.2

/* An event that cannot be built is dropped: the job's own next allocation will report the cause. */
static void tell(const qn_context *context, json_t *event) {
    qn_result *result = NULL;
    if (qn_result_finish(&result, event, QN_OK) == QN_OK) context->listener(result, context->user);
    qn_result_destroy(result);
}

static void tell_note(const qn_context *context, bool is_warning, const char *message) {
    if (context->listener)
        tell(context,
             json_pack("{s:s, s:o, s:b}", "kind", "note", "message", qn_json_text(message), "warning", is_warning));
}

static void pass_warning_on(const char *message, void *user) { tell_note(user, true, message); }

void qn_note(const qn_context *context, const char *format, ...) {
    char message[QN_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    tell_note(context, false, message);
}

qn_progress qn_progress_begin(const qn_context *context, const char *stage, const char *unit, int64_t total) {
    const double now = qn_seconds();
    return (qn_progress){context, stage, unit, total, now, now, 0};
}

void qn_progress_update(qn_progress *p, int64_t done, double loss) {
    const double now = qn_seconds();
    if (!p->context->listener || (done < p->total && now - p->last_told < SECONDS_BETWEEN_EVENTS)) return;
    p->last_told = now;
    const double rate = (double)(done - p->done_before) / (now - p->started);
    tell(p->context, json_pack("{s:s, s:s, s:s, s:I, s:I, s:s, s:o, s:o, s:o}", "kind", "progress", "stage", p->stage,
                               "device", p->context->device->name, "done", (json_int_t)done, "total",
                               (json_int_t)p->total, "unit", p->unit, "rate", qn_json_real(rate), "seconds_left",
                               qn_json_real((double)(p->total - done) / rate), "loss", qn_json_real(loss)));
}

qn_status qn_context_create(qn_context **out, const qn_options *options, qn_listener *listener, void *user) {
    *out = NULL;
    qn_context *context = qn_alloc(1, sizeof *context);
    if (!context) return QN_ERR_NO_MEMORY;
    *context = (qn_context){.listener = listener, .user = user};
    const qn_device_config config = {(int)qn_option_int(options, "threads"), pass_warning_on, context,
                                     .bf16_backward = !qn_option_is(options, "backward", "fp32"),
                                     .resident_share = qn_option_real(options, "resident-share")};
    const char *name = qn_option_text(options, "device");
    const qn_status status = qn_option_is(options, "distributed", "true")
                                 ? qn_ranks_join(&context->ranks, &context->device, name, &config)
                                 : qn_device_open(&context->device, name, &config);
    if (status == QN_OK)
        *out = context;
    else
        qn_free(context);
    return status;
}

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may ask for a stop");

void qn_context_stop(qn_context *context) { atomic_store(&context->must_stop, true); }

qn_status qn_context_poll_stop(bool *stops, const qn_context *context) {
    int64_t wishes = atomic_load(&context->must_stop) || (context->deadline > 0 && qn_seconds() > context->deadline);
    QN_TRY(qn_ranks_reduce(context->ranks, &wishes, 1, QN_MAX_I64));
    *stops = wishes != 0;
    return QN_OK;
}

void qn_context_destroy(qn_context *context) {
    if (!context) return;
    qn_ranks_leave(context->ranks);
    qn_device_close(context->device);
    qn_free(context);
}
