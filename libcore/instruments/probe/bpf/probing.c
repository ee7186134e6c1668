#include "libcore/instruments/probe/probing.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "libcore/instruments/probe/bpf/aggregates.h"
#include "libcore/instruments/probe/bpf/probe_attacher.h"
#include "libcore/instruments/probe/bpf/probe_wire.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/bpf/btf.h"
#include "libcore/linux/bpf/copy_plans.h"
#include "libcore/linux/bpf/ring.h"
#include "libcore/linux/copy_plan/collector.h"
#include "libcore/process/process_walk.h"

enum {
    HITS_IN_RING = 16384,
    SMALLEST_RING = 4 << 20,
    LARGEST_RING = 64 << 20,
    MAX_WAITING_THREADS = 16384,
    ENOTSUPP = 524
};

/* The compiled program, which the build embeds. */
extern const unsigned char probes_bpf_object[];
extern const size_t probes_bpf_object_size;

struct probing {
    struct skeleton programs;
    const struct attach_plan *attach;
    struct probe_attacher attacher;
    struct bpf_ring ring;
    volatile struct probe_globals *globals;
    struct hit_sink sink;
    struct aggregates aggregates;
    struct map provisional_hits; /* by task */
    struct map heap_copies;      /* by task: a copy_collector, until the hit comes */
    struct copy_collector *spare_copies;
};

static const char *const program_names[PROVIDERS] = {
    [PROVIDER_TRACEPOINT] = "on_tracepoint", [PROVIDER_PID] = "on_uprobe",
    [PROVIDER_USDT] = "on_uprobe",           [PROVIDER_KERNEL] = "on_kprobe",
    [PROVIDER_PROFILE] = "on_timer",
};

static void want(const struct probing *probing, const char *name, bool is_wanted)
{
    if (is_wanted)
        bpf_program__set_autoload(skeleton_program(&probing->programs, name), true);
}

static void choose_programs(const struct probing *probing, const struct attach_plan *attach)
{
    struct bpf_program *program, *uprobe = skeleton_program(&probing->programs, "on_uprobe");
    bpf_object__for_each_program(program, probing->programs.object)
        bpf_program__set_autoload(program, false);
    want(probing, "on_fork", true);
    want(probing, "on_exec",
         attach->launched || attach_plan_has_user_probes(attach) ||
             attach_plan_needs_own_perf_events(attach));
    want(probing, "on_thread_exit", attach_plan_is_of_targets_only(attach));
    want(probing, "on_switch", attach->options.with_waits);
    vec_each (point, &attach->points) {
        const bool is_call = point->provider == PROVIDER_SYSCALL;
        want(probing,
             !is_call           ? program_names[point->provider]
             : point->is_return ? "on_exit"
                                : "on_enter",
             point->is_enabled);
        want(probing, "on_exit", is_call && attach->shape.text_count);
    }
    if (probing->attacher.has_multi_links)
        bpf_program__set_expected_attach_type(uprobe, (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
}

static struct kernel_layout kernel_layout;
static bool has_kernel_layout;

static void find_layout(void)
{
    struct kernel_layout *layout = &kernel_layout;
    const struct arch_convention *cpu = &arch_convention;
    const struct btf_lookup questions[] = {
        {"task_struct", "group_leader", &layout->group_leader},
        {"task_struct", "thread_pid", &layout->thread_pid},
        {"task_struct", "comm", &layout->comm},
        {"task_struct", "flags", &layout->flags},
        {"task_struct", "self_exec_id", &layout->self_exec_id},
        {"task_struct", "thread_info", &layout->thread_info},
        {"task_struct", "sas_ss_sp", &layout->sas_ss_sp},
        {"task_struct", "sas_ss_size", &layout->sas_ss_size},
        {"task_struct", "perf_event_ctxp", &layout->perf_event_ctxp},
        {"task_struct", "signal", &layout->signal},
        {"signal_struct", "live", &layout->live},
        {"signal_struct", "flags", &layout->signal_flags},
        {"signal_struct", "group_exec_task", &layout->group_exec_task},
        {"thread_info", cpu->compat_member, &layout->compat_word},
        {"pid", "level", &layout->level},
        {"pid", "numbers", &layout->numbers},
        {"pid_namespace", "ns", &layout->namespace},
        {"ns_common", "inum", &layout->inode},
    };
    *layout =
        (struct kernel_layout){.compat_mask = cpu->compat_mask,
                               .sp = arch_register_word("sp"),
                               .ip = cpu->ip_word,
                               .goroutine = arch_register_word("r14") ?: arch_register_word("x28"),
                               .call_number = cpu->call_number_word,
                               .register_count = cpu->word_count};
    has_kernel_layout = btf_find_offsets(questions, COUNT_OF(questions));
}

void probing_prepare(UNUSED void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_layout);
}

static struct probe_settings settings_of(const struct attach_plan *attach)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    struct probe_settings settings = {
        .shape = attach->shape,
        .layout = kernel_layout,
        .options = attach->options,
        .namespace_device = major(namespace.st_dev) << 20 | minor(namespace.st_dev),
        .pid_namespace = (__u32) namespace.st_ino,
        .launched = attach->launched ?: -1,
        .first_own_site = UINT32_MAX,
        .is_everything = !attach->targets.count,
        .is_first_namespace = namespace.st_ino == FIRST_PID_NAMESPACE,
        .with_frames = attach->with_frames,
        .needs_own_perf_events = attach_plan_needs_own_perf_events(attach),
        .attaches_targets_only = attach_plan_is_of_targets_only(attach)};
    for (__u32 i = 0; i < attach->points.count; i++) {
        const struct attach_point *point = &attach->points.items[i];
        if (point->is_own)
            settings.first_own_site = MIN(settings.first_own_site, i);
        if (point->provider == PROVIDER_PROFILE)
            settings.timer_site = i;
        if (point->provider != PROVIDER_SYSCALL || !point->is_enabled)
            continue;
        (point->is_return ? settings.return_sites : settings.entry_sites)[point->number] =
            (__u16)(i + 1);
        settings.executes[point->number] =
            (syscall_find(syscall_id(point->number / 2, point->number % 2))->traits &
             CALL_EXECUTES) != 0;
    }
    return settings;
}

