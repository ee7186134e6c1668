#include "libcore/profile/sample_log.h"

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

/* Sums within these fit into any type that is used for them. */
#define MAX_WEIGHT (UINT64_C(1) << 52)
#define MAX_TIME_NS (INT64_C(1) << 55)
#define MAX_UNIT (100 * SECOND_NS)

enum { MAX_NOTICES_SIZE = 1 << 16 };

void sample_log_init(struct sample_log *log)
{
    *log = (struct sample_log){0};
    named_stacks_init(&log->stacks);
}

void sample_log_free(struct sample_log *log)
{
    named_stacks_free(&log->stacks);
    vec_free(&log->threads);
    vec_free(&log->samples);
    vec_free(&log->losses);
    vec_each (logged, &log->codes) {
        free((char *)logged->code.bytes);
        free((struct code_row *)logged->code.rows);
    }
    vec_free(&log->codes);
    map_free(&log->code_index);
    buffer_free(&log->notices);
}

static int64_t note_time(struct sample_log *log, int64_t time_ns)
{
    const int64_t since_ns = MIN(MAX(time_ns, log->started_ns) - log->started_ns, MAX_TIME_NS);
    log->length_ns = MAX(log->length_ns, since_ns);
    return since_ns;
}

static bool add_thread(struct sample_log *log, const struct numbered_thread *numbered)
{
    const uint64_t number = (uint64_t)numbered->number, leader = (uint64_t)numbered->leader;
    if (number > log->threads.count || leader > number)
        return false;
    if (number == log->threads.count)
        vec_push(&log->threads, (struct profile_thread){.tid = (pid_t)numbered->tid,
                                                        .pid = (pid_t)numbered->pid,
                                                        .number = (uint32_t)number,
                                                        .leader = (uint32_t)leader});
    text_copy(log->threads.items[number].name, THREAD_NAME_SIZE, numbered->name);
    return true;
}

static bool add_sample(struct sample_log *log, const struct timed_sample *timed)
{
    const uint64_t weight = (uint64_t)timed->weight, cpu = (uint64_t)timed->cpu;
    if ((uint64_t)timed->thread >= log->threads.count || weight > MAX_WEIGHT - log->weight ||
        !stack_list_get(&log->stacks.list, (uint64_t)timed->stack).depth)
        return false;
    log->weight += weight;
    if (log->samples.count == MAX_LOGGED_SAMPLES)
        log->fault = "has more than 32,000,000 samples";
    else if (weight)
        vec_push(&log->samples,
                 (struct logged_sample){.time_ns = note_time(log, timed->time_ns),
                                        .weight = weight,
                                        .thread = (uint32_t)timed->thread,
                                        .stack = (uint32_t)timed->stack,
                                        .calls = (uint32_t)timed->calls,
                                        .cpu = cpu < MAX_LOGGED_CPUS ? (uint16_t)(cpu + 1) : 0,
                                        .is_blocked = timed->is_blocked});
    return true;
}

static bool add_code(struct sample_log *log, struct function_code code)
{
    for (size_t i = 0; i < code.row_count; i++)
        if ((uint64_t)code.rows[i].location >= log->stacks.locations.count ||
            code.rows[i].offset < 0 || (i && code.rows[i].offset <= code.rows[i - 1].offset))
            return false;
    if (!code.row_count || !code.size || code.size > MAX_FUNCTION_SIZE)
        return false;
    struct code_row *rows = alloc_copy(code.rows, code.row_count * sizeof *rows);
    for (size_t i = 0; i < code.row_count; i++)
        rows[i].callee = intern_text(&log->stacks.texts, rows[i].callee);
    code.rows = rows;
    code.bytes = alloc_copy(code.bytes, code.size);
    const struct function *function =
        location_outermost(log->stacks.locations.items[rows->location].location)->function;
    vec_push(&log->codes, (struct logged_code){
                              .function = function, .start = (uint64_t)rows->offset, .code = code});
    map_put(&log->code_index, (uintptr_t)function)->number = log->codes.count;
    return true;
}

static void take_setup(struct sample_log *log, const struct sampling_setup *setup)
{
    log->setup = *setup;
    log->setup.event = intern_text(&log->stacks.texts, setup->event);
    log->setup.kernel = intern_text(&log->stacks.texts, setup->kernel);
    log->setup.unit_ns = CLAMP(setup->unit_ns, 0, MAX_UNIT);
    log->setup.unit_bytes = CLAMP(setup->unit_bytes, 0, MAX_UNIT);
}

