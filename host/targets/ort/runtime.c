/* ONNX Runtime, through its C library. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/scratch.h"
#include "graph/fingerprint.h"
#include "io/json.h"
#include "io/onnx/onnx.h"
#include "passes/halves/halves.h"
#include "targets/ort/api.h"
#include "targets/ort/ort.h"

struct qn_runtime_library {
    const qn_ort_api *api;
    const char *version;
    void *env, *memory;
    int threads; /* 0 leaves the choice to it */
};

struct qn_runtime_model {
    const qn_runtime_library *ort;
    const qn_graph *model;
    qn_scratch_folder folder; /* for its profile, and for a model without a file */
    void *handle;
    json_t *float_layers; /* NULL until the first run */
};

static qn_status check(const qn_runtime_library *ort, qn_ort_status status) {
    if (!status) return QN_OK;
    qn_set_error("%s", ort->api->get_error_message(status));
    ort->api->release_status(status);
    return QN_ERR_UNSUPPORTED;
}

/* The library is never unloaded, since it leaves threads and exit handlers behind. */
static void *open_library(const char *path) {
    static const int flags = RTLD_NOW | RTLD_LOCAL;
    char here[PATH_MAX];
    if (!path) {
        void *library = dlopen("libonnxruntime.so.1", flags);
        return library ? library : dlopen("libonnxruntime.so", flags);
    }
    snprintf(here, sizeof here, "%s%s", strchr(path, '/') ? "" : "./", path); /* a bare name would be searched for */
    return dlopen(here, flags);
}

static qn_status start(qn_runtime_library *ort, void *library) {
    const qn_ort_api_base *(*get_base)(void) = NULL;
    void *symbol = dlsym(library, "OrtGetApiBase");
    memcpy(&get_base, &symbol, sizeof get_base);
    if (!get_base) return qn_fail(QN_ERR_INVALID, "it is not ONNX Runtime's library");
    ort->version = get_base()->get_version_string();
    ort->api = get_base()->get_api(QN_ORT_API_VERSION);
    if (!ort->api) return qn_fail(QN_ERR_UNSUPPORTED, "ONNX Runtime %s is too old", ort->version);
    QN_TRY(check(ort, ort->api->create_env(QN_ORT_LOG_FATAL, "quench", &ort->env)));
    QN_TRY(check(ort, ort->api->disable_telemetry_events(ort->env)));
    return check(ort, ort->api->create_cpu_memory_info(QN_ORT_DEVICE_ALLOCATOR, QN_ORT_DEFAULT_MEMORY, &ort->memory));
}

static void unload(qn_runtime_library *ort) {
    if (ort && ort->memory) ort->api->release_memory_info(ort->memory);
    if (ort && ort->env) ort->api->release_env(ort->env);
    qn_free(ort);
}

static qn_status load(qn_runtime_library **out, const qn_options *options) {
    const char *path = qn_option_text(options, "runtime-library");
    const char *usual = getenv("QUENCH_ONNXRUNTIME");
    if (!path && usual && usual[0]) path = usual;
    void *library = open_library(path);
    *out = NULL;
    if (!library) return path ? qn_fail(QN_ERR_INVALID, "%s: cannot load the library: %s", path, dlerror()) : QN_OK;
    qn_runtime_library *ort = qn_alloc(1, sizeof *ort);
    if (!ort) return QN_ERR_NO_MEMORY;
    ort->threads = (int)qn_option_int(options, "threads");
    const qn_status status = start(ort, library);
    if (status != QN_OK) {
        unload(ort);
        return qn_fail_in(status, "%s", path ? path : "libonnxruntime.so");
    }
    *out = ort;
    return QN_OK;
}

static const char *version_of(const qn_runtime_library *ort) { return ort->version; }

/* Reading rewrites some operators, so the file is the better witness, but a caller may have changed either since. */
static bool is_in_its_file(const qn_graph *model) {
    qn_graph *stored = NULL;
    if (!model->header.source || qn_onnx_read(&stored, model->header.source) != QN_OK) return false;
    const bool is_same = qn_fingerprint_model(stored) == qn_fingerprint_model(model);
    qn_graph_destroy(stored);
    return is_same;
}

