#include "libcore/unwind/runtimes/python/code.h"

#include "libcore/unwind/runtimes/python/code_tables.h"
#include "libcore/unwind/runtimes/python/objects.h"

enum { CODE_UNIT = 2, MAX_BYTECODE_SIZE = 1 << 28, MAX_SLOTS = 1 << 20, MAX_SIGN_SIZE = 256 };
enum { USUAL_CACHE_BYTES = 32 << 20, MAX_CACHE_BYTES = 2 * USUAL_CACHE_BYTES };

static void free_code(void *pointer)
{
    struct python_code *code = pointer;
    buffer_free(&code->name);
    buffer_free(&code->file);
    buffer_free(&code->line_table);
    map_free_with(&code->lines, free);
    free(code);
}

void python_free_codes(struct python *python)
{
    map_free_with(&python->codes.by_address, free_code);
    python->codes.bytes = 0;
}

void python_trim_codes(struct python *python)
{
    if (python->codes.bytes > USUAL_CACHE_BYTES)
        python_free_codes(python);
}

static bool read_header(struct python *python, uint64_t address, struct python_copy *header)
{
    const struct python_layout *layout = &python->layout;
    if (address % PYTHON_WORD ||
        !runtime_read_cached(python->memory, address, header,
                             MIN(layout->code.header_size, sizeof *header)))
        return false;
    const uint64_t type = python_field(header, layout->object.type, PYTHON_WORD);
    if (!python->codes.type && (type == runtime_find_export(python->runtime, "PyCode_Type") ||
                                strcmp(python_type_name(python, type).text, "code") == 0))
        python->codes.type = type;
    return type && type == python->codes.type;
}

static void parse_sizes(struct python *python, const struct python_copy *header,
                        struct python_code *code)
{
    const struct python_layout *layout = &python->layout;
    code->first_line = (int32_t)python_field(header, layout->code.first_line, sizeof(int32_t));
    code->stack_size = (uint32_t)python_field(header, layout->code.stack_size, sizeof(int32_t));
    if (!python_is_from(python, 11)) {
        const uint64_t bytes = python_field(header, layout->code.bytecode, PYTHON_WORD);
        code->bytecode = bytes + layout->bytes_data;
        code->bytecode_size = runtime_word(python->memory, bytes + layout->object.length);
        return;
    }
    code->bytecode = code->address + layout->code.bytecode;
    code->bytecode_size = python_field(header, layout->object.length, PYTHON_WORD) * CODE_UNIT;
    code->body_offset =
        python_field(header, layout->code.first_traceable, sizeof(int32_t)) * CODE_UNIT;
    code->exception_table = python_field(header, layout->code.exception_table, PYTHON_WORD);
    code->local_count = (uint32_t)python_field(header, layout->code.local_count, sizeof(int32_t));
}

/* The first sign is the part of the header that never changes. Name, file and lines follow. */
static bool note_signs(struct python *python, struct python_code *code)
{
    const struct python_layout *layout = &python->layout;
    code->signs[0] = (struct range){code->address + layout->code.stack_size,
                                    code->address + layout->code.line_table + PYTHON_WORD};
    for (size_t i = 0; i < PYTHON_CODE_SIGNS; i++) {
        struct range *sign = &code->signs[i];
        char bytes[MAX_SIGN_SIZE];
        const size_t size = MIN(sign->end - sign->start, sizeof bytes);
        sign->start = sign->end - size;
        if (!runtime_read_cached(python->memory, sign->start, bytes, size))
            return false;
        code->hashes[i] = hash_bytes(bytes, size);
    }
    return true;
}

static bool read_code(struct python *python, const struct python_copy *header,
                      struct python_code *code)
{
    const struct python_layout *layout = &python->layout;
    code->name.size = code->file.size = code->line_table.size = 0;
    map_free_with(&code->lines, free);
    parse_sizes(python, header, code);
    const uint64_t lines = python_field(header, layout->code.line_table, PYTHON_WORD);
    python_read_bytes(python, lines, &code->line_table);
    code->signs[3] =
        (struct range){lines + layout->object.length,
                       lines + MIN(layout->bytes_data + code->line_table.size, MAX_SIGN_SIZE)};
    return code->bytecode_size <= MAX_BYTECODE_SIZE && code->stack_size <= MAX_SLOTS &&
           code->local_count <= MAX_SLOTS &&
           python_read_string(python, python_field(header, layout->code.name, PYTHON_WORD),
                              &code->name, &code->signs[1]) &&
           python_read_string(python, python_field(header, layout->code.file, PYTHON_WORD),
                              &code->file, &code->signs[2]) &&
           note_signs(python, code);
}

