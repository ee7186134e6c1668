#include "libcore/collect/bpf/tracer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/collect/bpf/decoder.h"
#include "libcore/collect/bpf/plan.h"

enum { RING_SIZE = 16 << 20, RECORDS_PER_TURN = 16384, MAX_SHARDS = 8, MAX_LINKS = 5 };

/* The compiled program, which the build embeds. */
extern const unsigned char calls_bpf_object[];
extern const size_t calls_bpf_object_size;

struct bpf_tracer {
    struct bpf_object *object;
    struct bpf_link *links[MAX_LINKS], *thread_lister;
    struct ring_buffer *ring;
    struct bpf_decoder decoder;
    size_t turn_left;
};

static struct bpf_map *map_named(const struct bpf_tracer *tracer, const char *name)
{
    return bpf_object__find_map_by_name(tracer->object, name);
}

static struct bpf_program *program_named(const struct bpf_tracer *tracer, const char *name)
{
    return bpf_object__find_program_by_name(tracer->object, name);
}

static int take_record(void *context, void *record, size_t size)
{
    struct bpf_tracer *tracer = context;
    bpf_decoder_take(&tracer->decoder, record, size);
    return --tracer->turn_left ? 0 : -EAGAIN;
}

static bool configure(struct bpf_tracer *tracer, bool count_only)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return false;
    const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    struct wire_settings settings = {
        .count_only = count_only,
        .pid_namespace = (__u32) namespace.st_ino,
        .shards = (__u32)CLAMP(cpus, 1, MAX_SHARDS),
        .execve_number = SYS_execve,
    };
    for (uint32_t number = 0; number < WIRE_NUMBERS; number++) {
        settings.plans[false][number] = bpf_plan_for((struct syscall_id){number, false});
        settings.plans[true][number] = bpf_plan_for((struct syscall_id){number, true});
    }
    return !bpf_map__set_initial_value(map_named(tracer, ".rodata"), &settings, sizeof settings) &&
           !bpf_map__set_max_entries(map_named(tracer, "records"),
                                     count_only ? (__u32)getpagesize() : RING_SIZE) &&
           !bpf_map__set_max_entries(map_named(tracer, "totals"),
                                     count_only ? WIRE_NUMBERS * settings.shards : 1) &&
           !bpf_program__set_autoload(program_named(tracer, "on_switch"), count_only) &&
           !bpf_program__set_autoload(program_named(tracer, "list_threads"), count_only);
}

static bool attach(struct bpf_tracer *tracer, bool count_only)
{
    static const char *const programs[MAX_LINKS] = {"on_exit", "on_fork", "on_exec", "on_switch",
                                                    "on_enter"};
    for (size_t i = 0; i < MAX_LINKS; i++) {
        const struct bpf_program *program = program_named(tracer, programs[i]);
        if (bpf_program__autoload(program) && !(tracer->links[i] = bpf_program__attach(program)))
            return false;
    }
    if (count_only) {
        tracer->thread_lister = bpf_program__attach(program_named(tracer, "list_threads"));
        return tracer->thread_lister;
    }
    const int records = bpf_map__fd(map_named(tracer, "records"));
    tracer->ring = ring_buffer__new(records, take_record, tracer, NULL);
    return tracer->ring;
}

/* By pidfd, which means the same process in every namespace and is never reused. */
static bool mark(struct bpf_tracer *tracer, const struct target_list *targets)
{
    const int tasks = bpf_map__fd(map_named(tracer, "tasks"));
    vec_each (target, &targets->items) {
        const struct wire_task state = {.awaits_exec = target->launched};
        if (bpf_map_update_elem(tasks, &target->pidfd, &state, BPF_NOEXIST) < 0 &&
            errno != EEXIST && errno != ENOENT)
            return false;
    }
    return true;
}

static bool has_privilege(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    const uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    return held >> CAP_SYS_ADMIN & 1 || (held >> CAP_BPF & 1 && held >> CAP_PERFMON & 1);
}

static void explain(int reason, struct error *error)
{
    if (reason == EPERM)
        error_set(
            error, ERROR_DENIED,
            "BPF is denied here, by a container or kernel lockdown; run on the host, as root");
    else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        error_set(error, ERROR_FAILED,
                  "/sys/kernel/btf/vmlinux is missing; mount /sys, or use a kernel built with BTF");
    else
        error_set(error, ERROR_FAILED,
                  "the kernel refused the BPF program: %s; it needs Linux 5.17 or later, and "
                  "AUSCULT_BPF_LOG=1 shows the details",
                  strerror(reason));
}

struct bpf_tracer *bpf_tracer_open(const struct target_list *targets, bool count_only,
                                   struct error *error)
{
    if (!has_privilege()) {
        error_set(error, ERROR_DENIED,
                  "tracing needs root, or CAP_BPF and CAP_PERFMON; run with sudo");
        return NULL;
    }
    if (!getenv("AUSCULT_BPF_LOG"))
        libbpf_set_print(NULL);

