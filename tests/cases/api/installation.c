/* An installed quench, as its users meet it: the one under QUENCH_PREFIX, or else this build in a new folder. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/files.h"
#include "harness/program.h"

/* Runs bash in the case's folder, with the installed program first on the path, and gives its output. */
static const char *shell(const char *prefix, const char *script) {
    const char *setting = "set -eo pipefail; cd \"$1\"; PATH=$prefix/bin:$PATH; docs=$prefix/share/doc/quench;"
                          "library=$(find \"$prefix\"/lib* -maxdepth 2 -name libquench.so); libdir=${library%/*}";
    const qn_test_process run = qn_test_spawn(
        (const char *[]){"bash", "-c", qn_test_format("%s\n%s", setting, script), "bash", qn_test_temp_path(""), NULL},
        (const char *[]){qn_test_format("prefix=%s", prefix), "LC_ALL=C", NULL});
    CHECK_THAT(run.status == 0, "%s\nexit status %d:\n%s%s", script, run.status, run.out, run.err);
    return run.out;
}

/* It is moved after installing, so that nothing can depend on where it was put. */
static const char *install(void) {
    if (getenv("QUENCH_PREFIX")) return getenv("QUENCH_PREFIX");
    if (access(qn_test_built_path("host/install/quench.1"), F_OK) != 0)
        qn_test_skip("needs the build folder of a build without sanitizers");
    const char *first = qn_test_temp_path("first");
    const qn_test_process run =
        qn_test_spawn((const char *[]){"cmake", "--install", qn_test_built_path(""), "--prefix", first, NULL}, NULL);
    CHECK_THAT(run.status == 0, "cannot install: %s", run.err);
    CHECK(rename(first, qn_test_temp_path("moved")) == 0);
    return qn_test_temp_path("moved");
}

QN_TEST(Installation, RunsTheMainJobWithItsOwnLibraryAndModules) {
    const char *prefix = install();
    qn_test_write_small_job(8);
    shell(prefix, "[[ $(ldd \"$prefix/bin/quench\" | awk '/libquench.so.0/ {print $3}') -ef $library ]]");
    CHECK_CONTAINS(shell(prefix, "quench quantize net.onnx --data data.npz -o int8.onnx --max-drop 1"), "int8.onnx");
    CHECK(!strstr(shell(prefix, "quench devices"), ".so is missing"));
    glob_t built;
    const char *names = "";
    const bool has_modules = glob(qn_test_built_path("quench-*.so"), 0, NULL, &built) == 0;
    for (size_t i = 0; has_modules && i < built.gl_pathc; i++)
        names = qn_test_format("%s %s", names, strrchr(built.gl_pathv[i], '/') + 1);
    globfree(&built);
    const char *headers = shell(prefix, qn_test_format("cd \"$libdir\"; readelf -d libquench.so %s", names));
    CHECK_CONTAINS(headers, "Library soname: [libquench.so.0]");
    CHECK(!strstr(headers, "stubs") && !strstr(headers, "standin"));
}

QN_TEST(Installation, NeverLooksForLibrariesInTheWorkingFolder) {
    const char *paths =
        shell(install(), qn_test_format("shopt -s nullglob; readelf -d \"$prefix/bin/quench\" \"$libdir\"/*quench*.so"
                                        " '%s'/{quench,*quench*.so} | grep -o 'path: .*'",
                                        qn_test_built_path("")));
    CHECK_THAT(!strstr(paths, "[:") && !strstr(paths, "::") && !strstr(paths, ":]"), "an entry is empty: %s", paths);
}

QN_TEST(Installation, ExportsWhatTheHeaderDeclaresAndNothingElse) {
    const char *exported =
        shell(install(), "nm -D --defined-only \"$library\" | awk '{print $3}' | sort >exported\n"
                         "grep '^QN_API' \"$prefix/include/quench/quench.h\" | grep -o 'qn_[a-z0-9_]*(' |"
                         " tr -d '(' | sort | diff - exported; cat exported");
    CHECK_CONTAINS(exported, "qn_quantize\n");
}

QN_TEST(Installation, BuildsTheExamplesWithPkgConfigAndWithCMake) {
    const char *prefix = install();
    qn_test_write_small_job(8);
    CHECK_OK(qn_model_save(
        qn_test_trained(NULL, qn_test_context("cpu"), qn_test_small_net(), qn_test_small_data(8), "steps=100 lr=0.01"),
        qn_test_temp_path("net.onnx")));
    CHECK_CONTAINS(shell(prefix, "export PKG_CONFIG_PATH=$libdir/pkgconfig\n"
                                 "cc -std=c11 -Wall -Wextra -Wpedantic -Werror \"$docs/docs/examples/quantize.c\""
                                 " $(pkg-config --cflags --libs quench) -o quantize\n"
                                 "LD_LIBRARY_PATH=$libdir ./quantize net.onnx data.npz int8.onnx"),
                   "verified on ");
    const double top1 =
        qn_result_number(qn_test_evaluate(qn_test_context("cpu"), qn_test_load(qn_test_temp_path("int8.onnx")),
                                          qn_test_small_data(8), ""),
                         "top1");
    CHECK_CONTAINS(shell(prefix, "CXXFLAGS='-Wall -Wextra -Wpedantic -Werror'"
                                 " cmake -S \"$docs/docs/examples\" -B examples -DCMAKE_PREFIX_PATH=\"$prefix\"\n"
                                 "cmake --build examples; examples/evaluate int8.onnx data.npz"),
                   qn_test_format("top-1 %g\n", top1));
    CHECK_CONTAINS(shell(prefix, "examples/callbacks detector.onnx"), "passed: IoU ");
}

