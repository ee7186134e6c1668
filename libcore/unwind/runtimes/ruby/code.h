#pragma once

/*
 * What a control frame runs: an instruction sequence (iseq) of Ruby code, or a method in C.
 *
 * Both are cached by address, and the GC reuses addresses. So an entry is compared with the process
 * again: each time if such code comes and goes, as that of `eval` does, and otherwise ten times a
 * second. What a tracer has copied costs no system call, and is read anew each time, into entries
 * of its own. Entries and their texts stay valid until the next ruby_code_begin().
 */

#include "libcore/unwind/runtimes/ruby/ruby.h"

struct ruby_check {
    uint64_t generation; /* of the runtime's memory */
    int64_t time_ns;
};

/* Has no padding, so that it compares as bytes. */
struct ruby_iseq_body {
    uint64_t type, encoded, size, pathobj, label, parent, local;
    uint64_t insns_info, insns_info_size, succ_index_table, call_data, call_count, builtin_attrs;
};

struct ruby_iseq {
    struct ruby_iseq_body body;
    const char *label; /* such as "block in checkout"; NULL if the iseq could not be read */
    const char *file;
    const char *local_label; /* of the method, class or file that it is in: "checkout" */
    unsigned block_levels;   /* between it and that */
    bool is_in_method, is_transient;
    struct map positions; /* by pc */
    struct ruby_check check;
};

/* An instruction of an iseq. */
struct ruby_position {
    bool is_known;
    bool is_return; /* it leaves the frame */
    unsigned line;
    /* These are set if it is a call or a `yield`: */
    uint64_t call_data;
    uint64_t called_id;  /* 0 for `yield` */
    uint64_t block_iseq; /* the block that is written after it, or 0 */
};

struct ruby_method {
    uint64_t def, called_id, owner;
    uint32_t type;
    uint64_t iseq, function;  /* whichever its type has */
    const char *name;         /* the original one, for an alias; NULL if it could not be read */
    const char *class_prefix; /* "Cart#", "Cart." or "" */
    struct ruby_check check;
};

/* Begins a round of reading. */
void ruby_code_begin(struct ruby *ruby);
void ruby_code_free(struct ruby *ruby);

/* The iseq that a frame with this `pc` runs, or NULL. */
struct ruby_iseq *ruby_find_iseq(struct ruby *ruby, uint64_t address, uint64_t pc);
/* The instruction that ends at `pc`. */
struct ruby_position ruby_find_position(struct ruby *ruby, struct ruby_iseq *iseq, uint64_t pc);

/* NULL if that is no method entry. */
const struct ruby_method *ruby_find_method(struct ruby *ruby, uint64_t address);
/* The method that a call went to last, by its inline cache; or NULL. */
const struct ruby_method *ruby_last_callee(struct ruby *ruby, const struct ruby_position *call);
