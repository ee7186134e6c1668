#pragma once

/*
 * What both preloaded libraries share: some macros, and their replacements for exec and spawn,
 * which may run in the child of a vfork.
 */

#include <dlfcn.h>
#include <stdbool.h>
#include <sys/types.h>

#include "libcore/base/macros.h"

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define FETCH(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

/* The definition that one of our functions hides. Its first use calls dlsym. */
#define NEXT_NAMED(function, symbol)                                                               \
    ({                                                                                             \
        static typeof(function) *next;                                                             \
        if (!FETCH(next))                                                                          \
            PUBLISH(next, (typeof(next))dlsym(RTLD_NEXT, symbol));                                 \
        FETCH(next);                                                                               \
    })

/* Less than PATH_MAX, since the child of a vfork may have little stack. */
enum { PROGRAM_PATH_SIZE = 512 };

struct executable {
    int directory; /* that a relative name starts from; with an empty name, the file itself */
    const char *name;
    bool is_searched; /* in PATH, unless it has a slash */
    char *const *variables;
};

enum exec_step { EXEC_BEGINS, EXEC_HAS_FAILED, EXEC_HAS_SPAWNED };

/* Each library defines this. */
extern const struct exec_listener {
    const char *library; /* its file's name */
    /* Optional, and keeps errno. `child` is 0 except after a spawn. */
    void (*notify)(enum exec_step step, pid_t child, struct executable program);
} exec_listener;

/* execs.c */

/* For the library's constructor, since dlsym may not be called in the child of a vfork. */
void execs_start(void);

/* programs.c */

/* `name` ends with its "=". Not getenv, which some programs replace. */
const char *find_variable(char *const *variables, const char *name);
/* Its absolute path, or only its name if that is too long. */
void program_locate(struct executable program, char path[static PROGRAM_PATH_SIZE]);
/* Whether its loader would warn or fail if LD_PRELOAD had `entry`, which names our library. */
bool program_rejects(struct executable program, const char *entry);