    struct bpf_tracer *tracer = alloc_zeroed(1, sizeof *tracer);
    const struct bpf_object_open_opts options = {.sz = sizeof options, .object_name = "auscult"};
    tracer->object = bpf_object__open_mem(calls_bpf_object, calls_bpf_object_size, &options);
    if (tracer->object && configure(tracer, count_only) && bpf_object__load(tracer->object) == 0 &&
        attach(tracer, count_only) && mark(tracer, targets))
        return tracer;
    explain(errno, error);
    bpf_tracer_close(tracer);
    return NULL;
}

void bpf_tracer_detach(struct bpf_tracer *tracer)
{
    /* The exits go first: one without its entry would pass for a call that seccomp refused. */
    for (size_t i = 0; i < MAX_LINKS; i++) {
        bpf_link__destroy(tracer->links[i]);
        tracer->links[i] = NULL;
    }
}

void bpf_tracer_close(struct bpf_tracer *tracer)
{
    bpf_tracer_detach(tracer);
    bpf_link__destroy(tracer->thread_lister);
    ring_buffer__free(tracer->ring);
    bpf_object__close(tracer->object);
    bpf_decoder_free(&tracer->decoder);
    free(tracer);
}

static uint64_t read_lost_calls(const struct bpf_tracer *tracer)
{
    struct wire_counters counters = {0};
    bpf_map_lookup_elem(bpf_map__fd(map_named(tracer, ".bss")), &(__u32){0}, &counters);
    return counters.lost_calls;
}

bool bpf_tracer_drain(struct bpf_tracer *tracer, struct event_sink sink)
{
    tracer->decoder.sink = sink;
    tracer->decoder.epoch_offset_ns = clock_epoch_offset_ns();
    tracer->turn_left = RECORDS_PER_TURN;
    ring_buffer__consume(tracer->ring);
    if (tracer->turn_left == 0)
        return false;
    bpf_decoder_note_lost(&tracer->decoder, read_lost_calls(tracer));
    return true;
}

typedef VEC(struct call_totals) totals_list;
typedef VEC(struct thread_call) thread_list;

static void read_totals(const struct bpf_tracer *tracer, totals_list *list)
{
    const int fd = bpf_map__fd(map_named(tracer, "totals"));
    struct wire_totals_key key;
    struct wire_totals wire;
    for (const void *previous = NULL; bpf_map_get_next_key(fd, previous, &key) == 0;
         previous = &key) {
        if (bpf_map_lookup_elem(fd, &key, &wire) < 0 || wire.count == 0)
            continue;
        struct call_totals *totals = vec_push(list, (struct call_totals){
                                                        .id = {key.number, key.compat},
                                                        .count = wire.count,
                                                        .errors = wire.errors,
                                                        .cpu_ns = wire.cpu_ns,
                                                        .wait_ns = wire.wait_ns,
                                                        .max_ns = wire.max_ns,
                                                    });
        memcpy(totals->latency.buckets, wire.buckets, sizeof wire.buckets);
    }
}

static void read_threads(const struct bpf_tracer *tracer, thread_list *list)
{
    enum { STEP = 16384 };
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(tracer->thread_lister));
    AUTO_BUFFER struct buffer bytes = {0};
    /* The iterator gives EAGAIN after a long stretch of tasks without output. */
    for (ssize_t size; fd >= 0 && (size = read(fd, buffer_reserve(&bytes, STEP), STEP)) != 0;) {
        if (size < 0 && errno != EAGAIN)
            break;
        bytes.size += (size_t)MAX(size, 0);
    }
    for (size_t i = 0; i < bytes.size / sizeof(struct wire_thread); i++) {
        const struct wire_thread *wire = (const struct wire_thread *)bytes.data + i;
        struct thread_call thread = {
            .pid = (pid_t)wire->pid,
            .tid = (pid_t)wire->tid,
            .in_call = wire->in_call,
            .id = {wire->number, wire->compat},
            .elapsed_ns = wire->elapsed_ns,
            .calls = wire->calls,
        };
        text_copy(thread.name, sizeof wire->name, wire->name);
        vec_push(list, thread);
    }
}

void bpf_tracer_census(struct bpf_tracer *tracer, struct event_sink sink)
{
    totals_list totals = {0};
    thread_list threads = {0};
    read_totals(tracer, &totals);
    read_threads(tracer, &threads);
    tracer->decoder.sink = sink;
    bpf_decoder_note_lost(&tracer->decoder, read_lost_calls(tracer));

    const struct call_census census = {totals.items, threads.items, totals.count, threads.count};
    event_send(sink, (struct event){.kind = EVENT_CENSUS,
                                    .time_ns = clock_read_ns(CLOCK_REALTIME),
                                    .census = &census});
    vec_free(&totals);
    vec_free(&threads);
}