static qn_status write_as_exported(const qn_graph *model, const char *path) {
    qn_graph *copy = NULL;
    QN_TRY(qn_graph_clone(&copy, model));
    qn_status status = qn_narrow_halves(copy);
    if (status == QN_OK) status = qn_onnx_write(copy, path);
    qn_graph_destroy(copy);
    return status;
}

/* Neither logging nor profiling changes what it computes. */
static qn_status create_session(qn_runtime_model *s, void **options) {
    const qn_runtime_library *ort = s->ort;
    const qn_ort_api *api = ort->api;
    char copy[PATH_MAX], profile[PATH_MAX];
    QN_TRY(qn_scratch_folder_create(&s->folder));
    qn_scratch_path(copy, &s->folder, "model.onnx");
    qn_scratch_path(profile, &s->folder, "profile");
    const char *path = is_in_its_file(s->model) ? s->model->header.source : copy;
    if (path == copy) QN_TRY(write_as_exported(s->model, copy));
    QN_TRY(check(ort, api->create_session_options(options)));
    QN_TRY(check(ort, api->set_session_log_severity_level(*options, QN_ORT_LOG_FATAL)));
    QN_TRY(check(ort, api->enable_profiling(*options, profile)));
    if (ort->threads) QN_TRY(check(ort, api->set_intra_op_num_threads(*options, ort->threads)));
    return check(ort, api->create_session(ort->env, path, *options, &s->handle));
}

static void close_model(qn_runtime_model *session) {
    if (!session) return;
    if (session->handle) session->ort->api->release_session(session->handle);
    qn_scratch_folder_remove(&session->folder);
    json_decref(session->float_layers);
    qn_free(session);
}

static qn_status open_model(qn_runtime_model **out, qn_runtime_library *ort, const qn_graph *model) {
    qn_runtime_model *session = *out = qn_alloc(1, sizeof *session);
    void *options = NULL;
    if (!session) return QN_ERR_NO_MEMORY;
    session->ort = ort;
    session->model = model;
    const qn_status status = create_session(session, &options);
    if (options) ort->api->release_session_options(options);
    if (status == QN_OK) return QN_OK;
    close_model(session);
    *out = NULL;
    return status;
}

static json_t *float_layers_of(const qn_runtime_model *session) { return session->float_layers; }

static bool is_float_product(const char *op) {
    static const char *const ops[] = {"Conv", "FusedConv", "NhwcFusedConv", "ConvTranspose",
                                      "Gemm", "FusedGemm", "MatMul",        "FusedMatMul"};
    for (int i = 0; op && i < QN_COUNTOF(ops); i++)
        if (strcmp(op, ops[i]) == 0) return true;
    return false;
}

/* A Conv that it has given its blocked layout is named after its output. */
static json_t *name_layer(const qn_graph *model, const char *name, size_t length) {
    static const char blocked[] = "_nchwc";
    char output[QN_MESSAGE_SIZE];
    const int stem = (int)length - (int)strlen(blocked);
    snprintf(output, sizeof output, "%.*s", QN_MAX(stem, 0), name);
    const qn_value *value =
        stem > 0 && strncmp(name + stem, blocked, strlen(blocked)) == 0 ? qn_graph_find(model, output) : NULL;
    return value && value->producer ? qn_json_text(qn_node_label(value->producer)) : json_stringn(name, length);
}

/* The profile has an event "NODE_kernel_time" for each kernel that ran. */
static qn_status list_float_layers(json_t *list, const json_t *profile, const qn_graph *model) {
    for (size_t i = 0; i < json_array_size(profile); i++) {
        const json_t *event = json_array_get(profile, i);
        const char *name = json_string_value(json_object_get(event, "name"));
        const char *op = json_string_value(json_object_get(json_object_get(event, "args"), "op_name"));
        const char *end = name ? strstr(name, "_kernel_time") : NULL;
        if (end && is_float_product(op))
            QN_TRY(qn_json_append(
                list, json_pack("{s:o, s:s}", "name", name_layer(model, name, (size_t)(end - name)), "op", op)));
    }
    return QN_OK;
}

