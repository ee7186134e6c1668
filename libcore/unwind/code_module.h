#pragma once

/* One file of code, or all of a process's code that has no file, with its parsed unwind rules. */

#include "libcore/base/map.h"
#include "libcore/process/address_space.h"
#include "libcore/record/stack.h"
#include "libcore/symbol/arch.h"
#include "libcore/symbol/cfi.h"

struct code_module {
    uint32_t number;
    struct module module;
    struct image *image; /* NULL if the file cannot be had */
    uint64_t device, inode;
    const struct runtime_kind *runtime_kind; /* of the language runtime in it, or NULL */
    struct map rules;     /* offset to struct cfi_rule, or to NULL where there is none */
    struct map epilogues; /* by address, each plus 1 */
};

/* Makes a module of a region's file. It takes over `fd`, which is -1 if there is none. */
struct code_module *code_module_new(uint32_t number, const struct region *region, int fd);
void code_module_free(struct code_module *module);
bool code_module_is_of(const struct code_module *module, const struct region *region);
/* Where an executable region puts it. */
struct code_range code_module_range(struct code_module *module, const struct region *region);

/* Whether the code at an address is 32-bit. */
bool code_map_is_compat(const struct code_map *map, uint64_t address);
/* How the code without a file at a return address leaves its frame, if it does so at once. */
enum epilogue code_map_epilogue(const struct code_map *map, const struct code_range *range,
                                uint64_t address);
/* The unwind rule for an address in a range, or NULL. Each is parsed once. */
const struct cfi_rule *code_range_rule(const struct code_range *range, uint64_t address,
                                       const struct abi *abi);
