#include "libcore/profile/report/call_graph.h"

#include <assert.h>
#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"

enum { OPEN_PERCENT = 5, FEW_THREADS = 3 };

static_assert(NO_NODE == NO_PARENT, "a node's parent is its row's parent");

static const char *name_of(const struct function *function, bool is_long)
{
    return is_long ? function->name : function->short_name ?: function->name;
}

void function_write(struct buffer *out, const struct function *function, bool is_long, size_t cells)
{
    text_fit(out, name_of(function, is_long) ?: "???", cells, CUT_END);
    if (!function->module)
        return;
    buffer_add_text(out, "  (in ");
    text_escape(out, text_base_name(function->module->path));
    buffer_add_char(out, ')');
    if (!function->name)
        buffer_printf(out, "  load address 0x%" PRIx64 " + 0x%" PRIx64,
                      function->module->load_address, function->offset);
}

void location_add_label(struct buffer *out, const struct source_location *location, bool is_long)
{
    const struct function *function = location->function;
    if (function->name)
        buffer_printf(out, "%s%s", name_of(function, is_long),
                      function_is_kernel(function) ? "_[k]" : "");
    else
        buffer_printf(out, "???@%s+0x%" PRIx64, text_base_name(function->module->path),
                      function->offset);
    if (function->runtime_file && location->file)
        buffer_printf(out, location->line ? " (%s:%u)" : " (%s)", source_short_name(location->file),
                      location->line);
}

void thread_group_describe(struct buffer *out, const struct thread_group *group)
{
    if (group->first.tid > 0)
        buffer_printf(out, "Thread_%d: ", group->first.tid);
    buffer_add_text(out, group->first.name);
    if (group->count > 1)
        buffer_printf(out, " and %u %s", group->count - 1, group->is_rest ? "unlike it" : "more");
    buffer_add_text(out, group->other_names.size ? ": " : "");
    buffer_add(out, group->other_names.data, group->other_names.size);
}

void function_describe(struct buffer *out, const struct function *function)
{
    if (function->name)
        buffer_add_text(out, name_of(function, false));
    else
        buffer_printf(out, "??? + 0x%" PRIx64, function->offset);
}

void location_describe(struct buffer *out, const struct source_location *location)
{
    if (location->function->runtime_file)
        location_add_label(out, location, false);
    else
        function_describe(out, location->function);
}

const char *call_node_label(const struct call_node *node)
{
    static char label[512];
    const struct function *function = node->location ? node->location->function : NULL;
    if (function && function->name && !node->is_guessed)
        return name_of(function, false);
    AUTO_BUFFER struct buffer text = {0};
    if (!function)
        thread_group_describe(&text, node->group);
    else
        function_describe(&text, function);
    buffer_add_text(&text, node->is_guessed ? " [guessed]" : "");
    text_copy(label, sizeof label, buffer_text(&text));
    return label;
}

#define ROW_TYPE struct call_node
GETTER(get_total, value_unsigned(row->cost.total.weight))
GETTER(get_interest,
       value_unsigned(row->location ? row->cost.total.weight : row->group->first.running_weight))
GETTER(get_total_share, value_real(cost_percent(&row->cost, row->cost.total)))
GETTER(get_self_share,
       value_if(row->location, value_real(cost_percent(&row->cost, row->cost.self))))

struct value call_node_get_label(const void *node)
{
    return value_text(call_node_label(node));
}

struct value call_node_get_module(const void *node)
{
    const struct module *module = call_node_module(node);
    return value_text(module ? text_base_name(module->path) : "");
}

struct value call_node_get_file(const void *node)
{
    const struct source_location *location = ((const struct call_node *)node)->location;
    return value_text(location && location->file ? source_short_name(location->file) : "");
}

struct value call_node_get_line(const void *node)
{
    const struct source_location *location = ((const struct call_node *)node)->location;
    return location && location_has_line(location) ? value_integer(location->line) : value_absent();
}

static const struct column columns[] = {
    {"samples", "SAMPLES", "samples in it and in what it called", get_total, UNIT_COUNT, .drop = 1},
    {"interest", "INTEREST", "a thread's samples on a CPU, and a function's samples", get_interest,
     UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"total_percent", "TOTAL%", "the same, of all the thread's", get_total_share, UNIT_PERCENT},
    {"self_percent", "SELF%", "samples in its own code, of all the thread's", get_self_share,
     UNIT_PERCENT, .drop = 2},
    CALL_NODE_LOCATION_COLUMNS,
};

