#pragma once

/* What one process has mapped, as of the event that is being worked on. */

#include "libcore/base/vec.h"
#include "libcore/linux/proc/region.h"
#include "libcore/linux/registers.h"

struct code_range {
    uint64_t start, end;
    uint64_t load_address;
    struct code_module *module; /* see unwind/code_module.h */
    bool may_be_jit;            /* it comes from no ELF file */
};

/* Zero is an empty one. */
struct code_map {
    VEC(struct code_range) ranges; /* ascending, and never overlapping */
    struct memory fileless;        /* optional: reads code that has no file */
};

enum mapping_kind { MAPPING_ANONYMOUS, MAPPING_STACK, MAPPING_FILE, MAPPING_KERNEL };

struct mapping {
    uint64_t start, end;
    uint32_t label; /* of its path */
    uint8_t kind, protection;
    bool is_shared;
};

/* Zero is an empty one. */
struct address_space {
    struct code_map code;
    VEC(struct mapping) mappings; /* of code and data, in the same order, if they are kept */
    bool has_memory;              /* a kernel thread has none */
    bool is_compat;               /* it is that of a 32-bit program */
};

void address_space_free(struct address_space *space);
/* Replaces all that it has mapped with a copy of `origin`'s, or with nothing if that is NULL. */
void address_space_assign(struct address_space *space, const struct address_space *origin);

/* Each of these two gives NULL if there is none. */
const struct code_range *code_map_find(const struct code_map *map, uint64_t address);
/* An address just below the main stack counts as in it, since the stack grows by faults there. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

enum mapping_kind mapping_kind_of(const struct region *region);
/* After an mremap, which perf events do not report. */
void address_space_remap(struct address_space *space, uint64_t old_start, uint64_t start,
                         uint64_t size);
