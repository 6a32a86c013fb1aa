/* Models that stay in float16. In memory every model computes in float32, and its nodes only carry a mark of the type
 * that their file had. For a target that keeps float16, the constants and scales of those nodes are rounded to it
 * whenever the model runs, and the nodes get their type back as the export is written. Results are not rounded between
 * operators, since no runtime promises where it does so; verification measures what that can change. */
#ifndef QN_PASSES_HALVES_HALVES_H
#define QN_PASSES_HALVES_HALVES_H

#include "ops/round_to_half.h"
#include "quant/target.h"

/* Metadata of a node: it computes in float16, or it is a Cast that reads float16. Of a model: its qn_halves_form. */
#define QN_KEY_FLOAT16 "quench.float16"
#define QN_COMPUTES_HALVES "computes"
#define QN_READS_HALVES "reads"

qn_halves_form qn_halves_form_of(const qn_graph *graph);
static inline bool qn_keeps_halves(const qn_graph *graph) { return qn_halves_form_of(graph) == QN_HALVES_KEPT; }
/* Whether freezing rounds the constants of its float16 nodes. Where they are only stored in that type, it does so for
 * quantized weights alone, whose scales are much of the file. */
bool qn_rounds_half_constants(const qn_graph *graph);
/* Whether it is a Cast that its export needs, though in memory it is from float32 to float32. */
bool qn_leaves_halves(const qn_node *node);
bool qn_has_half_marks(const qn_graph *graph);
/* Records that form in a model that has marks. It comes before simplifying, which drops Casts otherwise. */
qn_status qn_choose_halves_form(qn_graph *graph, qn_halves_form form);

/* Which nodes compute in float16. One that a pass has added does so if its result goes to another that does. */
typedef struct qn_halves {
    bool *is_wanted; /* by the id of a value: some node reads it as float16 */
    bool *is_float32;
    int value_count;
} qn_halves;

/* Needs no shapes, and leaves the values with the types that follow from their operators' rules. */
qn_status qn_find_halves(qn_halves *out, qn_graph *graph);
/* Whether the node's float32 results stand for float16 ones. */
bool qn_computes_halves(const qn_halves *halves, const qn_node *node);
/* Whether that input is a float32 which stands for a float16. */
bool qn_reads_half(const qn_halves *halves, const qn_node *node, int slot);
/* Whether the node takes that input in either type. */
bool qn_takes_any_float(const qn_node *node, int slot);
/* Whether float16 holds each element of a float32 tensor exactly. */
bool qn_fits_halves(const qn_tensor *tensor);

/* In such a calibrated model, rounds what its export will store in that type: scales, biases and other
 * parameters. Those that training updates keep their float32 values, and are rounded in each run. */
qn_status qn_round_half_constants(qn_graph *graph);
/* Rounds each float16 result of an exported model, as ONNX defines it. With `peaks`, that list gets for each rounding
 * outside a branch a kept value, which holds the greatest magnitude that it met. */
typedef struct qn_half_peak {
    const char *value, *node; /* their names */
    struct qn_half_peak *next;
} qn_half_peak;
qn_status qn_round_half_results(qn_half_peak **peaks, qn_graph *graph, qn_half_rule rule);

/* Gives a whole model the form that its file has: an export gets its float16 back, and marks stay only where they will
 * be needed again. The graph can then no longer run. */
qn_status qn_narrow_halves(qn_graph *graph);
/* Puts each constant that float16 holds exactly in that type, behind a Cast. */
qn_status qn_store_halves(qn_graph *graph);
/* Undoes that for a model that has just been read, if it has that form. */
qn_status qn_unpack_stored_halves(qn_graph *graph);

#endif