static void take_mark(struct sample_log *log, const struct event *event)
{
    if (event->kind == EVENT_READY && !log->source) {
        log->started_ns = MAX(event->time_ns, 0);
        log->source = intern_text(&log->stacks.texts, event->label.source);
        log->targets = intern_text(&log->stacks.texts, event->label.targets);
    } else if (event->kind == EVENT_TICKS || event->kind == EVENT_RESUMED) {
        const int64_t time_ns = MAX(note_time(log, event->time_ns), log->ticked_ns);
        log->sampled_ns += event->kind == EVENT_TICKS ? time_ns - log->ticked_ns : 0;
        log->ticks += event->count;
        log->ticked_ns = time_ns;
    } else if (event->kind == EVENT_LOST) {
        vec_push(&log->losses, (struct logged_loss){.time_ns = note_time(log, event->time_ns),
                                                    .count = event->count});
    } else if (event->kind == EVENT_NOTICE && log->notices.size < MAX_NOTICES_SIZE) {
        buffer_printf(&log->notices, "%s\n", event->text);
    }
}

void sample_log_take(void *context, const struct event *event)
{
    struct sample_log *log = context;
    bool is_sound = true;
    named_stacks_take(&log->stacks, event);
    if (event->kind == EVENT_TIMED_SAMPLE)
        is_sound = add_sample(log, event->timed);
    else if (event->kind == EVENT_NUMBERED_THREAD)
        is_sound = add_thread(log, event->thread);
    else if (event->kind == EVENT_CODE)
        is_sound = add_code(log, *event->code);
    else if (event->kind == EVENT_SETUP)
        take_setup(log, event->setup);
    else
        take_mark(log, event);
    if (!is_sound)
        log->fault = "holds numbers that make no sense";
}

int64_t sample_log_begin_ns(const struct sample_log *log, const struct logged_sample *sample)
{
    const double span_ns = (double)sample->weight * (double)log->setup.unit_ns;
    return sample->time_ns - (int64_t)MIN(span_ns, (double)sample->time_ns);
}

const struct logged_code *sample_log_code(const struct sample_log *log,
                                          const struct function *function)
{
    const union map_value *slot = map_find(&log->code_index, (uintptr_t)function);
    return slot ? &log->codes.items[slot->number - 1] : NULL;
}

/* The part of a sample's weight at or after a time. Its ticks end at the sample's own time. */
static uint64_t weight_since(const struct sample_log *log, const struct logged_sample *sample,
                             int64_t time_ns)
{
    if (sample->time_ns < time_ns)
        return 0;
    return time_ns && log->setup.unit_ns
               ? MIN(sample->weight,
                     (uint64_t)((sample->time_ns - time_ns) / log->setup.unit_ns) + 1)
               : sample->weight;
}

struct profile sample_log_profile(const struct sample_log *log, struct sample_range range,
                                  bool splits_cpus)
{
    const int64_t to_ns = range.to_ns ?: INT64_MAX;
    struct profile profile = {.borrowed = &log->stacks.list,
                              .started_ns = log->started_ns,
                              .elapsed_ns = MAX(MIN(to_ns, log->length_ns) - range.from_ns, 0)};
    AUTO_VEC VEC(struct profile_entry) entries = {0};
    AUTO_MAP struct map index = {0};
    vec_each (thread, &log->threads)
        vec_push(&profile.threads, *thread)->process_name = log->threads.items[thread->leader].name;
    vec_each (sample, &log->samples) {
        const uint64_t weight = weight_since(log, sample, range.from_ns) -
                                weight_since(log, sample, MAX(to_ns, range.from_ns));
        const unsigned cpu = splits_cpus ? sample->cpu : 0;
        if (!weight || (range.cpu && range.cpu != sample->cpu))
            continue;
        struct profile_entry *entry = vec_find_or_add(
            &entries, &index, hash_mix(hash_mix(cpu, sample->thread), sample->stack),
            (struct profile_entry){sample->thread, sample->stack, .cpu = cpu});
        entry->weight += weight;
        entry->running_weight += sample->is_blocked ? 0 : weight;
        entry->count += log->setup.is_exact                       ? sample->calls
                        : log->setup.unit_ns || !log->setup.event ? weight
                                                                  : 1;
    }
    vec_each (entry, &entries)
        profile_add_entry(&profile, entry);
    vec_each (loss, &log->losses)
        profile.lost += loss->time_ns >= range.from_ns && loss->time_ns < to_ns ? loss->count : 0;
    return profile;
}
