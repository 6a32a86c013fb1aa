#include "harness/seeds.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "harness/harness.h"

enum { LARGEST_SEED = 16384 };

static const char *seed_folder(void) { return getenv("QUENCH_KEEP_FILES"); }

void qn_test_keep_file(const char *path) {
    static uint8_t bytes[LARGEST_SEED + 1];
    FILE *file = seed_folder() ? fopen(path, "rb") : NULL;
    if (!file) return;
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    if (size > LARGEST_SEED) return;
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
