#pragma once

/* Copies an interpreter's contexts, and lists those that caller() counts as frames. */

#include "libcore/unwind/runtimes/perl/perl.h"

enum perl_call_kind { PERL_CALL_MAIN, PERL_CALL_SUB, PERL_CALL_EVAL, PERL_CALL_EVAL_BLOCK };

struct perl_call {
    enum perl_call_kind kind; /* a format is a sub, and a file that is required is an eval */
    /* Its code is this sub's, or else the tree of this root. An eval block has that around it. */
    uint64_t cv, root;
    uint64_t cop;           /* its current statement */
    uint64_t op;            /* the innermost frame's current op; in others, the one to return to */
    bool is_entered_from_c; /* by one of perl.h's entry functions, or by XS code */
    /* Its statement is not its own: Perl makes one up for BEGIN, and a thread has its creator's. */
    bool has_foreign_cop;
};

struct perl_calls {
    VEC(struct perl_call) calls; /* innermost first */
    bool is_cut;
};

void perl_read_contexts(struct runtime *runtime, uint64_t interpreter, struct perl_calls *out);
