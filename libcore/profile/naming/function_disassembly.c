#include "libcore/profile/naming/function_disassembly.h"

#include "libcore/symbol/disassembly.h"

static const struct source_location *location_at(struct namer namer, struct frame start,
                                                 uint64_t offset)
{
    return namer.name(namer.context, (struct frame){offset, start.module});
}

static bool build(struct disassembly *disassembly, struct namer namer, struct frame start,
                  const struct function_code *code, bool is_att, unsigned traits)
{
    const struct source_location *first = location_at(namer, start, start.offset);
    *disassembly = (struct disassembly){.function = location_outermost(first)->function,
                                        .modified_ns = code->modified_ns};
    disassemble(&disassembly->instructions, code, start.offset, is_att);
    vec_each (instruction, &disassembly->instructions) {
        instruction->location = !traits || instruction->traits & traits
                                    ? location_at(namer, start, instruction->offset)
                                    : first;
        if (!traits && instruction->traits & TRAIT_HAS_TARGET &&
            (instruction->traits & TRAIT_CALLS || instruction->target - start.offset >= code->size))
            instruction->callee = location_outermost(location_at(namer, start, instruction->target))
                                      ->function->short_name;
    }
    return disassembly->instructions.count;
}

bool disassembly_read(struct disassembly *disassembly, struct symbolizer *symbolizer,
                      struct frame frame, bool is_att, unsigned traits)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct function_code code;
    return symbolizer_read_function(symbolizer, &frame, &code, &bytes) &&
           build(disassembly, symbolizer_namer(symbolizer), frame, &code, is_att, traits);
}

bool disassembly_of_log(struct disassembly *disassembly, const struct sample_log *log,
                        const struct logged_code *logged, bool is_att)
{
    const struct code_row *row = logged->code.rows, *last = row + logged->code.row_count - 1;
    *disassembly = (struct disassembly){logged->function, logged->code.modified_ns};
    disassemble(&disassembly->instructions, &logged->code, logged->start, is_att);
    vec_each (instruction, &disassembly->instructions) {
        while (row < last && (uint64_t)row[1].offset <= instruction->offset)
            row++;
        instruction->location = log->stacks.locations.items[row->location].location;
        instruction->callee = (uint64_t)row->offset == instruction->offset ? row->callee : NULL;
    }
    return disassembly->instructions.count;
}

void disassembly_send(struct location_sender *sender, struct event_sink sink, struct namer namer,
                      struct frame start, struct function_code code)
{
    struct disassembly disassembly;
    AUTO_VEC VEC(struct code_row) rows = {0};
    build(&disassembly, namer, start, &code, false, 0);
    vec_each (instruction, &disassembly.instructions) {
        const struct code_row row = {.offset = (int64_t)instruction->offset,
                                     .location =
                                         location_sender_send(sender, sink, instruction->location),
                                     .callee = instruction->callee};
        if (!rows.count || row.callee || row.location != rows.items[rows.count - 1].location)
            vec_push(&rows, row);
    }
    code.rows = rows.items;
    code.row_count = rows.count;
    if (rows.count && start.offset < INT64_MAX - MAX_FUNCTION_SIZE)
        event_send(sink, (struct event){EVENT_CODE, .code = &code});
    vec_free(&disassembly.instructions);
}
