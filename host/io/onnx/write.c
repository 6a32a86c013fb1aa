#include <string.h>

#include "base/file.h"
#include "base/parse.h"
#include "io/onnx/external.h"
#include "io/onnx/names.h"
#include "io/onnx/nest.h"
#include "io/onnx/nodes.h"
#include "io/onnx/onnx.h"
#include "ops/default.h"

/* Smaller tensors stay in the model, where shape inference reads them. Runtimes map the others by pages. */
enum { SMALLEST_EXTERNAL_BYTES = 1024, EXTERNAL_ALIGNMENT = 4096 };

static QnOnnx__Shape *write_shape(qn_onnx_builder *b, const qn_port *port) {
    QnOnnx__Shape *proto = QN_ONNX_NEW(b, shape);
    if (!proto) return NULL;
    for (int d = 0; d < port->shape.rank; d++) {
        QnOnnx__Dimension *dim = QN_ONNX_NEW(b, dimension);
        if (!dim) return NULL;
        dim->has_size = port->shape.dim[d] >= 0;
        dim->size = port->shape.dim[d];
        dim->name = dim->has_size ? NULL : (char *)port->dim_name[d];
        QN_ONNX_PUSH(b, proto, dims, dim);
    }
    return proto;
}

static QnOnnx__Port *write_port(qn_onnx_builder *b, const qn_port *port) {
    QnOnnx__Port *proto = qn_onnx_new_port(b, port->value->name, port->type);
    if (!proto) return NULL;
    if (proto->type && port->has_shape) proto->type->tensor->shape = write_shape(b, port);
    if (port->other_type) proto->type = qn_onnx_unpack(b, &qn_onnx__type__descriptor, port->other_type);
    proto->doc = (char *)port->doc;
    return proto;
}

static QnOnnx__Port *write_default(qn_onnx_builder *b, const qn_node *node) {
    QnOnnx__Port *proto =
        qn_onnx_unpack(b, &qn_onnx__port__descriptor, qn_attribute_find(node, QN_DEFAULT_PORT)->tensor);
    if (proto) proto->name = (char *)node->in[0]->name;
    return proto;
}

static void write_initializer(qn_onnx_builder *b, QnOnnx__Graph *proto, bool *written, const qn_value *value) {
    if (!value || !qn_value_is_initializer(value) || written[value->id]) return;
    written[value->id] = true;
    QnOnnx__Tensor *tensor = qn_onnx_write_tensor(b, value->name, value->data);
    if (tensor) tensor->metadata = qn_onnx_write_properties(b, &tensor->n_metadata, value->metadata);
    QN_ONNX_PUSH(b, proto, initializers, tensor);
}

/* In the order of first use, so that the bytes do not depend on how the graph came about. */
static void write_initializers(qn_onnx_builder *b, QnOnnx__Graph *proto, const qn_graph *graph) {
    bool *written = qn_onnx_alloc(b, (size_t)graph->value_count, sizeof(bool));
    if (!written) return;
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++) write_initializer(b, proto, written, node->in[i]);
    QN_EACH_VALUE (value, graph) write_initializer(b, proto, written, value);
}

static QnOnnx__Graph *write_graph(qn_onnx_builder *b, const qn_graph *graph) {
    QnOnnx__Graph *proto = QN_ONNX_NEW(b, graph);
    if (!proto) return NULL;
    const char *name = graph->header.graph_name;
    proto->name = (char *)(name && name[0] ? name : "model");
    proto->doc = (char *)graph->header.graph_doc;
    proto->metadata = qn_onnx_write_properties(b, &proto->n_metadata, graph->header.graph_metadata);
    qn_onnx_write_nested_nodes(b, proto, graph);
    write_initializers(b, proto, graph);
    for (size_t i = 0; i < graph->inputs.count; i++)
        QN_ONNX_PUSH(b, proto, inputs, write_port(b, &graph->inputs.port[i]));
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_default) QN_ONNX_PUSH(b, proto, inputs, write_default(b, node));
    for (size_t i = 0; i < graph->outputs.count; i++)
        QN_ONNX_PUSH(b, proto, outputs, write_port(b, &graph->outputs.port[i]));
    return proto;
}

static QnOnnx__Opset *write_opset(qn_onnx_builder *b, const char *domain, int64_t version) {
    QnOnnx__Opset *proto = QN_ONNX_NEW(b, opset);
    if (!proto) return NULL;
    proto->domain = (char *)domain;
    proto->has_version = true;
    proto->version = version;
    return proto;
}

/* The oldest version of the file format that may carry an operator set. */
static int64_t ir_version_for(int opset) {
    static const int first_opset_of[] = {[7] = 0, [8] = 15, [9] = 19, [10] = 21, [11] = 23, [12] = 24, [13] = 25};
    int version = QN_COUNTOF(first_opset_of) - 1;
    while (first_opset_of[version] > opset) version--;
    return version;
}

typedef struct importer {
    qn_onnx_builder *b;
    QnOnnx__Model *model;
    const qn_property *imports;
    qn_name_map listed;
} importer;

/* A domain that the model came without has only one version. */
static void import_domains(QnOnnx__Graph *graph, void *state) {
    importer *im = state;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const char *domain = qn_or_empty(graph->nodes[i]->domain);
        if (!domain[0] || qn_name_map_get(&im->listed, domain)) continue;
        const char *imported = qn_property_get(im->imports, domain);
        int64_t version = 1;
        if (imported) qn_parse_int(&version, imported);
        if (strcmp(domain, QN_DOMAIN) == 0) version = QN_FORMAT_VERSION;
        qn_name_map_set(im->b, &im->listed, domain, domain);
        QN_ONNX_PUSH(im->b, im->model, opsets, write_opset(im->b, domain, version));
    }
}

