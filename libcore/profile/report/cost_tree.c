/* prof's call trees as tables, text and JSON. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/profile/report/report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { OPEN_PERCENT = 5, OPEN_CODE_PERCENT = 25 };

static void describe_code(struct buffer *out, const struct call_node *node)
{
    const struct source_location *location = node->location;
    if (node->level == LEVEL_LINE && location->file)
        buffer_printf(out, "%s:%u", source_short_name(location->file), location->line);
    if (node->level == LEVEL_INSTRUCTION && node->offset)
        buffer_printf(out, "0x%" PRIx64 "%s%s", node->offset, node->instruction ? "  " : "",
                      node->instruction ? node->instruction->text : "");
    if (out->size && node->parent != NO_NODE)
        return;
    buffer_add_text(out, out->size ? "  in " : "");
    function_describe(out, location->function);
    buffer_add_text(out, location->function->is_inlined ? " [inlined]" : "");
    buffer_add_text(out, node->is_guessed ? " [guessed]" : "");
}

const char *cost_node_label(const void *row)
{
    static char label[1024];
    const struct call_node *node = row;
    AUTO_BUFFER struct buffer text = {0};
    if (node->level == LEVEL_CPU && node->cpu)
        buffer_printf(&text, "CPU %u", node->cpu - 1U);
    else if (node->level == LEVEL_CPU)
        buffer_add_text(&text, "[no known CPU]");
    else if (node->level == LEVEL_PROCESS)
        buffer_printf(&text, "%s (%d)", node->process->name, node->process->pid);
    else if (node->level == LEVEL_THREAD)
        thread_group_describe(&text, &(struct thread_group){.first = *node->thread});
    else if (node->level == LEVEL_MODULE)
        buffer_add_text(&text, call_node_module(node) ? text_base_name(call_node_module(node)->path)
                                                      : "[no module]");
    else
        describe_code(&text, node);
    text_copy(label, sizeof label, buffer_text(&text));
    return label;
}

static const char *file_of(const struct call_node *node)
{
    const bool has_line = node->level == LEVEL_LINE || node->level == LEVEL_INSTRUCTION;
    return has_line ? node->location->file : NULL;
}

#define ROW_TYPE struct call_node
GETTER(get_name, value_text(cost_node_label(row)))
GETTER(get_level, value_text(level_names[row->level]))
GETTER(get_library,
       value_text(call_node_module(row) && (row->level == LEVEL_FUNCTION ||
                                            (row->level != LEVEL_MODULE && row->parent == NO_NODE))
                      ? text_base_name(call_node_module(row)->path)
                      : ""))
GETTER(get_cpu, value_known((int64_t)row->cpu - 1))
GETTER(get_pid, row->thread || row->process ? value_integer((row->thread ?: row->process)->pid)
                                            : value_absent())
GETTER(get_tid, row->thread ? value_integer(row->thread->tid) : value_absent())
GETTER(get_module, value_text(call_node_module(row) ? call_node_module(row)->path : NULL))
GETTER(get_function, value_text(call_node_function(row) ? row->location->function->name : NULL))
GETTER(get_inlined,
       call_node_function(row) ? value_flag(row->location->function->is_inlined) : value_absent())
GETTER(get_file, value_text(file_of(row)))
GETTER(get_line, file_of(row) ? value_integer(row->location->line) : value_absent())
GETTER(get_offset, value_if(row->offset, value_unsigned(row->offset)))
GETTER(get_instruction, value_text(row->instruction ? row->instruction->text : NULL))
/* The headings keep their order, and what is under them goes by its total. */
GETTER(get_rank, value_unsigned(row->level == LEVEL_HEADING ? 0 : row->cost.total.weight))

