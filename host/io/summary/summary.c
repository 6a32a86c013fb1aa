#include "io/summary/summary.h"

#include <locale.h>
#include <stdlib.h>

QN_REGISTRY(summaries);

static bool is_of_command(const void *row, const void *command) {
    return strcmp(((const qn_summary_row *)row)->command, command) == 0;
}

static qn_status print_to_memory(char **out, const qn_summary_row *row, const qn_summary *s) {
    size_t size = 0;
    FILE *stream = open_memstream(out, &size);
    if (!stream) return qn_fail_no_memory();
    row->print(stream, s);
    qn_print_tail(stream, s->result);
    const bool was_written = !ferror(stream);
    if (fclose(stream) == 0 && was_written && *out) return QN_OK;
    free(*out);
    *out = NULL;
    return qn_fail_no_memory();
}

qn_status qn_summary_text(char **out, const char *command, const qn_summary *s) {
    const qn_summary_row *row = qn_registry_find(&summaries, is_of_command, command);
    *out = NULL;
    if (!row) return qn_fail(QN_ERR_INVALID, "there is no command '%s'", command);
    /* Numbers have a decimal point, whatever the caller's locale. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return qn_fail_no_memory();
    locale_t callers = uselocale(plain);
    const qn_status status = print_to_memory(out, row, s);
    uselocale(callers);
    freelocale(plain);
    return status;
}
