#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/report/scan_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

static const struct block *holder_of(const struct heap_scan *scan, const struct trace_step *step)
{
    return step->location ? NULL : &scan->heap.blocks.items[step->reference.block];
}

static bool has_address(const struct reference *reference)
{
    return !reference->thread && !reference->in_kernel;
}

static void write_step(struct buffer *out, const struct heap_scan *scan,
                       const struct trace_step *step)
{
    const struct block *holder = holder_of(scan, step);
    AUTO_BUFFER struct buffer text = {0};
    const char *caller = holder ? stack_caller(&text, scan->stacks, holder->stack) : NULL;
    if (step->skipped)
        buffer_printf(out, "%*s<- %" PRIu64 " more block%s\n", 2 * (int)step->depth + 2, "",
                      step->skipped, plural(step->skipped));
    buffer_printf(out, "%*s<- ", 2 * (int)step->depth + 2, "");
    if (holder) {
        buffer_printf(out, "offset %" PRIu64 " of ", step->reference.address - holder->address);
        scan_write_block(out, scan, holder);
    } else if (has_address(&step->reference)) {
        buffer_printf(out, "0x%" PRIx64 " in ", step->reference.address);
    }
    buffer_add_text(out, caller ? "  from " : "");
    text_escape(out, step->location ?: caller ?: "");
    buffer_add_text(out, step->is_leaked ? "  [leaked]\n" : "\n");
}

void trace_write_text(struct buffer *out, const struct heap_scan *scan)
{
    const struct heap_trace *trace = &scan->trace;
    const struct block *block = &scan->heap.blocks.items[trace->block];
    size_t shown_count = 0;
    scan_write_header(out, scan);
    buffer_add_char(out, '\n');
    scan_write_block(out, scan, block);
    buffer_printf(out, "  is %s, with %zu pointer%s to it\n",
                  heap_graph_is_leaked(&scan->graph, trace->block)
                      ? (scan->are_leaks_unsure ? "POSSIBLY LEAKED" : "LEAKED")
                      : "reachable",
                  trace->reference_count, plural(trace->reference_count));
    vec_each (step, &trace->steps) {
        write_step(out, scan, step);
        shown_count += !step->depth;
    }
    if (shown_count < trace->reference_count)
        buffer_printf(out, "  and %zu more\n", trace->reference_count - shown_count);
    if (scan->stacks) {
        buffer_add_text(out, "  allocated at:\n");
        stack_write(out, scan->stacks, block->stack);
    }
}

void trace_write_json(struct buffer *out, const struct heap_scan *scan)
{
    const struct heap_trace *trace = &scan->trace;
    const struct block *block = &scan->heap.blocks.items[trace->block];
    scan_begin_json(out, scan);
    json_open(out, "block", '{');
    scan_write_block_json(out, scan, block);
    stack_write_json(out, "stack", scan->stacks, block->stack);
    json_close(out, '}');
    json_value(out, "leaked", value_flag(heap_graph_is_leaked(&scan->graph, trace->block)));
    json_value(out, "pointers", value_unsigned(trace->reference_count));
    json_open(out, "steps", '[');
    vec_each (step, &trace->steps) {
        const struct block *holder = holder_of(scan, step);
        json_open(out, NULL, '{');
        json_value(out, "depth", value_unsigned(step->depth));
        json_value(out, "skipped", value_unsigned(step->skipped));
        json_cell(out, "at",
                  value_if(has_address(&step->reference), value_unsigned(step->reference.address)),
                  UNIT_ADDRESS);
        json_cell(out, "pointer", value_unsigned(step->reference.value), UNIT_ADDRESS);
        json_cell(out, "block", holder ? value_unsigned(holder->address) : value_absent(),
                  UNIT_ADDRESS);
        json_text(out, "root", step->location);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_end_line(out);
}
