#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/spill.h"
#include "io/onnx/external.h"
#include "io/onnx/flatten.h"
#include "io/onnx/nodes.h"
#include "io/onnx/onnx.h"
#include "io/onnx/skim.h"
#include "io/onnx/tensors.h"
#include "io/protobuf.h"
#include "ops/default.h"
#include "ops/ops.h"

/* ---- Initializers ---- */

/* Takes the tensor. As in ONNX Runtime, the last initializer of a name counts. */
static qn_status add_initializer(qn_graph *graph, const QnOnnx__Tensor *proto, qn_tensor *tensor) {
    qn_value *value = qn_graph_find(graph, qn_or_empty(proto->name));
    if (value) qn_value_set_data(value, NULL);
    qn_status status = qn_onnx_define(&value, graph, proto->name);
    if (status == QN_OK) status = qn_onnx_read_properties(graph, &value->metadata, proto->metadata, proto->n_metadata);
    if (status == QN_OK) qn_value_set_data(value, tensor);
    qn_tensor_destroy(tensor);
    return status;
}

/* No tensor of ours holds strings, such as the names of classes, so these become a Constant that is carried. */
static qn_status read_strings(const qn_onnx_reader *r, QnOnnx__Tensor *proto) {
    enum { TENSOR = 4 };
    QnOnnx__Attribute *value = qn_onnx_new_attribute(r->b, "value", TENSOR);
    QnOnnx__Node *node = QN_ONNX_NEW(r->b, node);
    if (!value || !node) return r->b->status;
    value->tensor = proto;
    node->op_type = "Constant";
    QN_ONNX_PUSH(r->b, node, attributes, value);
    QN_ONNX_PUSH(r->b, node, outputs, qn_or_empty(proto->name));
    return r->b->status == QN_OK ? qn_onnx_read_node(r, node) : r->b->status;
}

/* `is_spent` allows freeing the message's bytes, so that the next tensor can take their memory. */
static qn_status read_initializer(const qn_onnx_reader *r, QnOnnx__Tensor *proto, bool is_spent) {
    qn_tensor *tensor = NULL;
    if (proto->type == QN_ONNX_STRING) return read_strings(r, proto);
    const bool is_left_out =
        r->file->read && proto->has_raw_length && proto->raw.len == 0 && proto->location != QN_ONNX_EXTERNAL;
    const qn_status status = is_left_out ? qn_onnx_read_left_out(&tensor, r->file, proto)
                                         : qn_onnx_read_tensor(&tensor, r->graph->header.source, proto);
    if (status != QN_OK) return qn_fail_in(status, "initializer '%s'", qn_or_empty(proto->name));
    if (is_spent) {
        qn_free(proto->raw.data);
        proto->raw = (ProtobufCBinaryData){0};
    }
    return add_initializer(r->graph, proto, tensor);
}

static qn_status read_sparse_initializer(const qn_onnx_reader *r, const QnOnnx__Sparse *proto) {
    qn_tensor *tensor = NULL;
    const qn_status status = qn_onnx_read_sparse(&tensor, r->graph->header.source, proto, r->growth);
    if (status == QN_OK) return add_initializer(r->graph, proto->values, tensor);
    return qn_fail_in(status, "sparse initializer '%s'", qn_or_empty(proto->values ? proto->values->name : NULL));
}

/* ---- Inputs and outputs ---- */

static qn_status read_port(qn_port *port, const QnOnnx__Port *proto) {
    const QnOnnx__TensorType *type = proto->type ? proto->type->tensor : NULL;
    *port = (qn_port){.type = type ? (qn_type)type->element : QN_TYPE_NONE, .doc = proto->doc};
    if (!type || !type->shape) return QN_OK;
    if (type->shape->n_dims > QN_MAX_RANK)
        return qn_fail(QN_ERR_UNSUPPORTED, "'%s' has a rank above %d", qn_or_empty(proto->name), QN_MAX_RANK);
    port->has_shape = true;
    port->shape.rank = (int)type->shape->n_dims;
    for (int d = 0; d < port->shape.rank; d++) {
        const QnOnnx__Dimension *dim = type->shape->dims[d];
        port->shape.dim[d] = dim->has_size && dim->size >= 0 ? dim->size : -1;
        port->dim_name[d] = dim->name;
    }
    return QN_OK;
}

