#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

enum { MOST_DAMAGES_SHOWN = 20 };

void scan_write_block(struct buffer *out, const struct heap_scan *scan, const struct block *block)
{
    buffer_printf(out, "0x%" PRIx64 "  %" PRIu64 " byte%s  ", block->address, block->size,
                  plural(block->size));
    text_escape(out, scan->heap.contents.items[block->contents]);
}

void scan_write_block_json(struct buffer *out, const struct heap_scan *scan,
                           const struct block *block)
{
    AUTO_BUFFER struct buffer caller = {0};
    const struct column_list columns = schema_json_columns(&block_schema);
    const struct block_row row = {.block = *block,
                                  .contents = scan->heap.contents.items[block->contents],
                                  .caller = stack_caller(&caller, scan->stacks, block->stack)};
    json_members(out, &columns, &row);
}

static void write_damages(struct buffer *out, const struct heap_scan *scan)
{
    const size_t count = scan->heap.damages.count;
    for (size_t i = 0; i < MIN(count, (size_t)MOST_DAMAGES_SHOWN); i++) {
        const struct guard_damage *damage = &scan->heap.damages.items[i];
        const struct block *block = &scan->heap.blocks.items[damage->block];
        buffer_printf(out, "\n%s: 0x%" PRIx64 " was overwritten, beside ",
                      damage->address < block->address ? "UNDERRUN" : "OVERRUN", damage->address);
        scan_write_block(out, scan, block);
        buffer_add_char(out, '\n');
        stack_write(out, scan->stacks, block->stack);
    }
    if (count > MOST_DAMAGES_SHOWN)
        buffer_printf(out, "and %zu more damaged blocks; --json lists them\n",
                      count - MOST_DAMAGES_SHOWN);
}

void scan_describe_coverage(struct buffer *out, const struct heap_scan *scan)
{
    buffer_printf(out, "%s of its %s of anonymous memory is not malloc's; see vmmap",
                  shown_bytes(scan->coverage.outside_bytes).text,
                  shown_bytes(scan->coverage.anonymous_bytes).text);
}

void scan_write_header(struct buffer *out, const struct heap_scan *scan)
{
    const struct alloc_log_amount total = heap_total(&scan->heap);
    text_add_line(out, "Process:    %s [%d]", scan->process.name, scan->process.id.pid);
    buffer_printf(
        out, "Date/Time:  %s\nAllocator:  ", shown(value_integer(scan->time_ns), UNIT_DATE).text);
    if (scan->glibc_version)
        buffer_printf(out, "glibc 2.%u%s", scan->glibc_version, scan->stacks ? ", " : "");
    buffer_add_text(out,
                    scan->stacks ? "logged by mallocdebug" : "; sizes are rounded up as it does");
    buffer_printf(out, "\nPaused:     %s, to copy %s\n",
                  shown(value_integer(scan->snapshot.pause_ns), UNIT_DURATION).text,
                  shown_bytes(scan->snapshot.copied_bytes).text);
    buffer_add_text(out, "Outside:    ");
    scan_describe_coverage(out, scan);
    buffer_add_char(out, '\n');
    if (scan->stacks)
        buffer_printf(out, "Guards:     %zu block%s overrun or underrun\n",
                      scan->heap.damages.count, plural(scan->heap.damages.count));
    vec_each (warning, &scan->warnings)
        text_add_line(out, "Note:       %s", *warning);
    write_damages(out, scan);
    buffer_printf(out, "\nProcess %d: %" PRIu64 " node%s malloced for %" PRIu64 " KB\n",
                  scan->process.id.pid, total.blocks, plural(total.blocks),
                  (total.bytes + 1023) / 1024);
}

void scan_begin_json(struct buffer *out, const struct heap_scan *scan)
{
    AUTO_BUFFER struct buffer version = {0};
    buffer_printf(&version, "2.%u", scan->glibc_version);
    json_open(out, NULL, '{');
    json_value(out, "format_version", value_integer(HEAP_REPORT_VERSION));
    json_value(out, "time", value_integer(scan->time_ns));
    json_value(out, "pid", value_integer(scan->process.id.pid));
    json_text(out, "name", scan->process.name);
    json_value(out, "glibc", value_if(scan->glibc_version, value_text(buffer_text(&version))));
    json_value(out, "logged", value_flag(scan->stacks));
    json_value(out, "pause_ns", value_integer(scan->snapshot.pause_ns));
    json_value(out, "copied_bytes", value_unsigned(scan->snapshot.copied_bytes));
    json_value(out, "anonymous_bytes", value_unsigned(scan->coverage.anonymous_bytes));
    json_value(out, "outside_bytes", value_unsigned(scan->coverage.outside_bytes));
    amount_write_json(out, "", heap_total(&scan->heap));
    json_open(out, "notes", '[');
    vec_each (warning, &scan->warnings)
        json_text(out, NULL, *warning);
    json_close(out, ']');
    if (!scan->stacks) {
        json_value(out, "damaged", value_absent());
        return;
    }
    json_open(out, "damaged", '[');
    vec_each (damage, &scan->heap.damages) {
        json_open(out, NULL, '{');
        scan_write_block_json(out, scan, &scan->heap.blocks.items[damage->block]);
        json_cell(out, "overwritten", value_unsigned(damage->address), UNIT_ADDRESS);
        json_close(out, '}');
    }
    json_close(out, ']');
}
