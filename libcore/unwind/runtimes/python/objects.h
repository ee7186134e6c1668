#pragma once

/*
 * Reads Python's ordinary objects. Each function checks the type of the object that it is given,
 * which may be 0 or garbage, and gives 0 or false if that does not fit.
 */

#include "libcore/unwind/runtimes/python/python.h"

struct python_name {
    char text[RUNTIME_NAME_SIZE];
};

uint64_t python_type_of(struct python *python, uint64_t object);
/* Its tp_name, such as "_thread.lock"; or empty. */
struct python_name python_type_name(struct python *python, uint64_t type);
/* Whether its very type has that name. */
bool python_has_type(struct python *python, uint64_t object, const char *name);
/* The same for its type or one of that type's bases. */
bool python_is_instance(struct python *python, uint64_t object, const char *name);

/* Appends a str as UTF-8. `extent`, unless NULL, gets where its length and its characters lie. */
bool python_read_string(struct python *python, uint64_t string, struct buffer *out,
                        struct range *extent);
/* Replaces `out` with a bytes object's contents. */
bool python_read_bytes(struct python *python, uint64_t bytes, struct buffer *out);

/* An int that is not negative, and has 64 bits at most. */
uint64_t python_read_number(struct python *python, uint64_t number);

/* A dict's value for an int below 2^61, whose hash is the int itself. */
uint64_t python_item_of_number(struct python *python, uint64_t dict, uint64_t number);
/* An attribute of the instance itself, or a variable of a module. */
uint64_t python_attribute(struct python *python, uint64_t object, const char *name);
uint64_t python_find_global(struct python *python, uint64_t interpreter, const char *module,
                            const char *name, struct python_global *known);
/* Appends the members of a set. */
void python_list_set(struct python *python, uint64_t set, python_addresses *members);
