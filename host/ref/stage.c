#include "ref/stage.h"

ref_stage qn_ref_stage_begin(void *const *arg, qn_bounds bounds, int code_type) {
    ref_stage stage = {
        .y = arg[QN_STAGE_Y],
        .pass = arg[QN_STAGE_PASS],
        .range = arg[QN_STAGE_RANGE],
        .code_type = code_type,
        .bounds = bounds,
        .scales = arg[QN_STAGE_SCALE],
        .zeros = arg[QN_STAGE_ZERO],
    };
    if (stage.range) stage.range[0] = stage.range[1] = 0;
    qn_ref_stage_select(&stage, 0);
    return stage;
}

void qn_ref_stage_select(ref_stage *stage, int channel) {
    const qn_bounds b = stage->bounds;
    const float s = stage->scale = stage->scales[channel];
    const float z = stage->zero = stage->zeros ? (float)stage->zeros[channel] : 0;
    stage->low_code = ref_saturate(ref_round_half_even(b.clip_min / s) + z, b.qmin, b.qmax);
    stage->high_code = ref_saturate(ref_round_half_even(b.clip_max / s) + z, b.qmin, b.qmax);
    stage->pass_above = fmaxf(b.qmin - z - 0.5F, b.clip_min / s);
    stage->pass_below = fminf(b.qmax - z + 0.5F, b.clip_max / s);
}

/* The float nearest to INT32_MAX is 2^31, which int32 cannot hold. */
static int32_t code_to_int32(float code) { return code >= 0x1p31F ? INT32_MAX : (int32_t)code; }

static uint8_t residue_byte(float steps) {
    return (uint8_t)((ref_round_half_even(steps) - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F));
}

static void emit(const ref_stage *stage, int64_t index, float steps, float rounded) {
    const float code = ref_saturate(rounded, stage->low_code, stage->high_code);
    if (stage->code_type == QN_CODE_U8)
        ((uint8_t *)stage->y)[index] = (uint8_t)code;
    else if (stage->code_type == QN_CODE_I8)
        ((int8_t *)stage->y)[index] = (int8_t)code;
    else
        ((int32_t *)stage->y)[index] = code_to_int32(code);
    if (stage->pass)
        stage->pass[index] = stage->pass_above < steps && steps < stage->pass_below ? residue_byte(steps) : 0;
    if (stage->range) ref_widen_range(stage->range, steps);
}

void qn_ref_stage_zero_after(const ref_stage *stage, int64_t index, float steps) {
    emit(stage, index, steps, ref_round_half_even(steps) + stage->zero);
}

void qn_ref_stage_zero_before(const ref_stage *stage, int64_t index, float t) {
    emit(stage, index, t - stage->zero, ref_round_half_even(t));
}

void qn_ref_stage_end(const ref_stage *stage) {
    if (!stage->range) return;
    stage->range[0] *= stage->scale;
    stage->range[1] *= stage->scale;
}
