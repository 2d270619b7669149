/* Calls libjpeg with its default error handler, which prints a line and ends the process. */

#include <stddef.h>
#include <stdio.h>

#include <jpeglib.h>

/* Returns room for the rows of an RGB image of this size. */
typedef unsigned char *allocator(void *context, unsigned width, unsigned height);

void decode_jpeg(const unsigned char *file, size_t length, allocator *allocate, void *context) {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    decoder.err = jpeg_std_error(&errors);
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, file, length);
    jpeg_read_header(&decoder, TRUE);
    decoder.out_color_space = JCS_RGB;
    jpeg_start_decompress(&decoder);
    unsigned char *row = allocate(context, decoder.output_width, decoder.output_height);
    while (decoder.output_scanline < decoder.output_height) {
        row += (size_t)3 * decoder.output_width * jpeg_read_scanlines(&decoder, &row, 1);
    }
    jpeg_finish_decompress(&decoder);
    jpeg_destroy_decompress(&decoder);
}
