/*
 * usage: mangle_runtime PID ROUNDS [SEED]
 *
 * Fuzzes the reader of a language runtime. PID is a stopped process, whose pages are saved as they
 * are first needed. Each round opens the runtime anew on a damaged view of them, and reads every
 * thread's stack and wait, and every task. It fails if the undamaged pages show no runtime, or if a
 * round takes too long; the sanitizers find the rest.
 */

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "libcore/linux/arch.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/unwinder.h"

enum { PAGE = 4096, WORD = sizeof(uint64_t) };
#define MAX_ROUND_CPU_NS (10 * SECOND_NS)

static struct {
    struct map pages;      /* NULL for one that cannot be read */
    uint64_t seed, rarity; /* one word in `rarity` is damaged; none if that is 0 */
    bool moves;            /* the damage differs from read to read, as under a GC */
    uint64_t reads, last_address;
} image;

static struct unwinder unwinder;
static uint64_t frame_count, task_count;

static const char *saved_page(pid_t tid, uint64_t address)
{
    const union map_value *known = map_find(&image.pages, address);
    if (known)
        return known->pointer;
    char page[PAGE];
    return map_put(&image.pages, address)->pointer =
               remote_read(tid, address, page, PAGE) == PAGE ? alloc_copy(page, PAGE) : NULL;
}

static uint64_t damage(const char *page, uint64_t address)
{
    const uint64_t *words = (const uint64_t *)page, word = words[address % PAGE / WORD];
    const uint64_t dice = hash_mix(image.seed + (image.moves ? image.reads : 0), address);
    if (!image.rarity || dice % image.rarity)
        return word;
    const uint64_t pick = dice >> 32;
    const uint64_t choices[] = {0,
                                UINT64_MAX,
                                INT64_MAX,
                                word | INT32_MAX,
                                word + 1,
                                word - WORD,
                                word ^ UINT64_C(1) << pick % 64,
                                address - pick % 16 * WORD, /* these two make cycles */
                                image.last_address,
                                words[pick % (PAGE / WORD)]};
    return choices[(pick >> 16) % COUNT_OF(choices)];
}

static size_t read_image(UNUSED void *context, pid_t tid, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (const char *page = NULL; done < size;) {
        const uint64_t at = address + done;
        if ((!page || at % PAGE == 0) && !(page = saved_page(tid, at - at % PAGE)))
            break;
        const uint64_t word = damage(page, at - at % WORD);
        const size_t length = MIN(WORD - at % WORD, size - done);
        memcpy((char *)out + done, (const char *)&word + at % WORD, length);
        done += length;
    }
    image.reads++;
    image.last_address = address;
    return done;
}

static void check_stack(const struct captured_stack *stack)
{
    assert(stack->depth <= MAX_CAPTURED_FRAMES);
    assert(!stack->thread_name || strlen(stack->thread_name) < THREAD_NAME_SIZE);
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        const bool is_of_runtime = frame->module == MODULE_RUNTIME;
        assert(!is_of_runtime || frame->offset < unwinder.runtimes.locations.entries.count);
        frame_count += is_of_runtime;
    }
}

static bool take_task(UNUSED void *context, UNUSED const struct runtime *runtime,
                      const struct runtime_task *task)
{
    assert(task->state && memchr(task->wait.object, '\0', sizeof task->wait.object));
    check_stack(task->stack);
    return ++task_count % 100;
}

/* /proc shows few registers. For the others, words of the stack are as good as any. */
static void add_registers(struct thread_snapshot *thread, uint64_t sp)
{
    for (unsigned i = 0; i < thread->registers.abi->register_count; i++) {
        uint64_t word;
        if (!registers_has(&thread->registers, i) &&
            read_image(NULL, thread->tid, sp + hash_mix(image.seed, i) % 64 * WORD, &word, WORD))
            registers_set(&thread->registers, i, word);
    }
}

static void read_thread(struct followed_process *process, pid_t tid)
{
    struct task_position position;
    if (!proc_read_position(process->id.pid, tid, &position) || position.running)
        return;
    struct thread_snapshot thread = {.tid = tid,
                                     .registers = arch_registers_from_position(&position, false),
                                     .memory = memory_of_runtime(&unwinder.runtimes.memory),
                                     .moment = image.moves ? MOMENT_RECENT : MOMENT_NOW};
    if (image.rarity && image.seed % 3 == 0)
        add_registers(&thread, position.sp);
    check_stack(unwinder_capture(&unwinder, process, &thread));
    const struct runtime_wait wait = unwinder_explain_wait(&unwinder, process, &thread, &position);
    assert(memchr(wait.object, '\0', sizeof wait.object));
}

/* A runtime that opens on damaged pages seldom gets further, so most rounds spare that step. */
static bool run_round(struct followed_process *process, const pid_list *tids, uint64_t rarity)
{
    const pid_t pid = process->id.pid;
    const int64_t began_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (process->runtimes)
        runtime_set_free(process->runtimes);
    process->runtimes = NULL;
    process->has_new_code = true;
    image.rarity = image.seed % 5 ? 0 : rarity;
    const bool is_open =
        runtime_set_begin(&unwinder.runtimes, process, pid, (struct memory_copies){0});
    image.rarity = rarity;
    vec_each (tid, tids)
        read_thread(process, *tid);
    struct task_cursor cursor = {0};
    bool is_in_time = true;
    for (bool is_done = false; !is_done && is_in_time;) {
        is_done = unwinder_list_tasks(&unwinder, process, pid, &cursor,
                                      (struct task_visitor){.visit = take_task});
        is_in_time = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns < MAX_ROUND_CPU_NS;
    }
    return is_in_time && (rarity || is_open);
}

static void ignore_event(UNUSED void *context, UNUSED const struct event *event)
{
}

int main(int argc, char **argv)
{
    static const uint64_t rarities[] = {7, 31, 127, 509, 2039};
    if (argc < 3)
        return 2;
    const pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    const uint64_t rounds = strtoull(argv[2], NULL, 10);
    const uint64_t first_seed = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
    AUTO_VEC pid_list tids = {0};
    unwinder_init(&unwinder, (struct event_sink){.take = ignore_event}, REPORTS_ALL,
                  (struct time_budget){0});
    unwinder.modules.skips_debug_files = true;
    unwinder.runtimes.memory.source.read = read_image;
    struct followed_process *process = process_set_find_or_add(&unwinder.processes, pid);
    process_set_read_maps(&unwinder.processes, process);
    proc_list_threads(pid, &tids);

    bool is_sound = run_round(process, &tids, 0) && frame_count + task_count;
    printf("undamaged: %" PRIu64 " frames, %" PRIu64 " tasks\n", frame_count, task_count);
    for (uint64_t round = 0; is_sound && round < rounds; round++) {
        image.seed = hash_mix(first_seed, round);
        image.moves = image.seed % 4 == 0;
        is_sound = run_round(process, &tids, rarities[round % COUNT_OF(rarities)]);
        if (!is_sound)
            printf("round %" PRIu64 " took too long\n", round);
    }
    unwinder_free(&unwinder);
    map_free_with(&image.pages, free);
    return !is_sound;
}
