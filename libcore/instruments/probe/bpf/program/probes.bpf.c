// SPDX-License-Identifier: MIT OR GPL-2.0-only

/*
 * probe's programs. They only fetch what a site's plan names, or sum it up: conditions, pairing and
 * aggregation are the tool's, and so need no compiler. They name no type of the kernel's, so that
 * libbpf need not read those.
 */

#include "libcore/instruments/probe/bpf/probe_wire.h"
#include "libcore/instruments/probe/bpf/program/probe_tasks.h"
#include "libcore/linux/bpf/program/heap_copy.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { LOWEST_ADDRESS = 4096 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct site_plan);
} plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __type(key, __u32);
    __type(value, __u64);
} counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(value_size, sizeof(struct aggregate_sums));
} aggregates SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} hits SEC(".maps");

/* A call's entry that is to be sent again once its text can be read. */
struct held_entry {
    __u64 time_ns;
    __u32 site; /* plus 1 */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct held_entry);
} held_entries SEC(".maps");

/* Where a hit comes from. */
struct origin {
    const void *bytes; /* the registers, or a tracepoint's record */
    __u32 site;
    struct ids ids;
    __u64 time_ns; /* 0 for now */
    __u64 sp, ip, stack;
};

static __always_inline void count_lost(void)
{
    __sync_fetch_and_add(&globals.lost, 1);
}

static __always_inline __u64 register_at(const struct origin *origin, __u32 word)
{
    return word ? word_at(origin->bytes, (word - 1) * sizeof(__u64)) : 0;
}

static __noinline bool fetch_value(const struct origin *origin, const struct fetch *fetch,
                                   __u64 *value)
{
    const __u8 kind = fetch->kind;
    *value = 0;
    if (kind == FETCH_NONE)
        return false;
    if (kind == FETCH_FIELD)
        return !bpf_probe_read_kernel(value, BOUNDED(fetch->size, 8),
                                      origin->bytes + fetch->offset);
    const __u64 sum = register_at(origin, fetch->base) +
                      register_at(origin, fetch->index) * fetch->scale + fetch->offset;
    if (kind == FETCH_MEMORY)
        return !bpf_probe_read_user(value, BOUNDED(fetch->size, 8), as_pointer(sum));
    *value = sum;
    return true;
}

static __noinline bool fetch_text(const struct origin *origin, const struct fetch *fetch,
                                  __u64 value, char *text)
{
    const __u8 how = fetch->text;
    *text = '\0';
    if (how == TEXT_OF_USER || (how == TEXT_OF_EITHER && (__s64)value >= 0))
        return bpf_probe_read_user_str(text, HIT_TEXT_SIZE, as_pointer(value)) >= 0;
    const void *source = how == TEXT_IN_FIELD    ? origin->bytes + fetch->offset
                         : how == TEXT_ELSEWHERE ? origin->bytes + (__u16)value
                                                 : as_pointer(value);
    return bpf_probe_read_kernel_str(text, HIT_TEXT_SIZE, source) >= 0;
}

struct filling {
    const struct origin *origin;
    const struct site_plan *plan;
    struct hit *hit;
    __u32 texts;
    bool awaits_text;
};

static long fill_argument(__u64 index, struct filling *filling)
{
    struct hit *hit = filling->hit;
    __u64 value, position = BOUNDED(index, MAX_PROBE_ARGUMENTS - 1),
                 text = BOUNDED(filling->texts, MAX_HIT_TEXTS);
    const struct fetch *fetch = &filling->plan->arguments[position];
    if (position >= settings.shape.value_count)
        return 1;
    const bool is_fetched = fetch_value(filling->origin, fetch, &value);
    hit->values[position] = value;
    hit->missing |= !is_fetched << position;
    if (!fetch->text || text >= settings.shape.text_count)
        return 0;
    char *room = (char *)hit + HIT_TEXTS_OFFSET(settings.shape) + text * HIT_TEXT_SIZE;
    const bool lacks_text = !fetch_text(filling->origin, fetch, value, room);
    hit->missing |= lacks_text << (MISSING_FIRST_TEXT + text);
    filling->awaits_text |= lacks_text & (value >= LOWEST_ADDRESS);
    filling->texts++;
    return 0;
}

