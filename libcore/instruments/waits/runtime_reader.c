#include "libcore/instruments/waits/runtime_reader.h"

#include "libcore/base/text.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/unwinder.h"

/* A file that is not in the page cache takes longer than a read of /proc. */
#define OPEN_TIMEOUT_NS (200 * MILLISECOND_NS)

/* Each module holds a descriptor. */
enum { MAX_KEPT_MODULES = 128, WALL_TIME_FACTOR = 10 };

struct time_limit time_limit_after(int64_t cpu_ns)
{
    return (struct time_limit){.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns,
                               .wall_ns = clock_now_ns() + WALL_TIME_FACTOR * cpu_ns};
}

static bool may_read(struct runtime_reader *reader)
{
    if (!reader->failure &&
        (reader->files->budget_ns <= 0 || clock_now_ns() > reader->limit.wall_ns ||
         clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > reader->limit.cpu_ns))
        reader->failure = ANSWER_LEFT_OUT;
    return !reader->failure;
}

static void note_read(struct runtime_reader *reader, struct read_result result)
{
    if (!result.blocked)
        return;
    reader->failure = ANSWER_UNREAD;
    reader->files->budget_ns -= reader->files->reader.timeout_ns;
}

static void read_ranges(void *context, pid_t tid, struct read_request *ranges, size_t count)
{
    struct runtime_reader *reader = context;
    if (may_read(reader)) {
        note_read(reader, reader_read_memory(&reader->files->reader, tid, ranges, count));
        return;
    }
    for (size_t i = 0; i < count; i++)
        ranges[i].is_done = false;
}

/* Only the slower way tells how much of a range is there. */
static size_t read_memory(void *context, pid_t tid, uint64_t address, void *out, size_t size)
{
    struct runtime_reader *reader = context;
    struct read_request range = {.address = address, .out = out, .size = size};
    read_ranges(reader, tid, &range, 1);
    if (range.is_done || reader->failure)
        return range.is_done ? size : 0;
    return thread_read_memory(reader->files, tid, address, out, size);
}

static void take_event(void *context, const struct event *event)
{
    struct runtime_reader *reader = context;
    if (event->kind != EVENT_NOTICE)
        return;
    buffer_format(&reader->notice, "%s", event->text);
    reader->notices++;
}

void runtime_reader_borrow(struct runtime_reader *reader, struct unwinder *unwinder)
{
    reader->unwinder = unwinder;
    reader->is_borrowing = true;
    reader->symbolizer = symbolizer_new(NULL);
}

void runtime_reader_free(struct runtime_reader *reader)
{
    if (reader->unwinder && !reader->is_borrowing) {
        int *start_errno = &reader->files->reader.start_errno;
        *start_errno = *start_errno ?: reader->unwinder->modules.reader.start_errno;
        unwinder_free(reader->unwinder);
        free(reader->unwinder);
    }
    if (reader->symbolizer)
        symbolizer_free(reader->symbolizer);
    buffer_free(&reader->notice);
    map_free(&reader->blocked_opens);
    *reader = (struct runtime_reader){.files = reader->files};
}

static void start_unwinder(struct runtime_reader *reader)
{
    struct unwinder *unwinder = reader->unwinder = alloc_zeroed(1, sizeof *unwinder);
    reader->symbolizer = symbolizer_new(NULL);
    unwinder_init(unwinder, (struct event_sink){take_event, reader}, REPORTS_ALL,
                  (struct time_budget){0});
    unwinder->runtimes.memory.source =
        (struct memory_source){.read = read_memory, .read_many = read_ranges, .context = reader};
    unwinder->modules.skips_debug_files = true;
    unwinder->modules.reader = (struct reader){.timeout_ns = OPEN_TIMEOUT_NS, .is_optional = true};
}

