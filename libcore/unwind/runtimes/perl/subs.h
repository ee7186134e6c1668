#pragma once

/* Perl's subs, and their names as caller() gives them. */

#include "libcore/unwind/runtimes/perl/perl.h"

struct perl_sub {
    uint64_t root, file, stash;
    uint64_t name; /* a glob, or a string if the sub has CVf_NAMED */
    uint32_t flags;
};

/* False if there is no sub or format at the address. */
bool perl_read_sub(struct runtime *runtime, uint64_t cv, struct perl_sub *out);
/* Appends a name such as "main::checkout" or "Shop::__ANON__". */
bool perl_name_sub(struct runtime *runtime, const struct perl_sub *sub, struct buffer *out);
