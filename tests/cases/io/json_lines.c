/* Token ids of different lengths, in JSON Lines. */
#include "harness/files.h"
#include "harness/program.h"

#define BIGRAMS "p = Gather table[3,3]{1,2,1,1,1,2,2,1,1} input_ids; logits = Log p"
#define OPEN "input input_ids:int64[?,?]; "
#define MASKED(size) "input input_ids:int64[" size "]; input attention_mask:int64[" size "]; "

/* Of their 11 next tokens, 10 have a probability of 1/2 and one of 1/4. */
static const char texts[] = "\xEF\xBB\xBF{\"text\": \"a b\", \"input_ids\": [0, 1], \"labels\": [0, 1]}\r\n\n"
                            "{\"labels\": [0,1,2,0,1,2,0,1,2], \"input_ids\": [0,1,2,0,1,2,0,1,2], \"text\": null}\n"
                            "{\"input_ids\": [2, 0, 0], \"labels\": [2, 0, 0]}";

static const qn_data *load(const char *text, const char *options) {
    qn_data *data = NULL;
    CHECK_OK(qn_data_load(&data, qn_test_write_text("a.jsonl", text), qn_test_options(options)));
    return qn_test_own_data(data);
}

QN_TEST(JsonLines, GiveTheSameFiguresHoweverTheyArePadded) {
    static const char *const inputs[] = {OPEN, MASKED("?,?"), MASKED("?,12"), MASKED("1,9")};
    for (int i = 0; i < QN_COUNTOF(inputs); i++) {
        const qn_model *model = qn_test_model(qn_test_format("%s" BIGRAMS, inputs[i]));
        const qn_result *score = qn_test_evaluate(qn_test_context("cpu"), model, load(texts, ""), "");
        CHECK_NUMBER(score, "samples", 3);
        CHECK_NEAR(qn_result_number(score, "perplexity"), pow(2, 12.0 / 11), 1e-5);
        score = qn_test_evaluate(qn_test_context("cpu"), model, load(texts, "limit=2"), "batch=2");
        CHECK_NEAR(qn_result_number(score, "perplexity"), 2, 1e-5);
    }
}

QN_TEST(JsonLines, RunAtTheirOwnLengths) {
    const qn_data *outputs =
        qn_test_outputs(qn_test_context("cpu"), qn_test_model(MASKED("?,?") BIGRAMS), load(texts, ""));
    CHECK(qn_data_find(outputs, "logits.0")->shape.dim[1] == 2 && qn_data_find(outputs, "logits.2")->shape.dim[1] == 3);
}

QN_TEST(JsonLines, HaveAClassInTheLineOrInAFile) {
    const qn_model *model = qn_test_model(MASKED("?,?") "e = Gather table[2,2]{1,0,0,1} input_ids; "
                                                        "y = Gather e first:int64[]{0} axis=1");
    const qn_data *const sets[] = {
        load("{\"input_ids\": [0], \"label\": 0}\n{\"input_ids\": [1,0,0,0,0,0,0,0,0], \"label\": 1}\n"
             "{\"input_ids\": [1,1], \"label\": 0}\n",
             ""),
        load("{\"input_ids\": [0]}\n{\"input_ids\": [1,0,0,0,0,0,0,0,0]}\n{\"input_ids\": [1,1]}\n",
             qn_test_format("labels=%s", qn_test_write_text("labels.txt", "0\n1\n0\n")))};
    for (int i = 0; i < QN_COUNTOF(sets); i++)
        CHECK_NUMBER(qn_test_evaluate(qn_test_context("cpu"), model, sets[i], ""), "top1", 2.0 / 3);
}

#define FIRST "{\"input_ids\": [0, 1], \"labels\": [0, 1]}\n"

QN_TEST(JsonLines, ThatAreBadNameTheLine) {
    static const char *const cases[][3] = {
        {OPEN, "{\"text\": \"a\"}", "line 1: it has no list of numbers; tokenize"},
        {OPEN, FIRST "{\"input_ids\": [0,", "line 2: it is not one whole JSON object"},
        {OPEN, FIRST "\n[1]", "line 3: it is not an object"},
        {OPEN, FIRST "{\"input_ids\": [0]}", "line 2: it has no 'labels'"},
        {OPEN, FIRST "{\"input_ids\": [], \"labels\": []}", "line 2: 'input_ids' is empty"},
        {OPEN, FIRST "{\"input_ids\": [0], \"labels\": 1}", "line 2: 'labels' is no list"},
        {OPEN, FIRST "{\"input_ids\": [0], \"labels\": [0, 1, 2]}", "line 2: 'labels' has 3 numbers for 1 tokens"},
        {OPEN, "{\"input_ids\": [[0, 1]]}", "line 1: 'input_ids' holds a list"},
        {OPEN, "{\"input_ids\": [1e300]}", "line 1: 'input_ids' holds 1e+300, which is too large"},
        {OPEN, FIRST "{\"input_ids\": [0, 1, 2], \"labels\": [0, 1, 7]}", "(line 2): it has label 7"},
        {OPEN, "{\"input_ids\": [0], \"id\": 4}", "nothing reads its array 'id'"},
        {MASKED("?,1"), FIRST, "line 1 has 2 tokens, but the model takes 1"},
        {"input input_ids:int64[?,3]; ", FIRST, "has no attention mask that would hide padding"}};
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        qn_data *data = NULL;
        const qn_model *model = qn_test_model(qn_test_format("%s" BIGRAMS, cases[i][0]));
        qn_context *context = qn_test_context("ref");
        qn_status status = qn_data_load(&data, qn_test_write_text("a.jsonl", cases[i][1]), NULL);
        if (status == QN_OK) status = qn_evaluate(NULL, context, model, qn_test_own_data(data), NULL);
        CHECK_THAT(status == QN_ERR_INVALID && strstr(qn_last_error(), "a.jsonl") &&
                       strstr(qn_last_error(), cases[i][2]),
                   "case %d: %s", i, qn_last_error());
    }
}
