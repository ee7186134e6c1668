/* Stacks and their locations as text and JSON. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

void location_write(struct buffer *out, const struct source_location *location, bool is_long,
                    size_t cells)
{
    function_write(out, location->function, is_long, cells);
    if (location->file) {
        buffer_add_text(out, "  ");
        text_fit(out, source_short_name(location->file), cells, CUT_START);
        if (location_has_line(location))
            buffer_printf(out, ":%u", location->line);
    }
    buffer_add_text(out, location->function->is_inlined ? "  [inlined]" : "");
}

void stack_write(struct buffer *out, const struct stack_list *stacks, uint64_t number)
{
    for (struct location_walk walk = {.list = stacks, .number = number};
         location_walk_next(&walk);) {
        buffer_add_text(out, "      ");
        location_write(out, walk.location, false, SIZE_MAX);
        buffer_add_char(out, '\n');
    }
}

void named_frame_write_members(struct buffer *out, const struct named_frame *frame)
{
    json_text(out, "function", frame->function);
    json_text(out, "module", frame->module);
    json_cell(out, "offset", value_if(frame->offset != -1, value_integer(frame->offset)),
              UNIT_ADDRESS);
    json_text(out, "file", frame->file);
    json_value(out, "line", value_known(frame->line));
    json_value(out, "guessed", value_flag(frame->guessed));
    if (frame->is_runtime)
        json_value(out, "runtime", value_flag(true));
}

void stack_step_write_json(struct buffer *out, const struct stack_step *step)
{
    const struct source_location *location = step->location;
    const struct module *module = location->function->module;
    const bool is_kernel = function_is_kernel(location->function);
    json_open(out, NULL, '{');
    named_frame_write_members(
        out, &(struct named_frame){
                 .function = location->function->name,
                 .module = module ? module->path : NULL,
                 .file = location->file,
                 .offset = function_has_offsets(location->function) ? (int64_t)step->offset : -1,
                 .line = location_has_line(location) ? (int64_t)location->line : -1,
                 .guessed = step->guessed,
                 .is_runtime = location->function->runtime_file,
             });
    json_value(out, "inlined", value_flag(location->function->is_inlined));
    json_value(out, "kernel", value_flag(is_kernel));
    json_close(out, '}');
}

/* A stack that came with its names has no offsets but those of its functions. */
void stack_write_json(struct buffer *out, const char *key, const struct stack_list *stacks,
                      uint64_t number)
{
    if (!stack_list_get(stacks, number).depth) {
        json_value(out, key, value_absent());
        return;
    }
    json_open(out, key, '[');
    for (struct location_walk walk = {.list = stacks, .number = number}; location_walk_next(&walk);)
        stack_step_write_json(out,
                              &(struct stack_step){walk.location, walk.location->function->offset});
    json_close(out, ']');
}

/* A semicolon would start a new frame. */
static void write_folded_name(struct buffer *out, const char *name)
{
    AUTO_BUFFER struct buffer escaped = {0};
    text_escape(&escaped, name);
    for (size_t i = 0; i < escaped.size; i++) {
        if (escaped.data[i] == ';')
            buffer_add_text(out, "\\x3b");
        else
            buffer_add_char(out, escaped.data[i]);
    }
}

void call_tree_write_folded(struct buffer *out, const struct call_tree *tree, bool is_long)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_VEC node_list path = {0};
    vec_each (leaf, &tree->nodes) {
        if (!leaf->cost.self.weight)
            continue;
        for (call_tree_trace(tree, leaf, &path); path.count; name.size = 0) {
            const struct call_node *node = path.items[--path.count];
            if (node->location)
                location_add_label(&name, node->location, is_long);
            else if (node->group->first.tid < 0)
                buffer_add_text(&name, node->group->first.name);
            else if (node->group->first.tid)
                buffer_printf(&name, "%s-%d", node->group->first.name, node->group->first.tid);
            else
                continue;
            write_folded_name(out, buffer_text(&name));
            buffer_add_char(out, path.count ? ';' : ' ');
        }
        buffer_printf(out, "%" PRIu64 "\n", leaf->cost.self.weight);
    }
}

void stack_describe(struct buffer *out, const char *prefix, const struct stack_list *stacks,
                    uint64_t number)
{
    enum { DESCRIBED_LOCATIONS = 6 };
    const struct stack stack = stack_list_get(stacks, number);
    const bool has_user_side =
        stack.depth &&
        !function_is_kernel(
            stacks->namer.name(stacks->namer.context, stack.frames[stack.depth - 1])->function);
    size_t count = 0;
    for (struct location_walk walk = {.list = stacks, .number = number};
         count < DESCRIBED_LOCATIONS && location_walk_next(&walk);) {
        if (has_user_side && function_is_kernel(walk.location->function))
            continue;
        buffer_add_text(out, count++ ? " < " : prefix);
        location_describe(out, walk.location);
    }
}
