/* An annotation: rows of its instructions, and of its source lines. */

#include <inttypes.h>
#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/profile/report/report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { TEXT_SIZE = 512, NAME_CELLS = 200 };

static const char *line_label(const struct annotated_line *line)
{
    static char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%s:%u", text_base_name(line->file), line->line);
    return text;
}

static const char *hint_name(unsigned hints)
{
    return hints ? hint_texts[__builtin_ctz(hints)].name : NULL;
}

static const char *code_of(const struct annotated_instruction *row)
{
    static char text[TEXT_SIZE];
    const struct instruction *instruction = row->instruction;
    snprintf(text, sizeof text, "%5" PRIx64 " %s%s%s%s%s%s%s", instruction->offset, row->loops,
             *row->loops ? " " : "", instruction->text, instruction->callee ? "  " : "",
             instruction->callee ?: "", row->hints ? "  ! " : "", hint_name(row->hints) ?: "");
    return text;
}

static const char *unindented(const char *text)
{
    return text ? text + strspn(text, " ") : "";
}

#define ROW_TYPE struct annotated_instruction
GETTER(get_mark, value_text(row->is_hot ? "*" : ""))
GETTER(get_code, value_text(code_of(row)))
GETTER(get_where, value_text(row->starts_line ? line_label(row->line) : ""))
GETTER(get_source, value_text(row->starts_line ? unindented(row->line->text) : ""))
GETTER(get_offset, value_unsigned(row->instruction->offset))
GETTER(get_text, value_text(row->instruction->text))
GETTER(get_callee, value_text(row->instruction->callee))
GETTER(get_file, value_text(row->instruction->location->file))
GETTER(get_line, value_if(row->line, value_integer(row->instruction->location->line)))
GETTER(get_loop_depth, value_integer(row->loop_depth))
GETTER(get_hot, value_flag(row->is_hot))
GETTER(get_hint, value_text(hint_name(row->hints)))
#undef ROW_TYPE

