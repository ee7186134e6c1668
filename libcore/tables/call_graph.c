#include "libcore/tables/call_graph.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"

enum { OPEN_PERCENT = 5, FEW_THREADS = 3 };

static struct value share(uint64_t part, const struct call_node *node)
{
    return value_real(100.0 * (double)part / (double)MAX(node->thread->weight, 1));
}

/* Valid until the next call, which is as long as a cell is needed. */
static const char *label_of(const struct call_node *node)
{
    static char label[512];
    const struct function *function = node->place ? node->place->function : NULL;
    if (function && function->name && !node->guessed)
        return function->name;
    AUTO_BUFFER struct buffer text = {0};
    if (!function)
        buffer_printf(&text, "Thread_%d: %s", node->thread->tid, node->thread->name);
    else if (function->name)
        buffer_add_text(&text, function->name);
    else
        buffer_printf(&text, "??? + 0x%" PRIx64, function->offset);
    buffer_add_text(&text, node->guessed ? " [guessed]" : "");
    text_copy(label, sizeof label, buffer_text(&text));
    return label;
}

static const char *module_of(const struct call_node *node)
{
    const struct module *module = node->place ? node->place->function->module : NULL;
    return module ? text_base_name(module->path) : "";
}

static const char *source_of(const struct call_node *node)
{
    return node->place && node->place->file ? text_base_name(node->place->file) : "";
}

#define ROW_TYPE struct call_node
GETTER(get_total, value_unsigned(row->total))
GETTER(get_interest, value_unsigned(row->place ? row->total : row->thread->running_weight))
GETTER(get_total_share, share(row->total, row))
GETTER(get_self_share, value_if(row->place, share(row->self, row)))
GETTER(get_label, value_text(label_of(row)))
GETTER(get_module, value_text(module_of(row)))
GETTER(get_source, value_text(source_of(row)))
GETTER(get_line,
       value_if(row->place && row->place->file, value_integer(row->place ? row->place->line : 0)))

static const struct column columns[] = {
    {"samples", "SAMPLES", "samples in it and in what it called", get_total, UNIT_COUNT,
     .dispense = 1},
    {"interest", "INTEREST", "a thread's samples on a CPU, and a function's samples", get_interest,
     UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"total_percent", "TOTAL%", "the same, of all the thread's", get_total_share, UNIT_PERCENT},
    {"self_percent", "SELF%", "samples in its own code, of all the thread's", get_self_share,
     UNIT_PERCENT, .dispense = 2},
    {"function", "FUNCTION", "the function; ??? and an offset if it has no symbol", get_label,
     UNIT_TEXT, .width = 40, .flags = COLUMN_STRETCH | COLUMN_TREE | COLUMN_UNSORTED},
    {"module", "MODULE", "the program or library", get_module, UNIT_TEXT, .width = 14,
     .dispense = 3},
    {"file", "FILE", "the source file", get_source, UNIT_TEXT, .width = 18, .dispense = 4},
    {"line", "LINE", "the line with the most samples", get_line, UNIT_ID, .width = 5,
     .dispense = 5},
};

const struct schema call_node_schema = SCHEMA(columns);

void call_graph_fill(struct table *table, const struct call_tree *tree)
{
    size_t threads = 0;
    vec_each (node, &tree->nodes)
        threads += !node->place;

    table->rows.count = 0;
    vec_each (node, &tree->nodes) {
        const uint64_t weight = node->place ? node->total : node->thread->running_weight;
        const bool heavy = weight * 100 >= node->thread->weight * OPEN_PERCENT;
        const bool open = heavy || (!node->place && threads <= FEW_THREADS);
        table_add_child(table, node->parent == NO_NODE ? NO_PARENT : node->parent, node, node->key,
                        (open ? 0 : ROW_FOLDED) | (!node->place && heavy ? ROW_ACTIVE : 0));
    }
}

struct sort_key call_graph_order(void)
{
    return sort_key_natural(schema_column(&call_node_schema, "interest"));
}

void interval_describe(struct buffer *out, int64_t interval_ns)
{
    const bool whole = interval_ns % MILLISECOND_NS == 0;
    const int64_t amount = interval_ns / (whole ? MILLISECOND_NS : MICROSECOND_NS);
    buffer_printf(out, "%" PRId64 " %ssecond%s", amount, whole ? "milli" : "micro",
                  plural((uint64_t)amount));
}

void profile_describe(struct buffer *out, const struct profile *profile)
{
    const double seconds = clock_seconds(profile->elapsed_ns);
    buffer_printf(out, "%" PRIu64 " sample%s of %zu thread%s in %.2f s", profile->ticks,
                  plural(profile->ticks), profile->threads.count, plural(profile->threads.count),
                  seconds);
    if (profile->ticks > 1 && seconds > 0)
        buffer_printf(out, ", %.0f a second", (double)(profile->ticks - 1) / seconds);
}

void profile_describe_doubts(struct buffer *out, const struct profile *profile)
{
    const struct {
        uint64_t count;
        const char *what;
    } doubts[] = {
        {profile->remark_weights[REMARK_CUT], "cut short"},
        {profile->guessed_weight, "with guessed frames"},
        {profile->remark_weights[REMARK_RUNNING_UNSEEN], "running but not seen"},
        {profile->remark_weights[REMARK_BLOCKED_UNSEEN], "blocked but not seen"},
    };
    const size_t start = out->size;
    for (size_t i = 0; i < COUNT_OF(doubts); i++) {
        if (!doubts[i].count)
            continue;
        if (out->size == start)
            buffer_printf(out, "of %" PRIu64 " stacks", profile->weight);
        buffer_printf(out, ", %" PRIu64 " %s", doubts[i].count, doubts[i].what);
    }
    if (profile->lost)
        buffer_printf(out, "%s%" PRIu64 " perf record%s lost", out->size > start ? ", " : "",
                      profile->lost, plural(profile->lost));
}
