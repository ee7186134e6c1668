#pragma once

/*
 * Lists the programs and libraries in which user probes are looked for. Each is opened when needed.
 */

#include "libcore/instruments/probe/descriptor.h"
#include "libcore/process/target.h"
#include "libcore/symbol/symbols.h"
#include "libcore/unwind/module_cache.h"

enum probe_use { LISTING, ATTACHING_TARGETS, ATTACHING_EVERYWHERE };

struct program_file {
    const char *path;
    const char *alias;    /* the name by which it was found, if that is a link; or NULL */
    pid_t tid;            /* of a process that has it in `region`, or 0 */
    struct region region; /* or only its inode, unless that is 0 too */
    bool is_program, is_tried, has_symbols, has_variables;
    struct image *image, *debug_image;
    struct symbol_table symbols;
    struct map variables; /* their offsets, by name; UINT64_MAX where several have it */
};

struct programs {
    VEC(struct program_file *) files;
    struct module_cache modules;
    struct intern_pool texts;
    struct error failure; /* with the latest file that did not answer */
};

/* It must not move afterwards. */
void programs_init(struct programs *programs);
void programs_free(struct programs *programs);

/*
 * Adds the files that a process has mapped. It refuses a stuck one, which attaching could make
 * worse.
 */
bool programs_add_process(struct programs *programs, const struct process_label *process,
                          enum probe_use use, struct error *error);
/* Our own file that holds an address, apart from any target's. */
void programs_add_own(struct programs *programs, uint64_t address);
/* A program that is yet to run, with the libraries that its loader lists. */
void programs_add_command(struct programs *programs, const char *path);
/*
 * Each returns the file, old or new, or NULL. programs_add_name() searches PATH and the library
 * directories.
 */
struct program_file *programs_add_path(struct programs *programs, const char *path);
struct program_file *programs_add_name(struct programs *programs, const char *name);

/* Whether it is the descriptor's module: by its name, as a.out, or by a path. */
bool program_is_named(const struct program_file *file, struct descriptor *descriptor);
/* NULL if it cannot be had. */
struct image *program_image(struct programs *programs, struct program_file *file);
/* The functions of the file and of its debug file. Empty if it cannot be read. */
struct symbol_table *program_symbols(struct programs *programs, struct program_file *file);
/* False unless exactly one symbol has that name. */
bool program_find_variable(struct programs *programs, struct program_file *file, const char *name,
                           uint64_t *offset);