/* The loader unwinds it. It ends at the first page that is not there. */
static __always_inline void fill_stack(void *context, bool with_kernel, struct hit_stack *stack)
{
    const void *registers = as_pointer(bpf_task_pt_regs(bpf_get_current_task_btf()));
    const long kernel_bytes =
        with_kernel ? bpf_get_stack(context, stack->kernel, sizeof stack->kernel, 0) : 0;
    const bool has_user_side = !(word_at(current_task(), settings.layout.flags) & PF_KTHREAD);
    bpf_probe_read_kernel(stack->registers,
                          BOUNDED(settings.layout.register_count, HIT_REGISTERS) * sizeof(__u64),
                          registers);
    stack->kernel_bytes = kernel_bytes > 0 ? kernel_bytes : 0;
    stack->address = has_user_side
                         ? stack->registers[BOUNDED(settings.layout.sp - 1, HIT_REGISTERS - 1)] &
                               -(__u64)HIT_STACK_PIECE
                         : 0;
    stack->size = 0;
    for (__u32 at = 0; at < sizeof stack->bytes; at += HIT_STACK_PIECE) {
        if (bpf_probe_read_user(stack->bytes + at, HIT_STACK_PIECE,
                                as_pointer(stack->address + at)))
            break;
        stack->size += HIT_STACK_PIECE;
    }
}

static __always_inline __u32 current_task_number(void)
{
    return (__u32)bpf_get_current_pid_tgid() ?: ~bpf_get_smp_processor_id();
}

/* The verifier knows the offsets, and so lets the task be read directly. */
static __always_inline void copy_process_name(char *name)
{
    const void *task = bpf_get_current_task_btf();
    const void *leader = *(const void *const *)(task + settings.layout.group_leader);
    __builtin_memcpy((__u64 *)name, (const __u64 *)(leader + settings.layout.comm), HIT_NAME_SIZE);
}

static __always_inline void fill_task(struct hit *hit, struct ids ids)
{
    const void *task = bpf_get_current_task_btf();
    hit->cpu = bpf_get_smp_processor_id();
    hit->task = current_task_number();
    hit->generation = *(const __u64 *)(task + settings.layout.self_exec_id);
    hit->pid = ids.pid;
    hit->tid = ids.tid;
    __builtin_memcpy(hit->thread, (const __u64 *)(task + settings.layout.comm), HIT_NAME_SIZE);
    copy_process_name(hit->process);
}

static __always_inline bool send_copy_piece(void *context __attribute__((unused)),
                                            struct copy_machine *machine, __u64 size)
{
    return !bpf_ringbuf_output(&hits, &machine->piece, size, BPF_RB_NO_WAKEUP);
}

/* Being global, it is verified once for all of a program's ways to a hit. */
__noinline int send_copies_for_hit(void)
{
    return send_heap_copies(NULL, HIT_COPY_TAG, current_task_number()) == COPY_SENT;
}

