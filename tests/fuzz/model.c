/* ONNX files of any stage, checkpoints among them. Inspecting one infers its shapes, folds its constants, and prepares
 * and compiles it. */
#include "fuzz.h"

void fuzz_model(const char *path, uint32_t choice) {
    (void)choice;
    qn_model *model = NULL;
    qn_result *result = NULL;
    if (is_accepted(qn_model_load(&model, path), path)) is_accepted(qn_model_inspect(&result, model), path);
    qn_result_destroy(result);
    qn_model_destroy(model);
}
