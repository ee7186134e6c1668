#include "libcore/instruments/waits/thread_facts.h"

#include <errno.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/linux/arch.h"

void thread_facts_list(facts_list *threads, pid_t pid)
{
    AUTO_VEC pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        vec_push(threads, (struct thread_facts){.pid = pid, .tid = *tid});
}

static void take_stat(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                      const struct read_result *result)
{
    struct thread_facts *facts = task->item;
    struct task_stat stat;
    facts->unreadable = result->blocked;
    if ((text && proc_parse_stat(text->data, &stat)) ||
        (result->blocked && proc_read_status(task->pid, task->tid, &stat))) {
        facts->state = stat.state;
        facts->is_kernel = stat.is_kernel_thread;
        text_copy(facts->name, sizeof facts->name, stat.name);
    }
}

static void take_channel(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                         const struct read_result *result)
{
    struct thread_facts *facts = task->item;
    facts->unreadable |= result->blocked;
    proc_parse_channel(text ? text->data : "", facts->wait_channel);
}

static void take_position(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                          const struct read_result *result)
{
    struct thread_facts *facts = task->item;
    facts->denied = result->error == EACCES || result->error == EPERM;
    facts->has_position =
        text && proc_parse_position(text->data, &facts->position) && !facts->position.running;
}

static void take_turns(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                       UNUSED const struct read_result *result)
{
    struct thread_facts *facts = task->item;
    struct task_schedule schedule;
    facts->turns = text && proc_parse_schedule(text->data, &schedule) ? schedule.turns : 0;
}

/* Only the call tells a mutex from other futexes, and a lock on NFS from a read of a socket. */
static bool may_wait_for_lock(const struct thread_facts *facts)
{
    const char *channel = facts->wait_channel;
    return facts->state == 'S' && (strstr(channel, "futex") || strstr(channel, "rt_mutex") ||
                                   strcmp(channel, "wait_woken") == 0);
}

bool thread_may_hang(const struct thread_facts *facts)
{
    return facts->unreadable || facts->state == 'D' || wait_is_for_mount(facts->kind);
}

/* Reads one file of each thread `facts` for which a condition holds. */
#define READ_WHERE(reader, threads, file, taker, condition)                                        \
    ({                                                                                             \
        AUTO_VEC task_refs refs = {0};                                                             \
        vec_each (facts, threads)                                                                  \
            if (condition)                                                                         \
                vec_push(&refs,                                                                    \
                         (struct task_ref){.pid = facts->pid, .tid = facts->tid, .item = facts});  \
        task_files_read(reader, &(struct task_file){.name = (file), .take = (taker)}, &refs,       \
                        NULL);                                                                     \
    })

size_t thread_read_memory(void *context, pid_t tid, uint64_t address, void *out, size_t size)
{
    struct task_reader *reader = context;
    if (reader->budget_ns <= 0)
        return 0;
    AUTO_BUFFER struct buffer bytes = {0};
    const struct read_result result =
        reader_read_into(&reader->reader, proc_path(tid, 0, "mem").text, address, size, &bytes);
    reader->budget_ns -= result.blocked ? reader->reader.timeout_ns : 0;
    memcpy(out, buffer_text(&bytes), bytes.size);
    return bytes.size;
}

bool thread_read_futex(struct task_reader *reader, const struct thread_facts *facts, size_t before,
                       void *out, size_t size)
{
    const uint64_t address = (facts->position.arguments[0] & ~UINT64_C(7)) - before;
    return thread_read_memory(reader, facts->tid, address, out, size) == size;
}

bool thread_read_position(struct task_reader *reader, pid_t pid, pid_t tid,
                          struct task_position *position)
{
    if (reader->is_direct)
        return proc_read_position(pid, tid, position);
    AUTO_BUFFER struct buffer text = {0};
    return !reader_read_into(&reader->reader, proc_path(pid, tid, "syscall").text, 0,
                             READER_SMALL_FILE, &text)
                .error &&
           proc_parse_position(buffer_text(&text), position);
}

void thread_facts_read_positions(struct task_reader *reader, facts_list *threads)
{
    READ_WHERE(reader, threads, "syscall", take_position, true);
}

void raw_thread_set_position(struct raw_thread *thread, const struct task_position *position)
{
    thread->in_call = position && position->in_call && position->sp;
    if (!thread->in_call)
        return;
    thread->id = syscall_id(position->number, arch_position_is_compat(position));
    memcpy(thread->arguments, position->arguments, sizeof thread->arguments);
}

/* The waiters for one mutex share one reading of it. */
static void find_mutex_owners(struct task_reader *reader, facts_list *threads)
{
    AUTO_MAP struct map owners = {0};
    vec_each (facts, threads) {
        if (!wait_may_be_mutex(facts))
            continue;
        const uint64_t address = facts->position.arguments[0];
        const uint64_t key = hash_mix((uint64_t)facts->pid, address);
        char bytes[MUTEX_SIZE];
        if (!map_find(&owners, key)) {
            const bool got = thread_read_memory(reader, facts->tid, address, bytes, sizeof bytes) ==
                             sizeof bytes;
            map_put(&owners, key)->number = got ? (uint64_t)wait_mutex_owner(facts, bytes) : 0;
        }
        facts->mutex_owner = (pid_t)map_find(&owners, key)->number;
    }
}

static void read_basic(struct task_reader *reader, facts_list *threads, bool thorough)
{
    READ_WHERE(reader, threads, "stat", take_stat, !facts->state);
    READ_WHERE(reader, threads, "wchan", take_channel, facts->state == 'S' || facts->state == 'D');
    READ_WHERE(reader, threads, "syscall", take_position,
               thorough ? facts->state != 0 : may_wait_for_lock(facts));
}

void thread_facts_read_basic(struct task_reader *reader, facts_list *threads)
{
    read_basic(reader, threads, true);
}

void thread_facts_read(struct task_reader *reader, facts_list *threads, bool thorough)
{
    read_basic(reader, threads, thorough);
    find_mutex_owners(reader, threads);
    vec_each (facts, threads)
        facts->kind = wait_classify(facts, NULL);
    READ_WHERE(reader, threads, "schedstat", take_turns,
               thorough ? facts->state != 0 : wait_can_be_stuck(facts->kind));
}
