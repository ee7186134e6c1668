#pragma once

/*
 * The recording format, as auscult(5) describes it: a header, then compressed chunks of records.
 *
 * A chunk has a checksum and holds only whole records, so a file that was cut or damaged is good up
 * to the last whole chunk. The parser is fed bytes as they come, and tells a cut from damage.
 */

#include "libcore/base/error.h"
#include "libcore/base/varint.h"

enum { RECORDING_VERSION = 1 };

/* Says that the recording was closed in good order. Every other kind is an enum event_kind. */
enum { RECORD_END = 1 };

struct record {
    uint64_t kind; /* a reader skips those that it does not know */
    const char *bytes;
    size_t size;
};

/* No text file begins with this byte. */
#define RECORDING_FIRST_BYTE '\x89'

void recording_add_header(struct buffer *out);
/* Appends a record to the contents of a chunk. */
void recording_add_record(struct buffer *contents, unsigned kind, const void *bytes, size_t size);
/* Takes a record off the bytes. False, with them marked as damaged, if there is no whole one. */
bool recording_take_record(struct bytes *bytes, struct record *record);
void recording_add_chunk(struct buffer *out, const struct buffer *contents);

/* Set `name`, which is for messages, and zero the rest. */
struct recording_parser {
    const char *name;
    struct buffer input, contents;
    size_t input_used, contents_used;
    uint64_t position; /* in the file, of what is next to be parsed */
    bool has_header, has_ended;
};

void recording_parser_free(struct recording_parser *parser);
void recording_parser_feed(struct recording_parser *parser, const void *bytes, size_t size);

enum parsed { PARSED_RECORD, PARSED_ALL, PARSED_DAMAGE };

/* The record is valid until the next call. After PARSED_ALL, more input may bring more. */
enum parsed recording_parser_next(struct recording_parser *parser, struct record *record,
                                  struct error *error);
