#include "libcore/unwind/runtimes/node/function.h"

#include "libcore/unwind/runtimes/node/script.h"

/* src/objects/debug-objects.tq and shared-function-info.tq */
enum { DEBUG_INFO_SCRIPT = 24, INTERPRETER_DATA_BYTECODE = 8 };

/* src/objects/scope-info.tq */
enum {
    SCOPE_TYPE_MASK = 0xf,
    HAS_FUNCTION_NAME = 3 << 12,
    HAS_INFERRED_NAME = 1 << 14,
    MAX_INLINED_LOCAL_NAMES = 75,
    FIXED_SLOTS = 3, /* the flags, and the counts of parameters and of locals */
};

struct scope {
    uint64_t name, inferred_name; /* each is a string, or else there is none */
    int64_t start, end;           /* in its script */
};

static uint64_t scope_slot(struct v8 *v8, uint64_t info, int64_t index)
{
    return v8_field(v8, info, (1 + index) * V8_WORD);
}

/*
 * After the fixed slots come the locals' names, or one hash table of them, and their modes. Then,
 * if the flags say so, the function's name with its slot, and the name that V8 has inferred from
 * an assignment. The start and the end come next up to V8 12.4; later they are fixed slots too.
 */
static bool read_scope(struct v8 *v8, uint64_t info, struct scope *scope)
{
    const struct v8_layout *layout = &v8->layout;
    const bool has_fixed_position = layout->scope_info.first_local_index > FIXED_SLOTS;
    const uint64_t first = scope_slot(v8, info, 0);
    const uint32_t flags = has_fixed_position ? (uint32_t)first : (uint32_t)v8_smi(first);
    const uint64_t count = scope_slot(v8, info, layout->scope_info.local_count_index);
    *scope = (struct scope){.end = INT32_MAX};
    if (!v8_has_type(v8, info, layout->type.scope_info) || !v8_is_smi(count))
        return false;
    if ((int)(flags & SCOPE_TYPE_MASK) != layout->scope_info.function_type)
        return true; /* the top level of a script, a module or an eval */

    const int64_t locals = v8_smi(count);
    int64_t index = layout->scope_info.first_local_index + locals +
                    (locals < MAX_INLINED_LOCAL_NAMES ? locals : 1);
    if (flags & HAS_FUNCTION_NAME) {
        scope->name = scope_slot(v8, info, index);
        if (!v8_is_smi(scope_slot(v8, info, index + 1)))
            return false;
        index += 2;
    }
    if (flags & HAS_INFERRED_NAME)
        scope->inferred_name = scope_slot(v8, info, index++);
    const uint64_t start = scope_slot(v8, info, has_fixed_position ? FIXED_SLOTS : index);
    const uint64_t end = scope_slot(v8, info, (has_fixed_position ? FIXED_SLOTS : index) + 1);
    scope->start = v8_smi(start);
    scope->end = v8_smi(end);
    return v8_is_smi(start) && v8_is_smi(end) && scope->start <= scope->end;
}

/* Adds nothing for a Smi or `undefined`. An object that is being moved is neither. */
static bool add_name(struct v8 *v8, uint64_t name, struct buffer *out)
{
    if (v8_is_string(v8, name))
        return v8_read_name(v8, name, out);
    return v8_is_smi(name) || v8_type_of_map(v8, v8_field(v8, name, 0)) != V8_NO_TYPE;
}

/* Up to V8 11.3, a debugger or a count of coverage puts a DebugInfo in the script's place. */
static uint64_t script_of(struct v8 *v8, uint64_t shared)
{
    const uint64_t script = v8_field(v8, shared, v8->layout.shared.script);
    return v8_has_type(v8, script, v8->layout.type.debug_info)
               ? v8_field(v8, script, DEBUG_INFO_SCRIPT)
               : script;
}

/*
 * A name that is computed, as in `{ [key]() {} }`, is the closure's only in-object property
 * (CreateStrictFunctionMap in src/heap/factory.cc). Its function has a Smi for a name.
 */
static uint64_t computed_name(struct v8 *v8, uint64_t closure)
{
    const int64_t first = v8_first_property(v8, closure);
    return first + V8_WORD == v8_object_size(v8, closure) ? v8_field(v8, closure, first) : 0;
}

