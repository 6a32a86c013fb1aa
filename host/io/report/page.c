#include "io/report/page.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

static bool make_room(qn_page *page, size_t length) {
    if (page->status == QN_OK) page->status = qn_reserve(&page->bytes, &page->capacity, page->size + length + 1, 1);
    return page->status == QN_OK;
}

static void add_bytes(qn_page *page, const char *bytes, size_t length) {
    if (!make_room(page, length)) return;
    memcpy(page->bytes + page->size, bytes, length);
    page->size += length;
}

void qn_page_add(qn_page *page, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0 && page->status == QN_OK) page->status = qn_fail_no_memory();
    if (!make_room(page, (size_t)length)) return;
    va_start(args, format);
    page->size += (size_t)vsnprintf(page->bytes + page->size, (size_t)length + 1, format, args);
    va_end(args);
}

static const char *replacement_of(char c) {
    switch (c) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '"': return "&quot;";
    case '\'': return "&#39;";
    default: return (unsigned char)c < ' ' || c == '\x7f' ? " " : NULL;
    }
}

void qn_page_text(qn_page *page, const char *before, const char *text, const char *after) {
    if (!text) return;
    add_bytes(page, before, strlen(before));
    for (; *text; text++) {
        const char *replacement = replacement_of(*text);
        add_bytes(page, replacement ? replacement : text, replacement ? strlen(replacement) : 1);
    }
    add_bytes(page, after, strlen(after));
}
