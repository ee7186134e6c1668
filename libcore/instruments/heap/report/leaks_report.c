#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

enum { USUAL_ROOTS = 3, USUAL_MEMBERS = 8, USUAL_GROUPS = 50 };
enum { PREVIEW_BYTES = 16, PREVIEW_TEXT = 60, DEEPEST_INDENT = 6 };

/* Nothing in a process says which words are pointers, so no scan can be sure. */
static const char *caveat_of(const struct leak_groups *groups)
{
    return groups->total.blocks
               ? "A block counts too if its only pointer is encoded or cannot be read."
               : "A stale pointer to a lost block would hide it.";
}

static bool are_only_possible(const struct heap_scan *scan, const struct leak_groups *groups)
{
    return scan->are_leaks_unsure && groups->total.blocks;
}

struct leak_writer {
    struct buffer *out;
    const struct heap_scan *scan;
    const struct scan_style *style;
};

static size_t shown_count(const struct leak_writer *writer, size_t count, size_t usual)
{
    return writer->style->lists_all ? count : MIN(count, usual);
}

/* A string's start, or else the first words in hexadecimal. It is not escaped. */
static const char *preview_of(const struct leak_writer *writer, const struct block *block,
                              struct buffer *text)
{
    const bool is_string = block->contents == CONTENTS_STRING;
    const size_t size = MIN(block->size, is_string ? PREVIEW_TEXT : (size_t)PREVIEW_BYTES);
    uint8_t bytes[PREVIEW_TEXT + 1] = {0};
    if (!writer->style->shows_contents)
        return NULL;
    memory_snapshot_read(&writer->scan->snapshot, block->address, bytes, size);
    for (size_t at = 0; !is_string && at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        buffer_add_text(text, at ? " " : "");
        buffer_add_hex(text, word, 2 * (int)MIN(size - at, sizeof word));
    }
    buffer_add_text(text, is_string ? (const char *)bytes : "");
    return buffer_text(text);
}

static void write_block(const struct leak_writer *writer, const struct block *block, size_t depth)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *preview = preview_of(writer, block, &text);
    const char *quote = block->contents == CONTENTS_STRING ? "\"" : "";
    buffer_add_repeated(writer->out, ' ', 2 + 2 * MIN(depth, (size_t)DEEPEST_INDENT));
    scan_write_block(writer->out, writer->scan, block);
    if (preview) {
        buffer_printf(writer->out, "  %s", quote);
        text_escape(writer->out, preview);
        buffer_add_text(writer->out, quote);
    }
    if (depth && stack_caller(&text, writer->scan->stacks, block->stack)) {
        buffer_add_text(writer->out, "  from ");
        text_escape(writer->out, buffer_text(&text));
    }
    buffer_add_char(writer->out, '\n');
}

/* The first members of a leak make a tree too, since each comes after its parent. */
static void write_leak(const struct leak_writer *writer, const struct leak *leak)
{
    const struct heap_graph *graph = &writer->scan->graph;
    const size_t count = shown_count(writer, leak->count, USUAL_MEMBERS + 1);
    AUTO_TABLE struct table table = {0};
    AUTO_MAP struct map rows = {0};
    for (size_t i = 0; i < count; i++) {
        const uint32_t block = graph->leaked.items[leak->first + i];
        const uint32_t parent =
            i ? (uint32_t)map_put(&rows, graph->parents[block])->number : NO_PARENT;
        map_put(&rows, block)->number =
            table_add_child(&table, parent, leak_block(graph, leak, i), block, 0);
    }
    AUTO_LISTING struct listing listing = table_list(&table, (struct sort_key){0});
    vec_each (line, &listing.lines)
        write_block(writer, line->row->data, line->depth);
    if (count < leak->count)
        buffer_printf(writer->out, "    and %zu more that it holds\n", leak->count - count);
}

