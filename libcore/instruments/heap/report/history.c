#include "libcore/instruments/heap/report/history.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

static const char *const call_names[ALLOC_LOG_CALLS] = {[ALLOC_LOG_MALLOC] = "malloc",
                                                        [ALLOC_LOG_CALLOC] = "calloc",
                                                        [ALLOC_LOG_REALLOC] = "realloc",
                                                        [ALLOC_LOG_MEMALIGN] = "memalign",
                                                        [ALLOC_LOG_NEW] = "new",
                                                        [ALLOC_LOG_FREE] = "free",
                                                        [ALLOC_LOG_REALLOC_FREE] = "realloc",
                                                        [ALLOC_LOG_DELETE] = "delete"};

static void write_origin(struct buffer *out, const struct alloc_log_answer *answer,
                         const struct alloc_log_event *event)
{
    if (event->tid)
        buffer_printf(out, "by %s in thread %d at %s\n", call_names[event->call], event->tid,
                      shown(value_integer(event->time_ns), UNIT_TIME).text);
    else
        buffer_add_text(out, "at a time that is no longer kept\n");
    stack_write(out, &answer->reader->parsed_log.stacks, event->stack);
}

static void write_event(struct buffer *out, const struct alloc_log_answer *answer,
                        const char *title, const struct alloc_log_event *event)
{
    const uint64_t size = event->size;
    buffer_printf(out, "\n%s 0x%" PRIx64 "-0x%" PRIx64 " [size=%" PRIu64 "]: ", title,
                  event->address, event->address + size, size);
    write_origin(out, answer, event);
}

static void write_loss(struct buffer *out, const struct alloc_log_answer *answer)
{
    const uint64_t dropped = answer->reader->parsed_log.dropped_events;
    if (dropped)
        buffer_printf(out,
                      "The oldest %" PRIu64 " events, of any address, are no longer kept; "
                      "see mallocdebug --history.\n",
                      dropped);
}

void history_write_text(struct buffer *out, const struct alloc_log_answer *answer, uint64_t address)
{
    const size_t count = answer->lifetimes.count;
    text_add_line(out, "Process %d (%s): 0x%" PRIx64 " has been in %zu block%s%s",
                  answer->reader->process.id.pid, answer->reader->process.name, address, count,
                  plural(count),
                  !count                                       ? ""
                  : answer->lifetimes.items[count - 1].is_live ? ", and is in use"
                                                               : ", and is free");
    write_loss(out, answer);
    vec_each (lifetime, &answer->lifetimes) {
        write_event(out, answer, "ALLOC", &lifetime->allocation);
        if (lifetime->release.tid)
            write_event(out, answer, "FREE ", &lifetime->release);
    }
}

static void write_json_event(struct buffer *out, const struct alloc_log_answer *answer,
                             const char *kind, const struct alloc_log_event *event)
{
    json_open(out, NULL, '{');
    json_text(out, "event", kind);
    json_value(out, "call", value_if(event->tid, value_text(call_names[event->call])));
    json_value(out, "time", value_if(event->tid, value_integer(event->time_ns)));
    json_value(out, "tid", value_if(event->tid, value_integer(event->tid)));
    json_cell(out, "address", value_unsigned(event->address), UNIT_ADDRESS);
    json_value(out, "size", value_unsigned(event->size));
    stack_write_json(out, "stack", &answer->reader->parsed_log.stacks, event->stack);
    json_close(out, '}');
}

void history_write_json(struct buffer *out, const struct alloc_log_answer *answer, uint64_t address)
{
    const lifetime_list *lifetimes = &answer->lifetimes;
    json_open(out, NULL, '{');
    json_value(out, "pid", value_integer(answer->reader->process.id.pid));
    json_text(out, "name", answer->reader->process.name);
    json_cell(out, "address", value_unsigned(address), UNIT_ADDRESS);
    json_value(out, "live",
               value_flag(lifetimes->count && lifetimes->items[lifetimes->count - 1].is_live));
    json_value(out, "dropped_events", value_unsigned(answer->reader->parsed_log.dropped_events));
    json_open(out, "events", '[');
    vec_each (lifetime, lifetimes) {
        write_json_event(out, answer, "alloc", &lifetime->allocation);
        if (lifetime->release.tid)
            write_json_event(out, answer, "free", &lifetime->release);
    }
    json_close(out, ']');
    json_end_line(out);
}

