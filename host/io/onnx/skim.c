#include "io/onnx/skim.h"

#include <protobuf-c/protobuf-c.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

enum { LEAST_LEFT_OUT = 64 * 1024, WINDOW_BYTES = 16 * 1024, LONGEST_VARINT = 10 };
/* Numbers of fields in onnx.proto. */
enum { GRAPH = 7, INITIALIZERS = 5, RAW = 9, RAW_OFFSET = 100001, RAW_LENGTH = 100002 };

static const unsigned way_to_raw[] = {GRAPH, INITIALIZERS, RAW};

/* Its functions give false if the bytes are no protocol buffer, or if `status` has become a failure. */
typedef struct skimmer {
    qn_onnx_skimmed *out;
    size_t capacity;
    qn_status status;
    size_t at; /* in the file */
    size_t window_start, window_end;
    uint8_t window[WINDOW_BYTES];
} skimmer;

static uint8_t *extend(skimmer *s, size_t bytes) {
    s->status = qn_reserve(&s->out->bytes, &s->capacity, s->out->size + bytes + 1, 1);
    if (s->status != QN_OK) return NULL;
    s->out->size += bytes;
    return s->out->bytes + s->out->size - bytes;
}

/* From the file to the message, if they lie before `end`. */
static bool copy_bytes(skimmer *s, uint64_t bytes, size_t end) {
    const qn_seekable *file = &s->out->file;
    uint8_t *to = bytes <= end - s->at ? extend(s, bytes) : NULL;
    if (!to) return false;
    if (bytes > WINDOW_BYTES) {
        s->status = file->read(file, to, bytes, s->at);
    } else {
        if (s->at + bytes > s->window_end) {
            s->window_start = s->at;
            s->window_end = QN_MIN(s->at + WINDOW_BYTES, s->out->file_size);
            s->status = file->read(file, s->window, s->window_end - s->at, s->at);
        }
        memcpy(to, s->window + (s->at - s->window_start), bytes);
    }
    s->at += bytes;
    return s->status == QN_OK;
}

static bool copy_varint(uint64_t *value, skimmer *s, size_t end) {
    *value = 0;
    for (int i = 0; i < LONGEST_VARINT && copy_bytes(s, 1, end); i++) {
        const uint8_t byte = s->out->bytes[s->out->size - 1];
        *value |= (uint64_t)(byte & 0x7F) << 7 * i;
        if (byte < 0x80) return true;
    }
    return false;
}

/* A varint may take more bytes than it needs, so a length that has shrunk is rewritten in place. */
static void write_varint(uint8_t *to, size_t width, uint64_t value) {
    for (size_t i = 0; i < width; i++) to[i] = (uint8_t)((value >> 7 * i & 0x7F) | (i + 1 < width ? 0x80 : 0));
}

static bool add_number(skimmer *s, uint64_t field, uint64_t value) {
    enum { TAG_BYTES = 3, VALUE_BYTES = 5 };
    uint8_t *to = extend(s, TAG_BYTES + VALUE_BYTES);
    if (!to) return false;
    write_varint(to, TAG_BYTES, field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    write_varint(to + TAG_BYTES, VALUE_BYTES, value);
    return true;
}

static bool copy_message(skimmer *s, int depth, size_t end);

static bool copy_with_length(skimmer *s, int depth, bool leads_to_raw, size_t end) {
    const size_t length_at = s->out->size;
    uint64_t length = 0;
    if (!copy_varint(&length, s, end) || length > end - s->at) return false;
    if (!leads_to_raw || length < LEAST_LEFT_OUT) return copy_bytes(s, length, end);
    const size_t contents_at = s->out->size, offset = s->at;
    const bool is_raw = depth + 1 == QN_COUNTOF(way_to_raw);
    if (!is_raw && !copy_message(s, depth + 1, offset + length)) return false;
    write_varint(s->out->bytes + length_at, contents_at - length_at, s->out->size - contents_at);
    s->at = offset + length;
    return !is_raw || (add_number(s, RAW_OFFSET, offset) && add_number(s, RAW_LENGTH, length));
}

static bool copy_message(skimmer *s, int depth, size_t end) {
    bool is_sound = true;
    for (uint64_t tag = 0, value = 0; is_sound && s->at < end;) {
        if (!copy_varint(&tag, s, end)) return false;
        switch (tag & 7) {
        case PROTOBUF_C_WIRE_TYPE_VARINT: is_sound = copy_varint(&value, s, end); break;
        case PROTOBUF_C_WIRE_TYPE_32BIT: is_sound = copy_bytes(s, 4, end); break;
        case PROTOBUF_C_WIRE_TYPE_64BIT: is_sound = copy_bytes(s, 8, end); break;
        case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
            is_sound = copy_with_length(s, depth, tag >> 3 == way_to_raw[depth], end);
            break;
        default: return false;
        }
    }
    return is_sound;
}

/* What is not plainly a large model is read whole, so that its faults are reported as those of any file. */
qn_status qn_onnx_skim(qn_onnx_skimmed *out, const char *path) {
    struct stat info;
    const bool is_large = stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size >= LEAST_LEFT_OUT;
    if (is_large && qn_seekable_open(&out->file, path) == QN_OK && fstat(out->file.file, &info) == 0 &&
        info.st_size <= INT32_MAX) {
        skimmer s = {.out = out};
        out->file_size = (size_t)info.st_size;
        if (copy_message(&s, 0, out->file_size)) return QN_OK;
        if (s.status != QN_OK) return qn_fail_in(s.status, "%s", path);
    }
    qn_onnx_skimmed_release(out);
    QN_TRY(qn_file_read(&out->bytes, &out->size, path, INT32_MAX));
    out->file_size = out->size;
    return QN_OK;
}

void qn_onnx_skimmed_release(qn_onnx_skimmed *skimmed) {
    qn_free(skimmed->bytes);
    qn_seekable_close(&skimmed->file);
    *skimmed = (qn_onnx_skimmed){0};
}