/* `mark` is 0, HIT_IS_RESENT, or HIT_IS_PROVISIONAL if it may be. Returns whether it was final. */
static __always_inline bool send_hit(void *context, const struct origin *origin, bool with_kernel,
                                     __u32 mark)
{
    const struct site_plan *plan = bpf_map_lookup_elem(&plans, &origin->site);
    const __u64 size = HIT_SIZE(settings.shape);
    const int has_copies = settings.options.with_stacks ? send_copies_for_hit() : false;
    struct hit *hit =
        plan ? bpf_ringbuf_reserve(
                   &hits, size + settings.options.with_stacks * sizeof(struct hit_stack), 0)
             : NULL;
    if (!hit) {
        if (mark != HIT_IS_RESENT)
            count_lost();
        return true;
    }
    __u64 link = 0, result;
    hit->missing = !(settings.with_frames && fetch_value(origin, &plan->link, &link))
                       << MISSING_LINK |
                   !fetch_value(origin, &plan->result, &result) << MISSING_RESULT;
    hit->time_ns = origin->time_ns ?: settings.options.is_timed ? bpf_ktime_get_ns() : 0;
    hit->wait_ns = settings.options.with_waits ? wait_so_far(hit->time_ns) : 0;
    hit->sp = origin->sp;
    hit->ip = origin->ip;
    hit->stack = origin->stack;
    hit->link = link;
    hit->result = result;
    hit->site = origin->site;
    hit->lost = globals.lost;
    hit->is_count = false;
    fill_task(hit, origin->ids);
    struct filling filling = {origin, plan, hit};
    if (settings.shape.value_count)
        bpf_loop(settings.shape.value_count, fill_argument, &filling, 0);
    if (mark != HIT_IS_PROVISIONAL || filling.awaits_text)
        hit->missing |= mark;
    const bool is_final = !(hit->missing & HIT_IS_PROVISIONAL);
    hit->has_stack = settings.options.with_stacks && is_final;
    if (settings.options.with_stacks && is_final) {
        struct hit_stack *stack = (void *)hit + size;
        stack->has_heap_copies = has_copies;
        fill_stack(context, with_kernel, stack);
    }
    bpf_ringbuf_submit(hit, BPF_RB_NO_WAKEUP);
    return is_final;
}

static __always_inline __u16 count_bits(__u64 value)
{
    __u16 bits = 0;
    for (__u64 step = 16; step; step /= 2) {
        const __u64 shift = ((1ULL << step) - 1 - value) >> 63 ? step : 0;
        value >>= shift;
        bits += shift;
    }
    return bits + value;
}

/* False for a hit that is unusual in some way, or finds no room; that is then sent by itself. */
static __noinline bool aggregate(const struct origin *origin)
{
    const struct site_plan *plan = bpf_map_lookup_elem(&plans, &origin->site);
    struct aggregate_key key = {.site = origin->site,
                                .task = current_task_number(),
                                .pid = origin->ids.pid,
                                .tid = origin->ids.tid};
    __u64 value = 0;
    if (!plan ||
        (plan->aggregated[0].kind && !fetch_value(origin, &plan->aggregated[0], &key.values[0])) ||
        (plan->aggregated[1].kind && !fetch_value(origin, &plan->aggregated[1], &key.values[1])) ||
        (plan->aggregated[AGGREGATE_KEYS].kind &&
         !fetch_value(origin, &plan->aggregated[AGGREGATE_KEYS], &value)) ||
        value >> 31)
        return false;
    if (settings.options.aggregates_names)
        copy_process_name(key.process);
    if (settings.options.aggregates_bins)
        key.bin = count_bits(value);
    struct aggregate_sums *sums = bpf_map_lookup_elem(&aggregates, &key);
    if (!sums) {
        const bool is_full =
            globals.is_full_of_aggregates ||
            bpf_map_update_elem(
                &aggregates, &key,
                &(struct aggregate_sums){.count = 1, .sum = value, .min = value, .max = value},
                BPF_NOEXIST);
        globals.is_full_of_aggregates = is_full;
        return !is_full;
    }
    sums->min = value < sums->min ? value : sums->min;
    sums->max = value > sums->max ? value : sums->max;
    sums->sum += value;
    sums->count++;
    return true;
}

/* Whether there is more to do than to count it. Another program may preempt this one. */
static __always_inline bool is_to_be_sent(struct origin *origin)
{
    origin->ids = current_ids();
    if (origin->site < settings.first_own_site && !is_probed(origin->ids.pid))
        return false;
    __u64 *count =
        settings.options.counts_only ? bpf_map_lookup_elem(&counts, &origin->site) : NULL;
    if (count)
        __sync_fetch_and_add(count, 1);
    return !settings.options.counts_only && !(settings.options.aggregates && aggregate(origin));
}

static __always_inline int take_kernel_hit(void *context, __u32 site)
{
    struct origin origin = {.bytes = as_scalar((__u64)context), .site = site};
    if (is_to_be_sent(&origin))
        send_hit(context, &origin, true, 0);
    return 0;
}

