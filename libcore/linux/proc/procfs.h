#pragma once

/*
 * The small files of /proc. They take no lock that a sick process holds for long on recent kernels,
 * but older ones differ: call none of this on the screen's thread. Files that do block (cmdline,
 * maps, smaps) go through reader.h. Failures leave their reason in errno.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"
#include "libcore/linux/proc/wait.h"

struct proc_path {
    char text[96];
};

/* The path of a process's file, or of one thread's if `tid` is not 0. */
struct proc_path proc_path(pid_t pid, pid_t tid, const char *file);
/* The path of a descriptor's entry in "fd" or "fdinfo". */
struct proc_path proc_fd_path(pid_t pid, const char *directory, int fd);

/* Reads a file that comes in one piece, as much as fits, and ends it with a NUL. */
bool proc_read(const char *path, char *text, size_t capacity);
/* Reads a file of any length in place of the buffer's contents. */
bool proc_read_all(const char *path, struct buffer *text);
bool proc_read_all_at(int directory, const char *path, struct buffer *text);
bool proc_read_link(const char *path, char *text, size_t capacity);

/* The number after `label` at the start of a line, as in status and io. */
bool proc_field(const char *text, const char *label, uint64_t *number);
/* The same from a file. It is 0 where the file or the field is missing. */
uint64_t proc_read_field(const char *path, const char *label);

/* For qsort(). */
int proc_compare_pids(const void *left, const void *right);

/* The entries of a directory whose names are numbers, in place of the list's contents. */
bool proc_list(const char *directory, pid_list *numbers);
bool proc_list_threads(pid_t pid, pid_list *tids);

/* Appends those of all its threads. False only if the kernel lists no process's children. */
bool proc_add_children(pid_t pid, pid_list *children);
/* Appends the numbers in a text. */
void proc_add_pids(const char *text, pid_list *pids);
/* TASK_NAME_SIZE bytes at most. */
bool proc_read_name(pid_t pid, pid_t tid, char *name);

bool proc_parse_stat(const char *text, struct task_stat *stat);
bool proc_read_stat(pid_t pid, pid_t tid, struct task_stat *stat);
/* Only its process's pid, its name, state, parent, tracer and thread count, from a file that never
 * waits for an exec. */
bool proc_read_status(pid_t pid, pid_t tid, struct task_stat *stat);

/* A thread's id as its own PID namespace knows it. */
pid_t proc_innermost_id(pid_t pid, pid_t tid);

struct task_schedule {
    uint64_t cpu_ns, delay_ns, turns;
};

/* False also where the kernel keeps no such statistics. */
bool proc_parse_schedule(const char *text, struct task_schedule *schedule);
/* Zeros if it cannot be had. */
struct task_schedule proc_read_schedule(pid_t pid, pid_t tid);
/* From wchan: WAIT_CHANNEL_SIZE bytes at most, and empty if it names no function. */
void proc_parse_channel(const char *text, char *channel);
/* Turns cmdline into one text, in place, with blanks between the arguments. */
const char *proc_parse_command(struct buffer *text);

/* All the CPU time of a process, from its clock and no file; -1 for a thread or a free pid. */
int64_t proc_cpu_ns(pid_t pid);

/* The inode of a namespace, from a link like /proc/PID/ns/net; or 0. */
uint32_t proc_namespace(const char *link);
/* The inode of our PID namespace, or 0. */
uint32_t proc_pid_namespace(void);
#define FIRST_PID_NAMESPACE 0xeffffffcU

/* The pid that was given out last in our namespace, or 0. */
pid_t proc_last_pid(void);

/* Whether /proc is mounted, and for our own PID namespace. */
bool proc_is_ours(void);

/* A thread that still has the address space: the main one unless it has exited. 0 if none. */
pid_t proc_live_thread(pid_t pid);

bool proc_parse_position(const char *text, struct task_position *position);
bool proc_position_equal(const struct task_position *a, const struct task_position *b);
/* Needs the permission of a ptrace attach, but stops nothing. */
bool proc_read_position(pid_t pid, pid_t tid, struct task_position *position);
