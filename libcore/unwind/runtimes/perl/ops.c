#include "libcore/unwind/runtimes/perl/ops.h"

enum { MAX_OPS_IN_STATEMENT = 4096, MAX_NESTING = 256 };

static unsigned read_bits(struct runtime *runtime, uint64_t op)
{
    return runtime_number(runtime->memory, op + perl_layout(runtime)->op.bits, sizeof(uint16_t));
}

unsigned perl_op_type(struct runtime *runtime, uint64_t op)
{
    return read_bits(runtime, op) & perl_layout(runtime)->op.type_mask;
}

/* The first of the slabs that hold an op, or 0 if it is in none. */
static uint64_t find_slab(struct runtime *runtime, uint64_t op)
{
    const struct perl_layout *layout = perl_layout(runtime);
    if (!(read_bits(runtime, op) & layout->op.slabbed))
        return 0;
    const uint64_t slot = op - layout->slab.slot_header;
    const uint64_t words =
        runtime_number(runtime->memory, slot + layout->slab.slot_offset, sizeof(uint16_t));
    return runtime_word(runtime->memory,
                        slot - words * sizeof(uint64_t) - layout->slab.slots + layout->slab.head);
}

bool perl_op_is_outside(struct runtime *runtime, uint64_t op, uint64_t root)
{
    const uint64_t slab = find_slab(runtime, op), own = slab ? find_slab(runtime, root) : 0;
    return own && slab != own;
}

static uint64_t find_sibling(struct runtime *runtime, uint64_t op)
{
    const struct perl_layout *layout = perl_layout(runtime);
    return read_bits(runtime, op) & layout->op.moresib
               ? runtime_word(runtime->memory, op + layout->op.sibparent)
               : 0;
}

struct search {
    struct runtime *runtime;
    uint64_t op;
    bool is_return;
    unsigned visited;
};

/* The last COP before the op that is searched for, among those around it. 0 if it is not here. */
static uint64_t search_tree(struct search *search, uint64_t cop, uint64_t tree, unsigned nesting)
{
    struct runtime *runtime = search->runtime;
    const struct perl_layout *layout = perl_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    if (search->is_return ? runtime_word(memory, tree + layout->op.next) == search->op &&
                                perl_op_type(runtime, tree) != layout->op.scope_type
                          : tree == search->op)
        return cop;
    if (nesting == MAX_NESTING ||
        !(runtime_number(memory, tree + layout->op.flags, 1) & layout->op.kids))
        return 0;
    uint64_t found = 0;
    for (uint64_t kid = runtime_word(memory, tree + layout->op.first);
         kid && !found && search->visited++ < MAX_OPS_IN_STATEMENT;
         kid = find_sibling(runtime, kid)) {
        if (perl_op_type(runtime, kid) == layout->op.null_type &&
            runtime_word(memory, kid + layout->op.targ) == layout->op.nextstate_type)
            cop = kid;
        found = search_tree(search, cop, kid, nesting + 1);
    }
    return found;
}

unsigned perl_find_line(struct runtime *runtime, uint64_t cop, uint64_t op, bool is_return)
{
    struct search search = {.runtime = runtime, .op = op, .is_return = is_return};
    const uint64_t statement = op ? find_sibling(runtime, cop) : 0;
    const uint64_t closest = statement ? search_tree(&search, cop, statement, 0) : 0;
    return runtime_number(runtime->memory, (closest ?: cop) + perl_layout(runtime)->cop.line, 4);
}
