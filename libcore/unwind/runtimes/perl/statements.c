#include "libcore/unwind/runtimes/perl/statements.h"

#include <limits.h>

#include "libcore/unwind/runtimes/perl/ops.h"
#include "libcore/unwind/runtimes/perl/subs.h"

enum { MAX_CACHED_FRAMES = 1 << 16 };

/* The code of a main program or an eval has only a root. */
static bool read_code(struct runtime *runtime, const struct perl_call *call, struct perl_sub *out)
{
    *out = (struct perl_sub){.root = call->root};
    return call->cv ? perl_read_sub(runtime, call->cv, out) : call->kind != PERL_CALL_SUB;
}

static bool name_call(struct runtime *runtime, const struct perl_call *call,
                      const struct perl_sub *code, struct buffer *out)
{
    if (call->kind == PERL_CALL_SUB)
        return perl_name_sub(runtime, code, out);
    buffer_add_text(out, call->kind == PERL_CALL_MAIN ? "(main)" : "(eval)");
    return true;
}

/* The interpreter's own COP, for what it compiles, has the type OP_NULL. */
static bool is_cop(struct runtime *runtime, uint64_t op)
{
    const struct perl_layout *layout = perl_layout(runtime);
    const unsigned type = perl_op_type(runtime, op);
    return type == layout->op.nextstate_type || type == layout->op.dbstate_type ||
           type == layout->op.null_type;
}

bool perl_find_frame(struct runtime *runtime, const struct perl_call *call, bool is_innermost,
                     struct frame *out)
{
    struct perl *perl = runtime->state;
    const struct perl_layout *layout = perl->layout;
    struct runtime_memory *memory = runtime->memory;
    struct perl_sub code;
    AUTO_BUFFER struct buffer name = {0};
    char file[PATH_MAX];
    if (!read_code(runtime, call, &code) || !is_cop(runtime, call->cop))
        return false;
    const bool is_copied = memory->event_copies.count;
    const uint64_t file_address = runtime_word(memory, call->cop + layout->cop.file);
    /* Closures share their statements, but each may be given a name of its own. */
    if (((is_copied || code.flags & layout->cv.cloned) &&
         !name_call(runtime, call, &code, &name)) ||
        (is_copied && !runtime_read_string(memory, file_address, file, sizeof file)))
        return false;
    const uint64_t parts[] = {call->kind,
                              call->cop,
                              call->op,
                              is_innermost,
                              code.root,
                              code.name,
                              is_copied ? hash_bytes(file, strlen(file)) : file_address,
                              runtime_number(memory, call->cop + layout->cop.seq, 4),
                              runtime_number(memory, call->cop + layout->cop.line, 4),
                              hash_bytes(buffer_text(&name), name.size)};
    const uint64_t key = hash_bytes(parts, sizeof parts);
    const union map_value *known = map_find(&perl->frames, key);
    if (known) {
        *out = (struct frame){.offset = known->number, .module = MODULE_RUNTIME};
        return true;
    }

    /* A tracer copies a statement but not its ops, which may have been freed with it since. */
    const bool has_ops = runtime_is_as_copied(memory, call->cop, perl_cop_size(layout));
    if (has_ops && !call->has_foreign_cop &&
        (perl_op_is_outside(runtime, call->cop, code.root) ||
         (!is_innermost && perl_op_is_outside(runtime, call->op, code.root))))
        return false;
    if (!runtime_read_string(memory, file_address, file, sizeof file) ||
        (!name.size && !name_call(runtime, call, &code, &name)))
        return false;
    *out = runtime_frame(runtime, buffer_text(&name), file,
                         perl_find_line(runtime, call->cop, has_ops ? call->op : 0, !is_innermost));
    if (perl->frames.count >= MAX_CACHED_FRAMES)
        map_free(&perl->frames);
    /* The interpreter's own COP goes from file to file with no new sequence number. */
    if (out->module == MODULE_RUNTIME && has_ops && !call->has_foreign_cop &&
        perl_op_type(runtime, call->cop) != layout->op.null_type)
        map_put(&perl->frames, key)->number = out->offset;
    return true;
}

bool perl_find_frame_without_line(struct runtime *runtime, uint64_t interpreter,
                                  const struct perl_call *call, struct frame *out)
{
    struct perl_sub code;
    AUTO_BUFFER struct buffer name = {0};
    char file[PATH_MAX];
    if (!read_code(runtime, call, &code) || !name_call(runtime, call, &code, &name))
        return false;
    if (call->kind == PERL_CALL_MAIN)
        code.file = runtime_word(runtime->memory,
                                 interpreter + perl_layout(runtime)->interpreter.origfilename);
    runtime_read_string(runtime->memory, code.file, file, sizeof file);
    *out = runtime_frame(runtime, buffer_text(&name), file, 0);
    return true;
}
