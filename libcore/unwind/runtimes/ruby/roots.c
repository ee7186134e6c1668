#include "libcore/unwind/runtimes/ruby/roots.h"

#include <sys/mman.h>

#include "libcore/unwind/runtimes/ruby/object.h"

enum { WORD = sizeof(uint64_t), MAX_VARIABLES_SIZE = 4 << 20, MIN_POINTER = 1 << 16 };

/* symbol.h's rb_symbols_t, in words. */
enum { SYMBOLS_LAST_ID, SYMBOLS_STR_SYM, SYMBOLS_IDS, SYMBOLS_WORDS };

/* A copy of the interpreter's .data and .bss. */
struct variables {
    uint64_t address;
    uint64_t *words;
    size_t count;
};

static struct variables copy_variables(const struct ruby *ruby)
{
    const struct image *image = ruby->runtime->module->image;
    const struct image_layout *layout = image_layout(image);
    const struct segment *segment = NULL;
    for (size_t i = 0; i < layout->count; i++)
        if (layout->segments[i].protection & PROT_WRITE)
            segment = &layout->segments[i];
    if (!segment)
        return (struct variables){0};
    const uint64_t start = MAX(segment->address, layout->relro_end) / WORD * WORD;
    const uint64_t size = MIN(segment->address + segment->memory_size - start, MAX_VARIABLES_SIZE);
    struct variables variables = {.address =
                                      ruby->runtime->load_address + start - image_base(image),
                                  .words = alloc_zeroed(size / WORD + 1, WORD)};
    if (runtime_read(ruby->memory, variables.address, variables.words, size))
        variables.count = size / WORD;
    return variables;
}

static bool may_be_in_heap(const struct ruby *ruby, uint64_t word)
{
    return word >= MIN_POINTER && word % WORD == 0 && !ruby_module_has(ruby, word);
}

static uint64_t find_symbol_ids(struct ruby *ruby, const struct variables *variables)
{
    for (size_t i = 0; i + SYMBOLS_WORDS <= variables->count; i++) {
        const uint64_t *words = &variables->words[i];
        if (words[SYMBOLS_LAST_ID] > ruby->layout->id.last_operator &&
            words[SYMBOLS_LAST_ID] <= UINT32_MAX && may_be_in_heap(ruby, words[SYMBOLS_STR_SYM]) &&
            may_be_in_heap(ruby, words[SYMBOLS_IDS]) &&
            ruby_is_symbol_table(ruby, words[SYMBOLS_IDS]))
            return words[SYMBOLS_IDS];
    }
    return 0;
}

static bool is_vm(struct ruby *ruby, uint64_t word)
{
    return may_be_in_heap(ruby, word) &&
           ruby_typed_data(ruby, runtime_word(ruby->memory, word + ruby->layout->vm.self), "VM") ==
               word;
}

/* Each try costs a read or two, so it starts at a variable of the same source file. */
static uint64_t find_vm(struct ruby *ruby, const struct variables *variables)
{
    const uint64_t neighbour = runtime_find_export(ruby->runtime, "rb_cThread");
    const size_t start = MIN((neighbour - variables->address) / WORD, variables->count);
    for (size_t distance = 0; distance < variables->count; distance++) {
        const size_t before = start - distance - 1, after = start + distance;
        if (before < variables->count && is_vm(ruby, variables->words[before]))
            return variables->words[before];
        if (after < variables->count && is_vm(ruby, variables->words[after]))
            return variables->words[after];
    }
    return 0;
}

/* A layout is of one release, and of glibc. This tells if another has moved what we read. */
static bool layout_fits(struct ruby *ruby)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    const uint64_t thread = runtime_word(memory, ruby->vm + layout->vm.main_thread);
    const uint64_t ec = runtime_word(memory, thread + layout->thread.ec);
    const uint64_t ractor = runtime_word(memory, thread + layout->thread.ractor);
    const uint64_t thgroup = runtime_word(memory, thread + layout->thread.thgroup);
    return runtime_word(memory, thread + layout->thread.vm) == ruby->vm &&
           runtime_word(memory, ec + layout->ec.thread) == thread &&
           runtime_word(memory, ruby->vm + layout->vm.ractors) == ractor + layout->ractor.node &&
           runtime_word(memory, ractor + layout->ractor.threads) == thread + layout->thread.node &&
           ruby_typed_data(ruby, thgroup, "thgroup");
}

bool ruby_find_roots(struct ruby *ruby)
{
    const struct variables variables = copy_variables(ruby);
    ruby->symbol_ids = find_symbol_ids(ruby, &variables);
    ruby->vm = ruby->symbol_ids ? find_vm(ruby, &variables) : 0;
    free(variables.words);
    return ruby->vm && layout_fits(ruby);
}
