#pragma once

/* Reads the allocation log of a live process without stopping it, and names its stacks. */

#include "libcore/instruments/heap/model/parsed_log.h"
#include "libcore/instruments/heap/module_map.h"

/* It is filled on a worker's thread, and may then be handed to another as a whole. */
struct alloc_log_reader {
    struct process_label process;
    struct module_map *module_map;
    struct region_map regions;
    struct parsed_log parsed_log;
    VEC(uint32_t) modules;      /* the symbolizer's number for each of the parsed log's */
    struct read_result failure; /* of a read that blocked or was denied; none is tried after it */
};

struct alloc_log_reader *alloc_log_reader_new(const struct process_label *process);
void alloc_log_reader_free(struct alloc_log_reader *reader);

/* Reads the regions and finds the log. If there is none, the parsed log's address stays 0. */
bool alloc_log_reader_try_open(struct alloc_log_reader *reader, struct error *error);
/* The same, but there has to be one. Fails with ERROR_UNFIT if there is not. */
bool alloc_log_reader_open(struct alloc_log_reader *reader, struct error *error);
/* Takes in new stacks and their modules, and says whether every read has worked. */
bool alloc_log_reader_finish(struct alloc_log_reader *reader, struct error *error);

/* Begins an error that speaks of "it" with the pid and name of the process. Returns false. */
bool process_fail_about(const struct process_label *process, struct error *error);