/* Each open that blocks may leave a helper behind for good, so a dead mount is soon given up. */
static void load_region(struct runtime_reader *reader, pid_t pid, const struct region *region)
{
    enum { MAX_BLOCKED_OPENS = 2 };
    uint64_t *blocked = &map_put(&reader->blocked_opens, region->device)->number;
    const size_t notices = reader->notices;
    const bool is_dead = *blocked >= MAX_BLOCKED_OPENS;
    if (!is_dead)
        process_set_note_mmap(&reader->unwinder->processes, pid, reader->tid, region);
    if (!is_dead && reader->notices == notices)
        return;
    ++*blocked;
    reader->dead_files++;
    if (region_has_file(region) && runtime_may_be_in(region->path))
        reader->failure = ANSWER_UNREAD;
}

static void load_code(struct runtime_reader *reader, pid_t pid, const struct region_map *map,
                      bool wants_all)
{
    vec_each (region, &map->regions)
        if (region->protection & PROTECT_EXECUTE &&
            (wants_all || (region_has_file(region) && runtime_may_be_in(region->path))) &&
            may_read(reader))
            load_region(reader, pid, region);
}

/* Only Go's frames are named from a file, and the symbolizer need not hold the others open. */
static bool names_frames(const struct code_module *module)
{
    return module->runtime_kind && module->runtime_kind->shows_own_frames;
}

static void take_name(void *symbolizer, const struct event *event)
{
    symbolizer_take(symbolizer, event);
}

static void update_symbolizer(struct runtime_reader *reader)
{
    const struct module_cache *cache = &reader->unwinder->modules;
    const struct runtime_host *host = &reader->unwinder->runtimes;
    const struct event_sink sink = {take_name, reader->symbolizer};
    while (reader->named_modules < cache->items.count) {
        const struct code_module *next = cache->items.items[reader->named_modules++];
        struct module module = next->module;
        module.fd = names_frames(next) ? module.fd : -1;
        event_send(sink, (struct event){.kind = EVENT_MODULE, .module = &module});
    }
    while (reader->named_locations < host->locations.entries.count)
        runtime_host_announce(host, reader->named_locations++, sink);
}

/* A library that has a runtime's name counts even if it is not recognised, as if it is 32-bit. */
static const struct runtime_kind *kind_in(const struct code_range *range)
{
    return range->module->runtime_kind ?: runtime_kind_of_library(range->module->module.path);
}

/* Most processes have no runtime, so the libraries are opened only once one has been found. */
static struct followed_process *add_process(struct runtime_reader *reader, pid_t pid)
{
    struct followed_process *process = process_set_find_or_add(&reader->unwinder->processes, pid);
    AUTO_REGION_MAP struct region_map map = {0};
    note_read(reader, maps_read(&reader->files->reader, reader->tid, "maps", &map));
    load_code(reader, pid, &map, false);
    if (vec_any(range, &process->space.code.ranges, range->module->runtime_kind))
        load_code(reader, pid, &map, true);
    return process;
}

bool runtime_reader_open(struct runtime_reader *reader, const struct thread_facts *thread,
                         struct time_limit limit, enum runtime_answer *answer)
{
    if (reader->unwinder && reader->unwinder->modules.items.count > MAX_KEPT_MODULES &&
        !process_set_find(&reader->unwinder->processes, thread->pid))
        runtime_reader_free(reader);
    reader->limit = limit;
    reader->tid = thread->tid;
    reader->failure = ANSWER_NONE;
    reader->notice.size = 0;
    *answer = ANSWER_LEFT_OUT;
    if (!may_read(reader))
        return false;
    if (!reader->unwinder)
        start_unwinder(reader);
    struct unwinder *unwinder = reader->unwinder;
    /* Copying a file from a network mount costs the helper's time, not ours. */
    if (!reader->is_borrowing)
        unwinder->modules.reader.copy_deadline_ns =
            clock_now_ns() + limit.cpu_ns - clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    reader->process =
        process_set_find(&unwinder->processes, thread->pid) ?: add_process(reader, thread->pid);
    const runtime_list *runtimes = runtime_set_begin(&unwinder->runtimes, reader->process,
                                                     thread->tid, (struct memory_copies){0});
    reader->explains_waits = vec_any(range, &reader->process->space.code.ranges,
                                     kind_in(range) && kind_in(range)->explain_wait);
    *answer = reader->failure;
    if (!*answer && !runtimes && reader->explains_waits)
        *answer = ANSWER_UNREAD;
    return runtimes && !*answer;
}

