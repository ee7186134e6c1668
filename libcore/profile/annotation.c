#include "libcore/profile/annotation.h"

#include "libcore/base/vec_index.h"

enum {
    HOT_PERCENT = 10, /* of the function; the very hottest is hot whatever it has */
    HINTED_PERCENT = 2,
    LONGEST_GAP = 8,
    FEWEST_SLOTS = 3,
    SLOT_PERCENT = 15,
};

const struct hint_text hint_texts[] = {
    {"division", "a division or a root takes many cycles; multiply by a reciprocal, shift, or move "
                 "it out of the loop"},
    {"locked", "a locked operation waits for its cache line, and for all stores before it; keep a "
               "copy for each thread, or do it less often"},
    {"x87", "x87 arithmetic is slow, and is never vectorised; use double in place of long double, "
            "or -mfpmath=sse"},
    {"conversion", "converting between kinds of number takes several cycles; keep to one type in "
                   "the loop"},
    {"unoptimised", "this function keeps its variables in memory, as code built without "
                    "optimisation does; build with -O2"},
};

void annotation_free(struct annotation *annotation)
{
    vec_free(&annotation->instructions);
    vec_free(&annotation->lines);
}

/* The function's own file comes first. */
static int compare_lines(const void *left, const void *right, void *context)
{
    const struct annotation *annotation = context;
    const struct annotated_line *a = left, *b = right;
    const instruction_list *instructions = &annotation->disassembly->instructions;
    const char *own =
        instructions->count ? location_outermost(instructions->items[0].location)->file : NULL;
    const int order = a->file == b->file ? 0 : strcmp(a->file, b->file);
    if (!order)
        return COMPARE(a->line, b->line);
    return own ? COMPARE(strcmp(a->file, own) != 0, strcmp(b->file, own) != 0) ?: order : order;
}

static struct annotated_line *find_line(struct annotation *annotation,
                                        const struct source_location *location)
{
    struct annotated_line *lines = annotation->lines.items,
                          wanted = {.file = location->file, .line = location->line};
    if (!location->file)
        return NULL;
    const size_t index =
        vec_partition(&annotation->lines, i, compare_lines(&lines[i], &wanted, annotation) < 0);
    return index < annotation->lines.count && !compare_lines(&lines[index], &wanted, annotation)
               ? &lines[index]
               : NULL;
}

typedef VEC(const struct source_location *) location_list;

/* A language runtime's function has no instructions, and so only the lines that were sampled. */
static void list_locations(const struct disassembly *disassembly,
                           const struct profile_source *source, location_list *out)
{
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = source->profile, .namer = source->namer, .filter = source->filter};
    vec_each (instruction, &disassembly->instructions)
        vec_push(out, instruction->location);
    while (!disassembly->instructions.count && stack_cursor_next(&cursor))
        vec_each (step, &cursor.steps)
            if (step->location->function == disassembly->function && step->location->line)
                vec_push(out, step->location);
}

static void list_lines(struct annotation *annotation, const struct profile_source *source)
{
    AUTO_VEC VEC(struct annotated_line) lines = {0};
    AUTO_VEC location_list locations = {0};
    AUTO_MAP struct map index = {0};
    const struct cost nothing = {.scale = &annotation->scale};
    list_locations(annotation->disassembly, source, &locations);
    vec_each (innermost, &locations)
        for (const struct source_location *location = *innermost; location;
             location = location->outer)
            if (location->file)
                (void)vec_find_or_add(&lines, &index,
                                      hash_mix((uintptr_t)location->file, location->line),
                                      (struct annotated_line){.cost = nothing,
                                                              .file = location->file,
                                                              .line = location->line,
                                                              .has_code = true});
    if (lines.count)
        qsort_r(lines.items, lines.count, sizeof *lines.items, compare_lines, annotation);
    vec_each (line, &lines) {
        if (line > lines.items && line[-1].file == line->file &&
            line->line - line[-1].line <= LONGEST_GAP)
            for (unsigned number = line[-1].line + 1; number < line->line; number++)
                vec_push(
                    &annotation->lines,
                    (struct annotated_line){.cost = nothing, .file = line->file, .line = number});
        vec_push(&annotation->lines, *line);
    }
}

static void draw_loops(struct annotation *annotation)
{
    AUTO_VEC loop_list loops = loops_find(&annotation->disassembly->instructions);
    unsigned width = 0;
    vec_each (loop, &loops)
        width = MAX(width, loop->level + 1);
    vec_each (row, &annotation->instructions)
        memset(row->loops, ' ', width);
    vec_each (loop, &loops) {
        for (size_t i = loop->first; i <= loop->last; i++) {
            struct annotated_instruction *row = &annotation->instructions.items[i];
            row->loops[width - 1 - loop->level] = (char)(i == loop->first  ? '>'
                                                         : i == loop->last ? '^'
                                                                           : '|');
            row->loop_depth++;
        }
    }
}

