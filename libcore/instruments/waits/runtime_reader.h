#pragma once

/*
 * Asks the language runtime of one process at a time what its threads and tasks wait for. Memory
 * and files are read by helper processes and within a time limit, so no process can hold it up.
 */

#include "libcore/base/intern.h"
#include "libcore/instruments/waits/model/runtime_facts.h"
#include "libcore/instruments/waits/model/task_locks.h"
#include "libcore/instruments/waits/thread_facts.h"

/* Work is limited by this thread's CPU time, so that a busy machine gets the same answers. */
struct time_limit {
    int64_t cpu_ns, wall_ns; /* when it ends, on those two clocks */
};

/* It also ends after ten times as long by the wall clock. */
struct time_limit time_limit_after(int64_t cpu_ns);

/* Set `files` and zero the rest. It starts nothing until a process is opened. */
struct runtime_reader {
    struct task_reader *files;
    bool skips_tasks; /* optional: it then lists none */
    struct time_limit limit;
    struct unwinder *unwinder;
    bool is_borrowing; /* that unwinder */
    struct symbolizer *symbolizer;
    size_t named_modules, named_locations; /* how many of the unwinder's that has got */
    struct map blocked_opens;              /* how many there were, by device */
    size_t dead_files; /* how many could not be opened in time, or were not tried */
    size_t notices;    /* how many the unwinder has sent */

    /* Of the process that is open. */
    struct followed_process *process;
    pid_t tid;
    bool explains_waits;
    enum runtime_answer failure; /* why nothing more is read of it, or ANSWER_NONE */
    struct buffer notice;        /* why it could not be read, if there is more to say */
};

/*
 * Has a new reader use another's unwinder, which follows the process already. Memory is then read
 * as that reads it, so this is only for a thread that may block.
 */
void runtime_reader_borrow(struct runtime_reader *reader, struct unwinder *unwinder);
/* If its own helper could not be started, it notes that in `files`. It can be used again. */
void runtime_reader_free(struct runtime_reader *reader);

/*
 * Turns to the process of a live thread, and returns whether it has a runtime that can be read.
 * Otherwise `answer` is the one for all its threads. What it learns is kept for the next time,
 * until runtime_reader_forget().
 */
bool runtime_reader_open(struct runtime_reader *reader, const struct thread_facts *thread,
                         struct time_limit limit, enum runtime_answer *answer);
void runtime_reader_forget(struct runtime_reader *reader, pid_t pid);

/*
 * Texts and stacks go into `texts`. The answer is ANSWER_UNREAD if the thread has left the position
 * in its facts. Of a running thread there is only the name, and perhaps the stack. But if either
 * has only woken to try a lock again, the answer may be that lock, without a stack.
 */
struct runtime_facts runtime_reader_read_thread(struct runtime_reader *reader,
                                                const struct thread_facts *thread,
                                                struct intern_pool *texts);
/* Adds the tasks that wait for a lock, and if asked the others. Returns whether that was all. */
bool runtime_reader_list_tasks(struct runtime_reader *reader, bool wants_others,
                               struct intern_pool *texts, struct task_snapshot *look);