void runtime_reader_forget(struct runtime_reader *reader, pid_t pid)
{
    if (reader->unwinder && !reader->is_borrowing)
        process_set_remove(&reader->unwinder->processes, pid);
    reader->process = NULL;
}

static bool may_be_program_frame(const struct runtime_reader *reader, struct frame frame)
{
    return !frame.is_interpreter &&
           (frame.module == MODULE_RUNTIME ||
            (frame_is_in_module(frame) &&
             names_frames(reader->unwinder->modules.items.items[frame.module])));
}

/* Go's scheduler is left out, as it is from a panic. */
static bool is_program_function(const struct function *function)
{
    return function->runtime_file && function->name &&
           !(function_has_offsets(function) && text_after(function->name, "runtime."));
}

static struct program_frame keep_frame(const struct source_location *location,
                                       struct intern_pool *texts)
{
    return (struct program_frame){.function = intern_text(texts, location->function->name),
                                  .module = intern_text(texts, location->function->module->path),
                                  .file = intern_text(texts, location->file),
                                  .line = location->line};
}

static struct program_stack name_frames(struct runtime_reader *reader,
                                        const struct captured_stack *stack,
                                        struct intern_pool *texts)
{
    const struct namer namer = symbolizer_namer(reader->symbolizer);
    AUTO_VEC VEC(struct program_frame) frames = {0};
    update_symbolizer(reader);
    for (size_t i = 0; i < stack->depth; i++) {
        if (!may_be_program_frame(reader, stack->frames[i]))
            continue;
        for (const struct source_location *location = namer.name(namer.context, stack->frames[i]);
             location; location = location->outer)
            if (is_program_function(location->function))
                vec_push(&frames, keep_frame(location, texts));
    }
    if (!frames.count)
        return (struct program_stack){0};
    const uint32_t index = intern(texts, frames.items, frames.count * sizeof *frames.items);
    return (struct program_stack){.frames = texts->entries.items[index].bytes,
                                  .depth = frames.count};
}

/* A join that will end by itself is as good as a sleep. */
static enum runtime_answer answer_of(const struct runtime_wait *wait)
{
    if (wait->kind == RUNTIME_WAIT_LOCK)
        return ANSWER_LOCK;
    if (wait->kind == RUNTIME_WAIT_JOIN)
        return wait->has_timeout ? ANSWER_IDLE : wait->owner ? ANSWER_JOIN : ANSWER_UNKNOWN;
    return wait->kind == RUNTIME_WAIT_IDLE ? ANSWER_IDLE : ANSWER_UNKNOWN;
}

static void take_wait(struct runtime_facts *facts, const struct runtime_wait *wait,
                      struct intern_pool *texts)
{
    facts->answer = answer_of(wait);
    if (!runtime_names_holder(facts))
        return;
    facts->owner = wait->owner;
    facts->is_owner_inferred = wait->is_owner_inferred;
    facts->has_owner_ended = wait->has_owner_ended;
    facts->has_timeout = wait->has_timeout;
    facts->may_last = wait->may_last;
    if (facts->answer == ANSWER_LOCK) {
        facts->lock_type = intern_text(texts, *wait->object ? wait->object : "lock");
        facts->lock_address = wait->address;
    }
}

/* A runtime makes many waits at one native position, so the thread must not have run either. */
static bool is_still_there(const struct runtime_reader *reader, const struct thread_facts *thread,
                           uint64_t turns)
{
    struct task_position position;
    return thread_read_position(reader->files, thread->pid, thread->tid, &position) &&
           proc_position_equal(&position, &thread->position) &&
           proc_read_schedule(thread->pid, thread->tid).turns == turns;
}

