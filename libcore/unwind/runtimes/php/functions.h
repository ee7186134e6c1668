#pragma once

/* PHP's functions, instructions and strings, which do not change while a frame uses them. */

#include "libcore/unwind/runtimes/php/php.h"

enum { PHP_NAME_SIZE = 1024 };

struct php_function {
    bool is_user;         /* or else it is internal, and has no file and no instructions */
    uint64_t name, scope; /* each may be 0 */
    uint64_t filename, opcodes;
    uint32_t opcode_count, parameters, variables, temporaries;
};

struct php_op {
    uint8_t opcode;
    uint32_t line, extended_value;
};

/* Each is false if there is no such thing at the address. */
bool php_read_function(struct runtime *runtime, uint64_t address, struct php_function *out);
bool php_read_op(struct runtime *runtime, const struct php_function *function, uint64_t address,
                 struct php_op *out);
/* Up to its first NUL, as PHP prints the name of an anonymous class. A long one is cut. */
bool php_read_string(struct runtime *runtime, uint64_t address, char out[PHP_NAME_SIZE]);

bool php_op_is_call(const struct php_layout *layout, struct php_op op);
/* The string with which the source names what the call at `opline` calls, or 0 if it does not. */
uint64_t php_find_callee_name(struct runtime *runtime, const struct php_function *function,
                              uint64_t opline);
