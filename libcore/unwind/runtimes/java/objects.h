#pragma once

/*
 * Reads the few objects of the Java heap that describe threads and locks. The collector moves them
 * meanwhile, so the class is checked at each step. Each function gives 0 or false where that fails,
 * and takes 0 for an object, so that they can be chained.
 */

#include "libcore/base/buffer.h"

struct jvm;

enum java_field {
    STRING_VALUE,
    STRING_CODER,
    THREAD_NAME,
    THREAD_ID,
    THREAD_EETOP, /* its JavaThread */
    THREAD_STATUS,
    THREAD_HOLDER,
    THREAD_PARK_BLOCKER,
    HOLDER_STATUS,
    SYNCHRONIZER_OWNER,
    CONDITION_SYNCHRONIZER,
    SYNCHRONIZER_TAIL,
    NODE_PREVIOUS,
    NODE_THREAD,
    NODE_WAITER, /* the same, from Java 17 on */
    LONG_CONDITION_SYNCHRONIZER,
    LONG_SYNCHRONIZER_TAIL,
    LONG_NODE_PREVIOUS,
    LONG_NODE_WAITER,
    VIRTUAL_THREAD_CARRIER,
    VIRTUAL_THREAD_CONTINUATION,
    CONTINUATION_TAIL,
    CHUNK_PARENT,
    CHUNK_SP,
    CHUNK_BOTTOM,
    JAVA_FIELDS,
};

/* The classes of these fields are never unloaded, so each is looked up once. */
struct java_heap {
    struct known_field {
        uint64_t klass, offset;
    } fields[JAVA_FIELDS];
};

/* The object that a field of one of the VM's own structures refers to. */
uint64_t object_of_handle(const struct jvm *jvm, uint64_t field);

uint64_t object_class(const struct jvm *jvm, uint64_t object);
/* Where its fields end. */
uint64_t object_end(const struct jvm *jvm, uint64_t object);
/* Whether it is of the class that has the field, or of a subclass. */
bool object_has(struct jvm *jvm, uint64_t object, enum java_field field);
/* The object that the field refers to, or its number. */
uint64_t object_get(struct jvm *jvm, uint64_t object, enum java_field field);
/* Appends the start of a String. */
bool object_add_string(struct jvm *jvm, uint64_t string, size_t max_length, struct buffer *out);
