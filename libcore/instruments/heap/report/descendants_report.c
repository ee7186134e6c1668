#include "libcore/instruments/heap/report/descendants_report.h"

#include <inttypes.h>

#include "libcore/base/text.h"

enum { USUAL_CLEAN_LINES = 20 };

const char *descendant_name(const struct descendant *descendant)
{
    return descendant->pending.path ? text_base_name(descendant->pending.path)
                                    : descendant->process.name;
}

static void describe_cause(struct buffer *out, const struct descendant *descendant)
{
    const struct execution *pending = &descendant->pending;
    if (descendant->state == DESCENDANT_KILLED)
        buffer_printf(out, "signal %d ended it", descendant->signal);
    else if (descendant->cause)
        buffer_printf(out, "%s%s", pending->path ? "it " : "", descendant->cause);
    else if (pending->path && !pending->keeps_environment)
        buffer_add_text(
            out, "its environment had lost our library; pass LD_PRELOAD and " ALLOC_LOG_VARIABLE
                 " on to it");
    else if (descendant->state == DESCENDANT_RUNNING)
        buffer_add_text(out, "it ended without calling us, perhaps killed, and no process that we "
                             "log waited for it");
    else if (pending->path)
        buffer_add_text(out, "our library did not start in it, or could not reach us; try it "
                             "under leaks by itself");
    else
        buffer_add_text(out, "it exited or executed a program without libc, or could not reach "
                             "us; give leaks its pid while it runs");
}

void descendant_describe_omission(struct buffer *out, const struct descendant *descendant)
{
    const struct process_label *process = &descendant->process;
    const char *program = descendant->pending.path;
    if (process->id.pid)
        buffer_printf(out, "process %d", process->id.pid);
    else
        buffer_add_text(out, "a process");
    buffer_printf(
        out, " (%s%s) was not scanned: ", !program && !process->id.start_ticks ? "a child of " : "",
        program ?: process->name);
    describe_cause(out, descendant);
}

static void write_line(struct buffer *out, const struct descendant *descendant)
{
    const struct alloc_log_amount leaked = descendant->leaked;
    buffer_add_text(out, "  ");
    text_escape(out, descendant->process.name);
    buffer_printf(out, " [%d]: ", descendant->process.id.pid);
    if (leaked.blocks)
        buffer_printf(out, "%" PRIu64 " %sleak%s, %" PRIu64 " byte%s", leaked.blocks,
                      descendant->are_leaks_unsure ? "possible " : "", plural(leaked.blocks),
                      leaked.bytes, plural(leaked.bytes));
    else
        buffer_add_text(out, "none");
    if (descendant->excluded.blocks)
        buffer_printf(out, " (%" PRIu64 " excluded)", descendant->excluded.blocks);
    buffer_add_text(out, descendant->state == DESCENDANT_SURVIVED ? " so far; it runs on\n" : "\n");
}

void descendants_write_summary(struct buffer *out, const struct descendants *descendants,
                               bool lists_all)
{
    const size_t scanned = vec_sum(each, &descendants->items, descendant_was_scanned(each));
    const size_t leaking = vec_sum(each, &descendants->items, each->leaked.blocks > 0);
    const size_t omitted = vec_sum(each, &descendants->items, descendant_is_omitted(each));
    size_t listed = 0;
    if (scanned + omitted < 2)
        return;
    buffer_printf(out, "\nLeaks in %zu of %zu scanned process%s", leaking, scanned,
                  scanned == 1 ? "" : "es");
    if (omitted)
        buffer_printf(out, "; %zu more could not be scanned", omitted);
    buffer_add_text(out, ":\n");
    vec_each (descendant, &descendants->items)
        if (descendant_was_scanned(descendant) && !descendant->leaked.blocks &&
            (listed++ < USUAL_CLEAN_LINES || lists_all))
            write_line(out, descendant);
    if (listed > USUAL_CLEAN_LINES && !lists_all)
        buffer_printf(out, "  and %zu more with none; --all lists them\n",
                      listed - USUAL_CLEAN_LINES);
    vec_each (descendant, &descendants->items)
        if (descendant->leaked.blocks)
            write_line(out, descendant);
}
