#include "libcore/record/recording.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>

#include "libcore/record/packed.h"

/* The line ends and the top bit show up a transfer in text mode. */
static const char magic[12] = "\x89"
                              "AUSCULT\r\n\x1a\n";

/* A size is followed by its complement, which tells a damaged size from a file that was cut. */
enum { WORD_SIZE = 4, HEADER_SIZE = sizeof magic + WORD_SIZE, CHUNK_HEADER_SIZE = 2 * WORD_SIZE };

static void add_word(struct buffer *out, uint32_t word)
{
    word = htole32(word);
    buffer_add(out, &word, sizeof word);
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

void recording_add_header(struct buffer *out)
{
    buffer_add(out, magic, sizeof magic);
    add_word(out, RECORDING_VERSION);
}

void recording_add_record(struct buffer *contents, unsigned kind, const void *bytes, size_t size)
{
    varint_add(contents, kind);
    varint_add(contents, size);
    buffer_add(contents, bytes, size);
}

bool recording_take_record(struct bytes *bytes, struct record *record)
{
    record->kind = varint_take(bytes);
    record->size = varint_take(bytes);
    record->bytes = bytes_take(bytes, record->size);
    return !bytes->damaged;
}

void recording_add_chunk(struct buffer *out, const struct buffer *contents)
{
    AUTO_BUFFER struct buffer frame = {0};
    pack(&frame, contents->data, contents->size);
    add_word(out, (uint32_t)frame.size);
    add_word(out, ~(uint32_t)frame.size);
    buffer_add(out, frame.data, frame.size);
}

void recording_parser_free(struct recording_parser *parser)
{
    buffer_free(&parser->input);
    buffer_free(&parser->contents);
}

void recording_parser_feed(struct recording_parser *parser, const void *bytes, size_t size)
{
    if (parser->input_used)
        buffer_consume(&parser->input, parser->input_used);
    parser->input_used = 0;
    buffer_add(&parser->input, bytes, size);
}

static void advance(struct recording_parser *parser, size_t size)
{
    assert(parser->input_used + size <= parser->input.size);
    parser->input_used += size;
    parser->position += size;
}

static enum parsed report_damage(const struct recording_parser *parser, struct error *error)
{
    error_set(error, ERROR_FAILED, "%s is damaged at byte %" PRIu64 "; what came before is sound",
              parser->name, parser->position);
    return PARSED_DAMAGE;
}

static enum parsed parse_header(struct recording_parser *parser, struct error *error)
{
    const char *bytes = buffer_text(&parser->input);
    if (memcmp(bytes, magic, MIN(parser->input.size, sizeof magic)) != 0) {
        error_set(error, ERROR_FAILED, "%s is not a recording; make one with --record",
                  parser->name);
        return PARSED_DAMAGE;
    }
    if (parser->input.size < HEADER_SIZE)
        return PARSED_ALL;
    const uint32_t version = word_at(bytes + sizeof magic);
    if (version == 0)
        return report_damage(parser, error);
    if (version > RECORDING_VERSION) {
        error_set(error, ERROR_FAILED,
                  "%s has format version %" PRIu32 ", and this reads up to %d; use a newer Auscult",
                  parser->name, version, RECORDING_VERSION);
        return PARSED_DAMAGE;
    }
    parser->has_header = true;
    advance(parser, HEADER_SIZE);
    return PARSED_RECORD;
}

/*
 * After a crash, a file system may leave zeros in place of the last writes. If a bad chunk has them
 * from its last byte to the end of the input, it is a cut, unless something else still follows.
 */
static enum parsed classify_bad_chunk(struct recording_parser *parser, size_t size,
                                      struct error *error)
{
    const size_t end = parser->input_used + size;
    for (size_t i = end - 1; i < parser->input.size; i++)
        if (parser->input.data[i])
            return report_damage(parser, error);
    parser->input.size = end;
    parser->contents.size = parser->contents_used = 0;
    return PARSED_ALL;
}

static enum parsed parse_chunk(struct recording_parser *parser, struct error *error)
{
    const char *bytes = buffer_text(&parser->input) + parser->input_used;
    const size_t available = parser->input.size - parser->input_used;
    if (available < CHUNK_HEADER_SIZE)
        return PARSED_ALL;
    const uint32_t size = word_at(bytes);
    if (size != ~word_at(bytes + WORD_SIZE) || size > MAX_UNPACKED_SIZE)
        return classify_bad_chunk(parser, CHUNK_HEADER_SIZE, error);
    if (available - CHUNK_HEADER_SIZE < size)
        return PARSED_ALL;
    parser->contents.size = parser->contents_used = 0;
    if (!unpack(&parser->contents, bytes + CHUNK_HEADER_SIZE, size))
        return classify_bad_chunk(parser, CHUNK_HEADER_SIZE + size, error);
    advance(parser, CHUNK_HEADER_SIZE + size);
    return PARSED_RECORD;
}

enum parsed recording_parser_next(struct recording_parser *parser, struct record *record,
                                  struct error *error)
{
    enum parsed result = parser->has_header ? PARSED_RECORD : parse_header(parser, error);
    while (result == PARSED_RECORD && parser->contents_used == parser->contents.size)
        result = parse_chunk(parser, error);
    if (result != PARSED_RECORD)
        return result;

    struct bytes bytes = bytes_of(parser->contents.data + parser->contents_used,
                                  parser->contents.size - parser->contents_used);
    if (!recording_take_record(&bytes, record))
        return report_damage(parser, error);
    parser->contents_used = (size_t)(bytes.next - parser->contents.data);
    parser->has_ended = record->kind == RECORD_END;
    return PARSED_RECORD;
}
