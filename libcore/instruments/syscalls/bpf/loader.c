#include "libcore/instruments/syscalls/bpf/loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/linux/bpf/copy_plans.h"
#include "libcore/linux/proc/procfs.h"

enum { RING_SIZE = 16 << 20, RING_SIZE_FOR_STACKS = 64 << 20, MAX_SHARDS = 8 };

_Static_assert((int)WIRE_DISK == (int)TABLE_DISK && (int)WIRE_RING == (int)TABLE_RING &&
                   (int)WIRE_NUMBERS == (int)SYSCALL_NUMBERS &&
                   (int)WIRE_DETAIL_MAX == (int)MAX_DETAIL_SIZE &&
                   (int)WIRE_PATTERNS == (int)MAX_SCOPE_NAMES,
               "the programs cannot include the headers that these come from");

/* The compiled program, which the build embeds. */
extern const unsigned char calls_bpf_object[];
extern const size_t calls_bpf_object_size;

enum need {
    ALWAYS,
    FOR_TOTALS,
    FOR_TOTALS_OR_STACKS,
    FOR_NAMES,
    FOR_RINGS,
    FOR_DISKS,
    FOR_WRITEBACK,
    NEEDS,
};

/* Whatever ends something is attached before what begins it. */
static const struct hook {
    const char *program;
    enum need need;
} hooks[] = {
    {"on_exit", ALWAYS},        {"on_fork", ALWAYS},
    {"on_exec", ALWAYS},        {"on_death", FOR_TOTALS_OR_STACKS},
    {"on_rename", FOR_NAMES},   {"on_switch", FOR_TOTALS},
    {"on_complete", FOR_RINGS}, {"on_submit", FOR_RINGS},
    {"on_bio_done", FOR_DISKS}, {"on_request_done", FOR_DISKS},
    {"on_queue", FOR_DISKS},    {"on_dirty", FOR_WRITEBACK},
    {"on_enter", ALWAYS},       {"list_threads", ALWAYS},
};

static struct wire_plan plan_for(const struct trace_plan *plan, struct syscall_id id)
{
    const struct syscall *call = syscall_find(id);
    struct wire_plan wire = {
        .wanted = trace_plan_wants(plan, id),
        .map_flags = (__u8)syscall_argument(call, ARGUMENT_MAP_FLAGS),
        .advances = (call->traits & CALL_ADVANCES) != 0,
        .explains_disks = plan->wanted[TABLE_DISK][DISK_READ] && call->signature[0] == ARGUMENT_FD,
        .detail_address = call->detail.address,
        .detail_size_argument = call->detail.size_argument,
        .detail_size = call->detail.size,
    };
    for (size_t i = 0; i < WIRE_OPERANDS; i++)
        wire.operands[i] = (struct wire_operand){.fd = call->operands[i].fd,
                                                 .path = call->operands[i].path,
                                                 .verbatim = call->operands[i].verbatim};
    return wire;
}

/* The pattern for a whole name includes its NUL. */
static struct wire_pattern pattern_for(const struct name_pattern *name)
{
    struct wire_pattern pattern = {.partial = name->partial, .excludes = name->excludes};
    const size_t length = MIN(strlen(name->text), (size_t)KERNEL_NAME_LENGTH);
    memcpy(pattern.bytes, name->text, length);
    memset(pattern.mask, 0xff, length + !name->partial);
    return pattern;
}

static bool load(const struct skeleton *programs, const struct trace_plan *plan)
{
    const __u32 shards = (__u32)CLAMP(sysconf(_SC_NPROCESSORS_ONLN), 1, MAX_SHARDS);
    const struct scope *scope = &plan->scope;
    struct wire_settings settings = {
        .count_only = plan->totals,
        .stacks = plan->stacks,
        .scope = scope->cgroup       ? WIRE_CGROUP
                 : scope->everything ? WIRE_EVERYTHING
                                     : WIRE_FOLLOWED,
        .pid_namespace = proc_pid_namespace(),
        .shards = shards,
        .page_size = (__u32)getpagesize(),
        .direct_flag = O_DIRECT,
        .execve_number = SYS_execve,
        .mmap_numbers = {SYS_mmap},
    };
    vec_each (name, &scope->names) {
        settings.patterns[settings.pattern_count++] = pattern_for(name);
        settings.excludes_names |= name->excludes;
    }
    for (uint32_t number = 0; number < WIRE_NUMBERS; number++) {
        for (enum call_table table = 0; table < COUNT_OF(settings.plans); table++)
            settings.plans[table][number] = plan_for(plan, (struct syscall_id){number, table});
        if (syscall_is(syscall_find(syscall_id(number, true)), "mmap2"))
            settings.mmap_numbers[WIRE_COMPAT] = number;
    }
    const __u32 ring_size = plan->stacks ? RING_SIZE_FOR_STACKS : RING_SIZE;
    const struct map_setup maps[] = {
        {".rodata", .value = &settings, .value_size = sizeof settings},
        {"records", .max_entries = plan->totals ? (__u32)getpagesize() : ring_size},
        {"totals", .max_entries = plan->totals ? WIRE_NUMBERS * shards : 1},
        {"open_calls", .max_entries = plan->totals ? 1 : 0},
        {"dirtiers", .max_entries = plan->totals ? 1 : 0},
        copy_plans_setup(plan->stacks),
        {0},
    };
    if (plan->stacks)
        copy_plans_prepare();
    return skeleton_load(programs, maps);
}