static qn_status read_input(qn_graph *graph, const QnOnnx__Port *proto) {
    if (qn_graph_find(graph, qn_or_empty(proto->name))) return QN_OK; /* it has a default, or is listed twice */
    qn_port port;
    QN_TRY(read_port(&port, proto));
    QN_TRY(qn_onnx_define(&port.value, graph, proto->name));
    if (!qn_type_size(port.type))
        return qn_fail(QN_ERR_UNSUPPORTED, "input '%s' is not a tensor of a supported type", proto->name);
    qn_graph_add_input(graph, port);
    return QN_OK;
}

/* Puts a node of qn_op_default behind the initializer. A file of ours has it already, as an Identity. */
static qn_status read_default(qn_graph *graph, const QnOnnx__Port *proto) {
    qn_value *value = qn_graph_find(graph, qn_or_empty(proto->name));
    qn_tensor *port = NULL;
    if (!qn_value_is_initializer(value) || qn_value_first_reader(value, &qn_op_default)) return QN_OK;
    qn_node *node = value->use_count == 1 ? qn_value_first_reader(value, &qn_op_identity) : NULL;
    if (!node) {
        qn_value *read = qn_graph_add_value(graph, value->name, ".value");
        qn_value_replace_uses(value, read);
        node = QN_EMIT_NODE(((qn_cursor){graph, graph->first, ""}), identity, value);
        qn_node_set_output(node, 0, read);
    }
    qn_node_set_op(node, &qn_op_default);
    QN_TRY(qn_onnx_pack(&port, proto));
    qn_attribute_set(node, (qn_attribute){.name = QN_DEFAULT_PORT, .type = QN_ATTRIBUTE_OTHER, .tensor = port});
    qn_tensor_destroy(port);
    return graph->status;
}

static qn_status read_output(qn_graph *graph, const QnOnnx__Port *proto) {
    qn_port port;
    qn_tensor *other_type = NULL;
    QN_TRY(read_port(&port, proto));
    port.value = qn_graph_find(graph, qn_or_empty(proto->name));
    if (!port.value) return qn_fail(QN_ERR_INVALID, "no node computes the output '%s'", qn_or_empty(proto->name));
    if (proto->type && !proto->type->tensor && proto->type->base.n_unknown_fields > 0)
        QN_TRY(qn_onnx_pack(&other_type, proto->type));
    port.other_type = other_type;
    qn_graph_add_output(graph, port);
    qn_tensor_destroy(other_type);
    return QN_OK;
}

/* ---- The model ---- */

static qn_status check_opset(const QnOnnx__Opset *opset) {
    const char *domain = qn_onnx_domain(opset->domain);
    if (strcmp(domain, QN_DOMAIN) == 0 && opset->version > QN_FORMAT_VERSION)
        return qn_fail(QN_ERR_UNSUPPORTED, "a newer quench wrote it in format %" PRId64 "; this one reads up to %d",
                       opset->version, QN_FORMAT_VERSION);
    if (!domain[0] && (opset->version < QN_OLDEST_OPSET || opset->version > QN_NEWEST_OPSET))
        return qn_fail(QN_ERR_UNSUPPORTED, "operator set %" PRId64 " is outside %d to %d", opset->version,
                       QN_OLDEST_OPSET, QN_NEWEST_OPSET);
    return QN_OK;
}