static void ask_runtime(const struct runtime_reader *reader, const struct thread_snapshot *snapshot,
                        const struct task_position *position, struct runtime_facts *facts,
                        struct intern_pool *texts)
{
    if (!reader->explains_waits)
        return;
    const struct runtime_wait wait =
        unwinder_explain_wait(reader->unwinder, reader->process, snapshot, position);
    if (wait.kind || !position->running)
        take_wait(facts, &wait, texts);
}

struct runtime_facts runtime_reader_read_thread(struct runtime_reader *reader,
                                                const struct thread_facts *thread,
                                                struct intern_pool *texts)
{
    struct unwinder *unwinder = reader->unwinder;
    const bool is_blocked = thread->has_position;
    const struct thread_snapshot snapshot = {
        .tid = thread->tid,
        .registers = arch_registers_from_position(
            is_blocked ? &thread->position : &(struct task_position){0}, false),
        .memory = memory_of_runtime(&unwinder->runtimes.memory),
        .moment = is_blocked ? MOMENT_NOW : MOMENT_RECENT};
    if (!may_read(reader))
        return (struct runtime_facts){.answer = reader->failure};
    const uint64_t turns = is_blocked ? proc_read_schedule(thread->pid, thread->tid).turns : 0;
    const struct captured_stack *stack = unwinder_capture(unwinder, reader->process, &snapshot);
    struct runtime_facts facts = {.thread_name = intern_text(texts, stack->thread_name),
                                  .stack = name_frames(reader, stack, texts)};
    if (is_blocked)
        ask_runtime(reader, &snapshot, &thread->position, &facts, texts);
    const bool has_left = is_blocked && !reader->failure && !is_still_there(reader, thread, turns);
    if (has_left)
        facts = (struct runtime_facts){.answer = ANSWER_UNREAD, .thread_name = facts.thread_name};
    if (has_left || !is_blocked)
        ask_runtime(reader, &snapshot, &(struct task_position){.running = true}, &facts, texts);
    return reader->failure ? (struct runtime_facts){.answer = reader->failure} : facts;
}

struct task_listing {
    struct runtime_reader *reader;
    struct intern_pool *texts;
    struct task_snapshot *look;
    bool wants_others;
};

static bool take_task(void *context, const struct runtime *runtime, const struct runtime_task *task)
{
    const struct task_listing *listing = context;
    const bool waits_for_lock = task->wait.kind == RUNTIME_WAIT_LOCK && !task->wait.has_timeout;
    if (listing->reader->failure)
        return false;
    if (waits_for_lock) {
        struct task_wait *wait =
            vec_push(&listing->look->waits,
                     (struct task_wait){.id = task->id,
                                        .turns = task->turns,
                                        .noun = runtime->kind->task_noun,
                                        .runtime.stack = name_frames(listing->reader, task->stack,
                                                                     listing->texts)});
        take_wait(&wait->runtime, &task->wait, listing->texts);
    }
    /* It may hold a lock while it waits for that. */
    if (listing->wants_others && (!waits_for_lock || task->wait.may_last)) {
        task_snapshot_add_other(listing->look,
                                name_frames(listing->reader, task->stack, listing->texts));
    }
    return true;
}

bool runtime_reader_list_tasks(struct runtime_reader *reader, bool wants_others,
                               struct intern_pool *texts, struct task_snapshot *look)
{
    struct task_listing listing = {
        .reader = reader, .texts = texts, .look = look, .wants_others = wants_others};
    if (reader->skips_tasks)
        return true;
    return unwinder_list_tasks(reader->unwinder, reader->process, reader->tid,
                               &(struct task_cursor){0},
                               (struct task_visitor){.visit = take_task, .context = &listing}) &&
           !reader->failure;
}
