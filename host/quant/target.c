#include "quant/target.h"

#include <string.h>

qn_status qn_target_find(const qn_target **out, const char *name) {
    for (int i = 0; (*out = qn_target_at(i)); i++)
        if (!name || strcmp(name, (*out)->name) == 0) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "target '%s' is not supported", name);
}

const qn_target *qn_target_for_fp8(void) {
    int i = 0;
    while (!qn_target_at(i)->in_fp8) i++;
    return qn_target_at(i)->in_fp8;
}

const char *qn_number_format(const qn_target *target) { return target->formula == &qn_fp8_formula ? "fp8" : "int8"; }

qn_status qn_target_in_format(const qn_target **target, const char *number_format) {
    const qn_target *other = (*target)->in_fp8;
    if (!number_format || strcmp(number_format, qn_number_format(*target)) == 0) return QN_OK;
    if (strcmp(number_format, qn_number_format(qn_target_for_fp8())) != 0)
        return qn_fail(QN_ERR_UNSUPPORTED, "the number format '%s' is not supported", number_format);
    if (!other)
        return qn_fail(QN_ERR_UNSUPPORTED, "the number format %s needs the target '%s', not '%s'", number_format,
                       qn_target_for_fp8()->name, (*target)->name);
    *target = other;
    return QN_OK;
}

qn_status qn_target_choose(const qn_target **out, const qn_options *options) {
    QN_TRY(qn_target_find(out, qn_option_text(options, "target")));
    return qn_target_in_format(out, qn_option_text(options, "number-format"));
}

qn_status qn_check_target_features(const qn_target *target, const qn_options *options) {
    const qn_status status = qn_check_options_suit(target->features, target->name, options);
    if (status == QN_OK || target->formula != &qn_fp8_formula) return status;
    return qn_fail_in(status, "in %s", qn_number_format(target));
}

qn_role qn_target_role(const qn_target *target, qn_op_kind kind) { return target->roles[kind]; }
