#pragma once

/*
 * Finds the instructions at which a function ends, so that uprobes can report its returns.
 *
 * A uretprobe replaces the return address, which breaks exceptions and deep recursion. So the
 * function is disassembled, with the cold parts that the compiler has moved away, and each return
 * instruction and tail jump gets an ordinary uprobe. A uprobe on data or in the middle of an
 * instruction would corrupt the target, so whatever is in doubt is refused with a reason.
 *
 * A function that jumps back to its first instruction would hit its entry probe again. Such a jump
 * gets a probe too, as does the instruction after it if it is conditional, so that the pairing can
 * tell a loop from a new call.
 */

#include "libcore/symbol/instruction.h"
#include "libcore/symbol/symbols.h"

struct function_exit {
    enum exit_kind exit_kind; /* EXIT_NONE at the sites of a loop to the entry */
    uint64_t offset, target;  /* for EXIT_BY_TABLE_JUMP, `target` is where the pointer is */
    bool loops_back;
    char operand[64]; /* of EXIT_BY_COMPUTED */
};

struct function_exits {
    VEC(struct function_exit) items;
    bool loops_to_start;
};

/* Both return why the function cannot be probed safely, or NULL. */
const char *exits_check_entry(const struct image *image, uint64_t offset);
const char *exits_find(struct function_exits *exits, struct image *image,
                       struct symbol_table *symbols, struct code_extent function);
