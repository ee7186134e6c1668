#include "libcore/instruments/heap/site_poll.h"

#include <assert.h>

#include "libcore/base/vec_index.h"
#include "libcore/linux/proc/procfs.h"

static void forget_alloc_log(struct site_poll *poll)
{
    alloc_log_reader_free(poll->reader);
    poll->reader = NULL;
    content_classifier_free(&poll->classifier);
    map_free(&poll->stack_numbers);
    map_free(&poll->locations.numbers);
    vec_each (site, &poll->sent)
        site->contents = NULL;
}

void site_poll_free(void *pointer)
{
    struct site_poll *poll = pointer;
    forget_alloc_log(poll);
    vec_free(&poll->sent);
    map_free(&poll->sent_index);
    free(poll);
}

static uint64_t send_stack(struct site_poll *poll, struct event_sink sink, uint64_t number)
{
    const struct stack_list *list = &poll->reader->parsed_log.stacks;
    const struct stack stack = stack_list_get(list, number);
    int64_t locations[ALLOC_LOG_MAX_DEPTH];
    if (!map_find(&poll->stack_numbers, number)) {
        for (size_t i = 0; i < stack.depth; i++)
            locations[i] = location_sender_send(
                &poll->locations, sink, list->namer.name(list->namer.context, stack.frames[i]));
        event_send(sink, (struct event){EVENT_STACK, .stack = {locations, stack.depth}});
        map_put(&poll->stack_numbers, number)->number = poll->stack_count++;
    }
    return map_find(&poll->stack_numbers, number)->number;
}

static const char *classify_example(struct site_poll *poll, const struct logged_site *logged)
{
    const struct memory *memory = &poll->reader->parsed_log.memory;
    const uint64_t size = UINT64_C(16) << logged->site.size_class;
    char bytes[CONTENTS_SAMPLE_SIZE] = {0};
    if (!logged->example ||
        (!memory->read(memory->context, logged->example, bytes, MIN(size, sizeof bytes)) &&
         !memory->read(memory->context, logged->example, bytes, sizeof(uint64_t))))
        return NULL;
    return content_classifier_name(&poll->classifier,
                                   classify_contents(&poll->classifier, bytes, size));
}

static bool have_same_counts(const struct heap_site *a, const struct heap_site *b)
{
    return memcmp(&a->live, &b->live, sizeof *a - offsetof(struct heap_site, live)) == 0;
}

static void send_site(struct site_poll *poll, struct event_sink sink,
                      const struct logged_site *logged)
{
    struct heap_site *sent = vec_find_or_add(&poll->sent, &poll->sent_index, logged->site.identity,
                                             (struct heap_site){logged->site.identity});
    if (have_same_counts(sent, &logged->site) ||
        logged->site.stack >= poll->reader->parsed_log.stacks.ends.count)
        return;
    /* A block that is caught before its constructor has run must not undo what was known. */
    const char *seen = classify_example(poll, logged), *known = sent->contents;
    *sent = logged->site;
    sent->contents = !seen || (known && seen == plain_contents[CONTENTS_UNKNOWN]) ? known : seen;
    sent->stack = send_stack(poll, sink, logged->site.stack);
    event_send(sink, (struct event){EVENT_SITE, .site = sent});
}

static bool open_alloc_log(struct site_poll *poll, struct error *error)
{
    forget_alloc_log(poll);
    struct alloc_log_reader *reader = alloc_log_reader_new(&poll->process);
    if (!alloc_log_reader_open(reader, error)) {
        alloc_log_reader_free(reader);
        return false;
    }
    poll->reader = reader;
    poll->classifier = (struct content_classifier){.module_map = reader->module_map,
                                                   .regions = &reader->regions,
                                                   .memory = reader->parsed_log.memory};
    poll->is_new = true;
    return true;
}

/* What an earlier program of the process had allocated has gone with it. */
static void empty_sites(struct site_poll *poll, struct event_sink sink)
{
    vec_each (site, &poll->sent) {
        *site = (struct heap_site){site->identity, site->stack};
        event_send(sink, (struct event){EVENT_SITE, .site = site});
    }
    poll->is_new = false;
}

static void warn_of_peak(struct site_poll *poll, struct event_sink sink, const site_list *sites)
{
    static_assert(ALLOC_LOG_STRIPE_CREDIT == 64 << 10 && ALLOC_LOG_STRIPES == 16,
                  "the notice has these");
    for (size_t i = 1; i < sites->count && !poll->has_warned_of_peak; i++)
        if ((poll->has_warned_of_peak = sites->items[i].stripe != sites->items[0].stripe))
            event_notify(sink, "several threads allocate, so the peak may be short of the true "
                               "one by 64 KiB for each, and 1 MiB at most");
}

bool site_poll_next(struct site_poll *poll, struct event_sink sink, struct error *error)
{
    if (poll->reader) {
        poll->reader->failure = (struct read_result){0};
        poll->reader->module_map->tid = proc_live_thread(poll->process.id.pid);
    }
    if ((!poll->reader || !parsed_log_refresh(&poll->reader->parsed_log, error)) &&
        !open_alloc_log(poll, error))
        return false;
    AUTO_VEC site_list sites = {0};
    parsed_log_read_sites(&poll->reader->parsed_log, &sites);
    const bool is_sound = alloc_log_reader_finish(poll->reader, error) &&
                          parsed_log_refresh(&poll->reader->parsed_log, error);
    if (is_sound && poll->is_new)
        empty_sites(poll, sink);
    for (size_t i = 0; is_sound && i < sites.count; i++)
        send_site(poll, sink, &sites.items[i]);
    if (is_sound)
        warn_of_peak(poll, sink, &sites);
    return is_sound;
}
