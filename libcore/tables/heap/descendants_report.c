#include "libcore/tables/heap/descendants_report.h"

#include <inttypes.h>

#include "libcore/base/text.h"

enum { USUAL_CLEAN_LINES = 20 };

bool descendant_describe_omission(struct buffer *out, const struct descendant *descendant)
{
    const struct process_label *process = &descendant->process;
    const enum descendant_state state = descendant->state;
    if (state != DESCENDANT_RUNNING && state != DESCENDANT_KILLED && state != DESCENDANT_UNLOGGED)
        return false;
    buffer_printf(out, "process %d (%s%s) was not scanned: ", process->id.pid,
                  !process->id.start_ticks ? "a child of " : "", process->name);
    if (state == DESCENDANT_KILLED)
        buffer_printf(out, "signal %d ended it", descendant->signal);
    else if (state == DESCENDANT_UNLOGGED)
        buffer_add_text(out, "it ran a program without our library, such as a static one");
    else
        buffer_add_text(out, "it did not call us as it ended");
    return true;
}

static bool was_scanned(const struct descendant *descendant)
{
    return descendant->state == DESCENDANT_SCANNED || descendant->state == DESCENDANT_SURVIVED;
}

static void write_line(struct buffer *out, const struct descendant *descendant)
{
    const struct ledger_amount leaked = descendant->leaked;
    buffer_add_text(out, "  ");
    text_escape(out, descendant->process.name);
    buffer_printf(out, " [%d]: ", descendant->process.id.pid);
    if (leaked.blocks)
        buffer_printf(out, "%" PRIu64 " %sleak%s, %" PRIu64 " byte%s", leaked.blocks,
                      descendant->are_leaks_unsure ? "possible " : "", plural(leaked.blocks),
                      leaked.bytes, plural(leaked.bytes));
    else
        buffer_add_text(out, "none");
    buffer_add_text(out, descendant->state == DESCENDANT_SURVIVED ? " so far; it runs on\n" : "\n");
}

void descendants_write_summary(struct buffer *out, const struct descendants *descendants,
                               bool lists_all)
{
    size_t scanned = 0, leaking = 0, omitted = 0, listed = 0;
    vec_each (descendant, &descendants->items) {
        scanned += was_scanned(descendant);
        leaking += descendant->leaked.blocks > 0;
        omitted += !was_scanned(descendant) && descendant->state != DESCENDANT_WITHOUT_HEAP;
    }
    if (scanned + omitted < 2)
        return;
    buffer_printf(out, "\nLeaks in %zu of %zu scanned process%s", leaking, scanned,
                  scanned == 1 ? "" : "es");
    if (omitted)
        buffer_printf(out, "; %zu more could not be scanned", omitted);
    buffer_add_text(out, ":\n");
    vec_each (descendant, &descendants->items)
        if (was_scanned(descendant) && !descendant->leaked.blocks &&
            (listed++ < USUAL_CLEAN_LINES || lists_all))
            write_line(out, descendant);
    if (listed > USUAL_CLEAN_LINES && !lists_all)
        buffer_printf(out, "  and %zu more with none; --all lists them\n",
                      listed - USUAL_CLEAN_LINES);
    vec_each (descendant, &descendants->items)
        if (descendant->leaked.blocks)
            write_line(out, descendant);
}