/* An access lands at most a guard page and some slack away from its block. */
struct alloc_log_query misuse_query(const struct alloc_log_message *message)
{
    enum { TWO_LARGE_PAGES = 128 << 10 };
    return (struct alloc_log_query){
        .address = message->block ?: message->address,
        .margin = message->reason == ALLOC_LOG_BAD_ACCESS ? TWO_LARGE_PAGES : 0};
}

static const char *name_misuse(const struct alloc_log_message *message,
                               const struct lifetime *lifetime)
{
    const uint64_t start = lifetime ? lifetime->allocation.address : 0;
    if (message->reason == ALLOC_LOG_BAD_FREE)
        return lifetime && start == message->address && !lifetime->is_live ? "double free"
                                                                           : "invalid free";
    if (!lifetime)
        return message->reason == ALLOC_LOG_BAD_GUARD ? "write beside a block" : "bad access";
    if (!lifetime->is_live)
        return "use after free";
    return message->address < start ? "underrun" : "overrun";
}

static void write_block(struct buffer *out, const struct alloc_log_answer *answer, uint64_t address,
                        const struct lifetime *lifetime)
{
    const uint64_t start = lifetime->allocation.address, size = lifetime->allocation.size;
    const uint64_t distance = address < start          ? start - address
                              : address - start < size ? address - start
                                                       : address - start - size;
    buffer_printf(
        out, "  That is %" PRIu64 " byte%s %s a%s block of %" PRIu64 " byte%s at 0x%" PRIx64 ",\n",
        distance, plural(distance),
        address < start                   ? "before"
        : address - start < MAX(size, 1U) ? "into"
                                          : "after",
        lifetime->is_live ? "" : " freed", size, plural(size), start);
    buffer_add_text(out, "  allocated ");
    write_origin(out, answer, &lifetime->allocation);
    if (lifetime->release.tid) {
        buffer_add_text(out, "  and freed ");
        write_origin(out, answer, &lifetime->release);
    }
}

/* A second free of a reused address frees the new block, whose own free then seems at fault. */
static void write_earlier_block(struct buffer *out, const struct alloc_log_answer *answer,
                                const struct lifetime *lifetime)
{
    const struct lifetime *earlier = NULL;
    for (const struct lifetime *other = answer->lifetimes.items; other < lifetime; other++)
        if (other->allocation.address == lifetime->allocation.address && other->release.tid)
            earlier = other;
    if (!earlier)
        return;
    buffer_add_text(out, "  That free may itself have been the second of an earlier block at this "
                         "address; --guard tells.\n  The earlier block was freed ");
    write_origin(out, answer, &earlier->release);
}

void misuse_write(struct buffer *out, const struct alloc_log_message *message,
                  const struct alloc_log_answer *answer)
{
    const struct lifetime *lifetime =
        lifetimes_nearest(&answer->lifetimes, message->block ?: message->address);
    text_add_line(out, "mallocdebug: %s at 0x%" PRIx64 " in process %d (%s), %s thread %d",
                  name_misuse(message, lifetime), message->address, answer->reader->process.id.pid,
                  answer->reader->process.name,
                  message->reason == ALLOC_LOG_BAD_GUARD ? "found as the block was freed by" : "by",
                  message->tid);
    stack_write(out, &answer->reader->parsed_log.stacks, message->stack);
    if (lifetime) {
        write_block(out, answer, message->address, lifetime);
        if (message->reason == ALLOC_LOG_BAD_FREE && !lifetime->is_live)
            write_earlier_block(out, answer, lifetime);
    } else if (answer->error.kind) {
        text_add_line(out, "  No more can be said: %s", answer->error.text);
    } else {
        buffer_add_text(out, "  No block is known to have been there.\n");
        write_loss(out, answer);
    }
}
