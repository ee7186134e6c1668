#pragma once

/*
 * Where V8 keeps the fields that we read.
 *
 * Most of that is in the v8dbg_* constants, which V8 exports for debuggers
 * (tools/gen-postmortem-metadata.py). What they leave out is known for each
 * version. Nothing that is read by such an offset is believed by itself: a field has to lead to an
 * object of the right instance type, or agree with another. Paths in this folder's comments are
 * V8's.
 */

#include "libcore/base/error.h"
#include "libcore/symbol/image.h"

/* A bytecode's operands have 1, 2 or 4 bytes each, by its prefix. */
enum { V8_OPERAND_SCALES = 3 };

/* The size of each bytecode at each scale, without its prefix, as a letter: 'a' is 1. */
struct v8_bytecode_sizes {
    int major, minor;
    const char *letters[V8_OPERAND_SCALES];
};

/* All but the types, kinds, registers and indexes are offsets in bytes. */
struct v8_layout {
    const struct v8_bytecode_sizes *bytecode_sizes;
    bool has_breakable_bit; /* in each entry of a source position table */

    struct {
        int bytecode_array, byte_array, trusted_byte_array, code, instruction_stream;
        int debug_info, function, interpreter_data, scope_info, script, shared, shared_wrapper;
    } type;
    struct {
        int receiver, function, bytecode_array, bytecode_offset; /* from the frame pointer */
        int builtin_exit_type, wasm_type, js_to_wasm_type;
    } frame;
    struct {
        int function, bytecode_array, bytecode_offset;
    } registers;
    struct {
        int instance_type, size_in_words, first_property, prototype;
    } map;
    int object_properties, function_shared, function_prototype;
    struct {
        int data, name_or_scope_info, script;
    } shared;
    struct {
        int local_count_index, first_local_index, function_type;
    } scope_info;
    struct {
        int source, name, source_url;
    } script;
    struct {
        int positions, data;
    } bytecode;
    struct {
        int header_size; /* of the object that holds the instructions */
        int data, positions, flags, instruction_size;
        int instruction_start; /* 0 if the Code holds them itself */
        int baseline_kind, regexp_kind;
        int safepoint_length; /* in the safepoint table */
    } code;
    struct {
        int literals_index, inlining_positions_index;
        /* A digit for each opcode of a translation. Only where Maglev records no positions. */
        const char *operand_counts;
    } deoptimization;
};

bool v8_describes_itself(struct image *image);
/* Fails with ERROR_UNFIT. */
bool v8_layout_read(const struct image *image, struct v8_layout *layout, struct error *error);
