#pragma once

/*
 * The layout of the memfd in which probe's library counts calls. It is an array of cells that all
 * the command's processes share, and it outlives them. A cell's parent comes before it.
 */

#include <limits.h>
#include <stdint.h>

#define CELLS_LIBRARY "libauscult-calls.so"
#define CELLS_VARIABLE "AUSCULT_CALLS"
#define CELLS_NAME "auscult-calls"

enum cell_kind { CELL_UNUSED, CELL_THREAD, CELL_CALL, CELL_MODULE };

struct call_cell {
    uint32_t kind, parent;
    uint32_t first_child, next;
    union {
        struct {
            uint64_t used, lost, cost_ns;
            uint64_t has_stack_switches; /* that the library could not follow */
        } head;                          /* the first */
        struct {
            int32_t pid, tid;
            char name[16];
        } thread;
        struct {
            uint64_t start, inode;
            uint32_t path_cells; /* that follow */
            uint32_t is_program;
        } module;
        /* A function, as called by one chain of others. */
        struct {
            uint64_t address, calls, self_ns, wait_ns;
            uint32_t module;
            /* Of its latest call: where the return address was, and the low halves of that and of
             * the hook's. */
            uint32_t slot_offset;
            uint64_t slot;
            uint32_t link, hook;
            uint32_t unloads; /* how many there had been when its module was last looked up */
        } call;
    };
};

enum { MAX_CELLS = 8000000 };
#define CELLS_SIZE (MAX_CELLS * sizeof(struct call_cell))
