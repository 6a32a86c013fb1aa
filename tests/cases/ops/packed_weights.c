/* MatMulNBits and GatherBlockQuantized. */
#include "harness/operator_cases.h"

/* Two rows of 17 weights, in two groups each. The codes are 1, 2, 1, 2 and so on, and then 3. */
#define CODES "w:uint8[2,2,8]{33,33,33,33,33,33,33,33,3,0,0,0,0,0,0,0}"
#define SCALES " s[2,2]{1,2,-1,0.5}"
#define SIZES " K=17 N=2 block_size=16"
#define PRODUCT "y = MatMulNBits x " CODES SCALES
#define X "[1,1,17]{127,0.25,0,0,0,0,0,0,0,0,0,0,0,0,0,0,-127}"

static const known_answer answers[] = {
    {X, PRODUCT SIZES, "[1,1,2]{379.5,1208}"},
    {X, PRODUCT " z:uint8[2,1]{16,50} _ b[2]{1,2}" SIZES, "[1,1,2]{-379.5,129}"},
    {X, PRODUCT " z:uint8[2]{16,50}" SIZES " accuracy_level=4", "[1,1,2]{-381,127}"},
    {X, PRODUCT " z[2,2]{0,1,2.5,3}" SIZES " accuracy_level=4", "[1,1,2]{-380.5,190.625}"},
    {"[2]{1,1}", "y = MatMulNBits x w:uint8[1,1,16]{130,255} s[1]{2} K=2 N=1 bits=8 block_size=16", "[1]{258}"},
    {"[2]{1,0.001}", "y = MatMulNBits x w:uint8[1,1,4]{13} s[1]{1000} K=2 N=1 bits=2 block_size=16 accuracy_level=4",
     "[1]{-999}"},
    {"[1]{0}", "t = GatherBlockQuantized w:uint8[2,1]{33,159} rows{1,0} s[2,1]{2,3} block_size=16; y = Add t x",
     "[2,2]{21,3,-14,-12}"},
    {"[1]{0}",
     "t = GatherBlockQuantized w:uint8[2,2]{1,2,3,4} rows{-1} s[2,1]{2,3} z:uint8[2,1]{0,5} bits=8; y = Add t x",
     "[1,2]{-6,-3}"},
    {"[1]{0}",
     "opset 21; t = GatherBlockQuantized w:int4[2,2]{-8,7,1,2} rows{0} s[2,1]{2,3} z:int4[2,1]{-1,0}; y = Add t x",
     "[1,2]{-14,16}"},
    {"[1]{0}",
     "opset 21; t = GatherBlockQuantized w:uint4[2,2]{0,15,1,2} rows{1} s[1,2]{2,3} quantize_axis=0 gather_axis=1; y = "
     "Add t x",
     "[2,1]{45,6}"},
};

QN_DEVICE_TEST(PackedWeights, GiveKnownAnswers) { qn_test_known_answers(device_name, answers, QN_COUNTOF(answers)); }

static const gradient_case gradients[] = {ONE("MatMulNBits", "a[2,1,17]*0.05 b[2]", "a " CODES SCALES " _ _ b" SIZES)};

QN_GRADIENT_TEST(PackedWeights, gradients);

#define ON_X "input x[1,17]; y = MatMulNBits x "
#define TABLE "input i:int64[3]; y = GatherBlockQuantized "

QN_TEST(PackedWeights, RefuseOperandsThatDoNotFit) {
    static const char *const refusals[][2] = {
        {ON_X CODES SCALES " N=2 block_size=16", "K = 0"},
        {ON_X CODES SCALES " K=17 N=4611686018427387904 block_size=16", "1 to 2^31 - 1 weights"},
        {ON_X CODES SCALES " K=18 N=2 block_size=16", "does not end in K = 18"},
        {ON_X CODES SCALES " K=17 N=3 block_size=16", "'w'"},
        {ON_X CODES SCALES " K=17 N=2", "block_size"},
        {ON_X CODES SCALES " K=17 N=2 block_size=24", "not 24"},
        {ON_X CODES SCALES SIZES " bits=3", "bits is 2, 4 or 8"},
        {ON_X CODES SCALES SIZES " bits=8", "'w'"},
        {ON_X "w[2,2,8]" SCALES SIZES, "'w'"},
        {ON_X CODES " s[3]" SIZES, "'s'"},
        {ON_X CODES SCALES " z:uint8[2,2]{0}" SIZES, "'z'"},
        {ON_X CODES SCALES " z:int32[2,2]{0}" SIZES, "'z'"},
        {ON_X CODES SCALES " _ g:int32[17]{0}" SIZES, "g_idx"},
        {ON_X CODES SCALES " _ _ b[3]" SIZES, "'b'"},
        {TABLE "w:uint8[2,9]{0} i s[2,1] block_size=16", "'s'"},
        {TABLE "w:uint8[2,8]{0} i s[2,1] z:uint8[2,2]{0} block_size=16", "'z'"},
        {TABLE "w:uint8[2,8]{0} i s[2,1] block_size=0", "block_size"},
        {TABLE "w:uint8[2,8]{0} i s[2,1] bits=0", "bits is 4"},
        {TABLE "w:uint8[2,8]{0} i s[1,8] quantize_axis=0", "along the last axis"},
        {TABLE "w:uint8[2,8]{0} i s[2,1] gather_axis=2", "axis"},
        {TABLE "w:uint8[8]{0} i s[1]", "axis"},
        {TABLE "w[2,8] i s[2,1]", "'w'"},
        {TABLE "w:uint8[2,8]{0} j[2] s[2,1]", "'j'"},
    };
    for (int i = 0; i < QN_COUNTOF(refusals); i++)
        CHECK_CONTAINS(qn_test_shape_refusal(refusals[i][0]), refusals[i][1]);
}
