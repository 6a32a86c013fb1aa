/* The HTML report, from findings written here. */
#include <locale.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "harness/allocations.h"
#include "harness/notation.h"
#include "io/report/report.h"

#define CHECK_LACKS(text, part) CHECK_THAT(!strstr(text, part), "the page holds \"%.60s\"", strstr(text, part))

/* Every key that the report reads. Each "@" stands for text that comes from outside. */
static const char every_finding[] =
    "{'command':'@','model':'/home/me/@','target':'@','device':'@','format':'@','held_out':true,"
    "'float':{'samples':1200,'loss':0.25,'top1':0.9,'top5':0.99},"
    "'int8':{'samples':1200,'loss':0.3,'top1':0.8925,'top5':0.99,'agreement':0.97,'output_error':0.00001},"
    "'calibrate':{'samples':512,'calibrator':'@','bias_correction':true},"
    "'train':{'steps':40,'batch':8,'optimizer':'@','lr':0.001,'first_loss':3,'last_loss':1,'distill':true,"
    " 'curve':[{'step':10,'loss':3},{'step':40,'loss':1}]},"
    "'gate':{'ok':true,'drop':0.0075,'max_drop':0.01,'measure':'top1'},"
    "'search':{'ok':true,'samples':100,'config':'@','chosen':'@',"
    " 'trials':[{'what':'@','drop':0.04,'ok':false},{'what':'@','drop':0.01,'ok':true}]},"
    "'sensitivity':{'samples':64,'loss':0.3,'float_loss':0.25,'layers':["
    " {'name':'@','op':'@','order':1,'weight_bits':4,'act_bits':8,'snr_alone':10,'snr_accumulated':10,'clipped':0.5,"
    "  'loss_in_float':0.26,'error_in_float':0.125},"
    " {'name':'@','op':'@','order':0,'snr_alone':40,'snr_accumulated':30,'clipped':0}],"
    " 'tensors':[{'name':'@','bits':4,'least':0,'greatest':8,'low':-2,'high':6,'clipped':0.03,'counts':[99,0,0,9],"
    "  'zeros':108}]},"
    "'verify':{'ok':true,'first_difference':'@','freeze':{'ok':true,'values':1234567,'loss_gap':0},"
    " 'kernels':{'ok':true,'samples':8,'values':9,'layer':'@','cause':'@','dump':'@'},"
    " 'simulation':{'ok':true,'largest_code_gap':1},'float':[{'name':'@','op':'@','reason':'@'}],"
    " 'layers':{'ok':true,'count':2,'headroom':[{'name':'@','bits':15.5},{'name':'@','bits':-0.5}]}}}";

static void release_json(void *json) { json_decref(json); }

/* JSON with single quotes. */
static json_t *parse(const char *text) {
    char *copy = qn_test_own(qn_copy_text(text), qn_free);
    json_error_t error;
    for (char *c = copy; (c = strchr(c, '\''));) *c = '"';
    json_t *json = json_loads(copy, JSON_DECODE_ANY, &error);
    CHECK_THAT(json, "%s", error.text);
    return qn_test_own(json, release_json);
}