/* This looks the tracepoint up in the BTF that the object has to load anyway. */
static bool set_attach_target(const struct skeleton *programs, const char *program,
                              const char *tracepoint)
{
    return !bpf_program__set_attach_target(skeleton_program(programs, program), 0, tracepoint);
}

static void choose_programs(const struct skeleton *programs, const struct trace_plan *plan,
                            struct event_sink notices)
{
    const bool wants_disks = !plan->totals && plan->wanted[TABLE_DISK][DISK_READ];
    bool needs[NEEDS] = {
        [ALWAYS] = true,
        [FOR_TOTALS] = plan->totals,
        [FOR_TOTALS_OR_STACKS] = plan->totals || plan->stacks,
        [FOR_NAMES] = scope_is_open(&plan->scope) && !plan->scope.everything && !plan->scope.cgroup,
        [FOR_RINGS] = !plan->totals && memchr(plan->wanted[TABLE_RING], true, SYSCALL_NUMBERS) &&
                      (set_attach_target(programs, "on_submit", "io_uring_submit_req") ||
                       set_attach_target(programs, "on_submit", "io_uring_submit_sqe")),
        [FOR_DISKS] = wants_disks && set_attach_target(programs, "on_queue", "block_bio_queue"),
    };
    needs[FOR_WRITEBACK] =
        needs[FOR_DISKS] && set_attach_target(programs, "on_dirty", "writeback_dirty_folio");
    if (wants_disks && !needs[FOR_DISKS])
        event_notify(notices, "disk I/O is missing: this kernel has no tracepoints for it");
    for (size_t i = 0; i < COUNT_OF(hooks); i++)
        bpf_program__set_autoload(skeleton_program(programs, hooks[i].program),
                                  needs[hooks[i].need]);
}

bool bpf_programs_mark(const struct skeleton *programs, pid_t pid, struct wire_role role,
                       bool launched)
{
    const int tasks = skeleton_map(programs, "tasks");
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct wire_task state = {.awaits_exec = launched};
    if (pidfd < 0)
        return false;
    /* Writing would undo what the programs are doing to a task that they already follow. */
    if (bpf_map_lookup_elem(tasks, &pidfd, &state) == 0 && (state.role.followed || state.seen))
        return true;
    state.role.followed |= role.followed;
    state.role.muted |= role.muted;
    state.role.ours |= role.ours;
    return bpf_map_update_elem(tasks, &pidfd, &state, BPF_ANY) == 0;
}

static bool set_scope(const struct skeleton *programs, const struct trace_plan *plan)
{
    vec_each (pid, &plan->ours)
        bpf_programs_mark(programs, *pid, (struct wire_role){.ours = true}, false);
    vec_each (pid, &plan->scope.excluded)
        bpf_programs_mark(programs, *pid, (struct wire_role){.muted = true}, false);
    if (!plan->scope.cgroup)
        return true;
    AUTO_CLOSE int directory = open(plan->scope.cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory >= 0 && bpf_map_update_elem(skeleton_map(programs, "cgroups"), &(__u32){0},
                                                 &directory, BPF_ANY) == 0;
}

bool bpf_programs_open(struct skeleton *programs, const struct trace_plan *plan,
                       struct event_sink notices, struct error *error)
{
    if (!skeleton_open(programs, calls_bpf_object, calls_bpf_object_size))
        return bpf_fail_load(error);
    choose_programs(programs, plan, notices);
    bool succeeded = load(programs, plan) && set_scope(programs, plan);
    for (size_t i = 0; succeeded && i < COUNT_OF(hooks); i++)
        succeeded = skeleton_attach(programs, hooks[i].program);
    return succeeded || bpf_fail_load(error);
}
