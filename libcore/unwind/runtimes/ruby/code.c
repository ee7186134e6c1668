#include "libcore/unwind/runtimes/ruby/code.h"

#include "libcore/unwind/runtimes/ruby/object.h"
#include "libcore/unwind/runtimes/ruby/succ_index.h"

#define CHECK_PERIOD_NS (100 * MILLISECOND_NS)

enum { WORD = sizeof(uint64_t), MAX_CACHED = 1 << 15, MAX_NESTING = 256 };
enum { PATHOBJ_PATH, PATHOBJ_REALPATH };

static void forget_iseq(struct ruby_iseq *iseq)
{
    map_free_with(&iseq->positions, free);
    *iseq = (struct ruby_iseq){.check = iseq->check};
}

static void free_iseq(void *iseq)
{
    forget_iseq(iseq);
    free(iseq);
}

void ruby_code_free(struct ruby *ruby)
{
    map_free_with(&ruby->iseqs, free_iseq);
    map_free_with(&ruby->methods, free);
    map_free(&ruby->symbols);
    intern_free(&ruby->texts);
}

void ruby_code_begin(struct ruby *ruby)
{
    ruby->now_ns = clock_now_ns();
    if (MAX(ruby->iseqs.count + ruby->methods.count, ruby->texts.entries.count) > MAX_CACHED)
        ruby_code_free(ruby);
}

/* Whether to compare an entry with the process now. Only its first use in a round may change it. */
static bool begin_check(const struct ruby *ruby, struct ruby_check *check, bool is_in_doubt)
{
    const bool is_first_use = check->generation != ruby->memory->generation;
    check->generation = ruby->memory->generation;
    if (!is_first_use || (!is_in_doubt && ruby->now_ns < check->time_ns + CHECK_PERIOD_NS))
        return false;
    check->time_ns = ruby->now_ns;
    return true;
}

static void *find_or_add(struct map *cache, uint64_t key, size_t size)
{
    void **entry = &map_put(cache, key)->pointer;
    return *entry ?: (*entry = alloc_zeroed(1, size));
}

static bool read_body(struct ruby *ruby, uint64_t iseq, struct ruby_iseq_body *out)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    if ((ruby_flags(ruby, iseq) & layout->object.imemo_mask) != layout->iseq.type)
        return false;
    const uint64_t body = runtime_word(memory, iseq + layout->iseq.body);
    *out = (struct ruby_iseq_body){
        .type = runtime_number(memory, body + layout->body.type, sizeof(int)),
        .encoded = runtime_word(memory, body + layout->body.iseq_encoded),
        .size = runtime_number(memory, body + layout->body.iseq_size, sizeof(int)),
        .pathobj = runtime_word(memory, body + layout->body.pathobj),
        .label = runtime_word(memory, body + layout->body.label),
        .parent = runtime_word(memory, body + layout->body.parent_iseq),
        .local = runtime_word(memory, body + layout->body.local_iseq),
        .insns_info = runtime_word(memory, body + layout->body.insns_info),
        .insns_info_size = runtime_number(memory, body + layout->body.insns_info_size, sizeof(int)),
        .succ_index_table = runtime_word(memory, body + layout->body.succ_index_table),
        .call_data = runtime_word(memory, body + layout->body.call_data),
        .call_count = runtime_number(memory, body + layout->body.ci_size, sizeof(int)),
        .builtin_attrs = runtime_number(memory, body + layout->body.builtin_attrs, sizeof(int))};
    return true;
}

/* Goes outwards to the method, class or file that it is in, and leaves that in `local`. */
static bool read_nesting(struct ruby *ruby, uint64_t address, struct ruby_iseq *iseq,
                         struct ruby_iseq_body *local)
{
    const struct ruby_layout *layout = ruby->layout;
    bool is_plain = false;
    *local = iseq->body;
    for (int depth = 0; address != iseq->body.local && local->parent; depth++) {
        iseq->block_levels += local->type == layout->iseq_type.block;
        iseq->is_transient |= local->type == layout->iseq_type.eval;
        is_plain |= local->type == layout->iseq_type.plain;
        address = local->parent;
        if (depth == MAX_NESTING || !read_body(ruby, address, local))
            return false;
    }
    iseq->block_levels = MAX(iseq->block_levels, (unsigned)is_plain);
    return true;
}

