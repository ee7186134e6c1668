#pragma once

/* Reads the same /proc file of many tasks through a reader, so that none holds up the rest. */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"
#include "libcore/linux/proc/reader.h"

struct task_ref {
    pid_t pid;
    pid_t tid;  /* 0 for the process's own file */
    void *item; /* the caller's own record of it */
};

typedef VEC(struct task_ref) task_refs;

/* Set the reader's timeout and zero the rest. */
struct task_reader {
    struct reader reader;
    int64_t budget_ns; /* how much longer it may spend blocked; the owner renews it */
    bool is_direct;    /* the owner may block, so only `takes_mmap_lock` needs the helper */
    bool lacks_helper; /* at the last try none could be started */
};

/*
 * Called for each task, with `text` NULL if the read failed. After one has blocked, the other
 * threads of its process get the same result untried. One that is left out gets EAGAIN.
 */
typedef void task_file_taker(void *context, const struct task_ref *task, struct buffer *text,
                             const struct read_result *result);

struct task_file {
    const char *name;
    uint64_t limit; /* in bytes; 0 for READER_SMALL_FILE */
    /* It is left unread when no helper can be had, or the time budget is spent. */
    bool takes_mmap_lock;
    task_file_taker *take;
};

void task_files_read(struct task_reader *reader, const struct task_file *file,
                     const task_refs *tasks, void *context);