static void write_group(const struct leak_writer *writer, const struct leak_group *group)
{
    const struct leak *first = group->leaks.items[0];
    const size_t count = group->leaks.count, shown_roots = shown_count(writer, count, USUAL_ROOTS);
    buffer_printf(writer->out, "\n%" PRIu64 " leak%s, %" PRIu64 " byte%s: %zu ROOT %s%s\n",
                  group->amount.blocks, plural(group->amount.blocks), group->amount.bytes,
                  plural(group->amount.bytes), count, first->is_cycle ? "CYCLE" : "LEAK",
                  count == 1 ? "" : "S");
    for (size_t i = 0; i < shown_roots; i++)
        write_leak(writer, group->leaks.items[i]);
    if (shown_roots < count)
        buffer_printf(writer->out, "  and %zu more like these\n", count - shown_roots);
    if (writer->scan->stacks) {
        buffer_add_text(writer->out, "  allocated at:\n");
        stack_write(writer->out, writer->scan->stacks,
                    leak_block(&writer->scan->graph, first, 0)->stack);
    }
}

void leaks_write_text(struct buffer *out, const struct heap_scan *scan,
                      const struct leak_groups *groups, const struct scan_style *style)
{
    const struct leak_writer writer = {.out = out, .scan = scan, .style = style};
    const size_t count = shown_count(&writer, groups->items.count, USUAL_GROUPS);
    scan_write_header(out, scan);
    buffer_printf(out, "Process %d: %" PRIu64 " %sleaks for %" PRIu64 " total leaked bytes.\n",
                  scan->process.id.pid, groups->total.blocks,
                  are_only_possible(scan, groups) ? "possible " : "", groups->total.bytes);
    buffer_printf(out, "%s\n", caveat_of(groups));
    if (groups->excluded.blocks) {
        buffer_add_text(out, "Excluded, and not counted: ");
        amount_describe(out, groups->excluded);
        buffer_add_char(out, '\n');
    }
    for (size_t i = 0; i < count; i++)
        write_group(&writer, &groups->items.items[i]);
    if (count < groups->items.count)
        buffer_printf(out, "\nand %zu smaller groups; --all lists them\n",
                      groups->items.count - count);
    if (count && !scan->stacks)
        buffer_add_text(out, "\nTo see who allocated them, start it with mallocdebug.\n");
}

static void write_json_leak(const struct leak_writer *writer, const struct leak *leak)
{
    const struct heap_graph *graph = &writer->scan->graph;
    json_open(writer->out, NULL, '[');
    for (size_t i = 0; i < shown_count(writer, leak->count, USUAL_MEMBERS + 1); i++) {
        AUTO_BUFFER struct buffer text = {0};
        const struct block *block = leak_block(graph, leak, i);
        const uint32_t parent = graph->parents[graph->leaked.items[leak->first + i]];
        json_open(writer->out, NULL, '{');
        scan_write_block_json(writer->out, writer->scan, block);
        json_cell(writer->out, "held_by",
                  i ? value_unsigned(graph->heap->blocks.items[parent].address) : value_absent(),
                  UNIT_ADDRESS);
        json_text(writer->out, "contents", preview_of(writer, block, &text));
        json_close(writer->out, '}');
    }
    json_close(writer->out, ']');
}

void leaks_write_json(struct buffer *out, const struct heap_scan *scan,
                      const struct leak_groups *groups, const struct scan_style *style)
{
    const struct leak_writer writer = {.out = out, .scan = scan, .style = style};
    scan_begin_json(out, scan);
    amount_write_json(out, "leaked_", groups->total);
    amount_write_json(out, "excluded_", groups->excluded);
    json_value(out, "possible", value_flag(are_only_possible(scan, groups)));
    json_text(out, "caveat", caveat_of(groups));
    json_open(out, "groups", '[');
    vec_each (group, &groups->items) {
        const struct leak *first = group->leaks.items[0];
        json_open(out, NULL, '{');
        amount_write_json(out, "", group->amount);
        json_value(out, "roots", value_unsigned(group->leaks.count));
        json_value(out, "cycle", value_flag(first->is_cycle));
        stack_write_json(out, "stack", scan->stacks, leak_block(&scan->graph, first, 0)->stack);
        json_open(out, "leaks", '[');
        for (size_t i = 0; i < shown_count(&writer, group->leaks.count, USUAL_ROOTS); i++)
            write_json_leak(&writer, group->leaks.items[i]);
        json_close(out, ']');
        json_close(out, '}');
    }
    json_close(out, ']');
    json_end_line(out);
}
