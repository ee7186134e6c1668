/* The providers of the kernel's: system calls, tracepoints, its functions and a timer. */

#include <fnmatch.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/probe/operand.h"
#include "libcore/instruments/probe/search.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/proc/procfs.h"

#define SHORTEST_PERIOD_NS (100 * MICROSECOND_NS)

static bool open_tracefs(struct search *search, struct error *error)
{
    return search->has_tracefs || (search->has_tracefs = tracefs_open_top(&search->tracefs, error));
}

static bool is_like(const char *text, const char *pattern)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* The name becomes a key in JSON, so it must be plain. A buffer is read as text only with str(). */
static struct probe_argument argument_of(const struct named_field *named)
{
    const bool is_array =
        text_after(named->type, "char[") || text_after(named->type, "__data_loc char");
    const bool is_text = is_array || (strcmp(named->type, "const char *") == 0 &&
                                      !is_like(named->name, "@(*buf*|*_ptr|optval|value)"));
    return (struct probe_argument){.name =
                                       is_like(named->name, "+([[:alnum:]_])") ? named->name : NULL,
                                   .type = named->type,
                                   .is_text = is_text,
                                   .is_address = !is_text && strchr(named->type, '*')};
}

/* Every argument has a whole register, of which a narrow one uses only a part. */
static void fit_to_type(struct fetch *fetch, const char *type, bool is_compat)
{
    const bool is_int = is_like(
        type, "?(const )@(int|pid_t|clockid_t|key_t|timer_t|mqd_t|?(__)s32|key_serial_t|rwf_t)");
    const bool is_unsigned =
        is_like(type, "?(const )@(unsigned?( int)|?(__)u32|[ugq]id_t|umode_t)");
    fetch->size = is_int || is_unsigned || is_compat ? 4 : 8;
    fetch->is_signed = is_int || (!is_unsigned && !is_compat);
}

static struct fetch fetch_of_argument(const char *operand, const char *type, bool is_compat)
{
    struct fetch fetch = operand_parse(operand);
    fit_to_type(&fetch, type, is_compat);
    return fetch;
}

static void add_call(struct search *search, const char *name)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    const bool is_typed =
        search->request->needs_types && open_tracefs(search, &(struct error){0}) &&
        trace_format_read(&format, &search->tracefs, trace_event_of_call(name).text);
    const struct named_field *fields = format.fields.items;
    size_t count = 0;
    /* The first field is the call's number, and some kernels add copies of texts at the end. */
    for (; count < SYSCALL_ARGUMENTS && (!is_typed || (count + 1 < format.fields.count &&
                                                       !fields[count + 1].field.is_elsewhere));
         count++)
        search_add_argument(search, is_typed ? argument_of(&fields[count + 1])
                                             : (struct probe_argument){0});
    for (uint64_t number = 0; number < 2 * (uint64_t)SYSCALL_NUMBERS; number++) {
        if (!syscall_is(syscall_find(syscall_id(number / 2, number % 2)), name))
            continue;
        struct site *entry =
            search_add_site(search, (struct site){.is_entry = true, .number = number});
        const char *list = arch_convention.call_arguments[number % 2];
        char operand[16];
        for (size_t i = 0; i < count && operand_next(&list, operand, sizeof operand); i++)
            entry->plan.arguments[i] =
                fetch_of_argument(operand, is_typed ? fields[i + 1].type : "", number % 2);
        search_add_site(search,
                        (struct site){.exit_kind = EXIT_BY_RETURN,
                                      .number = number,
                                      .plan.result = fetch_of_argument(
                                          arch_convention.result, number % 2 ? "int" : "", false)});
    }
}

bool search_syscalls(struct search *search, UNUSED struct error *error)
{
    struct descriptor *descriptor = search->descriptor;
    for (uint32_t i = 0; i < 2 * SYSCALL_NUMBERS && descriptor_matches(descriptor, IN_MODULE, "");
         i++) {
        const char *name = syscall_find(syscall_id(i % SYSCALL_NUMBERS, i / SYSCALL_NUMBERS))->name;
        struct probe probe = {PROVIDER_SYSCALL, .function = name};
        if (name && descriptor_matches(descriptor, IN_FUNCTION, name) &&
            descriptor_matches_ends(descriptor, &probe) &&
            search_add(search, hash_bytes(name, strlen(name)), probe))
            add_call(search, name);
    }
    return true;
}

static struct fetch fetch_of_field(const struct named_field *named)
{
    const struct trace_field field = named->field;
    const bool is_array = !field.is_elsewhere && strchr(named->type, '[');
    if (field.is_elsewhere && !text_after(named->type, "__data_loc char"))
        return (struct fetch){0};
    return (struct fetch){.offset = field.offset,
                          .size = field.size,
                          .kind = is_array || field.size > 8 ? FETCH_NONE : FETCH_FIELD,
                          .text = field.is_elsewhere ? TEXT_ELSEWHERE
                                  : is_array         ? TEXT_IN_FIELD
                                                     : TEXT_OF_EITHER,
                          .is_signed = field.is_signed};
}