static const struct column columns[] = {
    COST_COLUMNS(0),
    {"name", "NAME", "what it is; ??? and an offset for a function without a symbol", get_name,
     UNIT_TEXT, 40, .flags = COLUMN_STRETCH | COLUMN_TREE | COLUMN_UNSORTED},
    {"library", "MODULE", "the program or library", get_library, UNIT_TEXT, 14, 3,
     COLUMN_DISPLAY | COLUMN_ROOMY},
    {"level", "LEVEL", "", get_level, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"cpu", "CPU", "", get_cpu, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"pid", "PID", "", get_pid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "", get_tid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"module", "PATH", "", get_module, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"function", "FUNCTION", "", get_function, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"inlined", "INLINED", "", get_inlined, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"file", "FILE", "", get_file, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"line", "LINE", "", get_line, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"offset", "OFFSET", "", get_offset, UNIT_ADDRESS, .flags = COLUMN_OPTIONAL},
    {"instruction", "INSTRUCTION", "", get_instruction, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};

const struct schema cost_node_schema = SCHEMA(columns);

void cost_tree_fill(struct table *table, const struct call_tree *tree, enum arrangement arrangement)
{
    vec_each (node, &tree->nodes) {
        const bool by_levels = arrangement == ARRANGED_BY_LEVELS;
        const double percent =
            cost_percent(&node->cost, by_levels ? node->cost.self : node->cost.total);
        const bool is_code = level_is_code(node->level) && arrangement != ARRANGED_TOP_DOWN;
        const bool is_open = arrangement == ARRANGED_AROUND ||
                             percent >= (is_code ? OPEN_CODE_PERCENT : OPEN_PERCENT);
        table_add_child(table, node->parent, node, node->key,
                        (is_open ? 0 : ROW_FOLDED) |
                            (node->level == LEVEL_HEADING ? ROW_ACTIVE : 0));
    }
}

/* A tree of calls shows fewer columns, to leave room for the indented names. */
struct column_list cost_tree_columns(const struct sampling_setup *setup,
                                     enum arrangement arrangement)
{
    const bool is_tree = arrangement == ARRANGED_TOP_DOWN || arrangement == ARRANGED_BOTTOM_UP;
    struct column_list list = cost_text_columns(
        &cost_node_schema, cost_needs(setup) & ~(is_tree ? (unsigned)NEED_SELF : 0));
    if (arrangement == ARRANGED_TOP_DOWN)
        column_list_insert(&list, 0, schema_column(&cost_node_schema, "self_percent"));
    return list;
}

void cost_tree_order(struct sort_key *two_keys, enum arrangement arrangement)
{
    static const struct column rank = {"rank", "TOTAL%", "", get_rank, UNIT_COUNT};
    const struct column *total = schema_column(&cost_node_schema, "total_percent");
    two_keys[0] = sort_key_natural(arrangement == ARRANGED_AROUND ? &rank
                                   : arrangement == ARRANGED_BY_LEVELS
                                       ? schema_column(&cost_node_schema, "self_percent")
                                       : total);
    two_keys[1] =
        arrangement == ARRANGED_BY_LEVELS ? sort_key_natural(total) : (struct sort_key){0};
}

void cost_tree_write(struct buffer *out, const struct prof_report *report,
                     const struct call_tree *tree, enum arrangement arrangement)
{
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    struct query query = {0};
    cost_tree_fill(&table, tree, arrangement);
    cost_tree_order(query.sort, arrangement);
    table_query(&table, &query, &listing);
    prof_write_header(out, report, NULL);
    const struct column_list chosen = report->is_json
                                          ? schema_json_columns(&cost_node_schema)
                                          : cost_tree_columns(&report->log->setup, arrangement);
    if (!report->is_json) {
        layout_write_table(out, &chosen, &listing, report->width);
        return;
    }
    json_open(out, "rows", '[');
    vec_each (line, &listing.lines) {
        json_open(out, NULL, '{');
        json_value(out, "depth", value_integer(line->depth));
        json_members(out, &chosen, line->row->data);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_end_line(out);
}
