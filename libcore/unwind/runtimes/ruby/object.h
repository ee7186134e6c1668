#pragma once

/* Reads Ruby's strings, arrays, symbols and wrapped C structures. Each checks the type first. */

#include "libcore/unwind/runtimes/ruby/ruby.h"

/* From symbol.c: `symbol_ids` is an array of arrays, with a string and a symbol for each ID. */
enum { RUBY_ID_ENTRY_UNIT = 512, RUBY_ID_ENTRY_SIZE = 2 };

/* The flags that tell an object's type, or 0 for nil, a small number and the like. */
uint64_t ruby_flags(struct ruby *ruby, uint64_t value);

/* Appends a string. False if it is none, is very long or has a NUL. */
bool ruby_read_string(struct ruby *ruby, uint64_t value, struct buffer *out);
/* A copy in `texts`, so that equal texts have one address. */
const char *ruby_intern(struct ruby *ruby, const struct buffer *text);
/* Both of those, or NULL. */
const char *ruby_string(struct ruby *ruby, uint64_t value);

/* An item of an array, or 0. */
uint64_t ruby_array_item(struct ruby *ruby, uint64_t value, uint64_t index);

/* The interned name of an ID, or NULL. */
const char *ruby_symbol(struct ruby *ruby, uint64_t id);
/* Whether an array is fit to be `symbol_ids`. */
bool ruby_is_symbol_table(struct ruby *ruby, uint64_t value);

/* The C structure that an object wraps, if its type has this name, such as "mutex". Otherwise 0. */
uint64_t ruby_typed_data(struct ruby *ruby, uint64_t value, const char *type_name);