static void add_tracepoint(struct search *search, const char *system, const char *name)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    AUTO_BUFFER struct buffer event = {0};
    buffer_printf(&event, "%s/%s", system, name);
    if (!trace_format_read(&format, &search->tracefs, buffer_text(&event)) ||
        !search_add(search, format.id,
                    (struct probe){.provider = PROVIDER_TRACEPOINT,
                                   .module = system,
                                   .point = name,
                                   .wants_entry = true}))
        return;
    struct site *site =
        search_add_site(search, (struct site){.is_entry = true, .number = format.id});
    /* Of a system call BPF gets only the registers, and not the copies of texts after them. */
    const bool is_call = strcmp(system, "syscalls") == 0;
    vec_each (named, &format.fields) {
        if ((is_call && named->field.is_elsewhere) ||
            !search_add_argument(search, argument_of(named)))
            break;
        struct fetch *fetch = &site->plan.arguments[named - format.fields.items];
        *fetch = fetch_of_field(named);
        if (is_call)
            fit_to_type(fetch, named->type, false);
    }
}

/* A tracepoint's name may also be given as the function. System calls have their own provider. */
bool search_tracepoints(struct search *search, struct error *error)
{
    struct descriptor *descriptor = search->descriptor;
    AUTO_BUFFER struct buffer text = {0};
    if (!open_tracefs(search, error) ||
        !(tracefs_read(&search->tracefs, "available_events", &text) ||
          tracefs_fail("available_events", error)))
        return false;
    const bool is_named = strcmp(descriptor->parts[IN_PROVIDER], "tracepoint") == 0;
    char *lines = buffer_text(&text);
    for (char *name;
         (name = strsep(&lines, "\n")) &&
         search->matches <= (search->request->is_listing ? SIZE_MAX : MAX_KERNEL_PROBES);) {
        const char *system = strsep(&name, ":");
        if (name && (strcmp(system, "syscalls") != 0 || *descriptor->parts[IN_MODULE]) &&
            descriptor_matches(descriptor, IN_MODULE, system) &&
            descriptor_matches(descriptor, IN_FUNCTION, is_named ? name : "") &&
            descriptor_matches(descriptor, IN_NAME, name))
            add_tracepoint(search, system, name);
    }
    return true;
}

/* The lines of both files end with "NAME" or "NAME [MODULE]". */
static void match_kernel_function(struct search *search, char *line)
{
    struct descriptor *descriptor = search->descriptor;
    const char *name = strsep(&line, " \t");
    line = line ? line + strspn(line, "[") : NULL;
    struct probe probe = {
        .provider = PROVIDER_KERNEL, .module = strsep(&line, "]") ?: "vmlinux", .function = name};
    if (!*name || strlen(name) >= 128 || strstr(name, ".cold") ||
        text_after(name, "__ftrace_invalid") || text_after(name, "__pfx_") ||
        !descriptor_matches(descriptor, IN_MODULE, probe.module) ||
        !descriptor_matches(descriptor, IN_FUNCTION, name) ||
        !descriptor_matches_ends(descriptor, &probe) ||
        !search_add(search, hash_bytes(name, strlen(name)), probe))
        return;
    search_add_entry(search, arch_convention.arguments, TEXT_OF_EITHER)->plan.link =
        (struct fetch){0};
    search_add_site(search, (struct site){.exit_kind = EXIT_BY_RETURN,
                                          .plan.result = operand_parse(arch_convention.result)});
}

bool search_kernel(struct search *search, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (perf_type_named("kprobe") == UINT32_MAX)
        return fail(error, ERROR_FAILED, "this kernel has no kprobes; probe a tracepoint instead");
    const bool is_plain = open_tracefs(search, &(struct error){0}) &&
                          tracefs_read(&search->tracefs, "available_filter_functions", &text);
    if (!is_plain && !proc_read_all("/proc/kallsyms", &text))
        return fail(error, ERROR_FAILED, "the kernel lists no functions; it needs CONFIG_KALLSYMS");
    char *lines = buffer_text(&text);
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *address = is_plain ? "" : strsep(&line, " "),
                   *type = is_plain ? "t" : strsep(&line, " ");
        if (address && line && strchr("tT", *type))
            match_kernel_function(search, line);
    }
    return true;
}

static bool parse_period(const char *text, int64_t *period_ns)
{
    uint64_t rate;
    const char *rest = text_after(text, "profile-") ?: text_after(text, "tick-") ?: text, *number = rest;
    if (scan_unsigned(&rest, &rate) && (!*rest || strcasecmp(rest, "hz") == 0))
        return rate && (*period_ns = (int64_t)(SECOND_NS / rate)) >= SHORTEST_PERIOD_NS;
    return parse_duration(number, SECOND_NS, period_ns) && *period_ns >= SHORTEST_PERIOD_NS;
}

bool search_timer(struct search *search, struct error *error)
{
    struct descriptor *descriptor = search->descriptor;
    const char *name = descriptor->parts[IN_NAME];
    int64_t period_ns;
    if (search->request->is_listing && descriptor_matches(descriptor, IN_NAME, "99hz"))
        name = "99hz";
    if (!descriptor_matches(descriptor, IN_MODULE, "") ||
        !descriptor_matches(descriptor, IN_FUNCTION, "") || !parse_period(name, &period_ns))
        return fail(error, ERROR_USAGE,
                    "a timer is like profile:::99hz or profile:::10ms, and at most 10000hz");
    if (vec_any(probe, &search->set->probes, probe->provider == PROVIDER_PROFILE) &&
        !search->request->is_listing)
        return fail(error, ERROR_USAGE, "a run can have only one timer; leave the others out");
    if (search_add(search, (uint64_t)period_ns,
                   (struct probe){PROVIDER_PROFILE, .point = name, .wants_entry = true}))
        search_add_site(search, (struct site){.is_entry = true, .number = (uint64_t)period_ns});
    return true;
}