/* The standard domain comes first, and then those that some node is of. */
static void write_opsets(qn_onnx_builder *b, QnOnnx__Model *proto, const qn_graph *graph) {
    importer im = {.b = b, .model = proto, .imports = graph->header.imports};
    QN_ONNX_PUSH(b, proto, opsets, write_opset(b, "", graph->header.opset));
    if (b->status == QN_OK) qn_onnx_walk_graph(proto->graph, &(qn_onnx_visitor){.graph = import_domains, .state = &im});
}

static QnOnnx__Model *write_model(qn_onnx_builder *b, const qn_graph *graph) {
    const qn_header *header = &graph->header;
    QnOnnx__Model *proto = QN_ONNX_NEW(b, model);
    if (!proto) return NULL;
    proto->has_ir_version = true;
    proto->ir_version = QN_MAX(header->ir_version, ir_version_for(header->opset));
    proto->producer_name = "quench";
    proto->producer_version = (char *)qn_version();
    proto->has_model_version = header->model_version != 0;
    proto->model_version = header->model_version;
    proto->domain = (char *)header->domain;
    proto->doc = (char *)header->doc;
    proto->metadata = qn_onnx_write_properties(b, &proto->n_metadata, header->metadata);
    proto->graph = write_graph(b, graph);
    write_opsets(b, proto, graph);
    return proto;
}

typedef struct large_tensors {
    qn_onnx_builder *b;
    QnOnnx__Tensor **list;
    size_t n_list;
} large_tensors;

static void note_if_large(QnOnnx__Tensor *tensor, void *state) {
    large_tensors *large = state;
    if (tensor->raw.len >= SMALLEST_EXTERNAL_BYTES) QN_ONNX_PUSH(large->b, large, list, tensor);
}

static void point_outside(qn_onnx_builder *b, QnOnnx__Tensor *tensor, const char *file_name, size_t offset) {
    qn_property entries[] = {{"location", file_name, &entries[1]},
                             {"offset", qn_onnx_text(b, "%zu", offset), &entries[2]},
                             {"length", qn_onnx_text(b, "%zu", tensor->raw.len), NULL}};
    tensor->external = qn_onnx_write_properties(b, &tensor->n_external, entries);
    tensor->has_location = true;
    tensor->location = QN_ONNX_EXTERNAL;
    tensor->has_raw = false;
}

static size_t room_for(const QnOnnx__Tensor *tensor) { return qn_round_up(tensor->raw.len, EXTERNAL_ALIGNMENT); }

static qn_status move_tensors_outside(qn_onnx_builder *b, qn_external_file *file, QnOnnx__Graph *graph,
                                      const char *path) {
    large_tensors large = {.b = b};
    qn_onnx_walk_graph(graph, &(qn_onnx_visitor){.tensor = note_if_large, .state = &large});
    QnOnnx__Tensor **tensors = large.list;
    const size_t count = large.n_list;
    static const uint8_t padding[EXTERNAL_ALIGNMENT];
    qn_byte_span *pieces = qn_onnx_alloc(b, 2 * count, sizeof *pieces);
    if (!pieces) return qn_fail_in(b->status, "%s", path);
    for (size_t i = 0; i < count; i++) {
        pieces[2 * i] = (qn_byte_span){tensors[i]->raw.data, tensors[i]->raw.len};
        pieces[2 * i + 1] = (qn_byte_span){padding, room_for(tensors[i]) - tensors[i]->raw.len};
    }
    QN_TRY(qn_external_write(file, path, pieces, 2 * count));
    for (size_t i = 0, offset = 0; i < count; offset += room_for(tensors[i++]))
        point_outside(b, tensors[i], file->name, offset);
    return QN_OK;
}

typedef struct file_buffer {
    ProtobufCBuffer base;
    qn_file_sink *sink;
} file_buffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    qn_file_put(((file_buffer *)buffer)->sink, bytes, size);
}

static void put_model(qn_file_sink *sink, const void *model) {
    file_buffer buffer = {{append_to_file}, sink};
    qn_onnx__model__pack_to_buffer(model, &buffer.base);
}

static qn_status pack_into_file(qn_onnx_builder *b, const QnOnnx__Model *model, const char *path) {
    const size_t size = b->status == QN_OK ? qn_onnx__model__get_packed_size(model) : 0;
    if (size > INT32_MAX) b->status = qn_fail(QN_ERR_UNSUPPORTED, "even without its weights, the model is over 2 GiB");
    return b->status == QN_OK ? qn_file_write_pieces(path, put_model, model) : qn_fail_in(b->status, "%s", path);
}

qn_status qn_onnx_write_split(const qn_graph *graph, const char *path) {
    qn_onnx_builder b = {.status = graph->status};
    QnOnnx__Model *model = write_model(&b, graph);
    qn_external_file external = {0};
    qn_status status = b.status == QN_OK ? move_tensors_outside(&b, &external, model->graph, path) : QN_OK;
    if (status == QN_OK) status = pack_into_file(&b, model, path);
    qn_external_finish(&external, status == QN_OK);
    qn_pool_release(&b.pool);
    return status;
}

qn_status qn_onnx_write(const qn_graph *graph, const char *path) {
    qn_onnx_builder b = {.status = graph->status};
    const QnOnnx__Model *model = write_model(&b, graph);
    const bool is_too_large = b.status == QN_OK && qn_onnx__model__get_packed_size(model) > INT32_MAX;
    const qn_status status = is_too_large ? QN_OK : pack_into_file(&b, model, path);
    qn_pool_release(&b.pool);
    return is_too_large ? qn_onnx_write_split(graph, path) : status;
}