static bool load(struct probing *probing, const struct attach_plan *attach)
{
    const size_t hit_size =
        HIT_SIZE(attach->shape) + attach->options.with_stacks * sizeof(struct hit_stack);
    const __u32 sites = (__u32)attach->points.count;
    __u32 ring_size = (__u32)getpagesize();
    while (!attach->options.counts_only &&
           ring_size < CLAMP(hit_size * HITS_IN_RING, (size_t)SMALLEST_RING, (size_t)LARGEST_RING))
        ring_size *= 2;
    if (!skeleton_open(&probing->programs, probes_bpf_object, probes_bpf_object_size))
        return false;
    choose_programs(probing, attach);
    probing_prepare(NULL);
    const struct probe_settings settings = settings_of(attach);
    const struct map_setup maps[] = {
        {".rodata", .value = &settings, .value_size = sizeof settings},
        {"plans", .max_entries = sites},
        {"counts", .max_entries = attach->options.counts_only ? sites : 1},
        {"aggregates", .max_entries = attach->options.aggregates ? MAX_AGGREGATES : 1,
         .key_size = AGGREGATE_KEY_SIZE(attach->options.aggregates_names)},
        {"hits", .max_entries = ring_size},
        {"waits", .max_entries = attach->options.with_waits ? MAX_WAITING_THREADS : 1},
        copy_plans_setup(attach->options.with_stacks),
        {0},
    };
    errno = ENODATA;
    return has_kernel_layout && skeleton_load(&probing->programs, maps);
}

static bool map_memory(struct probing *probing, const struct attach_plan *attach)
{
    const int plans = skeleton_map(&probing->programs, "plans");
    for (__u32 i = 0; i < attach->points.count; i++)
        if (bpf_map_update_elem(plans, &i, &attach->points.items[i].plan, BPF_ANY) < 0)
            return false;
    void *globals = mmap(NULL, sizeof *probing->globals, PROT_READ | PROT_WRITE, MAP_SHARED,
                         skeleton_map(&probing->programs, ".bss"), 0);
    probing->globals = globals == MAP_FAILED ? NULL : globals;
    return probing->globals &&
           bpf_ring_map(&probing->ring, skeleton_map(&probing->programs, "hits"),
                        2 * sizeof(struct hit_stack));
}

