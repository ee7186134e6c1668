#pragma once

/* Names HotSpot's classes and methods as jstack does, and finds the line of a bytecode. */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/java/compressed_stream.h"

struct jvm;

struct method {
    char *name, *file;
    uint64_t code, code_size; /* of its bytecode */
    bool is_native;
    uint64_t checked_epoch;
    int64_t first_seen_ns; /* under this name */
    struct buffer line_table;
    struct map frames; /* by bytecode index: the number of its location, plus 1 */
    size_t bytes;      /* that all this takes */
};

/* The Method at an address, or NULL if there is none. It is valid until the next call. */
struct method *method_at(struct jvm *jvm, uint64_t address);
void method_free(void *method);

enum { UNKNOWN_BCI = UINT16_MAX };

struct frame method_frame(struct jvm *jvm, struct method *method, uint32_t bci);

/* Appends a name such as "java.util.Map$Entry". */
bool class_add_name(const struct jvm *jvm, uint64_t klass, struct buffer *out);
/* Appends the text at an index of a ConstantPool. */
bool constant_add_text(const struct jvm *jvm, uint64_t pool, uint64_t index, struct buffer *out);
struct compressed_stream jvm_stream(const struct jvm *jvm, const void *bytes, size_t size);
