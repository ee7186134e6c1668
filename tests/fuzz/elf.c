/* The input is a program, whose last bytes are also a thread's registers, stack and memory. */

#include "libcore/instruments/vm/model/classify.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/function_exits.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/symbol/usdt.h"
#include "libcore/unwind/unwind.h"
#include "tests/fuzz/targets.h"

enum {
    LOAD_ADDRESS = 0x400000,
    STACK_ADDRESS = 0x800000,
    STACK_WORDS = 128,
    STARTS = 6,
    MOST_NAMED = 32
};

/* Most words are made to point into the program or the stack, or no unwinding would get far. */
static void make_stack(const struct buffer *input, const struct segment *code, uint64_t *words)
{
    memcpy(words, input->data + input->size - STACK_WORDS * sizeof *words,
           STACK_WORDS * sizeof *words);
    for (size_t i = 0; i < STACK_WORDS; i++) {
        const uint64_t choice = words[i] % 4, rest = words[i] / 4 + i;
        if (choice < 2)
            words[i] = LOAD_ADDRESS + code->file_offset + rest % (code->file_size ?: 1);
        else if (choice == 2)
            words[i] = STACK_ADDRESS + rest % STACK_WORDS * sizeof *words;
    }
}

static void unwind_and_name(const struct code_map *map, const struct code_module *module,
                            const uint64_t *words)
{
    static struct captured_stack stack;
    struct symbolizer *symbolizer = symbolizer_new(NULL);
    const struct namer namer = symbolizer_namer(symbolizer);
    struct memory_copy copy = {STACK_ADDRESS, (const char *)words, STACK_WORDS * sizeof *words};
    const struct memory memory = memory_of_copy(&copy);
    symbolizer_take(symbolizer, &(struct event){EVENT_MODULE, .module = &module->module});
    for (size_t i = 0; i < STARTS; i++) {
        const bool compat = image_layout(module->image)->word_size == sizeof(uint32_t);
        struct registers registers =
            i % 2 ? arch_registers_from_perf(words + i, compat)
                  : arch_registers_from_position(&(struct task_position){0}, compat);
        registers_set(&registers, registers.abi->pc, words[i]);
        registers_set(&registers, registers.abi->sp, STACK_ADDRESS);
        stack.depth = 0;
        unwind(&(struct unwind_cursor){
            .map = map, .stack = &stack, .memory = &memory, .registers = registers});
        for (size_t at = 0; at < MIN(stack.depth, (size_t)MOST_NAMED); at++)
            namer.name(namer.context, stack.frames[at]);
    }
    symbolizer_free(symbolizer);
}

static void classify(const struct image *image, const uint64_t *words)
{
    AUTO_REGION_MAP struct region_map map = {0};
    CLEANUP(region_evidence_free)
    struct region_evidence evidence = {1, {image_layout(image)->word_size, 4096}};
    for (uint64_t page = 0; page < 8; page++)
        vec_push(&map.regions,
                 (struct region){LOAD_ADDRESS + page * 4096, LOAD_ADDRESS + (page + 1) * 4096,
                                 page * 4096, .inode = page < 6, .path = page < 6 ? "/x" : NULL,
                                 .protection = 7});
    vec_push(&evidence.images, (struct mapped_image){0, 1, *image_layout(image)});
    vec_push(&evidence.threads,
             (struct thread_stack){2, "", words[0], true,
                                   glibc_find_stack(evidence.shape, words[0], words)});
    glibc_find_arena(evidence.shape, 0, words);
    glibc_find_block(evidence.shape, words);
    regions_classify(&map, &evidence);
}

static void find_probes(struct image *image, struct symbol_table *symbols)
{
    struct function_exits exits = {0};
    usdt_list points = {0};
    for (size_t i = 0; i < MIN(symbols->symbols.count, (size_t)STARTS); i++) {
        const struct symbol symbol = symbols->symbols.items[i];
        if (!exits_check_entry(image, symbol.offset))
            exits_find(&exits, image, symbols, (struct code_extent){symbol.offset, symbol.size});
    }
    usdt_read(image, &points);
    vec_free(&exits.items);
    vec_free(&points);
}

static void look_up(struct image *image, uint64_t offset)
{
    CLEANUP(symbol_table_free) struct symbol_table symbols = {.has_variables = true};
    AUTO_BUFFER struct buffer places = {0};
    symbol_table_add(&symbols, image, image_base(image));
    symbol_table_find(&symbols, offset);
    find_probes(image, &symbols);
    image_section_at(image, offset);
    debug_files_list_paths(image, "/x", &places);
}

void fuzz_elf(struct buffer *input)
{
    uint64_t words[STACK_WORDS];
    struct image *image =
        input->size < sizeof words ? NULL : image_open(fd_of_bytes(input->data, input->size));
    if (!image)
        return;
    const struct image_layout *layout = image_layout(image);
    const struct segment *code = layout->segments;
    while (code + 1 < layout->segments + layout->count && !(code->protection & PROTECT_EXECUTE))
        code++;
    make_stack(input, code, words);
    classify(image, words);
    look_up(image, words[0] - LOAD_ADDRESS);

    const uint64_t offset = page_start(code->file_offset, 4096) % STACK_ADDRESS;
    const struct region region = {LOAD_ADDRESS + offset, LOAD_ADDRESS + offset + input->size,
                                  offset, .path = "/x"};
    struct code_module *module = code_module_new(0, &region, copy_fd(image_fd(image)));
    struct code_range range = code_module_range(module, &region);
    if (module->image)
        unwind_and_name(&(struct code_map){.ranges = {.items = &range, .count = 1}}, module, words);
    code_module_free(module);
    image_close(image);
}
