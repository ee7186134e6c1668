#pragma once

/*
 * Where one version of CPython keeps the fields that we read. `make-layouts` takes them from each
 * version's headers; fields.in names the member of CPython's that each one stands for.
 *
 * From 3.13 on, the interpreter describes many fields itself, in the _Py_DebugOffsets at the start
 * of _PyRuntime. Those values replace the table's, since a patch release may move such fields.
 */

#include "libcore/base/error.h"
#include "libcore/symbol/image.h"

/* Each member is an offset in bytes unless its name says otherwise, and 0 if a version lacks it. */
struct python_layout {
    struct {
        uint32_t interpreters, gil;
    } runtime;
    struct {
        uint32_t next, threads, modules, gil;
    } interpreter;
    struct {
        uint32_t holder, locked, conditions;
    } gil;
    struct {
        uint32_t next, interpreter, frame, cframe, ident, native_id;
        uint32_t chunk; /* the top and the limit of the data stack follow it */
    } thread;
    struct {
        uint32_t frame, previous;
    } cframe;
    struct {
        uint32_t previous, data;
    } chunk;
    struct {
        uint32_t previous, code, instruction, stack_top, slots, header_size;
        uint32_t state, value_stack, block_count, blocks, block_size, block_level; /* up to 3.10 */
        uint32_t owner, is_entry, tlbc_index;
    } frame;
    struct {
        uint32_t name, file, first_line, line_table, exception_table, bytecode, tlbc;
        uint32_t stack_size, local_count, first_traceable, header_size;
    } code;
    struct {
        uint32_t frame, state, executing_state, awaited_depth;
    } generator;
    struct {
        uint32_t type, length, header_size;
        uint32_t dict_before, values_before; /* how far before the object these pointers lie */
    } object;
    struct {
        uint32_t name, flags, base, basic_size, dict_offset, cached_keys;
        uint32_t managed_dict_flag, inline_values_flag;
    } type;
    struct {
        uint32_t length, state, kind_shift, ascii_size, compact_size;
    } string;
    struct {
        uint32_t used, keys, values, first_value;
    } dict;
    struct {
        uint32_t size, log2_index_bytes, kind, count, indices;
    } keys;
    struct {
        uint32_t mask, table;
    } set;
    struct {
        uint32_t definition, self;
    } builtin;
    uint32_t bytes_data, weakref_object, method_self;
};

/* As in PY_VERSION_HEX. */
#define PYTHON_VERSION(minor, micro) (3U << 24 | (minor) << 16 | (micro) << 8)

/* `version` gets no micro version before 3.11. The error is ERROR_UNFIT. */
bool python_find_layout(const struct image *image, uint32_t *version, struct python_layout *layout,
                        struct error *error);