/* A model that imports only other domains gets the standard set that ONNX Runtime 1.26 would assume. */
static qn_status read_opsets(const qn_onnx_reader *r, const QnOnnx__Model *model) {
    enum { ASSUMED_OPSET = 26 };
    qn_header *header = &r->graph->header;
    if (model->n_opsets == 0) return qn_fail(QN_ERR_INVALID, "it names no operator set");
    header->opset = ASSUMED_OPSET;
    for (size_t i = 0; i < model->n_opsets; i++) {
        const QnOnnx__Opset *opset = model->opsets[i];
        const char *domain = qn_onnx_domain(opset->domain);
        QN_TRY(check_opset(opset));
        if (domain[0])
            qn_property_set(r->graph, &header->imports, domain, qn_onnx_text(r->b, "%" PRId64, opset->version));
        else
            header->opset = (int)opset->version;
    }
    return r->b->status;
}

static qn_status read_header(const qn_onnx_reader *r, const QnOnnx__Model *model) {
    qn_graph *graph = r->graph;
    qn_header *header = &graph->header;
    QN_TRY(read_opsets(r, model));
    header->ir_version = model->ir_version;
    header->model_version = model->model_version;
    header->doc = qn_graph_text(graph, model->doc);
    header->domain = qn_graph_text(graph, model->domain);
    header->graph_name = qn_graph_text(graph, model->graph->name);
    header->graph_doc = qn_graph_text(graph, model->graph->doc);
    QN_TRY(qn_onnx_read_properties(graph, &header->metadata, model->metadata, model->n_metadata));
    return qn_onnx_read_properties(graph, &header->graph_metadata, model->graph->metadata, model->graph->n_metadata);
}

static qn_status read_model(const qn_onnx_reader *r, const QnOnnx__Model *nested) {
    qn_graph *graph = r->graph;
    const QnOnnx__Model *model = qn_onnx_flatten(r->b, nested, r->growth);
    if (!model) return r->b->status;
    const QnOnnx__Graph *proto = model->graph;
    QN_TRY(read_header(r, model));
    if (proto->n_outputs == 0) return qn_fail(QN_ERR_INVALID, "the graph has no output");
    for (size_t i = 0; i < proto->n_initializers; i++) {
        const bool is_own =
            i < nested->graph->n_initializers && proto->initializers[i] == nested->graph->initializers[i];
        QN_TRY(read_initializer(r, proto->initializers[i], is_own));
    }
    for (size_t i = 0; i < proto->n_sparse_initializers; i++)
        QN_TRY(read_sparse_initializer(r, proto->sparse_initializers[i]));
    for (size_t i = 0; i < proto->n_inputs; i++) QN_TRY(read_input(graph, proto->inputs[i]));
    for (size_t i = 0; i < proto->n_nodes; i++) QN_TRY(qn_onnx_read_node(r, proto->nodes[i]));
    for (size_t i = 0; i < proto->n_outputs; i++) QN_TRY(read_output(graph, proto->outputs[i]));
    for (size_t i = proto->n_inputs; model->ir_version >= QN_FIRST_IR_VERSION_WITH_DEFAULTS && i-- > 0;)
        QN_TRY(read_default(graph, proto->inputs[i]));
    return graph->status;
}

/* The caller frees *out and releases `skimmed`, whatever the status. */
static qn_status unpack(QnOnnx__Model **out, qn_onnx_skimmed *skimmed, const char *path) {
    QN_TRY(qn_onnx_skim(skimmed, path));
    const size_t size = skimmed->size;
    qn_status status = qn_onnx_check_limits(skimmed->bytes, size);
    if (status == QN_OK) status = qn_protobuf_unpack(out, &qn_onnx__model__descriptor, skimmed->bytes, size);
    if (status == QN_OK && !(*out && (*out)->graph))
        status = qn_fail(QN_ERR_INVALID, size ? "not an ONNX model, or one that is cut short" : "the file is empty");
    qn_free(skimmed->bytes);
    skimmed->bytes = NULL;
    return status == QN_OK ? QN_OK : qn_fail_in(status, "%s", path);
}

static void count_weights(QnOnnx__Tensor *proto, void *sum) {
    double count = 1;
    for (size_t d = 0; d < proto->n_dims; d++) count *= (double)proto->dims[d];
    *(double *)sum += count;
}

