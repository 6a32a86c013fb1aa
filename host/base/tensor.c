#include "base/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/spill.h"

#define MAX_ELEMENTS ((int64_t)1 << 40)

typedef struct shared_tensor {
    qn_tensor tensor;
    atomic_int references;
    void *spillable; /* its values, unless they follow it */
} shared_tensor;

typedef struct type_info {
    const char *name;
    int bits;
    double lowest, past_highest; /* both 0 for a float type */
} type_info;

static const type_info types[] = {
    [QN_F32] = {"float32", 32, 0, 0},
    [QN_U8] = {"uint8", 8, 0, 0x1p8},
    [QN_I8] = {"int8", 8, -0x1p7, 0x1p7},
    [QN_U16] = {"uint16", 16, 0, 0x1p16},
    [QN_I16] = {"int16", 16, -0x1p15, 0x1p15},
    [QN_I32] = {"int32", 32, -0x1p31, 0x1p31},
    [QN_I64] = {"int64", 64, -0x1p63, 0x1p63},
    [QN_BOOL] = {"bool", 8, 0, 2},
    [QN_F16] = {"float16", 16, 0, 0},
    [QN_F64] = {"float64", 64, 0, 0},
    [QN_U32] = {"uint32", 32, 0, 0x1p32},
    [QN_U64] = {"uint64", 64, 0, 0x1p64},
    [QN_BF16] = {"bfloat16", 16, 0, 0},
    [QN_F8E4M3] = {"float8e4m3fn", 8, 0, 0},
    [QN_F8E4M3FNUZ] = {"float8e4m3fnuz", 8, 0, 0},
    [QN_F8E5M2] = {"float8e5m2", 8, 0, 0},
    [QN_F8E5M2FNUZ] = {"float8e5m2fnuz", 8, 0, 0},
    [QN_U4] = {"uint4", 4, 0, 16},
    [QN_I4] = {"int4", 4, -8, 8},
    [QN_F4E2M1] = {"float4e2m1", 4, 0, 0},
    [QN_U2] = {"uint2", 2, 0, 4},
    [QN_I2] = {"int2", 2, -2, 2},
};

int qn_type_bits(qn_type type) { return (unsigned)type < (unsigned)QN_COUNTOF(types) ? types[type].bits : 0; }

size_t qn_type_size(qn_type type) { return (size_t)(qn_type_bits(type) + 7) / 8; }

const char *qn_type_name(qn_type type) { return qn_type_size(type) ? types[type].name : "unknown"; }

bool qn_type_is_float(qn_type type) { return qn_type_size(type) && types[type].past_highest == 0; }

qn_type qn_type_named(const char *name, size_t length) {
    for (int type = 0; type < QN_COUNTOF(types); type++)
        if (types[type].name && strlen(types[type].name) == length && strncmp(types[type].name, name, length) == 0)
            return (qn_type)type;
    return QN_TYPE_NONE;
}

bool qn_type_holds(qn_type type, double value) {
    if (!qn_type_size(type)) return false;
    return qn_type_is_float(type) ||
           (value >= types[type].lowest && value < types[type].past_highest && value == floor(value));
}

/* Which codes of a narrow float are not numbers. */
typedef enum special_codes {
    AS_IN_IEEE,
    NAN_IS_ALL_ONES,
    NAN_IS_MINUS_ZERO,
    ALL_FINITE /* what is too large saturates, and NaN becomes -0, as in ONNX's reference */
} special_codes;

/* A float of 16 bits or fewer. */
typedef struct narrow_float {
    int fraction_bits, exponent_bits, bias;
    special_codes specials;
    double greatest;
} narrow_float;

static const narrow_float *narrow_float_of(qn_type type) {
    static const narrow_float formats[] = {
        [QN_F16] = {10, 5, 15, AS_IN_IEEE, 65504},     [QN_BF16] = {7, 8, 127, AS_IN_IEEE, 0x1.FEp127},
        [QN_F8E4M3] = {3, 4, 7, NAN_IS_ALL_ONES, 448}, [QN_F8E4M3FNUZ] = {3, 4, 8, NAN_IS_MINUS_ZERO, 240},
        [QN_F8E5M2] = {2, 5, 15, AS_IN_IEEE, 57344},   [QN_F8E5M2FNUZ] = {2, 5, 16, NAN_IS_MINUS_ZERO, 57344},
        [QN_F4E2M1] = {1, 2, 1, ALL_FINITE, 6}};
    return (unsigned)type < (unsigned)QN_COUNTOF(formats) && formats[type].fraction_bits ? &formats[type] : NULL;
}

/* The power of two that the least subnormal number is. */
static int least_step(const narrow_float *f) { return 1 - f->bias - f->fraction_bits; }

static int step_at(const narrow_float *f, double value) {
    return value == 0 ? least_step(f) : QN_MAX(ilogb(value) - f->fraction_bits, least_step(f));
}

