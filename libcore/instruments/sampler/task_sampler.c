#include "libcore/instruments/sampler/task_sampler.h"

#include <inttypes.h>

#include "libcore/base/vec_index.h"
#include "libcore/instruments/sampler/sampler.h"

#define LISTING_PERIOD_NS (200 * MILLISECOND_NS)
#define SLICE_NS (400 * MICROSECOND_NS)
/* The source has a second to finish. --once has no such limit. */
#define LAST_LISTING_TIMEOUT_NS (600 * MILLISECOND_NS)
#define ONLY_LISTING_TIMEOUT_NS (10 * SECOND_NS)

enum { MAX_GROUPS = 8192, MAX_STACK_BYTES = 16 << 20, NAMED_TASKS = 3, TASKS_BETWEEN_CLOCKS = 16 };

struct task_group {
    pid_t id;
    const char *noun;
    char *state;
    frame_list stack;
    uint32_t count;             /* in the last complete listing */
    uint32_t listed;            /* so far, in the one under way */
    uint64_t lock, listed_lock; /* the address of the one that they all wait for, or 0 */
    bool has_locks;             /* one has waited for some lock */
    struct buffer examples;     /* the names or ids of the first of those */
};

void task_sampler_free(struct task_sampler *tasks)
{
    vec_each (group, &tasks->groups) {
        free(group->state);
        vec_free(&group->stack);
        buffer_free(&group->examples);
    }
    vec_free(&tasks->groups);
    map_free(&tasks->group_index);
}

static struct task_group *find_group(struct sampler *sampler, const char *noun, const char *state,
                                     const struct frame *frames, size_t depth)
{
    struct task_sampler *tasks = &sampler->tasks;
    const uint64_t key =
        hash_mix(hash_bytes(frames, depth * sizeof *frames), hash_bytes(state, strlen(state)));
    const struct frame pruned = frame_of_pseudo(PSEUDO_PRUNED);
    const bool is_full = tasks->groups.count >= MAX_GROUPS || tasks->stack_bytes >= MAX_STACK_BYTES;
    if (is_full && !map_find(&tasks->group_index, key) &&
        (depth > 1 || frames->module != MODULE_PSEUDO))
        return find_group(sampler, noun, "too many different stacks", &pruned, 1);
    struct task_group *group =
        vec_find_or_add(&tasks->groups, &tasks->group_index, key, (struct task_group){0});
    if (!group->id) {
        *group = (struct task_group){
            .id = -++sampler->sampling->task_groups, .noun = noun, .state = alloc_text(state)};
        frame_list_set(&group->stack, frames, depth);
        tasks->stack_bytes += depth * sizeof *frames;
    }
    return group;
}

static bool take_task(void *context, const struct runtime *runtime, const struct runtime_task *task)
{
    struct sampler *sampler = context;
    const struct frame unseen = frame_of_pseudo(PSEUDO_BLOCKED_UNSEEN);
    const size_t depth = task->stack->depth;
    struct task_group *group = find_group(sampler, runtime->kind->task_noun, task->state,
                                          depth ? task->stack->frames : &unseen, MAX(depth, 1));
    struct buffer *examples = &group->examples;
    const uint64_t lock = task->wait.kind == RUNTIME_WAIT_LOCK ? task->wait.address : 0;
    group->has_locks |= task->wait.kind == RUNTIME_WAIT_LOCK && !task->wait.may_last;
    group->listed_lock = !group->listed || group->listed_lock == lock ? lock : 0;
    if (group->listed++ < NAMED_TASKS) {
        buffer_add_text(examples, examples->size ? ", " : "");
        if (task->name)
            buffer_printf(examples, "%.60s", task->name);
        else
            buffer_add_unsigned(examples, task->id, 0);
    }
    return (group->listed > TASKS_BETWEEN_CLOCKS && group->listed % TASKS_BETWEEN_CLOCKS) ||
           clock_now_ns() < sampler->tasks.slice_end_ns;
}

