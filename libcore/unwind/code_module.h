#pragma once

/* Where a process has code, and from which files. It belongs to one thread. */

#include "libcore/symbol/arch.h"
#include "libcore/symbol/cfi.h"

struct code_module {
    uint32_t number;
    struct module module;
    struct image *image; /* NULL if the file cannot be had */
    uint64_t device, inode;
    struct map rules;     /* offset to struct cfi_rule, or to NULL where there is none */
    struct map epilogues; /* by address, each plus 1 */
};

struct code_range {
    uint64_t start, end;
    uint64_t load_address;
    struct code_module *module;
};

/* Zero is an empty one. */
struct code_map {
    VEC(struct code_module *) modules;
    VEC(struct code_range) ranges; /* ascending, and never overlapping */
    struct memory fileless;        /* optional: reads code that has no file */
};

void code_map_free(struct code_map *map);

/* The module that an earlier mapping of the same file made, or NULL. */
struct code_module *code_map_find_module(const struct code_map *map, const struct region *region);
/* Makes a module of a region's file. It takes over `fd`, which is -1 if there is none. */
struct code_module *code_map_add_module(struct code_map *map, const struct region *region, int fd);
/* Notes an executable region, in place of whatever was there. */
void code_map_add_range(struct code_map *map, const struct region *region,
                        struct code_module *module);
/* After an exec. The modules stay, since stacks refer to them. */
void code_map_forget_ranges(struct code_map *map);

const struct code_range *code_map_find(const struct code_map *map, uint64_t address);
bool code_map_has_fileless(const struct code_map *map);
/* Whether the code at an address is 32-bit. */
bool code_map_is_compat(const struct code_map *map, uint64_t address);
/* How the code without a file at a return address leaves its frame, if it does so at once. */
enum epilogue code_map_epilogue(const struct code_map *map, const struct code_range *range,
                                uint64_t address);
/* The unwind rule for an address in a range, or NULL. Each is parsed once. */
const struct cfi_rule *code_range_rule(const struct code_range *range, uint64_t address,
                                       const struct abi *abi);