/* A `pathobj` is a path, or an array of it and the real path, which code from `eval` lacks. */
static void describe_iseq(struct ruby *ruby, uint64_t address, struct ruby_iseq *iseq)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t pathobj = iseq->body.pathobj;
    const uint64_t path = ruby_array_item(ruby, pathobj, PATHOBJ_PATH);
    struct ruby_iseq_body local;
    if (!read_nesting(ruby, address, iseq, &local))
        return;
    iseq->is_in_method = local.type == layout->iseq_type.method;
    iseq->is_transient |=
        (!iseq->is_in_method && local.type != layout->iseq_type.main) ||
        (path && !ruby_flags(ruby, ruby_array_item(ruby, pathobj, PATHOBJ_REALPATH)));
    iseq->file = ruby_string(ruby, path ?: pathobj);
    iseq->local_label = ruby_string(ruby, local.label);
    if (iseq->file && iseq->local_label)
        iseq->label = ruby_string(ruby, iseq->body.label);
}

static bool has_pc(const struct ruby_iseq *iseq, uint64_t pc)
{
    return pc - iseq->body.encoded <= iseq->body.size * WORD && pc % WORD == 0;
}

struct ruby_iseq *ruby_find_iseq(struct ruby *ruby, uint64_t address, uint64_t pc)
{
    const bool is_copied = ruby->memory->event_copies.count;
    struct ruby_iseq *iseq = find_or_add(&ruby->iseqs, address ^ is_copied, sizeof *iseq);
    struct ruby_iseq_body body;
    if (begin_check(ruby, &iseq->check,
                    is_copied || !iseq->label || iseq->is_transient || !has_pc(iseq, pc))) {
        const bool is_read = read_body(ruby, address, &body);
        if (is_copied || !is_read || !iseq->label || memcmp(&body, &iseq->body, sizeof body) != 0)
            forget_iseq(iseq);
        if (is_read && !iseq->label) {
            iseq->body = body;
            describe_iseq(ruby, address, iseq);
        }
    }
    return iseq->label ? iseq : NULL;
}

static bool read_line(struct ruby *ruby, const struct ruby_iseq_body *body, uint32_t index,
                      struct ruby_position *position)
{
    const struct ruby_layout *layout = ruby->layout;
    const struct memory memory = memory_of_runtime(ruby->memory);
    const uint64_t rank = body->insns_info_size > 1
                              ? succ_index_rank(&memory, body->succ_index_table, index)
                              : body->insns_info_size;
    if (!rank || rank > body->insns_info_size ||
        !runtime_has_array(ruby->memory, body->insns_info, rank * layout->insn_info.size))
        return false;
    const uint64_t entry = body->insns_info + (rank - 1) * layout->insn_info.size;
    const int line =
        (int)runtime_number(ruby->memory, entry + layout->insn_info.line_no, sizeof line);
    position->line = (unsigned)MAX(line, 0); /* `eval` takes any number */
    position->is_return =
        runtime_number(ruby->memory, entry + layout->insn_info.events, sizeof(int)) &
        layout->insn_info.return_events;
    return true;
}

/*
 * An instruction is its address in the interpreter and then its operands. Those of a call end with
 * one of the iseq's call data, or with that and a block.
 */
static void read_call(struct ruby *ruby, const struct ruby_iseq_body *body, uint64_t pc,
                      struct ruby_position *position)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t size = body->call_count * layout->call.size;
    uint64_t words[2];
    if (pc < body->encoded + sizeof words ||
        !runtime_read_cached(ruby->memory, pc - sizeof words, words, sizeof words))
        return;
    if (words[1] - body->call_data < size) {
        position->call_data = words[1];
    } else if (words[0] - body->call_data < size && !ruby_module_has(ruby, words[1])) {
        position->call_data = words[0];
        position->block_iseq = words[1];
    } else {
        return;
    }
    const uint64_t info = runtime_word(ruby->memory, position->call_data + layout->call.ci);
    const bool is_packed = info & 1;
    position->called_id = is_packed ? info >> layout->call.packed_mid_shift
                                    : runtime_word(ruby->memory, info + layout->call.ci_mid);
}