/* Its result says whether perf's other users of the event get it. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    take_kernel_hit(context, bpf_get_attach_cookie(context));
    return 1;
}

SEC("kprobe")
int on_kprobe(void *context)
{
    return take_kernel_hit(context, bpf_get_attach_cookie(context));
}

/* An event that a thread inherits has no cookie. */
SEC("perf_event")
int on_timer(void *context)
{
    return take_kernel_hit(context, settings.timer_site);
}

/* Go keeps the running goroutine in a register, and that begins with the bounds of its stack. */
static __always_inline void find_stack(struct origin *origin)
{
    const struct site_plan *plan = bpf_map_lookup_elem(&plans, &origin->site);
    const void *task = bpf_get_current_task_btf();
    const __u64 offset = origin->sp - *(const __u64 *)(task + settings.layout.sas_ss_sp);
    const __u64 goroutine =
        plan && plan->is_in_go_program ? register_at(origin, settings.layout.goroutine) : 0;
    struct {
        __u64 low, high;
    } bounds = {0};
    if (goroutine)
        bpf_probe_read_user(&bounds, sizeof bounds, as_pointer(goroutine));
    if (bounds.low && origin->sp >= bounds.low && origin->sp < bounds.high) {
        origin->stack = goroutine;
        origin->sp += GOROUTINE_TOP - bounds.high;
    } else if (offset < *(const __u64 *)(task + settings.layout.sas_ss_size)) {
        origin->stack = STACK_OF_SIGNALS;
        origin->sp = offset;
    }
}

/* It must not sleep: bringing in a text's page could hold the target for ever. */
SEC("uprobe")
int on_uprobe(void *context)
{
    struct origin origin = {.bytes = as_scalar((__u64)context),
                            .site = bpf_get_attach_cookie(context)};
    if (!is_to_be_sent(&origin))
        return 0;
    if (settings.with_frames) {
        origin.sp = register_at(&origin, settings.layout.sp);
        origin.ip = register_at(&origin, settings.layout.ip);
        find_stack(&origin);
    }
    send_hit(context, &origin, false, 0);
    return 0;
}

/* A site's `number`, or PROBE_CALL_NUMBERS. */
static __always_inline __u64 number_of_call(__u32 number)
{
    return BOUNDED(number < PROBE_CALL_NUMBERS / 2 ? 2 * number + is_compat() : PROBE_CALL_NUMBERS,
                   PROBE_CALL_NUMBERS);
}

/* A text that cannot be read yet is tried again when the kernel has read it. */
SEC("raw_tp/sys_enter")
int on_enter(__u64 *context)
{
    const __u64 number = number_of_call(context[1]);
    const __u32 site = number < PROBE_CALL_NUMBERS ? settings.entry_sites[number] : 0;
    struct origin origin = {.bytes = as_pointer(context[0]), .site = site - 1};
    if (!site || !is_to_be_sent(&origin) ||
        send_hit(context, &origin, false,
                 settings.shape.text_count && !settings.executes[number] ? HIT_IS_PROVISIONAL : 0))
        return 0;
    struct held_entry *held = bpf_task_storage_get(&held_entries, bpf_get_current_task_btf(), NULL,
                                                   BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (held)
        *held = (struct held_entry){.time_ns = bpf_ktime_get_ns(), .site = site};
    return 0;
}

SEC("raw_tp/sys_exit")
int on_exit(__u64 *context)
{
    struct origin origin = {.bytes = as_pointer(context[0])};
    const __u64 number = number_of_call(register_at(&origin, settings.layout.call_number));
    if (number >= PROBE_CALL_NUMBERS)
        return 0;
    struct held_entry *held =
        settings.shape.text_count && settings.entry_sites[number]
            ? bpf_task_storage_get(&held_entries, bpf_get_current_task_btf(), NULL, 0)
            : NULL;
    if (held && held->site) {
        send_hit(context,
                 &(struct origin){.bytes = origin.bytes,
                                  .site = held->site - 1,
                                  .ids = current_ids(),
                                  .time_ns = held->time_ns},
                 false, HIT_IS_RESENT);
        held->site = 0;
    }
    origin.site = settings.return_sites[number] - 1;
    if (origin.site != ~0U && is_to_be_sent(&origin))
        send_hit(context, &origin, false, 0);
    return 0;
}