/* Such as "goroutine 7 [select]", or "1000 goroutines [chan receive]: 18, 19, 20, ...". */
static void send_name(const struct sampler *sampler, struct task_group *group)
{
    AUTO_BUFFER struct buffer name = {0};
    const char *examples = buffer_text(&group->examples);
    if (group->count == 1)
        buffer_printf(&name, "%s %s [%s]", group->noun, examples, group->state);
    else
        buffer_printf(&name, "%" PRIu32 " %ss [%s]: %s%s", group->count, group->noun, group->state,
                      examples, group->count > NAMED_TASKS ? ", ..." : "");
    event_send(sampler->sampling->sink, (struct event){.kind = EVENT_THREAD,
                                                       .pid = sampler->process.id.pid,
                                                       .tid = group->id,
                                                       .text = buffer_text(&name)});
}

static void send_samples(struct sampler *sampler)
{
    const struct sampling *sampling = sampler->sampling;
    struct task_sampler *tasks = &sampler->tasks;
    vec_each (group, &tasks->groups)
        if (group->count && tasks->unsent_ticks)
            event_send(sampling->sink,
                       (struct event){.kind = EVENT_SAMPLE,
                                      .time_ns = sampling->tick_ns + sampling->epoch_offset_ns,
                                      .pid = sampler->process.id.pid,
                                      .tid = group->id,
                                      .sample = {.frames = group->stack.items,
                                                 .depth = group->stack.count,
                                                 .weight = group->count * tasks->unsent_ticks,
                                                 .lock = {.address = group->lock,
                                                          .is_of_runtime = group->has_locks},
                                                 .task_count = group->count}});
    tasks->unsent_ticks = 0;
}

static void end_listing(struct sampler *sampler)
{
    struct task_sampler *tasks = &sampler->tasks;
    vec_each (group, &tasks->groups) {
        group->count = group->listed;
        group->lock = group->listed_lock;
        if (group->count)
            send_name(sampler, group);
        group->listed = 0;
        group->examples.size = 0;
    }
    send_samples(sampler);
    tasks->cursor = (struct task_cursor){0};
    tasks->next_listing_ns = clock_now_ns() + LISTING_PERIOD_NS;
    tasks->has_listed = true;
}

/* Returns whether the listing is complete. */
static bool list_for(struct sampler *sampler, int64_t duration_ns)
{
    struct task_sampler *tasks = &sampler->tasks;
    tasks->slice_end_ns = clock_now_ns() + duration_ns;
    return unwinder_list_tasks(&sampler->sampling->unwinder, sampler->followed,
                               sampler->threads.items[0]->tid, &tasks->cursor,
                               (struct task_visitor){.visit = take_task,
                                                     .context = sampler,
                                                     .deadline_ns = tasks->slice_end_ns});
}

/* A task that is on no thread has no time on a CPU, and no place in a recording's threads. */
static bool has_tasks(const struct sampler *sampler)
{
    const struct stack_options *options = &sampler->sampling->options;
    return sampler->followed->runtimes && !options->on_cpu && !options->is_timed;
}

void task_sampler_tick(struct sampler *sampler)
{
    struct task_sampler *tasks = &sampler->tasks;
    if (!has_tasks(sampler))
        return;
    tasks->unsent_ticks += sampler->sampling->ticks_due;
    tasks->listing.percent = tasks->has_listed ? 5 : 30;
    if (sampler->sampling->options.once || clock_now_ns() < tasks->next_listing_ns ||
        !time_budget_begin(&tasks->listing))
        return;
    if (list_for(sampler, MAX(SLICE_NS, MIN(sampler->sampling->interval_ns / 4, 10 * SLICE_NS))))
        end_listing(sampler);
    time_budget_end(&tasks->listing);
}

void task_sampler_flush(struct sampler *sampler, bool final)
{
    if (!final || !has_tasks(sampler))
        return;
    if (sampler->tasks.has_listed || !sampler->threads.count) {
        send_samples(sampler);
        return;
    }
    const bool is_once = sampler->sampling->options.once;
    if (!list_for(sampler, is_once ? ONLY_LISTING_TIMEOUT_NS : LAST_LISTING_TIMEOUT_NS))
        sampling_notify(sampler->sampling,
                        is_once ? "there are too many tasks to list them all"
                                : "there was no time to list all tasks; sample for longer, or "
                                  "use --once");
    end_listing(sampler);
}
