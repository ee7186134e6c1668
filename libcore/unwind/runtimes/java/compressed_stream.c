#include "libcore/unwind/runtimes/java/compressed_stream.h"

static uint8_t read_byte(struct compressed_stream *stream)
{
    const char *byte = bytes_take(&stream->bytes, 1);
    return byte ? (uint8_t)*byte : 0;
}

uint32_t compressed_stream_read(struct compressed_stream *stream)
{
    enum { MAX_LENGTH = 5, DIGIT_BITS = 6, FIRST_HIGH_BYTE = 192 };
    uint32_t sum = 0;
    for (unsigned i = 0; i < MAX_LENGTH; i++) {
        const uint32_t byte = read_byte(stream);
        stream->bytes.damaged |= byte < stream->excludes_zero;
        sum += (byte - stream->excludes_zero) << DIGIT_BITS * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return stream->bytes.damaged ? 0 : sum;
}

/* The sign is the lowest bit. The result is for adding modulo 2^32. */
static uint32_t read_difference(struct compressed_stream *stream)
{
    const uint32_t number = compressed_stream_read(stream);
    return number >> 1 ^ -(number & 1);
}

/* An entry is one byte with both differences, or an escape and then each of them in full. */
unsigned line_number_from_bci(struct compressed_stream table, uint32_t bci)
{
    enum { END = 0, ESCAPE = 0xff, LINE_BITS = 3 };
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    for (uint8_t byte; (byte = read_byte(&table)) != END;) {
        start += byte == ESCAPE ? read_difference(&table) : (uint32_t)byte >> LINE_BITS;
        line += byte == ESCAPE ? read_difference(&table) : byte & ((1U << LINE_BITS) - 1);
        if (start <= bci && start >= best_start) {
            best_start = start;
            best_line = line;
        }
        if (start == bci)
            break;
    }
    return table.bytes.damaged || best_line > UINT16_MAX ? 0 : best_line;
}
