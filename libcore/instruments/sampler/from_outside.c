/* For a process whose memory cannot be read: each thread's state, call and place in the kernel. */

#include "libcore/instruments/sampler/blocked.h"

#define LOOK_TIME_BUDGET_NS (200 * MILLISECOND_NS)

static void take_stack(void *context, const struct task_ref *task, struct buffer *text,
                       UNUSED const struct read_result *result)
{
    struct sampler *sampler = context;
    struct sampled_thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)task->tid);
    blocked_describe(sampler, thread, task->item, text ? text->data : NULL);
}

/* Any of these files may block, so the reader gets them. */
static void look(struct sampler *sampler)
{
    static const struct task_file stack = {
        .name = "stack", .limit = READER_SMALL_FILE, .take = take_stack};
    struct sampling *sampling = sampler->sampling;
    AUTO_VEC facts_list threads = {0};
    AUTO_VEC task_refs asleep = {0};
    AUTO_MAP struct map alive = {0};
    sampling->files.budget_ns = LOOK_TIME_BUDGET_NS;
    thread_facts_list(&threads, sampler->process.id.pid);
    thread_facts_read_basic(&sampling->files, &threads);
    vec_each (facts, &threads) {
        if (!facts->state || facts->state == 'Z')
            continue;
        struct sampled_thread *thread = map_get(&sampler->thread_by_tid, (uint64_t)facts->tid)
                                            ?: sampler_add_thread(sampler, facts->tid, facts->name);
        map_put(&alive, (uint64_t)facts->tid);
        sampler_forget_blocked(sampler, thread);
        if (facts->state != 'R' && (facts->unreadable || sampling->options.omits_kernel))
            blocked_describe(sampler, thread, facts, NULL);
        else if (facts->state != 'R')
            vec_push(&asleep,
                     (struct task_ref){.pid = facts->pid, .tid = facts->tid, .item = facts});
    }
    task_files_read(&sampling->files, &stack, &asleep, sampler);
    vec_each (thread, &sampler->threads)
        if (!(*thread)->exited && !map_find(&alive, (uint64_t)(*thread)->tid))
            sampler_end_thread(sampler, *thread);
}

static void tick(struct sampler *sampler)
{
    if (time_budget_begin(&sampler->listing)) {
        look(sampler);
        time_budget_end(&sampler->listing);
    }
    vec_each (thread, &sampler->threads) {
        if ((*thread)->blocked_stack.count)
            sampler_count_blocked(sampler, *thread, sampler->sampling->ticks_due);
        else if (!(*thread)->exited)
            sampler_send_unseen(sampler, *thread, sampler->sampling->ticks_due);
    }
}

static bool attach(struct sampler *sampler, UNUSED struct error *error)
{
    sampler->awaits_exec = false;
    return true;
}

const struct sampler_method from_outside = {.attach = attach, .tick = tick};
