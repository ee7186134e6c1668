#pragma once

/*
 * Where one version of PHP keeps what we read: offsets in bytes, and constants, by PHP's own names.
 * make-layouts generates layouts.c from fields.in. A constant that a version lacks is 0.
 */

#include "libcore/base/macros.h"

struct php_layout {
    uint32_t module_api; /* such as 20220829 */
    struct {
        uint16_t data;
    } hash_table;
    struct {
        uint16_t zend_api, zend_debug;
    } module;
    struct {
        uint16_t vm_stack_top, vm_stack_end, vm_stack, current_execute_data;
        uint16_t exception_op, opline_before_exception;
    } globals;
    struct {
        uint16_t size, opline, call, func, object, call_info, num_args, prev;
    } execute_data;
    struct {
        uint32_t has_this, code, top, allocated, generator;
    } call_info;
    struct {
        uint16_t type, name, scope, num_args, temporaries;
        uint16_t last_var, last, opcodes, filename; /* only of user code */
        uint8_t internal_type, user_type, eval_type;
        bool internal_has_temporaries;
    } function;
    struct {
        uint16_t size, op2, extended_value, lineno, opcode, op2_type;
        uint8_t is_const;
    } op;
    struct {
        uint8_t init_named[5]; /* if their second operand is constant, it is the callee's name */
        uint8_t init_other[4];
        uint8_t do_call[5];
        uint8_t include_or_eval, first_frameless, last_frameless;
    } opcodes;
    struct {
        uint8_t eval, include, include_once, require, require_once;
    } include_kinds;
    struct {
        uint16_t type_info, length, value;
        uint8_t type, type_mask;
    } string;
    struct {
        uint16_t execute_data, parent;
    } generator;
    uint16_t class_name, zval_size;
};

extern const struct php_layout php_layouts[];
extern const size_t php_layout_count;