static void mark(const struct probing *probing, pid_t pid)
{
    __atomic_fetch_or(&probing->globals->marked[pid % PROBE_PIDS / 64], UINT64_C(1) << pid % 64,
                      __ATOMIC_SEQ_CST);
}

static void mark_processes(const struct probing *probing, struct attach_plan *attach)
{
    AUTO_WALK struct process_walk walk = {0};
    if (!attach->targets.count)
        mark(probing, getpid());
    process_walk_exclude(&walk, getpid());
    vec_each (target, &attach->targets)
        process_walk_add(&walk, *target);
    for (pid_t pid; (pid = process_walk_next(&walk));)
        mark(probing, *vec_push(&attach->family, pid));
}

static bool attach_hooks(struct probing *probing)
{
    static const char *const names[] = {"on_fork",   "on_exec", "on_thread_exit",
                                        "on_switch", "on_exit", "on_enter"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!skeleton_attach(&probing->programs, names[i]))
            return false;
    probing->attacher.detachments = skeleton_map(&probing->programs, "detachments");
    for (size_t i = 0; i < PROVIDERS; i++)
        probing->attacher.programs[i] =
            program_names[i]
                ? MAX(bpf_program__fd(skeleton_program(&probing->programs, program_names[i])), -1)
                : -1;
    return true;
}

static bool check_failures(const struct attach_plan *attach, struct error *error)
{
    const struct attach_point *refused = NULL;
    bool has_any = false;
    vec_each (point, &attach->points) {
        if (point->failure && (!refused || refused->provider == PROVIDER_KERNEL))
            refused = point;
        has_any |= point->is_enabled && !point->failure;
    }
    if (!refused || (has_any && refused->provider == PROVIDER_KERNEL))
        return true;
    if (refused->failure == EACCES || refused->failure == EPERM)
        return fail(error, ERROR_DENIED,
                    "the kernel denies probes of %s here; run with sudo, outside a container",
                    provider_names[refused->provider]);
    return fail(error, ERROR_FAILED, "the kernel refused to probe %s%s (%s); leave it out",
                refused->function,
                provider_is_users(refused->provider) ? ", or more in its file" : "",
                refused->failure == ENOTSUPP ? "an instruction is not supported"
                                             : strerror(refused->failure));
}

bool probing_is_allowed(struct error *error)
{
    return bpf_programs_are_allowed(error);
}

struct probing *probing_open(struct attach_plan *attach, struct hit_sink sink, struct error *error)
{
    struct probing *probing = NEW(struct probing, .attach = attach, .sink = sink);
    probing->attacher.has_multi_links =
        attach_plan_has_user_probes(attach) && probe_attacher_finds_multi_links();
    const bool is_loaded =
        load(probing, attach) && map_memory(probing, attach) && attach_hooks(probing);
    if (is_loaded)
        mark_processes(probing, attach);
    if ((is_loaded || bpf_fail_load(error)) &&
        probe_attacher_start(&probing->attacher, attach, error) && check_failures(attach, error))
        return probing;
    probing_close(probing);
    return NULL;
}

static void free_collector(void *collector)
{
    if (collector)
        copy_collector_free(collector);
    free(collector);
}

void probing_close(struct probing *probing)
{
    if (!probing)
        return;
    skeleton_detach(&probing->programs);
    probe_attacher_stop(&probing->attacher);
    aggregates_free(&probing->aggregates);
    map_free_with(&probing->provisional_hits, free);
    map_free_with(&probing->heap_copies, free_collector);
    free_collector(probing->spare_copies);
    bpf_ring_unmap(&probing->ring);
    if (probing->globals)
        munmap((void *)probing->globals, sizeof *probing->globals);
    skeleton_close(&probing->programs);
    free(probing);
}

