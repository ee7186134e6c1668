#include "libcore/profile/breakdown.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"

const char *const level_names[] = {"cpu",      "process", "thread",      "module",
                                   "function", "line",    "instruction", "heading"};

bool levels_have(const struct levels *levels, enum level level)
{
    for (size_t i = 0; i < levels->count; i++)
        if (levels->items[i] == level)
            return true;
    return false;
}

bool levels_parse(struct levels *levels, const char *text, struct error *error)
{
    AUTO_FREE char *copy = alloc_text(text);
    levels->count = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        enum level level = 0;
        name = text_trim(name);
        while (level < LEVEL_HEADING && strcmp(name, level_names[level]) != 0)
            level++;
        if (level == LEVEL_HEADING)
            return fail(error, ERROR_USAGE,
                        "there is no level '%s'; choose from cpu, process, thread, module, "
                        "function, line and instruction",
                        name);
        if (!levels_have(levels, level))
            levels->items[levels->count++] = level;
    }
    return true;
}

void breakdown_free(struct breakdown *breakdown)
{
    vec_free(&breakdown->parts);
    free(breakdown->scale);
    breakdown->scale = NULL;
}

struct builder {
    const struct breakdown_source *source;
    struct projector projector;
    struct breakdown breakdown;
    struct map index, shortcuts;
    const struct profile_entry *entry;
};

static struct builder begin(const struct breakdown_source *source)
{
    return (struct builder){source,
                            {source->profile, source->namer, source->filter},
                            .breakdown.scale = NEW(struct scale, source->setup)};
}

static struct breakdown end(struct builder *builder)
{
    projector_free(&builder->projector);
    map_free(&builder->index);
    map_free(&builder->shortcuts);
    return builder->breakdown;
}

/* Moves on to the next entry that the stack filter shows. */
static bool next_entry(struct builder *builder)
{
    const struct profile *profile = builder->source->profile;
    for (size_t i = builder->entry ? (size_t)(builder->entry - profile->entries.items) + 1 : 0;
         i < profile->entries.count; i++) {
        builder->entry = &profile->entries.items[i];
        if (projector_apply(&builder->projector, builder->entry)) {
            sampled_add(&builder->breakdown.scale->all, builder->entry);
            return true;
        }
    }
    return false;
}

/* With what its parent knows. */
static struct part child_of(const struct builder *builder, uint32_t parent, enum level level)
{
    struct part part =
        parent == NO_NODE ? (struct part){0} : builder->breakdown.parts.items[parent];
    part.cost = (struct cost){.scale = builder->breakdown.scale};
    part.parent = parent;
    part.level = level;
    return part;
}

static uint32_t find_part(struct builder *builder, struct part part, uint64_t identity)
{
    part.key = hash_mix(hash_mix(part.key, part.level), identity);
    const struct part *found =
        vec_find_or_add(&builder->breakdown.parts, &builder->index, part.key, part);
    return (uint32_t)(found - builder->breakdown.parts.items);
}

static uint64_t module_identity(const struct module *module)
{
    return module ? hash_bytes(module->path, strlen(module->path)) : 0;
}

uint64_t function_name_identity(const struct function *function)
{
    const char *name = function->name ?: function->module->path;
    return hash_mix(hash_bytes(name, strlen(name)), function_is_kernel(function));
}

/* A caller's offset lies within its call, which only the code can tell from the call's start. */
static uint64_t identify_instruction(const struct breakdown_source *source, struct part *part,
                                     const struct stack_step *step)
{
    const struct function *compiled = location_outermost(step->location)->function;
    const struct routine *routine =
        source->find_routine ? source->find_routine(source->context, compiled) : NULL;
    part->instruction = routine ? instruction_at(&routine->instructions, step->offset) : NULL;
    part->offset = part->instruction ? part->instruction->offset : step->offset;
    return hash_mix((uintptr_t)compiled, part->offset);
}

