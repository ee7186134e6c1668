#pragma once

/*
 * Finds the PyThreadState of a thread, its name, and its part in the GIL.
 *
 * _PyRuntime has a list of interpreters, and each of those a list of thread states. A thread that
 * has entered a subinterpreter has a state in each.
 */

#include "libcore/unwind/runtimes/python/python.h"

/* What a PyThreadState said when it was read. */
struct python_state {
    uint64_t address, next, interpreter;
    uint64_t ident;  /* its pthread_t */
    pid_t native_id; /* 0 before 3.11 */
    uint64_t cframe;
    uint64_t frame_pointer; /* where the pointer to its innermost frame is */
    uint64_t chunk, chunk_top, chunk_limit;
    bool has_run;
};

/* How much of one is read. */
size_t python_state_size(const struct python *python);
bool python_read_state(struct python *python, uint64_t address, struct python_state *state);

/* Otherwise a state's tid is in the C library's record that its `ident` points to, at an offset. */
bool python_has_native_ids(const struct python *python);
uint32_t python_pthread_tid_offset(struct python *python);
pid_t python_read_pthread_tid(struct python *python, uint64_t ident);

enum { PYTHON_MAX_STATES = 4 };

struct python_thread {
    pid_t tid; /* in the process's own PID namespace */
    uint64_t ident;
    uint64_t states[PYTHON_MAX_STATES]; /* the newest interpreter's first */
    size_t state_count;
    uint64_t search;            /* the last that has found it */
    python_addresses scattered; /* what the last walk of its frames had to read one by one */
    char name[THREAD_NAME_SIZE];
    int64_t named_ns;
};

/* What is known of it, or NULL. Any search may free it. */
struct python_thread *python_known_thread(struct python *python, pid_t tid);
/* Goes through the lists until it has found that thread. With a `tid` of 0 it notes them all. */
struct python_thread *python_search_thread(struct python *python, pid_t tid);
/* For a thread whose state a copy plan has found, so that it has a name without a search. */
void python_note_copied_thread(struct python *python, pid_t tid, const struct python_state *state);
/* Whether there are several interpreters, and a thread may have got a state in another. */
bool python_has_new_states(struct python *python);
/* Reads one of its states. False if that has gone. */
bool python_read_thread_state(struct python *python, const struct python_thread *thread,
                              size_t index, struct python_state *state);
uint64_t python_main_interpreter(struct python *python);

/*
 * Its name in the threading module, valid until the next call; or NULL. It may be a moment old, but
 * with `is_urgent` one that was missing is sought again at once.
 */
const char *python_thread_name(struct python *python, struct python_thread *thread, bool is_urgent);

struct python_gil {
    uint64_t holder;      /* a PyThreadState, or 0 */
    uint64_t last_holder; /* the same, also once that has let go */
    uint64_t switches;    /* how often it has gone to another thread */
    struct range futexes; /* where those who wait for it sleep */
};

struct python_gil python_read_gil(struct python *python, uint64_t interpreter);

/*
 * A thread that waits for the GIL wakes every 5 ms, and reading its stack anew each time is too
 * slow for many of them. But that cannot change until it gets the GIL. As long as we see each
 * switch, we know every thread that has. The first function takes note of a live reading.
 */
void python_watch_gil(struct python *python, const struct python_gil *gil);
bool python_still_awaits_gil(struct runtime *runtime, pid_t tid, uint64_t switches);

void python_free_threads(struct python *python);