static qn_status read_and_spill(const qn_onnx_reader *r, const QnOnnx__Model *model) {
    double weights = 0;
    bool is_large = false;
    qn_onnx_walk_graph(model->graph, &(qn_onnx_visitor){.tensor = count_weights, .state = &weights});
    QN_TRY(qn_is_large_model(&is_large, weights));
    if (is_large) qn_spill_begin();
    const qn_status status = read_model(r, model);
    if (is_large) qn_spill_end();
    return status;
}

static qn_status build(qn_graph **out, const QnOnnx__Model *model, const qn_onnx_skimmed *skimmed, const char *path) {
    qn_graph *graph = NULL;
    qn_onnx_builder b = {0};
    qn_onnx_growth growth = qn_onnx_growth_for(skimmed->file_size);
    qn_status status = qn_graph_create(&graph, 0);
    if (status == QN_OK) {
        graph->header.source = qn_graph_text(graph, path);
        status = read_and_spill(&(qn_onnx_reader){graph, &b, &growth, &skimmed->file}, model);
    }
    qn_pool_release(&b.pool);
    if (status == QN_OK) {
        *out = graph;
        return QN_OK;
    }
    qn_graph_destroy(graph);
    return qn_fail_in(status, "%s", path);
}

qn_status qn_onnx_read(qn_graph **out, const char *path) {
    QnOnnx__Model *model = NULL;
    qn_onnx_skimmed skimmed = {0};
    *out = NULL;
    qn_status status = unpack(&model, &skimmed, path);
    if (status == QN_OK) status = build(out, model, &skimmed, path);
    qn_protobuf_free(model);
    qn_onnx_skimmed_release(&skimmed);
    return status;
}

/* ---- The files of its external data ---- */

typedef struct external_walk {
    const char *model_path, *latest;
    qn_status (*visit)(const char *file, const void *state);
    const void *state;
    qn_status status;
} external_walk;

static void visit_tensor(QnOnnx__Tensor *proto, void *state) {
    external_walk *walk = state;
    char file[PATH_MAX];
    const char *location = proto->location == QN_ONNX_EXTERNAL ? qn_onnx_external_entry(proto, "location") : NULL;
    if (walk->status != QN_OK || !location || strcmp(location, walk->latest) == 0) return;
    walk->latest = location;
    walk->status = qn_path_format(file, "%.*s%s", qn_path_folder_length(walk->model_path), walk->model_path, location);
    if (walk->status == QN_OK) walk->status = walk->visit(file, walk->state);
}

static qn_status visit_tensors(external_walk *walk, const QnOnnx__Model *model) {
    const qn_onnx_visitor visitor = {.tensor = visit_tensor, .state = walk};
    qn_onnx_walk_graph(model->graph, &visitor);
    for (size_t i = 0; i < model->n_functions; i++) {
        const QnOnnx__Function *function = model->functions[i];
        qn_onnx_walk_attributes(function->defaults, function->n_defaults, &visitor);
        for (size_t k = 0; k < function->n_nodes; k++)
            qn_onnx_walk_attributes(function->nodes[k]->attributes, function->nodes[k]->n_attributes, &visitor);
    }
    return walk->status;
}

qn_status qn_onnx_each_external_file(const char *path, qn_status (*visit)(const char *file, const void *state),
                                     const void *state) {
    QnOnnx__Model *model = NULL;
    qn_onnx_skimmed skimmed = {0};
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return QN_OK;
    qn_status status = unpack(&model, &skimmed, path);
    if (status == QN_OK)
        status = visit_tensors(&(external_walk){path, "", visit, state, QN_OK}, model);
    else if (status == QN_ERR_INVALID || status == QN_ERR_UNSUPPORTED)
        status = QN_OK;
    qn_protobuf_free(model);
    qn_onnx_skimmed_release(&skimmed);
    return status;
}