static const char *complete(const char *prefix, const char *words) {
    return shell(prefix,
                 qn_test_format(". \"$prefix/share/bash-completion/completions/quench\"; set +e\n"
                                "COMP_WORDS=(quench %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                                "_quench quench \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[*]}\"",
                                words));
}

QN_TEST(Installation, ManPageAndCompletionKnowEveryCommandAndFlag) {
    const char *prefix = install(), *page = shell(prefix, "sed 's/\\\\-/-/g' \"$prefix/share/man/man1/quench.1\"");
    CHECK_CONTAINS(page, "\\fB--output\\fR \\fIFILE\\fR\n\\&where to write");
    CHECK(strcmp(complete(prefix, "qu"), "quantize\n") == 0);
    CHECK(strcmp(complete(prefix, "export --format ''"), "qdq int8 mobile paddle pir\n") == 0);
    CHECK(strcmp(complete(prefix, "train --optimizer = s"), "sgd\n") == 0);
    CHECK(strcmp(complete(prefix, "eval --data ''"), "\n") == 0);
    CHECK_CONTAINS(complete(prefix, "eval --l"), "--labels --limit");
    for (char **command = qn_test_split(complete(prefix, "''"), " \n"); (*command)[0] != '-'; command++) {
        const char *section = strstr(page, qn_test_format(".SS \"quench %s ", *command));
        CHECK_THAT(section, "the man page lacks %s", *command);
        for (char **flag = qn_test_split(complete(prefix, qn_test_format("%s --", *command)), " \n"); *flag; flag++) {
            const char *entry = strstr(section, qn_test_format("\\fB%s\\fR", *flag)), *end = strstr(section, "\n.S");
            CHECK_THAT(entry && entry < end, "the man page lacks %s %s", *command, *flag);
        }
    }
}

/* Makes the file that a word of a command names, unless an earlier command did. The model favours class 0, which
 * is every label. */
static void provide(const char *word) {
    const char *path = qn_test_temp_path(word);
    const uint8_t colour[] = {200, 100, 0};
    if (access(path, F_OK) == 0) return;
    if (qn_has_extension(word, "onnx"))
        CHECK_OK(qn_model_save(qn_test_model("input x[?,3,8,8]; c = Conv x w[4,3,3,3] b[4]; r = Relu c;"
                                             "f = Flatten r; y = Gemm f v[2,144] d[2]{3,0} transB=1"),
                               path));
    if (qn_has_extension(word, "npz")) CHECK_OK(qn_data_save(qn_test_classes("x[16,3,8,8]", 1), path));
    if (!qn_has_extension(word, "txt,csv")) return;
    qn_test_write_jpeg("photo.jpg", colour, 3, false);
    qn_test_write_text(word, "photo.jpg 0\nphoto.jpg 0\n");
}

/* Those that start with ./run build and test, so they are left out. */
QN_TEST(Installation, RunsTheCommandsOfTheReadme) {
    const char *prefix = install();
    char **line = qn_test_split(shell(prefix, "sed -e :a -e '/\\\\$/{N;s/\\\\\\n//;ba' -e '}' \"$docs/README.md\" |"
                                              " sed -n '/^```sh/,/^```$/s,^\\(build/\\)\\?quench ,quench ,p'"),
                                "\n");
    CHECK_THAT(*line, "the README has no command");
    for (; *line; line++) {
        for (char **word = qn_test_split(*line, " ") + 1; *word && (*word)[0] != '#'; word++)
            if (strcmp(word[-1], "-o") != 0) provide(*word);
        shell(prefix, *line);
    }
}

/* `./run demo` would build, so the demo's program stands in for it. */
QN_TEST(Installation, RunsTheTutorial) {
    const char *prefix = install(), *data = qn_test_fashion_path("train-images-idx3-ubyte.gz");
    const char *script = "mkdir -p build/demo; ln -s \"$prefix/bin/quench\" build/quench\n"
                         "export QUENCH_FASHION_MNIST=$(dirname '%s'); demo='%s'\n"
                         "sed -n '/^```sh/,/^```$/{/^```/!p}' \"$docs/docs/guide/tutorial.md\" |"
                         " sed 's,^./run demo$,\"$demo\" \"$QUENCH_FASHION_MNIST\" build/demo,' >tutorial.sh\n"
                         "source ./tutorial.sh";
    const char *output = shell(prefix, qn_test_format(script, data, qn_test_built_path("quench_demo")));
    CHECK_CONTAINS(output, "wrote build/demo/ptq.onnx");
    CHECK_CONTAINS(output, "wrote build/demo/qat.onnx");
    CHECK_CONTAINS(strstr(output, "wrote build/demo/qat.onnx"), "verify passed");
}
