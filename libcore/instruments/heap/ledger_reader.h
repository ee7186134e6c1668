#pragma once

/*
 * The ledger of a process that runs under mallocdebug, with names for its stacks. It stops nothing.
 */

#include "libcore/instruments/heap/atlas.h"
#include "libcore/instruments/heap/model/logbook.h"

/* It is filled on a worker's thread, and may then be handed to another as a whole. */
struct ledger_reader {
    struct process_label process;
    struct atlas *atlas;
    struct region_map regions;
    struct logbook book;
    VEC(uint32_t) modules;      /* the symbolizer's number for each of the book's */
    struct read_result failure; /* of a read that blocked or was denied; none is tried after it */
};

struct ledger_reader *ledger_reader_new(const struct process_label *process);
void ledger_reader_free(struct ledger_reader *reader);

/* Reads the regions, and finds the ledger. If there is none, the book's address is left 0. */
bool ledger_reader_look(struct ledger_reader *reader, struct error *error);
/* The same, but there has to be one. Fails with ERROR_UNFIT if there is not. */
bool ledger_reader_open(struct ledger_reader *reader, struct error *error);
/* Takes in new stacks and their modules, and says whether every read has worked. */
bool ledger_reader_finish(struct ledger_reader *reader, struct error *error);

/* Puts the process before a sentence about "it", and returns false. */
bool process_fail_about(const struct process_label *process, struct error *error);