static const struct column instruction_columns[] = {
    {"mark", "*", "a hot spot", get_mark, UNIT_TEXT, .flags = COLUMN_DISPLAY, .needs = NEED_COST},
    COST_COLUMNS(COLUMN_OPTIONAL),
    {"code", "INSTRUCTION",
     "its offset, its loops from > to ^, the instruction, and after ! a hint", get_code, UNIT_TEXT,
     60, .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_UNSORTED},
    {"where", "LINE", "where in the source it comes from", get_where, UNIT_TEXT, 14, 2,
     COLUMN_DISPLAY | COLUMN_UNSORTED | COLUMN_CUT_START},
    {"source", "SOURCE", "that line", get_source, UNIT_TEXT, 50, 3,
     COLUMN_DISPLAY | COLUMN_UNSORTED},
    {"offset", "OFFSET", "", get_offset, UNIT_ADDRESS, .flags = COLUMN_OPTIONAL},
    {"instruction", "TEXT", "", get_text, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"callee", "CALLEE", "", get_callee, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"file", "FILE", "", get_file, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"line", "NUMBER", "", get_line, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"loop_depth", "LOOPS", "", get_loop_depth, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"hot", "HOT", "", get_hot, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"hint", "HINT", "", get_hint, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};

const struct schema instruction_schema = SCHEMA(instruction_columns);

#define ROW_TYPE struct annotated_line
GETTER(get_line_mark, value_text(row->is_hot ? "*" : ""))
GETTER(get_line_name, value_text(source_short_name(row->file)))
GETTER(get_line_number, value_integer(row->line))
GETTER(get_line_text, value_text(row->text))
GETTER(get_line_file, value_text(row->file))
GETTER(get_line_hot, value_flag(row->is_hot))

static const struct column line_columns[] = {
    {"mark", "*", "a hot spot", get_line_mark, UNIT_TEXT, .flags = COLUMN_DISPLAY,
     .needs = NEED_COST},
    COST_COLUMNS(COLUMN_OPTIONAL),
    {"name", "FILE", "the source file", get_line_name, UNIT_TEXT, 12, 2,
     COLUMN_DISPLAY | COLUMN_CUT_START},
    {"line", "LINE", "the line's number", get_line_number, UNIT_ID},
    {"source", "SOURCE", "its text", get_line_text, UNIT_TEXT, 60,
     .flags = COLUMN_STRETCH | COLUMN_UNSORTED},
    {"file", "PATH", "", get_line_file, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"hot", "HOT", "", get_line_hot, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};

const struct schema line_schema = SCHEMA(line_columns);

void annotation_fill_instructions(struct table *table, const struct annotation *annotation)
{
    vec_each (row, &annotation->instructions)
        table_add(table, row, row->instruction->offset,
                  row->is_hot  ? ROW_ALERT
                  : row->hints ? ROW_ACTIVE
                               : 0);
}

void annotation_fill_lines(struct table *table, const struct annotation *annotation)
{
    vec_each (line, &annotation->lines)
        if (line->has_code || line->text)
            table_add(table, line, hash_mix((uintptr_t)line->file, line->line),
                      line->is_hot ? ROW_ALERT : 0);
}

void annotation_describe(struct buffer *out, const struct annotation *annotation)
{
    const struct function *function = annotation->disassembly->function;
    const struct cost *cost = &annotation->cost;
    function_describe(out, function);
    if (function->module)
        buffer_printf(out, "  (in %s)", text_base_name(function->module->path));
    if (annotation->scale.all.weight)
        buffer_printf(out, "  self %.1f%%, total %.1f%%", cost_percent(cost, cost->self),
                      cost_percent(cost, cost->total));
}

void hints_describe(struct buffer *out, unsigned hints)
{
    for (size_t hint = 0; hint < HINT_COUNT; hint++)
        if (hints >> hint & 1)
            buffer_printf(out, "%s: %s\n", hint_texts[hint].name, hint_texts[hint].advice);
}

static void write_hint_json(struct buffer *out, const struct annotation *annotation,
                            const struct annotated_instruction *row, enum hint hint)
{
    static const char *const keys[] = {"offset", "instruction", "file", "line", "loop_depth"};
    struct column_list members = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        column_list_insert(&members, i, schema_column(&instruction_schema, keys[i]));
    json_open(out, NULL, '{');
    json_text(out, "hint", hint_texts[hint].name);
    json_text(out, "function", annotation->disassembly->function->name);
    json_members(out, &members, row);
    json_text(out, "advice", hint_texts[hint].advice);
    json_close(out, '}');
}

static void write_hint_text(struct buffer *out, const struct annotation *annotation,
                            const struct annotated_instruction *row, enum hint hint)
{
    AUTO_BUFFER struct buffer name = {0};
    function_describe(&name, annotation->disassembly->function);
    buffer_printf(out, "%-12s %6" PRIx64 "  ", hint_texts[hint].name, row->instruction->offset);
    text_fit(out, buffer_text(&name), NAME_CELLS, CUT_END);
    buffer_add_text(out, row->line ? "  " : "");
    text_escape(out, row->line ? line_label(row->line) : "");
    if (hint != HINT_UNOPTIMISED)
        buffer_printf(out, "  %s%s", row->instruction->text,
                      row->loop_depth ? "  (in a loop)" : "");
    buffer_add_char(out, '\n');
}

void annotation_write_hints(struct buffer *out, const struct annotation *annotation, bool is_json)
{
    vec_each (row, &annotation->instructions) {
        const unsigned hints = row->hints | (row == annotation->instructions.items
                                                 ? annotation->hints & 1U << HINT_UNOPTIMISED
                                                 : 0);
        for (enum hint hint = 0; hint < HINT_COUNT; hint++)
            if (hints >> hint & 1)
                (is_json ? write_hint_json : write_hint_text)(out, annotation, row, hint);
    }
}

static void write_rows(struct buffer *out, const struct prof_report *report, const char *key,
                       const struct schema *schema, const struct table *table)
{
    if (report->is_json) {
        json_sorted(out, key, schema, table, (struct sort_key){0});
    } else if (table->rows.count) {
        const struct column_list columns =
            cost_text_columns(schema, report->source.profile->weight ? cost_needs(NULL) : 0);
        AUTO_LISTING struct listing listing = table_list(table, (struct sort_key){0});
        buffer_add_char(out, '\n');
        layout_write_table(out, &columns, &listing, report->width);
    }
}

void annotation_write(struct buffer *out, const struct prof_report *report,
                      const struct annotation *annotation)
{
    const struct function *function = annotation->disassembly->function;
    AUTO_TABLE struct table lines = {0};
    AUTO_TABLE struct table instructions = {0};
    AUTO_BUFFER struct buffer title = {0};
    annotation_fill_lines(&lines, annotation);
    annotation_fill_instructions(&instructions, annotation);
    if (report->is_json) {
        json_text(out, "function", function->name);
        json_text(out, "module", function->module ? function->module->path : NULL);
        json_open(out, "hints", '[');
        annotation_write_hints(out, annotation, true);
        json_close(out, ']');
    } else {
        annotation_describe(&title, annotation);
        text_escape(out, buffer_text(&title));
        buffer_add_text(out, annotation->hints ? "\n\n" : "\n");
        annotation_write_hints(out, annotation, false);
        hints_describe(out, annotation->hints);
    }
    write_rows(out, report, "lines", &line_schema, &lines);
    write_rows(out, report, "instructions", &instruction_schema, &instructions);
}