static void add_step(struct annotation *annotation, const struct profile_entry *entry,
                     const struct stack_step *step, bool is_self)
{
    const instruction_list *instructions = &annotation->disassembly->instructions;
    const struct instruction *instruction = instruction_at(instructions, step->offset);
    struct annotated_line *line = find_line(
        annotation, step->location->file || !instruction ? step->location : instruction->location);
    cost_add(&annotation->cost, entry, is_self);
    if (instruction)
        cost_add(&annotation->instructions.items[instruction - instructions->items].cost, entry,
                 is_self);
    if (line)
        cost_add(&line->cost, entry, is_self);
}

static void add_costs(struct annotation *annotation, const struct profile_source *source)
{
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = source->profile, .namer = source->namer, .filter = source->filter};
    while (stack_cursor_next(&cursor)) {
        sampled_add(&annotation->scale.all, cursor.entry);
        for (size_t i = 0, count = cursor.steps.count; i < count; i++)
            if (location_outermost(cursor.steps.items[i].location)->function ==
                annotation->disassembly->function)
                add_step(annotation, cursor.entry, &cursor.steps.items[i], i + 1 == count);
    }
}

uint64_t annotation_heat(const struct annotation *annotation, const struct cost *cost)
{
    return annotation->cost.self.weight ? cost->self.weight : cost->total.weight;
}

static bool is_hot(const struct annotation *annotation, const struct cost *cost, uint64_t hottest)
{
    const uint64_t heat = annotation_heat(annotation, cost);
    return heat && (heat == hottest ||
                    heat * 100 >= annotation_heat(annotation, &annotation->cost) * HOT_PERCENT);
}

static void mark_hot(struct annotation *annotation)
{
    uint64_t hottest = 0;
    vec_each (row, &annotation->instructions)
        hottest = MAX(hottest, annotation_heat(annotation, &row->cost));
    vec_each (row, &annotation->instructions)
        row->is_hot = is_hot(annotation, &row->cost, hottest);
    hottest = 0;
    vec_each (line, &annotation->lines)
        hottest = MAX(hottest, annotation_heat(annotation, &line->cost));
    vec_each (line, &annotation->lines)
        line->is_hot = is_hot(annotation, &line->cost, hottest);
}

static bool looks_unoptimised(const instruction_list *instructions)
{
    size_t slots = 0;
    vec_each (instruction, instructions) {
        if (instruction->traits & TRAIT_KEEPS)
            return false;
        slots += (instruction->traits & TRAIT_USES_SLOT) != 0;
    }
    return slots >= FEWEST_SLOTS && slots * 100 >= instructions->count * SLOT_PERCENT;
}

/* A timer's interrupt comes when the slow instruction is done, and so lands on the next one. */
static void give_hints(struct annotation *annotation, bool has_samples)
{
    static const unsigned traits[] = {[HINT_DIVISION] = TRAIT_DIVIDES,
                                      [HINT_LOCKED] = TRAIT_LOCKS,
                                      [HINT_X87] = TRAIT_X87,
                                      [HINT_CONVERSION] = TRAIT_CONVERTS};
    struct annotated_instruction *rows = annotation->instructions.items;
    for (size_t i = 0, count = annotation->instructions.count; i < count; i++) {
        const uint64_t heat =
            rows[i].cost.self.weight + (i + 1 < count ? rows[i + 1].cost.self.weight : 0);
        if (has_samples && (!heat || heat * 100 < annotation->cost.self.weight * HINTED_PERCENT))
            continue;
        for (size_t hint = 0; hint < COUNT_OF(traits); hint++)
            rows[i].hints |= rows[i].instruction->traits & traits[hint] ? 1U << hint : 0;
        annotation->hints |= rows[i].hints;
    }
    if ((!has_samples || annotation->cost.self.weight) &&
        looks_unoptimised(&annotation->disassembly->instructions))
        annotation->hints |= 1U << HINT_UNOPTIMISED;
}

void annotation_build(struct annotation *annotation, const struct disassembly *disassembly,
                      const struct profile_source *source)
{
    const struct cost nothing = {.scale = &annotation->scale};
    const struct annotated_line *previous = NULL;
    *annotation =
        (struct annotation){.disassembly = disassembly, .scale = {source->setup}, .cost = nothing};
    list_lines(annotation, source);
    vec_each (instruction, &disassembly->instructions) {
        const struct annotated_line *line = find_line(annotation, instruction->location);
        vec_push(&annotation->instructions,
                 (struct annotated_instruction){.cost = nothing,
                                                .instruction = instruction,
                                                .line = line,
                                                .starts_line = line && line != previous});
        previous = line;
    }
    draw_loops(annotation);
    add_costs(annotation, source);
    mark_hot(annotation);
    give_hints(annotation, source->profile->weight);
}