const struct schema call_node_schema = SCHEMA(columns);

void call_node_keep_lines(struct column_list *list, const struct call_tree *tree)
{
    static const struct column kept[] = {CALL_NODE_SOURCE_COLUMNS(0, 0)};
    if (!vec_any(node, &tree->nodes, node->location && node->location->function->runtime_file))
        return;
    for (size_t i = 0; i < list->count; i++)
        for (size_t k = 0; k < COUNT_OF(kept); k++)
            if (list->items[i]->get == kept[k].get)
                list->items[i] = &kept[k];
}

void call_graph_fill(struct table *table, const struct call_tree *tree)
{
    const size_t threads = vec_sum(node, &tree->nodes, !node->location);

    table->rows.count = 0;
    vec_each (node, &tree->nodes) {
        const uint64_t weight =
            node->location ? node->cost.total.weight : node->group->first.running_weight;
        const bool heavy = weight * 100 >= node->group->first.weight * OPEN_PERCENT;
        const bool open = heavy || (!node->location && threads <= FEW_THREADS);
        table_add_child(table, node->parent, node, node->key,
                        (open ? 0 : ROW_FOLDED) | (!node->location && heavy ? ROW_ACTIVE : 0));
    }
}

struct sort_key call_graph_order(void)
{
    return sort_key_natural(schema_column(&call_node_schema, "interest"));
}

void jit_evidence_add(struct jit_evidence *evidence, const struct function *function)
{
    const char *path = function->module ? function->module->path : "/";
    if (function->runtime_file)
        *(strcmp(path, "[node]") == 0 ? &evidence->has_node : &evidence->has_other_runtime) = true;
    else if (!function->name && (*path != '/' || text_after(path, "/memfd:")))
        evidence->has_unnamed_code |= !text_after(path, "[v");
}

/* The other runtimes' functions have names. What is left is such as a compiled pattern of PCRE. */
const char *jit_evidence_hint(struct jit_evidence evidence)
{
    if (!evidence.has_unnamed_code || (evidence.has_other_runtime && !evidence.has_node))
        return NULL;
    return evidence.has_node
               ? "some JIT code has no names; for WebAssembly, start node with --perf-basic-prof"
               : "some JIT code has no names; sample(1) lists the runtimes that can give them";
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
    const uint64_t threads = vec_sum(thread, &profile->threads, thread->tid >= 0);
    buffer_printf(out, "%" PRIu64 " sample%s of %" PRIu64 " thread%s in %.2f s", profile->ticks,
                  plural(profile->ticks), threads, plural(threads), seconds);
    if (profile->ticks > 1 && seconds > 0)
        buffer_printf(out, ", %.0f a second", (double)(profile->ticks - 1) / seconds);
}

void profile_describe_warnings(struct buffer *out, const struct profile *profile)
{
    const struct {
        uint64_t count;
        const char *what;
    } warnings[] = {
        {profile->pseudo_frame_weights[PSEUDO_CUT], "cut short"},
        {profile->guessed_weight, "with guessed frames"},
        {profile->pseudo_frame_weights[PSEUDO_RUNNING_UNSEEN], "running but not seen"},
        {profile->pseudo_frame_weights[PSEUDO_BLOCKED_UNSEEN], "blocked but not seen"},
        {profile->pseudo_frame_weights[PSEUDO_TORN], "changed while they were read"},
        {profile->pseudo_frame_weights[PSEUDO_RUNTIME_UNSEEN], "lack frames of the program"},
        {profile->pseudo_frame_weights[PSEUDO_NATIVE_UNSEEN], "lack their native frames"},
    };
    const size_t start = out->size;
    for (size_t i = 0; i < COUNT_OF(warnings); i++) {
        if (!warnings[i].count)
            continue;
        if (out->size == start)
            buffer_printf(out, "of %" PRIu64 " stacks", profile->samples);
        buffer_printf(out, ", %" PRIu64 " %s", warnings[i].count, warnings[i].what);
    }
    if (profile->lost)
        buffer_printf(out, "%s%" PRIu64 " perf record%s lost", out->size > start ? ", " : "",
                      profile->lost, plural(profile->lost));
}
