#include "harness/seeds.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "harness/harness.h"

enum { LARGEST_SEED = 16384 };

static const char *seed_folder(void) { return getenv("QUENCH_KEEP_FILES"); }

/* The case's folder has a random name, which would make each run of the fuzzer another. */
static void hide_folder_name(uint8_t *bytes, size_t size) {
    const char *folder = qn_test_temp_path("");
    const size_t length = strlen(folder);
    for (size_t at = 0; at + length <= size; at++)
        if (memcmp(bytes + at, folder, length) == 0) memset(bytes + at, '/', length);
}

void qn_test_keep_file(const char *path) {
    static uint8_t bytes[LARGEST_SEED + 1];
    FILE *file = seed_folder() ? fopen(path, "rb") : NULL;
    if (!file) return;
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    if (size > LARGEST_SEED) return;
    hide_folder_name(bytes, size);
    const char *extension = strrchr(strrchr(path, '/'), '.');
    file = fopen(qn_test_format("%s/%08lx%s", seed_folder(), crc32_z(0, bytes, size), extension ? extension : ".bin"),
                 "wb");
    CHECK_THAT(file, "cannot write into %s", seed_folder());
    fwrite(bytes, 1, size, file);
    CHECK(fclose(file) == 0);
}

void qn_test_keep_model(const qn_model *model) {
    if (!seed_folder()) return;
    const char *path = qn_test_temp_path("seed.onnx");
    if (qn_model_save(model, path) == QN_OK) qn_test_keep_file(path);
    remove(path);
}