struct python_code *python_find_code(struct python *python, uint64_t address)
{
    struct python_code *code = map_get(&python->codes.by_address, address);
    struct python_copy header = {0};
    if (code && code->is_known)
        return code;
    if (!address || python->codes.bytes > MAX_CACHE_BYTES || !read_header(python, address, &header))
        return NULL;
    if (!code)
        code = map_put(&python->codes.by_address, address)->pointer =
            NEW(struct python_code, .address = address);
    code->is_known = read_code(python, &header, code);
    code->checked = python->memory->generation;
    python->codes.bytes += sizeof *code + code->name.size + code->file.size + code->line_table.size;
    return code->is_known ? code : NULL;
}

/* From 3.12 on the first has co_version, which no other code object of the same process shares. */
static size_t count_needed_signs(struct python *python)
{
    python->codes.may_be_of_forks |= python->memory->event_copies.count > 0;
    return python_is_from(python, 12) && !python->codes.may_be_of_forks ? 1 : PYTHON_CODE_SIGNS;
}

bool python_check_codes(struct python *python, const python_code_list *codes)
{
    AUTO_VEC python_code_list due = {0};
    vec_each (code, codes) {
        if ((*code)->checked != python->memory->generation)
            vec_push(&due, *code);
        (*code)->checked = python->memory->generation;
    }
    const size_t signs = count_needed_signs(python), count = due.count * signs;
    AUTO_FREE struct read_request *requests = alloc_resize(NULL, count + 1, sizeof *requests);
    AUTO_FREE char *bytes = alloc_resize(NULL, count + 1, MAX_SIGN_SIZE);
    for (size_t i = 0; i < count; i++) {
        const struct range sign = due.items[i / signs]->signs[i % signs];
        requests[i] = (struct read_request){
            .address = sign.start, .out = bytes + i * MAX_SIGN_SIZE, .size = sign.end - sign.start};
    }
    runtime_read_many(python->memory, requests, count);
    for (size_t i = 0; i < count; i++) {
        struct python_code *code = due.items[i / signs];
        if (!requests[i].is_done ||
            hash_bytes(requests[i].out, requests[i].size) != code->hashes[i % signs])
            code->is_known = false;
    }
    return !vec_any(code, codes, !(*code)->is_known);
}

struct python_place *python_code_place(struct python *python, struct python_code *code,
                                       int64_t offset)
{
    struct python_place *known = map_get(&code->lines, (uint64_t)offset);
    if (known)
        return known;
    const enum python_line_format format = python_is_from(python, 11)   ? PYTHON_LOCATION_TABLE
                                           : python_is_from(python, 10) ? PYTHON_LINE_TABLE
                                                                        : PYTHON_LNOTAB;
    const struct python_line line =
        offset < 0
            ? (struct python_line){.number = (unsigned)MAX(code->first_line, 0)}
            : python_find_line(format, bytes_of(code->line_table.data, code->line_table.size),
                               code->first_line, (uint64_t)offset);
    const struct python_place place = {.frame =
                                           runtime_frame(python->runtime, buffer_text(&code->name),
                                                         buffer_text(&code->file), line.number),
                                       .line = line.number,
                                       .offsets = {line.start, MIN(line.end, code->bytecode_size)}};
    python->codes.bytes += sizeof place + 2 * sizeof(struct map_slot);
    return map_put(&code->lines, (uint64_t)offset)->pointer = alloc_copy(&place, sizeof place);
}

static bool ends_with_part(struct buffer *text, char separator, const char *end)
{
    const size_t length = strlen(end);
    return text->size >= length && strcmp(buffer_text(text) + text->size - length, end) == 0 &&
           (text->size == length || text->data[text->size - length - 1] == separator);
}

bool python_code_is(struct python_code *code, const char *file, const char *function)
{
    return ends_with_part(&code->name, '.', function) && ends_with_part(&code->file, '/', file);
}
