#include "libcore/symbol/symbols.h"

#include "libcore/symbol/image_internal.h"

void symbol_table_free(struct symbol_table *table)
{
    vec_free(&table->symbols);
}

static void add_section(struct symbol_table *table, Elf *elf, Elf_Scn *section,
                        const GElf_Shdr *header, uint64_t base)
{
    Elf_Data *data = elf_getdata(section, NULL);
    const Elf_Data *names = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    const char *texts = names ? names->d_buf : NULL;
    if (!texts || !names->d_size || texts[names->d_size - 1])
        return;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        const bool is_wanted = type == STT_FUNC || type == STT_GNU_IFUNC ||
                               (type == STT_OBJECT && table->has_variables);
        if (!is_wanted || symbol.st_shndx == SHN_UNDEF || symbol.st_size == 0)
            continue;
        const char *name = symbol.st_name < names->d_size ? texts + symbol.st_name : "";
        if (*name)
            vec_push(&table->symbols, (struct symbol){symbol.st_value - base, symbol.st_size, name,
                                                      GELF_ST_BIND(symbol.st_info) == STB_LOCAL});
    }
}

static int compare_offsets(const void *left, const void *right)
{
    return COMPARE(((const struct symbol *)left)->offset, ((const struct symbol *)right)->offset);
}

void symbol_table_add(struct symbol_table *table, const struct image *image, uint64_t base)
{
    Elf *elf = image_elf(image);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            add_section(table, elf, section, &header, base);
    table->searches = 0;
}

/* The name that a programmer would have written: free, not cfree; pause, not __libc_pause. */
static bool is_better_name(const struct symbol *a, const struct symbol *b)
{
    const size_t underscores_a = strspn(a->name, "_"), underscores_b = strspn(b->name, "_");
    const size_t length_a = strlen(a->name), length_b = strlen(b->name);
    if (a->local != b->local)
        return b->local;
    if (underscores_a != underscores_b)
        return underscores_a < underscores_b;
    return length_a != length_b ? length_a < length_b : strcmp(a->name, b->name) < 0;
}

/* Among the symbols from `first` up to `end`: of those that start last, the best that covers it. */
static const struct symbol *choose(const struct symbol *first, const struct symbol *end,
                                   uint64_t offset)
{
    const struct symbol *best = NULL;
    uint64_t start = 0;
    for (const struct symbol *symbol = first; symbol != end; symbol++) {
        if (symbol->offset - start > offset - start)
            continue;
        best = symbol->offset > start ? NULL : best;
        start = symbol->offset;
        if (offset - start < symbol->size && (!best || is_better_name(symbol, best)))
            best = symbol;
    }
    return best;
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset)
{
    /* Sorting costs about as much as going through them all this often. */
    enum { UNSORTED_SEARCHES = 100 };
    const struct symbol *symbols = table->symbols.items;
    if (!symbols)
        return NULL;
    if (++table->searches < UNSORTED_SEARCHES)
        return choose(symbols, symbols + table->symbols.count, offset);
    if (table->searches == UNSORTED_SEARCHES)
        vec_sort(&table->symbols, compare_offsets);
    const size_t end = vec_partition(&table->symbols, i, symbols[i].offset <= offset);
    size_t first = end;
    while (first && symbols[first - 1].offset == symbols[end - 1].offset)
        first--;
    return choose(symbols + first, symbols + end, offset);
}
