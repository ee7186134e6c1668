#include "libcore/record/packed.h"

#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

enum { LEVEL = 3, WINDOW_BITS = 17, UNPACK_STEP = 1 << 17 };

void pack(struct buffer *out, const void *bytes, size_t size)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        abort();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_BITS);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
    const size_t room = ZSTD_compressBound(size);
    const size_t used = ZSTD_compress2(context, buffer_reserve(out, room), room, bytes, size);
    ZSTD_freeCCtx(context);
    /* With that much room, only memory can have run out. */
    if (ZSTD_isError(used))
        abort();
    out->size += used;
}

void pack_gzip(struct buffer *out, const void *bytes, size_t size)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8, STEP = 1 << 20 };
    z_stream stream = {.next_in = (Bytef *)bytes};
    if (deflateInit2(&stream, LEVEL, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    for (int result = Z_OK; result == Z_OK; out->size += STEP - stream.avail_out) {
        stream.avail_in = (uInt)MIN(size - stream.total_in, STEP);
        stream.next_out = (Bytef *)buffer_reserve(out, STEP);
        stream.avail_out = STEP;
        result = deflate(&stream, size - stream.total_in > STEP ? Z_NO_FLUSH : Z_FINISH);
    }
    deflateEnd(&stream);
}

/* A piece at a time, so that memory follows what the frame holds and not what it claims. */
bool unpack(struct buffer *out, const void *frame, size_t size)
{
    if (ZSTD_getFrameContentSize(frame, size) > MAX_UNPACKED_SIZE)
        return false;
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        abort();
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, WINDOW_BITS);
    const size_t limit = out->size + MAX_UNPACKED_SIZE;
    ZSTD_inBuffer input = {frame, size, 0};
    size_t left;
    for (bool progressed = true; progressed;) {
        ZSTD_outBuffer output = {buffer_reserve(out, UNPACK_STEP), UNPACK_STEP, 0};
        left = ZSTD_decompressStream(context, &output, &input);
        out->size += output.pos;
        progressed = left && !ZSTD_isError(left) && output.pos && out->size <= limit;
    }
    ZSTD_freeDCtx(context);
    return left == 0 && input.pos == size;
}
