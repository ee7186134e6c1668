#pragma once

/* Compresses bytes into one zstd frame, with its size and a checksum, and back. */

#include "libcore/base/buffer.h"

/* The most that a frame may unpack to; one that claims more is refused unread. */
enum { MAX_UNPACKED_SIZE = 256 << 20 };

/* All append to `out`. */
void pack(struct buffer *out, const void *bytes, size_t size);
/* For files that other programs read, such as pprof. */
void pack_gzip(struct buffer *out, const void *bytes, size_t size);
/* False if the frame is damaged or too large. */
bool unpack(struct buffer *out, const void *frame, size_t size);