void probing_switch(struct probing *probing, bool is_on)
{
    probing->globals->is_on = is_on;
}

void probing_add_copy_plan(struct probing *probing, pid_t pid, const struct copy_plan *plan)
{
    copy_plans_add(&probing->programs, pid, plan, false);
}

static void take_piece(struct probing *probing, const struct copy_piece *piece)
{
    union map_value *slot = map_put(&probing->heap_copies, piece->key);
    if (!slot->pointer) {
        slot->pointer = probing->spare_copies ?: alloc_zeroed(1, sizeof(struct copy_collector));
        probing->spare_copies = NULL;
    }
    copy_collector_add(slot->pointer, piece);
}

/* They are valid until the next record. */
static struct memory_copies take_copies(struct probing *probing, const struct hit *hit)
{
    free_collector(probing->spare_copies);
    probing->spare_copies = map_get(&probing->heap_copies, hit->task);
    map_remove(&probing->heap_copies, hit->task);
    return probing->spare_copies ? copy_collector_list(probing->spare_copies)
                                 : (struct memory_copies){0};
}

static void take_record(void *context, const void *record, UNUSED size_t size)
{
    struct probing *probing = context;
    const struct hit *hit = record;
    if (hit->time_ns == HIT_COPY_TAG) {
        take_piece(probing, record);
        return;
    }
    if (hit->missing & (HIT_IS_PROVISIONAL | HIT_IS_RESENT)) {
        AUTO_FREE struct hit *former = map_get(&probing->provisional_hits, hit->task);
        map_remove(&probing->provisional_hits, hit->task);
        if (former && hit->missing & HIT_IS_PROVISIONAL)
            probing->sink.take(probing->sink.context, former, NULL);
    }
    if (hit->missing & HIT_IS_PROVISIONAL) {
        map_put(&probing->provisional_hits, hit->task)->pointer =
            alloc_copy(hit, HIT_SIZE(probing->attach->shape));
        return;
    }
    if (!hit->has_stack) {
        probing->sink.take(probing->sink.context, hit, NULL);
        return;
    }
    const struct hit_stack *stack =
        (const void *)((const char *)record + HIT_SIZE(probing->attach->shape));
    struct perf_record sample = {
        .time_ns = (int64_t)hit->time_ns,
        .tid = hit->tid,
        .stack = {.address = stack->address, .bytes = stack->bytes, .size = stack->size},
        .kernel_stack = (const uint64_t *)stack->kernel,
        .kernel_depth = stack->kernel_bytes / sizeof *stack->kernel};
    if (stack->address)
        sample.registers = arch_registers_from_kernel((const uint64_t *)stack->registers);
    if (stack->has_heap_copies)
        sample.heap_copies = take_copies(probing, hit);
    probing->sink.take(probing->sink.context, hit, &sample);
}

bool probing_read(struct probing *probing)
{
    return bpf_ring_read(&probing->ring, take_record, probing);
}

void probing_read_unfinished(struct probing *probing)
{
    map_each (slot, &probing->provisional_hits)
        probing->sink.take(probing->sink.context, slot->value.pointer, NULL);
    map_free_with(&probing->provisional_hits, free);
}

void probing_read_aggregates(struct probing *probing)
{
    aggregates_read(&probing->aggregates, &probing->programs, probing->attach, probing->sink);
}

void probing_take_gaps(struct probing *probing, bool is_last, gap_list *gaps)
{
    probe_attacher_take_gaps(&probing->attacher, probing->attach, is_last, gaps);
}

/* The kernel skips a program while another is running on that CPU, and mostly counts that. */
struct probing_status probing_status(const struct probing *probing)
{
    struct probing_status status = {.lost = probing->globals->lost,
                                    .has_forked = probing->globals->has_forked,
                                    .is_detached = probe_attacher_has_died(&probing->attacher)};
    struct bpf_program *program;
    bpf_object__for_each_program(program, probing->programs.object)
    {
        struct bpf_prog_info info = {0};
        if (bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){sizeof info}) == 0)
            status.lost += info.recursion_misses;
    }
    return status;
}
