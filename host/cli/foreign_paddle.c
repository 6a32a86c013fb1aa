/* The names of Paddle's model files. */
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/path.h"
#include "cli/flags.h"
#include "cli/foreign.h"

#define PROGRAM_DESC ".pdmodel"
#define PIR ".json"

const char export_formats[] = "qdq|int8|mobile|paddle|pir";
const char export_formats_help[] = "standard operators (qdq), int8 weights, or the model as it is in Paddle's files";
const char foreign_folder_program[] = "__model__";

static const char *ending_of(const char *path) {
    const char *dot = strrchr(qn_path_name(path), '.');
    return dot ? dot : "";
}

static bool is_folder(const char *path) {
    struct stat info;
    return (path[0] && !qn_path_name(path)[0]) || (stat(path, &info) == 0 && S_ISDIR(info.st_mode));
}

/* The format that the library writes under that name, or NULL for ONNX. */
static const char *format_named_by(const char *path) {
    if (strcasecmp(ending_of(path), PIR) == 0) return "pir";
    return strcasecmp(ending_of(path), PROGRAM_DESC) == 0 || strcmp(qn_path_name(path), foreign_folder_program) == 0
               ? "paddle"
               : NULL;
}

bool is_foreign_model(const char *path) { return is_folder(path) || format_named_by(path); }

bool keeps_stage(const invocation *call) {
    if (!call->format) return format_named_by(call->output) != NULL;
    return strcmp(call->format, "paddle") == 0 || strcmp(call->format, "pir") == 0;
}

/* Paddle's users name a model by its folder, or by the prefix of its two files. */
bool complete_output_name(invocation *call) {
    if (!call->format || !keeps_stage(call)) return true;
    const char *path = call->output, *named = format_named_by(path);
    const bool is_pir = strcmp(call->format, "pir") == 0;
    if (named && strcmp(named, call->format) == 0) return true;
    if (named || strcasecmp(ending_of(path), ".onnx") == 0)
        return refuse("%s: --format %s needs a name that ends in %s", path, call->format, is_pir ? PIR : PROGRAM_DESC);
    if (is_folder(path)) {
        call->makes_output_folder = true;
        call->output = keep_text(call, "%s%s%s", path, qn_path_name(path)[0] ? "/" : "",
                                 is_pir ? "inference" PIR : foreign_folder_program);
    } else {
        call->output = keep_text(call, "%s%s", path, is_pir ? PIR : PROGRAM_DESC);
    }
    return call->output != NULL;
}
