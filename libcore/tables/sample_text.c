#include <inttypes.h>
#include <time.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/tables/call_graph.h"
#include "libcore/tables/sample_report.h"

enum { MIN_LISTED = 5, COUNT_WIDTH = 8 };

static void write_field(struct buffer *out, const char *label, const char *text)
{
    if (!*text)
        return;
    buffer_printf(out, "%-13s", label);
    text_escape(out, text);
    buffer_add_char(out, '\n');
}

static void write_header(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    buffer_add_text(out, "Analysis of sampling ");
    text_escape(out, report->process.name);
    buffer_printf(out, " (pid %d) every ", report->process.id.pid);
    interval_describe(out, report->interval_ns);
    buffer_add_char(out, '\n');

    char date[64] = "";
    struct tm local;
    if (localtime_r(&(time_t){profile->started_ns / SECOND_NS}, &local))
        strftime(date, sizeof date, "%F %T %z", &local);
    write_field(out, "Date/Time:", date);
    write_field(out, "Source:", report->source);

    AUTO_BUFFER struct buffer text = {0};
    profile_describe(&text, profile);
    buffer_add_text(&text, report->target_exited ? ", until the process exited" : "");
    write_field(out, "Taken:", buffer_text(&text));
    text.size = 0;
    profile_describe_doubts(&text, profile);
    write_field(out, "Doubts:", buffer_text(&text));
    write_field(out, "Note:", report->notice);
}

static void write_function(struct buffer *out, const struct function *function)
{
    text_escape(out, function->name ?: "???");
    if (!function->module)
        return;
    buffer_add_text(out, "  (in ");
    text_escape(out, text_base_name(function->module->path));
    buffer_add_char(out, ')');
    if (!function->name)
        buffer_printf(out, "  load address 0x%" PRIx64 " + 0x%" PRIx64,
                      function->module->load_address, function->offset);
}

static void write_node(struct buffer *out, const struct call_node *node)
{
    buffer_printf(out, "%" PRIu64 " ", node->total);
    if (!node->place) {
        buffer_printf(out, "Thread_%d: ", node->thread->tid);
        text_escape(out, node->thread->name);
    } else {
        write_function(out, node->place->function);
    }
    if (node->place && node->place->file) {
        buffer_add_text(out, "  ");
        text_escape(out, text_base_name(node->place->file));
        buffer_printf(out, ":%u", node->place->line);
    }
    buffer_add_text(out, node->guessed ? "  [guessed]\n" : "\n");
}

/* Readers expect a parent to equal the sum of its children, so its own time goes to a twin. */
static void split_own_time(struct call_tree *tree)
{
    for (size_t i = 0, count = tree->nodes.count; i < count; i++) {
        struct call_node *node = &tree->nodes.items[i];
        if (node->self == 0 || node->self == node->total)
            continue;
        struct call_node twin = *node;
        twin.total = node->self;
        twin.place = node->own_place;
        twin.guessed = 0; /* an innermost frame is never guessed */
        node->total -= node->self;
        node->place = node->calling_place;
        vec_push(&tree->nodes, twin);
    }
}

/* For each line, whether a later line has the same parent. */
static bool *find_followers(const struct listing *listing)
{
    bool *followed = alloc_zeroed(listing->lines.count, sizeof *followed);
    AUTO_MAP struct map parents = {0};
    for (size_t i = listing->lines.count; i-- > 0;)
        followed[i] = map_put(&parents, listing->lines.items[i].row->parent)->number++;
    return followed;
}

/* A level has a rail where its node has siblings still to come; a thread always has one. */
static void write_graph(struct buffer *out, const struct call_tree *tree)
{
    static const char rails[] = "+!:|";
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    call_graph_fill(&table, tree);
    table_query(&table, &(struct query){.sort = {call_graph_order()}}, &listing);

    AUTO_FREE bool *followed = find_followers(&listing);
    AUTO_BUFFER struct buffer prefix = {0};
    buffer_add_text(out, "\nCall graph:\n");
    for (size_t i = 0; i < listing.lines.count; i++) {
        const struct line *line = &listing.lines.items[i];
        prefix.size = 2 * (size_t)line->depth;
        buffer_printf(out, "    %s", buffer_text(&prefix));
        write_node(out, line->row->data);

        size_t used = 0;
        for (size_t at = 0; at < prefix.size; at++)
            used += prefix.data[at] != ' ';
        const bool has_rail = followed[i] || line->depth == 0;
        buffer_printf(&prefix, "%c ", has_rail ? rails[used % (sizeof rails - 1)] : ' ');
    }
}

static int compare_occurrences(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return COMPARE(b->occurrences, a->occurrences)
               ?: strcmp(a->function->name ?: "", b->function->name ?: "")
                      ?: COMPARE(a->function->offset, b->function->offset);
}

static int compare_self(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return COMPARE(b->self, a->self) ?: compare_occurrences(left, right);
}

static void write_totals(struct buffer *out, struct call_tree *tree)
{
    buffer_add_text(out, "\nTotal number in stack (recursive counted multiple, when >=5):\n");
    vec_sort(&tree->functions, compare_occurrences);
    vec_each (total, &tree->functions) {
        if (total->occurrences < MIN_LISTED)
            break;
        buffer_printf(out, "        %-*" PRIu64 " ", COUNT_WIDTH, total->occurrences);
        write_function(out, total->function);
        buffer_add_char(out, '\n');
    }

    buffer_add_text(out, "\nSort by top of stack, same collapsed (when >= 5):\n");
    vec_sort(&tree->functions, compare_self);
    vec_each (total, &tree->functions) {
        if (total->self < MIN_LISTED)
            break;
        buffer_add_text(out, "        ");
        write_function(out, total->function);
        buffer_printf(out, "        %" PRIu64 "\n", total->self);
    }
}

static void write_images(struct buffer *out, const struct profile *profile)
{
    buffer_add_text(out, "\nBinary Images:\n");
    vec_each (module, &profile->modules) {
        if (!module->load_address)
            continue;
        buffer_printf(out, "    %#14" PRIx64 " - %#14" PRIx64 "  ", module->load_address,
                      module->end_address - 1);
        text_escape(out, text_base_name(module->path));
        buffer_printf(out, "  <%s>  ", *module->build_id ? module->build_id : "-");
        text_escape(out, module->path);
        buffer_add_char(out, '\n');
    }
}

void sample_write_text(struct buffer *out, const struct sample_report *report)
{
    AUTO_CALL_TREE struct call_tree tree = call_tree_build(report->profile, report->namer);
    split_own_time(&tree);
    write_header(out, report);
    write_graph(out, &tree);
    write_totals(out, &tree);
    write_images(out, report->profile);
}