static double round_narrow(const narrow_float *f, double value) {
    if (isnan(value)) return f->specials == ALL_FINITE ? -0.0 : value;
    const int step = isinf(value) ? 0 : step_at(f, value);
    const double rounded = ldexp(nearbyint(ldexp(value, -step)), step);
    if (rounded == 0 && f->specials == NAN_IS_MINUS_ZERO) return 0;
    if (fabs(rounded) <= f->greatest) return rounded;
    if (f->specials == ALL_FINITE) return copysign(f->greatest, value);
    return f->specials == AS_IN_IEEE ? copysign(INFINITY, value) : NAN;
}

static double decode_narrow(const narrow_float *f, unsigned bits) {
    const unsigned one = 1U << f->fraction_bits, sign = one << f->exponent_bits;
    const unsigned exponent = bits % sign / one, fraction = bits % one;
    double size = exponent ? ldexp(one + fraction, least_step(f) + (int)exponent - 1) : ldexp(fraction, least_step(f));
    if (size > f->greatest) size = f->specials == AS_IN_IEEE && fraction == 0 ? INFINITY : NAN;
    if (bits == sign && f->specials == NAN_IS_MINUS_ZERO) size = NAN;
    return bits & sign ? -size : size;
}

static unsigned encode_narrow(const narrow_float *f, double value) {
    const unsigned one = 1U << f->fraction_bits, sign = one << f->exponent_bits, infinity = sign - one;
    const double rounded = round_narrow(f, value), size = fabs(rounded);
    if (isnan(size) && f->specials == AS_IN_IEEE) return infinity + one / 2;
    if (isnan(size)) return f->specials == NAN_IS_ALL_ONES ? sign - 1 : sign;
    const int step = isinf(size) ? 0 : step_at(f, size);
    const unsigned code =
        isinf(size) ? infinity : (unsigned)(step - least_step(f)) * one + (unsigned)ldexp(size, -step);
    return signbit(rounded) ? code | sign : code;
}

double qn_type_round(qn_type type, double value) {
    if (narrow_float_of(type)) return round_narrow(narrow_float_of(type), value);
    switch (type) {
    case QN_F64: return value;
    case QN_F32: return (float)value;
    case QN_BOOL: return value != 0;
    default: return trunc(value);
    }
}

double qn_type_saturate(qn_type type, double value) {
    const narrow_float *f = narrow_float_of(type);
    const double lowest = f ? -f->greatest : types[type].lowest,
                 highest = f ? f->greatest : types[type].past_highest - 1;
    return value < lowest ? lowest : value > highest ? highest : value;
}

qn_status qn_shape_init(qn_shape *shape, int64_t rank, const int64_t *dims) {
    if (rank < 0 || rank > QN_MAX_RANK)
        return qn_fail(QN_ERR_UNSUPPORTED, "rank %" PRId64 " is outside 0 to %d", rank, QN_MAX_RANK);
    qn_shape result = {.rank = (int)rank};
    int64_t count = 1; /* leaves zeros out, so that no partial product can overflow either */
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0) return qn_fail(QN_ERR_INVALID, "dimension %d is negative (%" PRId64 ")", i, dims[i]);
        if (dims[i] > MAX_ELEMENTS / count) return qn_fail(QN_ERR_INVALID, "the shape has more than 2^40 elements");
        count *= QN_MAX(dims[i], 1);
        result.dim[i] = dims[i];
    }
    *shape = result;
    return QN_OK;
}

int64_t qn_shape_span(const qn_shape *shape, int first, int last) {
    int64_t count = 1;
    for (int i = first; i < last; i++) count *= shape->dim[i];
    return count;
}

bool qn_shape_equal(const qn_shape *a, const qn_shape *b) {
    return a->rank == b->rank && memcmp(a->dim, b->dim, (size_t)a->rank * sizeof a->dim[0]) == 0;
}

qn_short_text qn_shape_text(const qn_shape *shape) {
    qn_short_text out = {"["};
    size_t used = 1;
    for (int i = 0; i < shape->rank; i++) {
        char number[24] = "?";
        if (shape->dim[i] >= 0) snprintf(number, sizeof number, "%" PRId64, shape->dim[i]);
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? ", " : "", number);
    }
    out.text[used] = ']';
    return out;
}

qn_status qn_tensor_create(qn_tensor **out, qn_type type, int rank, const int64_t *dims, const void *values) {
    *out = NULL;
    if (!qn_type_size(type)) return qn_fail(QN_ERR_UNSUPPORTED, "element type %d is not supported", (int)type);
    if (rank > 0 && !dims) return qn_fail(QN_ERR_INVALID, "a tensor of rank %d needs dimensions", rank);
    qn_shape shape;
    QN_TRY(qn_shape_init(&shape, rank, dims));
    const size_t header = qn_round_up(sizeof(shared_tensor), _Alignof(max_align_t));
    const size_t bytes = (size_t)qn_shape_count(&shape) * qn_type_size(type);
    void *spillable = qn_spillable_alloc(bytes);
    shared_tensor *shared = qn_alloc(1, header + (spillable ? 0 : bytes));
    if (!shared && spillable) qn_spillable_free(spillable);
    if (!shared) return QN_ERR_NO_MEMORY;
    shared->tensor = (qn_tensor){type, shape, spillable ? spillable : (char *)shared + header};
    shared->spillable = spillable;
    atomic_init(&shared->references, 1);
    if (values) memcpy(shared->tensor.values, values, bytes);
    *out = &shared->tensor;
    return QN_OK;
}