static uint64_t identify(const struct builder *builder, struct part *part,
                         const struct stack_step *step)
{
    const struct profile_thread *threads = builder->source->profile->threads.items;
    const struct profile_thread *thread = &threads[builder->entry->thread];
    const struct source_location *location = step->location;
    if (part->level >= LEVEL_MODULE && (part->level != LEVEL_MODULE || !part->location))
        part->location = location;
    switch (part->level) {
    case LEVEL_CPU:
        return part->cpu = builder->entry->cpu;
    case LEVEL_PROCESS:
        part->process = &threads[thread->leader];
        return thread->leader;
    case LEVEL_THREAD:
        part->thread = thread;
        return thread->number;
    case LEVEL_MODULE:
        return module_identity(location->function->module);
    case LEVEL_FUNCTION:
        return builder->source->goes_by_name ? function_name_identity(location->function)
                                             : (uintptr_t)location->function;
    case LEVEL_LINE:
        return hash_mix(hash_mix((uintptr_t)location->function, (uintptr_t)location->file),
                        location->line);
    default:
        return identify_instruction(builder->source, part, step);
    }
}

/* A line that is unknown, or an instruction of the kernel's, says no more than its parent does. */
static bool says_nothing(enum level level, const struct stack_step *step)
{
    return level == LEVEL_LINE ? !step->location->file
                               : level == LEVEL_INSTRUCTION && !step->offset;
}

static uint32_t find_leaf(struct builder *builder, const struct levels *levels, uint64_t owner,
                          const struct stack_step *step)
{
    const uint64_t key = hash_mix(hash_mix(owner, (uintptr_t)step->location), step->offset);
    const union map_value *known = map_find(&builder->shortcuts, key);
    if (known)
        return (uint32_t)known->number;
    uint32_t index = NO_NODE;
    for (size_t i = 0; i < levels->count; i++) {
        struct part part = child_of(builder, index, levels->items[i]);
        if (says_nothing(part.level, step) && levels_have(levels, LEVEL_FUNCTION))
            continue;
        const uint64_t identity = identify(builder, &part, step);
        index = find_part(builder, part, identity);
    }
    map_put(&builder->shortcuts, key)->number = index;
    return index;
}

struct breakdown breakdown_by_levels(const struct breakdown_source *source,
                                     const struct levels *levels)
{
    const bool by_thread = levels_have(levels, LEVEL_PROCESS) || levels_have(levels, LEVEL_THREAD);
    struct builder builder = begin(source);
    while (next_entry(&builder)) {
        const struct profile_entry *entry = builder.entry;
        const uint64_t owner = (uint64_t)entry->cpu << 32 | (by_thread ? entry->thread : 0);
        for (size_t i = 0, count = builder.projector.steps.count; i < count; i++) {
            uint32_t index = find_leaf(&builder, levels, owner, &builder.projector.steps.items[i]);
            struct part *parts = builder.breakdown.parts.items;
            const bool is_self = i + 1 == count;
            while (index != NO_NODE && (cost_add(&parts[index].cost, entry, is_self) || is_self))
                index = parts[index].parent;
        }
    }
    return end(&builder);
}

static uint32_t add_call(struct builder *builder, uint32_t parent, const struct stack_step *step,
                         bool is_self)
{
    struct part part = child_of(builder, parent, LEVEL_FUNCTION);
    part.location = step->location;
    part.is_guessed = false;
    const uint32_t index = find_part(builder, part, (uintptr_t)step->location->function);
    builder->breakdown.parts.items[index].is_guessed |= step->guessed;
    cost_add(&builder->breakdown.parts.items[index].cost, builder->entry, is_self);
    return index;
}

