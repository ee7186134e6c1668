#pragma once

/* Decodes HotSpot's compressed streams of numbers, and the line tables that are made of them. */

#include "libcore/base/varint.h"

struct compressed_stream {
    struct bytes bytes;
    bool excludes_zero; /* from Java 20 on, no byte of a number is 0 */
};

/* A number in the UNSIGNED5 coding, which has up to five bytes. */
uint32_t compressed_stream_read(struct compressed_stream *stream);

/* The line of a bytecode index, as HotSpot picks it. 0 if there is none or the table is damaged. */
unsigned line_number_from_bci(struct compressed_stream table, uint32_t bci);