/* As in V8's traces, the type goes only before a name that is an identifier. */
static void prepend_type(struct v8 *v8, uint64_t type, struct buffer *name)
{
    uint64_t string = v8_field(v8, type, v8->layout.shared.name_or_scope_info);
    AUTO_BUFFER struct buffer whole = {0};
    struct scope scope;
    if (!type || !name->size || strpbrk(buffer_text(name), ". [<"))
        return;
    if (read_scope(v8, string, &scope))
        string = scope.name;
    if (v8_read_name(v8, string, &whole) && whole.size) {
        buffer_printf(&whole, ".%s", buffer_text(name));
        buffer_format(name, "%s", buffer_text(&whole));
    }
}

bool v8_function_frame(struct v8 *v8, const struct v8_place *place, struct frame *frame)
{
    const uint64_t shared = place->shared;
    const struct v8_layout *layout = &v8->layout;
    AUTO_BUFFER struct buffer name = {0};
    struct scope scope;
    if (!v8_has_type(v8, shared, layout->type.shared) ||
        !read_scope(v8, v8_field(v8, shared, layout->shared.name_or_scope_info), &scope) ||
        !add_name(v8, scope.name ?: computed_name(v8, place->closure), &name) ||
        (!name.size && !add_name(v8, scope.inferred_name, &name)))
        return false;
    prepend_type(v8, place->type, &name);
    const uint64_t object = script_of(v8, shared);
    const struct v8_script *script =
        v8_has_type(v8, object, layout->type.script) ? v8_find_script(v8, object) : NULL;
    if (!script)
        return false;
    const int64_t script_offset =
        place->script_offset == V8_FUNCTION_START ? scope.start : place->script_offset;
    /* A position outside the function is from a table that was misread. */
    const bool is_inside = script_offset >= scope.start && script_offset <= scope.end;
    *frame = runtime_frame(v8->runtime, name.size ? buffer_text(&name) : "<anonymous>",
                           script->name, is_inside ? v8_script_line(script, script_offset) : 0);
    return true;
}

/* A function that has bytecode has a ScopeInfo in its name's place. */
bool v8_function_is_builtin(struct v8 *v8, uint64_t shared)
{
    const struct v8_layout *layout = &v8->layout;
    const uint64_t name = v8_field(v8, shared, layout->shared.name_or_scope_info);
    const int script_type = v8_type_of_map(v8, v8_field(v8, script_of(v8, shared), 0));
    return v8_has_type(v8, shared, layout->type.shared) &&
           !v8_has_type(v8, name, layout->type.scope_info) && script_type != V8_NO_TYPE &&
           script_type != layout->type.script;
}

bool v8_builtin_frame(struct v8 *v8, uint64_t shared, uint64_t type, struct frame *frame)
{
    AUTO_BUFFER struct buffer name = {0};
    if (v8_is_object(v8_field(v8, shared, v8->layout.shared.data)) ||
        !v8_read_name(v8, v8_field(v8, shared, v8->layout.shared.name_or_scope_info), &name) ||
        !name.size)
        return false;
    prepend_type(v8, type, &name);
    *frame = runtime_frame(v8->runtime, buffer_text(&name), NULL, 0);
    return true;
}

static uint64_t unwrap_bytecode(struct v8 *v8, uint64_t data)
{
    if (v8_has_type(v8, data, v8->layout.type.interpreter_data))
        data = v8_field(v8, data, INTERPRETER_DATA_BYTECODE);
    return v8_has_type(v8, data, v8->layout.type.bytecode_array) ? data : 0;
}

uint64_t v8_baseline_bytecode(struct v8 *v8, uint64_t code)
{
    return unwrap_bytecode(v8, v8_field(v8, code, v8->layout.code.data));
}

uint64_t v8_function_bytecode(struct v8 *v8, uint64_t shared)
{
    const uint64_t data = v8_field(v8, shared, v8->layout.shared.data);
    return v8_has_type(v8, data, v8->layout.type.code) ? v8_baseline_bytecode(v8, data)
                                                       : unwrap_bytecode(v8, data);
}