static const char *page_of(const json_t *findings) {
    uint8_t *bytes = NULL;
    size_t size = 0;
    CHECK_OK(qn_write_report(findings, qn_test_temp_path("report.html")));
    CHECK_OK(qn_file_read(&bytes, &size, qn_test_temp_path("report.html"), SIZE_MAX));
    return qn_test_format("%.*s", (int)size, (const char *)qn_test_own(bytes, qn_free));
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

QN_TEST(Report, HasItsPartsInOrderAndNeedsNothingElse) {
    const char *page = page_of(parse(every_finding)), *rest = page;
    for (char **id = qn_test_split("verdict comparison search training sensitivity histograms headroom float", " ");
         *id; id++)
        CHECK_THAT((rest = strstr(rest, qn_test_format("<section id=\"%s\"", *id))), "%s is out of place", *id);
    for (char **part = qn_test_split("<script src= href= url( @import /home/me", " "); *part; part++)
        CHECK_LACKS(page, *part);
}

QN_TEST(Report, GivesTheFigures) {
    const char *page = page_of(parse(every_finding));
    CHECK_CONTAINS(page, "Top-1 fell by 0.75 points, and may fall by 1.00.");
    CHECK_CONTAINS(page, "on 1,234,567 values; the loss gap is 0.");
    CHECK_CONTAINS(page, "<b>89.25%</b> float 90.00%<br>&minus;0.75 points");
    CHECK_CONTAINS(page, "<b>0.3000</b> float 0.2500<br>+0.0500");
    CHECK_CONTAINS(page, "<b>&lt;0.01%</b>");
    CHECK_CONTAINS(page, "4 bits from &minus;2 to 6<br>3.00% clipped &middot; 50% zeros");
    CHECK_CONTAINS(page, "\"loss if float\">0.2600");
}

QN_TEST(Report, DrawsToScale) {
    const char *page = page_of(parse(every_finding));
    CHECK_CONTAINS(strstr(page, "id=\"training\""), "x1=\"25.00%\" y1=\"0.00%\" x2=\"100.00%\" y2=\"100.00%\"");
    const char *sensitivity = strstr(page, "id=\"sensitivity\"");
    CHECK_CONTAINS(sensitivity, "class=\"second\" width=\"25.00%\"");
    CHECK_CONTAINS(sensitivity, "x1=\"0.00%\" y1=\"0.00%\" x2=\"100.00%\" y2=\"100.00%\""); /* in the model's order */
    CHECK_CONTAINS(page,
                   "class=\"band\" d=\"M0.0 0H80.0V100H0.0z\"/><path class=\"first\" d=\"M20.0 100V6H40.0V100z\"/>"
                   "<path class=\"second\" d=\"M80.0 100V53H100.0V100z\"/>");
    CHECK_CONTAINS(strstr(page, "can overflow"), "class=\"first\" width=\"50.00%\""); /* the tightest comes first */
}

QN_TEST(Report, SaysWhatFailedAndWhatIsMissing) {
    static const char *const rows[][2] = {
        {"{}", "class=\"quiet\"><h2>Not verified"},
        {"{'verify':{'ok':true},'gate':{'ok':true}}", "class=\"good\"><h2>Passed: the file verifies, and"},
        {"{'verify':{'ok':true}}", "its accuracy was not gated"},
        {"{'verify':{'ok':true},'gate':{'ok':false}}", "class=\"bad\"><h2>Failed: the model loses"},
        {"{'verify':{'ok':false},'gate':{'ok':true}}", "class=\"bad\"><h2>Failed: the file does not verify<"},
        {"{'verify':{'ok':false},'gate':{'ok':false}}", "does not verify, and loses"},
        {"{'verify':{'ok':false,'freeze':{'ok':false,'layer':'c','cause':'d'}}}",
         "failed</span> <span>At <code>c</code>: d."},
        {"{'verify':{'ok':true,'freeze':null}}", "not run</span> <span>One file"},
        {"{'verify':{'ok':true,'kernels':{'ok':true,'skipped':true}}}", "not run</span> <span>The device is"},
        {"{'verify':{'float':[]}}", "every layer is quantized"},
        {"{'gate':{'ok':true,'drop':-0.01,'measure':'top1'}}", "Top-1 rose by 1.00"},
        {"{'gate':{'ok':true,'drop':0.01,'measure':'agreement'}}", "1.00% of predictions differ"},
        {"{'gate':{'ok':true,'drop':0.01,'measure':'output_error'}}", "The output error is 1.00%"},
        {"{'int8':{'top1':null},'float':{}}", "need labels"},
        {"{'int8':{},'calibrate':{},'held_out':false}", "were not held out"},
        {"{'sensitivity':{'before_search':true,'layers':[{}]}}", "before the search"},
        {"{'sensitivity':{'before_search':true,'tensors':[{}]}}", "before the search"},
        {"{'sensitivity':{'layers':[{}]},'train':{}}", "the trained weights without quantizers"},
        {"{'int8':{'samples':1},'calibrate':{'samples':2,'equalization':true}}", "equalized the channels"},
        {"{'search':{'float_layers':['a']},'verify':{'float':[{'name':'a','reason':'r'}]}}", "<td>the search left it"},
        {"{'search':{'float_layers':['a']},'verify':{'float':[{'name':'b','reason':'r'}]}}", "<td>r\n"},
        {"{'search':{'ok':false}}", "Nothing that it tried met"},
        {"{'sensitivity':{'layers':[{'error_in_float':0.5}]}}", "\"error if float\">50.00%"},
    };
    for (int i = 0; i < QN_COUNTOF(rows); i++) CHECK_CONTAINS(page_of(parse(rows[i][0])), rows[i][1]);
    CHECK_EQ(occurrences(page_of(parse("{'train':null,'search':null,'sensitivity':null}")), "<section"), 1);
}

static int replace_marks(json_t *value, const char *text) {
    const char *key = NULL;
    json_t *member = NULL;
    int count = 0;
    if (json_is_string(value) && strchr(json_string_value(value), '@')) return json_string_set(value, text) == 0;
    json_object_foreach(value, key, member) count += replace_marks(member, text);
    for (size_t i = 0; i < json_array_size(value); i++) count += replace_marks(json_array_get(value, i), text);
    return count;
}

QN_TEST(Report, EscapesAllText) {
    json_t *findings = parse(every_finding);
    const int texts = replace_marks(findings, "<x>&\"'%n\n\xc3\xa9");
    const char *page = page_of(findings);
    CHECK_LACKS(page, "<x");
    CHECK(texts > 0 && occurrences(page, "&lt;x&gt;&amp;&quot;&#39;%n \xc3\xa9") >= texts);
}

/* Puts `odd` in the place of each member of `object` in turn, at every depth. */
static void try_in_each_place(const json_t *findings, json_t *object, json_t *odd) {
    const char *key = NULL;
    json_t *member = NULL;
    for (size_t i = 0; i < json_array_size(object); i++) try_in_each_place(findings, json_array_get(object, i), odd);
    json_object_foreach(object, key, member) {
        try_in_each_place(findings, member, odd);
        if (json_is_number(odd) && !json_is_number(member)) continue;
        qn_test_own(json_incref(member), release_json);
        CHECK(json_object_set(object, key, odd) == 0);
        const char *page = page_of(findings);
        CHECK_THAT(!strstr(page, "nan") && !strstr(page, "inf") && !strstr(page, "(null)"), "with an odd '%s': %s", key,
                   page);
        CHECK(json_object_set(object, key, member) == 0);
    }
}

QN_TEST(Report, TakesAnyValueAbsentOrExtreme) {
    json_t *findings = parse(every_finding);
    for (char **odd = qn_test_split("null 0 -1e308 1e308", " "); *odd; odd++)
        try_in_each_place(findings, findings, parse(*odd));
}

QN_TEST(Report, FoldsLongListsAndLosesNoLayer) {
    json_t *findings = parse("{'verify':{'float':[]}}");
    json_t *layers = json_object_get(json_object_get(findings, "verify"), "float");
    for (int count = 1; count <= 200; count++) {
        CHECK_OK(qn_json_append(layers, json_pack("{ss}", "name", "a layer")));
        if (count != 16 && count != 17 && count != 200) continue;
        const char *page = page_of(findings);
        CHECK_EQ(occurrences(page, "<code>a layer<"), count);
        CHECK_EQ(occurrences(page, qn_test_format("<details><summary>The other %d layers", count - 12)), count > 16);
        CHECK_EQ(occurrences(page, "</details>"), count > 16);
    }
}

static void restore_locale(void *unused) {
    (void)unused;
    setlocale(LC_NUMERIC, "C");
}

QN_TEST(Report, IsTheSameWithADecimalComma) {
    static const char source[] = "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
    json_t *findings = parse(every_finding);
    const char *plain = page_of(findings), *source_path = qn_test_temp_path("source");
    CHECK_OK(qn_file_write(source_path, source, strlen(source)));
    qn_test_spawn((const char *[]){"env", "localedef", "-c", "-i", source_path, qn_test_temp_path("comma"), NULL},
                  NULL);
    setenv("LOCPATH", qn_test_temp_path(""), 1);
    const bool has_comma = setlocale(LC_NUMERIC, "comma") != NULL;
    unsetenv("LOCPATH");
    if (!has_comma) qn_test_skip("needs localedef and its character maps");
    qn_test_own(findings, restore_locale);
    CHECK(strcmp(page_of(findings), plain) == 0);
    CHECK_CONTAINS(qn_test_format("%.1f", 0.5), "0,5");
}

QN_TEST(Report, FailsCleanly) {
    const json_t *findings = parse(every_finding);
    const char *path = qn_test_temp_path("report.html");
    const long before = qn_test_allocations();
    CHECK_OK(qn_write_report(findings, path));
    const long needed = qn_test_allocations() - before;
    CHECK(needed > 1);
    for (long i = 1; i <= needed; i++) {
        qn_test_refuse_allocation(qn_test_allocations() + i);
        const qn_status status = qn_write_report(findings, path);
        qn_test_refuse_allocation(0);
        CHECK_EQ(status, QN_ERR_NO_MEMORY);
    }
    CHECK(qn_write_report(findings, qn_test_temp_path("no folder/report.html")) != QN_OK);
    CHECK_CONTAINS(qn_last_error(), "no folder");
}
