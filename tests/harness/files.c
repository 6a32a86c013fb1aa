#include "harness/files.h"

#include <png.h>
#include <stdio.h>
#include <sys/stat.h>

/* jpeglib.h needs stdio.h first. */
#include <jpeglib.h>

#include "harness/seeds.h"

static FILE *create(const char *name) {
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(qn_test_temp_path(qn_test_format("%.*s", (int)(slash - name), name)), 0777);
    FILE *file = fopen(qn_test_temp_path(name), "wb");
    CHECK_THAT(file, "cannot create %s", name);
    return file;
}

static const char *finish(FILE *file, const char *name) {
    const bool is_written = !ferror(file);
    CHECK(fclose(file) == 0 && is_written);
    qn_test_keep_file(qn_test_temp_path(name));
    return qn_test_temp_path(name);
}

const char *qn_test_write_bytes(const char *name, const void *bytes, size_t size) {
    FILE *file = create(name);
    fwrite(bytes, 1, size, file);
    return finish(file, name);
}

const char *qn_test_write_text(const char *name, const char *text) {
    return qn_test_write_bytes(name, text, strlen(text));
}

const char *qn_test_write_png(const char *name, qn_test_png image) {
    FILE *file = create(name);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)image.width, (png_uint_32)image.height, image.bits, image.colour_type,
                 image.is_interlaced, 0, 0);
    if (image.colour_type == PNG_COLOR_TYPE_PALETTE) {
        const png_color palette[] = {{0, 0, 100}, {1, 10, 101}, {2, 20, 102}, {3, 30, 103}};
        png_set_PLTE(png, info, palette, QN_COUNTOF(palette));
        png_set_tRNS(png, info, (png_byte[]){0}, 1, NULL);
    }
    png_write_info(png, info);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int y = 0; y < image.height; y++)
            png_write_row(png, image.pixels + (size_t)y * png_get_rowbytes(png, info));
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return finish(file, name);
}

const char *qn_test_write_jpeg(const char *name, const uint8_t *colour, int channels, bool is_progressive) {
    enum { HEIGHT = 16, WIDTH = 24, BEST_QUALITY = 100 };
    uint8_t *row = qn_test_alloc(WIDTH, (size_t)channels);
    for (int i = 0; i < WIDTH * channels; i++) row[i] = colour[i % channels];
    FILE *file = create(name);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = HEIGHT;
    jpeg.image_width = WIDTH;
    jpeg.input_components = channels;
    jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, BEST_QUALITY, TRUE);
    if (is_progressive) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < HEIGHT; y++) jpeg_write_scanlines(&jpeg, &row, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return finish(file, name);
}