struct ruby_position ruby_find_position(struct ruby *ruby, struct ruby_iseq *iseq, uint64_t pc)
{
    if (!has_pc(iseq, pc))
        return (struct ruby_position){0};
    struct ruby_position *position = find_or_add(&iseq->positions, pc, sizeof *position);
    const uint32_t index = (uint32_t)((pc - iseq->body.encoded) / WORD);
    if (!position->is_known && read_line(ruby, &iseq->body, index - (index > 0), position)) {
        position->is_known = true;
        position->is_return &= index > 0;
        if (!ruby->memory->event_copies.count)
            read_call(ruby, &iseq->body, pc, position);
    }
    return *position;
}

static bool is_class(struct ruby *ruby, uint64_t value)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t type = ruby_flags(ruby, value) & layout->object.type_mask;
    return type == layout->class.class_type || type == layout->class.module_type;
}

/* As rb_gen_method_name(): only a class or a module that has a constant for its name counts. */
static const char *read_class_prefix(struct ruby *ruby, uint64_t owner)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    AUTO_BUFFER struct buffer prefix = {0};
    if (!ruby_names_classes(layout) || !is_class(ruby, owner))
        return "";
    const uint64_t flags = ruby_flags(ruby, owner);
    const bool is_singleton = (flags & layout->object.type_mask) == layout->class.class_type &&
                              flags & layout->class.singleton;
    const uint64_t named =
        is_singleton ? runtime_word(memory, owner + layout->class.attached_object) : owner;
    if (!is_class(ruby, named) ||
        !(runtime_number(memory, named + layout->class.permanent_classpath, 1) & 1) ||
        !ruby_read_string(ruby, runtime_word(memory, named + layout->class.classpath), &prefix))
        return "";
    buffer_add_char(&prefix, is_singleton ? '.' : '#');
    return ruby_intern(ruby, &prefix);
}

static void update_method(struct ruby *ruby, uint64_t address, struct ruby_method *method)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    if ((ruby_flags(ruby, address) & layout->object.imemo_mask) != layout->method.type) {
        method->name = NULL;
        return;
    }
    const uint64_t def = runtime_word(memory, address + layout->method.def);
    const uint64_t called_id = runtime_word(memory, address + layout->method.called_id);
    const uint64_t owner = runtime_word(memory, address + layout->method.owner);
    if (!memory->event_copies.count && method->name && method->def == def &&
        method->called_id == called_id && method->owner == owner)
        return;
    const uint32_t type = (uint32_t)runtime_number(memory, def, 1) & layout->def.type_mask;
    *method = (struct ruby_method){
        .def = def,
        .called_id = called_id,
        .owner = owner,
        .type = type,
        .iseq = type == layout->def.iseq_type ? runtime_word(memory, def + layout->def.iseq) : 0,
        .function =
            type == layout->def.cfunc_type ? runtime_word(memory, def + layout->def.function) : 0,
        .name = ruby_symbol(ruby, runtime_word(memory, def + layout->def.original_id)),
        .class_prefix = read_class_prefix(ruby, owner),
        .check = method->check};
}

/* A method in C is always checked, since its frame has nothing else to tell its name by. */
const struct ruby_method *ruby_find_method(struct ruby *ruby, uint64_t address)
{
    if (!address)
        return NULL;
    const bool is_copied = ruby->memory->event_copies.count;
    struct ruby_method *method = find_or_add(&ruby->methods, address ^ is_copied, sizeof *method);
    if (begin_check(ruby, &method->check, !method->name || method->function || is_copied))
        update_method(ruby, address, method);
    return method->name ? method : NULL;
}

const struct ruby_method *ruby_last_callee(struct ruby *ruby, const struct ruby_position *call)
{
    const struct ruby_layout *layout = ruby->layout;
    if (!call->called_id)
        return NULL;
    const uint64_t cache = runtime_word(ruby->memory, call->call_data + layout->call.cc);
    return ruby_find_method(ruby, runtime_word(ruby->memory, cache + layout->call.cc_cme));
}