qn_status qn_tensor_zeros(qn_tensor **out, qn_type type, const qn_shape *shape) {
    return qn_tensor_create(out, type, shape->rank, shape->dim, NULL);
}

qn_tensor *qn_tensor_share(const qn_tensor *tensor) {
    shared_tensor *shared = (shared_tensor *)tensor;
    atomic_fetch_add(&shared->references, 1);
    return &shared->tensor;
}

void qn_tensor_destroy(qn_tensor *tensor) {
    shared_tensor *shared = (shared_tensor *)tensor;
    if (!shared || atomic_fetch_sub(&shared->references, 1) > 1) return;
    if (shared->spillable) qn_spillable_free(shared->spillable);
    qn_free(shared);
}

qn_type qn_tensor_type(const qn_tensor *tensor) { return tensor->type; }

int qn_tensor_rank(const qn_tensor *tensor) { return tensor->shape.rank; }

const int64_t *qn_tensor_dims(const qn_tensor *tensor) { return tensor->shape.dim; }

const void *qn_tensor_values(const qn_tensor *tensor) { return tensor->values; }

bool qn_tensor_equal(const qn_tensor *a, const qn_tensor *b) {
    if (a->type != b->type || !qn_shape_equal(&a->shape, &b->shape)) return false;
    const size_t bytes = qn_tensor_bytes(a);
    const bool is_equal = a == b || memcmp(a->values, b->values, bytes) == 0;
    qn_evict(a->values, bytes);
    qn_evict(b->values, bytes);
    return is_equal;
}

double qn_element_get(qn_type type, const void *values, int64_t index) {
    switch (type) {
    case QN_F32: return ((const float *)values)[index];
    case QN_F64: return ((const double *)values)[index];
    case QN_I2:
    case QN_I4:
    case QN_I8: return ((const int8_t *)values)[index];
    case QN_U16: return ((const uint16_t *)values)[index];
    case QN_I16: return ((const int16_t *)values)[index];
    case QN_U32: return ((const uint32_t *)values)[index];
    case QN_I32: return ((const int32_t *)values)[index];
    case QN_U64: return (double)((const uint64_t *)values)[index];
    case QN_I64: return (double)((const int64_t *)values)[index];
    default: break;
    }
    const unsigned bits =
        qn_type_size(type) == 2 ? ((const uint16_t *)values)[index] : ((const uint8_t *)values)[index];
    return narrow_float_of(type) ? decode_narrow(narrow_float_of(type), bits) : bits;
}

/* Integers are stored by their low bytes, which is right for either sign. */
qn_status qn_element_set(qn_type type, void *values, int64_t index, double value) {
    if (!qn_type_holds(type, value)) return qn_fail(QN_ERR_INVALID, "%s cannot hold %g", qn_type_name(type), value);
    if (type == QN_F32) {
        ((float *)values)[index] = (float)value;
    } else if (type == QN_F64) {
        ((double *)values)[index] = value;
    } else if (narrow_float_of(type)) {
        const unsigned bits = encode_narrow(narrow_float_of(type), value);
        memcpy((char *)values + (size_t)index * qn_type_size(type), &bits, qn_type_size(type));
    } else {
        const uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        memcpy((char *)values + (size_t)index * qn_type_size(type), &bits, qn_type_size(type));
    }
    return QN_OK;
}

qn_status qn_elements_convert(qn_type type, void *to, qn_type from_type, const void *from, int64_t count) {
    if (type == from_type) {
        memcpy(to, from, (size_t)count * qn_type_size(type));
        return QN_OK;
    }
    for (int64_t i = 0; i < count; i++) QN_TRY(qn_element_set(type, to, i, qn_element_get(from_type, from, i)));
    return QN_OK;
}

qn_status qn_tensor_convert(qn_tensor **out, const qn_tensor *tensor, qn_type type) {
    QN_TRY(qn_tensor_zeros(out, type, &tensor->shape));
    const qn_status status =
        qn_elements_convert(type, (*out)->values, tensor->type, tensor->values, qn_tensor_count(tensor));
    if (status == QN_OK) return QN_OK;
    qn_tensor_destroy(*out);
    *out = NULL;
    return status;
}

bool qn_tensor_is_finite(const qn_tensor *tensor) {
    bool is_finite = true;
    for (int64_t i = 0, count = qn_tensor_count(tensor); is_finite && i < count; i++)
        is_finite = isfinite(qn_tensor_get(tensor, i));
    qn_evict(tensor->values, qn_tensor_bytes(tensor));
    return is_finite;
}