struct breakdown breakdown_by_calls(const struct breakdown_source *source, bool inverts,
                                    bool merges)
{
    struct builder builder = begin(source);
    while (next_entry(&builder)) {
        const struct stack_step *steps = builder.projector.steps.items;
        uint32_t index = NO_NODE;
        if (!merges) {
            struct part part = child_of(&builder, NO_NODE, LEVEL_THREAD);
            const uint64_t identity = identify(&builder, &part, steps);
            index = find_part(&builder, part, identity);
            cost_add(&builder.breakdown.parts.items[index].cost, builder.entry, false);
        }
        for (size_t i = 0, last = builder.projector.steps.count - 1; i <= last; i++)
            index =
                add_call(&builder, index, &steps[inverts ? last - i : i], i == last && !inverts);
    }
    return end(&builder);
}

static uint32_t add_heading(struct builder *builder, const char *heading)
{
    struct part part = child_of(builder, NO_NODE, LEVEL_HEADING);
    part.heading = heading;
    return find_part(builder, part, builder->breakdown.parts.count);
}

/* A caller's own time is what the function had by itself when it was called from there. */
struct breakdown breakdown_around(const struct breakdown_source *source,
                                  const struct function *function)
{
    struct builder builder = begin(source);
    const uint32_t callers = add_heading(&builder, "called by");
    const uint32_t itself = add_heading(&builder, "itself"),
                   callees = add_heading(&builder, "calls");
    while (next_entry(&builder)) {
        const struct stack_step *steps = builder.projector.steps.items;
        for (size_t i = 0, last = builder.projector.steps.count - 1; i <= last; i++) {
            if (steps[i].location->function != function)
                continue;
            cost_add(&builder.breakdown.parts.items[itself].cost, builder.entry, i == last);
            add_call(&builder, itself, &steps[i], i == last);
            if (i > 0) {
                cost_add(&builder.breakdown.parts.items[callers].cost, builder.entry, i == last);
                add_call(&builder, callers, &steps[i - 1], i == last);
            }
            if (i < last) {
                cost_add(&builder.breakdown.parts.items[callees].cost, builder.entry,
                         i + 1 == last);
                add_call(&builder, callees, &steps[i + 1], i + 1 == last);
            }
        }
    }
    return end(&builder);
}

void breakdown_prune(struct breakdown *breakdown, double percent)
{
    AUTO_FREE uint32_t *moved_to = alloc_zeroed(breakdown->parts.count, sizeof *moved_to);
    uint32_t kept = 0;
    for (size_t i = 0; i < breakdown->parts.count; i++) {
        struct part part = breakdown->parts.items[i];
        if (part.level != LEVEL_HEADING && cost_percent(&part.cost, part.cost.total) < percent)
            continue;
        part.parent = part.parent == NO_NODE ? NO_NODE : moved_to[part.parent];
        moved_to[i] = kept;
        breakdown->parts.items[kept++] = part;
    }
    breakdown->parts.count = kept;
}

static bool has_file(const struct function *function)
{
    return function->module && *function->module->path == '/';
}

const struct function *breakdown_heaviest(const struct breakdown_source *source,
                                          const pattern_list *patterns, bool is_compiled)
{
    struct builder builder = begin(source);
    const struct part *best = NULL;
    while (next_entry(&builder)) {
        for (size_t i = 0, count = builder.projector.steps.count; i < count; i++) {
            const struct source_location *location = builder.projector.steps.items[i].location;
            uint64_t *verdict = &map_put(&builder.shortcuts, (uintptr_t)location->function)->number;
            *verdict =
                *verdict
                    ?: 1U + (patterns->count ? patterns_match_function(patterns, location->function)
                                             : !is_compiled || has_file(location->function));
            if (*verdict > 1)
                add_call(
                    &builder, NO_NODE,
                    &(struct stack_step){is_compiled ? location_outermost(location) : location},
                    i + 1 == count);
        }
    }
    AUTO_BREAKDOWN struct breakdown breakdown = end(&builder);
    vec_each (part, &breakdown.parts)
        if (!best || (COMPARE(part->cost.self.weight, best->cost.self.weight)
                          ?: COMPARE(part->cost.total.weight, best->cost.total.weight)) > 0)
            best = part;
    return best ? best->location->function : NULL;
}