/* ONNX Runtime does not escape the names that it writes, so an odd one leaves the list unknown. */
static qn_status end_profile(qn_runtime_model *s) {
    const qn_ort_api *api = s->ort->api;
    void *allocator = NULL;
    char *path = NULL;
    QN_TRY(check(s->ort, api->get_allocator_with_default_options(&allocator)));
    QN_TRY(check(s->ort, api->session_end_profiling(s->handle, allocator, &path)));
    json_t *profile = json_load_file(path, 0, NULL);
    qn_status status = check(s->ort, api->allocator_free(allocator, path));
    if (status == QN_OK) status = qn_json_give(&s->float_layers, profile ? json_array() : json_null());
    if (status == QN_OK) status = list_float_layers(s->float_layers, profile, s->model);
    json_decref(profile);
    return status;
}

static qn_status copy_out(qn_tensor **out, const qn_runtime_library *ort, void *value, void **info) {
    int64_t dims[QN_MAX_RANK];
    size_t rank = 0;
    int type = 0;
    void *values = NULL;
    QN_TRY(check(ort, ort->api->get_tensor_type_and_shape(value, info)));
    QN_TRY(check(ort, ort->api->get_tensor_element_type(*info, &type)));
    QN_TRY(check(ort, ort->api->get_dimensions_count(*info, &rank)));
    QN_TRY(check(ort, ort->api->get_dimensions(*info, dims, QN_MIN(rank, (size_t)QN_MAX_RANK))));
    QN_TRY(check(ort, ort->api->get_tensor_mutable_data(value, &values)));
    if (qn_type_is_packed((qn_type)type))
        return qn_fail(QN_ERR_UNSUPPORTED, "%d-bit outputs cannot be compared", qn_type_bits((qn_type)type));
    return qn_tensor_create(out, (qn_type)type, (int)rank, dims, values);
}

/* `names` and `values` have the inputs, and then the outputs. */
static qn_status run(qn_tensor **outputs, qn_runtime_model *s, qn_tensor *const *inputs, const char **names,
                     void **values) {
    const qn_runtime_library *ort = s->ort;
    const qn_ports *in = &s->model->inputs, *out = &s->model->outputs;
    for (size_t i = 0; i < in->count; i++) {
        const qn_tensor *x = inputs[i];
        names[i] = in->port[i].value->name;
        QN_TRY(check(ort, ort->api->create_tensor_with_data_as_ort_value(ort->memory, x->values, qn_tensor_bytes(x),
                                                                         x->shape.dim, (size_t)x->shape.rank,
                                                                         (int)x->type, &values[i])));
    }
    for (size_t i = 0; i < out->count; i++) names[in->count + i] = out->port[i].value->name;
    QN_TRY(check(ort, ort->api->run(s->handle, NULL, names, values, in->count, names + in->count, out->count,
                                    values + in->count)));
    for (size_t i = 0; i < out->count; i++) {
        void *info = NULL;
        const qn_status status = copy_out(&outputs[i], ort, values[in->count + i], &info);
        if (info) ort->api->release_tensor_type_and_shape_info(info);
        QN_TRY(status);
    }
    return s->float_layers ? QN_OK : end_profile(s);
}

static qn_status run_model(qn_tensor **outputs, qn_runtime_model *session, qn_tensor *const *inputs) {
    const size_t count = session->model->inputs.count + session->model->outputs.count;
    const char **names = qn_alloc(count, sizeof *names);
    void **values = qn_alloc(count, sizeof *values);
    const qn_status status = names && values ? run(outputs, session, inputs, names, values) : QN_ERR_NO_MEMORY;
    for (size_t i = 0; values && i < count; i++)
        if (values[i]) session->ort->api->release_value(values[i]);
    qn_free(names);
    qn_free(values);
    return status;
}

const qn_runtime qn_onnx_runtime = {"ONNX Runtime", load,        unload,    version_of,
                                    open_model,     close_model, run_model, float_layers_of};
